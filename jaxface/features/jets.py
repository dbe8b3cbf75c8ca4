"""The features of `fused-plda`: histograms of local shapes, in several regions at several scales.

The shape of an image about a point is its jet: its nine Gaussian derivatives of the first to the
third order (Koenderink and van Doorn 1987). Each jet votes for the codewords that it resembles.
The codewords are spread evenly over all shapes, so they are learned from no data.
"""

import functools
from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.features.base import Features, Images, require_images
from jaxface.linalg.arrays import matmul
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import as_scale

# The numbers in this file were chosen on View 1 of LFW.
FRAME = (150, 120)  # images are resampled to this size, and lengths are in its pixels
Region = tuple[float, float, float]  # top, bottom, and half the width about the middle
BANDS: tuple[tuple[Region, tuple[float, float]], ...] = (
    ((0, 150, 60), (1.7, 1.9)),  # the head
    ((0, 150, 60), (2.8, 3.1)),
    ((10, 145, 54), (2.4, 1.3)),
    ((20, 140, 48), (1.2, 1.4)),  # the face
    ((20, 140, 48), (2.1, 2.4)),
    ((40, 122, 38), (1.0, 1.1)),  # from the brows to the lips
    ((40, 122, 38), (1.7, 1.9)),
    ((0, 85, 54), (1.3, 1.8)),  # from the hair to the nose
)
ORDERS = [(down, order - down) for order in (1, 2, 3) for down in range(order + 1)]
SAMPLES = (60, 24)  # down and across half a region; two thirds as many lose a point of accuracy
OVERLAP = 2  # samples beyond the middle, which the innermost cells reach
CELLS = (6, 3)
LIKENESS = 0.4  # the cosine from which a jet votes for a codeword; an eighth of them get a vote
FLOOR = 0.05  # of the mean, added to a divisor so that flat skin does not become loud noise
BLACK = 1 / 255  # keeps the square root's slope finite
TINY = 1e-9
REPULSION_STEPS, REPULSION_POWER, REPULSION_RATE = 200, 7, 0.05
FAR = 27  # a squared distance in σ, from which a Gaussian is under a millionth


def spread_codewords(count: int, seed: int) -> Float[np.ndarray, "count 9"]:
    """Unit vectors in opposite pairs, pushed apart from a random start."""
    words = np.random.default_rng(seed).standard_normal((count // 2, len(ORDERS)))
    for _ in range(REPULSION_STEPS):
        words /= np.linalg.norm(words, axis=1, keepdims=True)
        push = (words @ words.T - np.eye(len(words))) ** REPULSION_POWER @ words
        words -= REPULSION_RATE * push / np.abs(push).max()
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    return np.concatenate([words, -words])


@functools.cache
def _codebooks(bands: int, codewords: int) -> Float[np.ndarray, "bands codewords 9"]:
    return np.stack([spread_codewords(codewords, seed) for seed in range(bands)])


class JetHistograms(Features):
    """A band for each region and scale: 6x3 cells of half a face, with a histogram in each.

    A jet j of length about one gives the codeword c a vote of max(j·c - 0.4, 0). The square roots
    of the two halves' histograms are averaged, so an image and its mirror have the same features.

    Args:
        bands: Each band's (top, bottom, half width) in a frame of 150x120, and the σ of its
            derivatives down and across.
        codewords: The number of bins in a histogram.

    >>> jf.JetHistograms([((0, 150, 60), (2, 2))], codewords=8)(faces.unit_pixels).shape
    (30, 1, 144)
    """

    fewer_features: ClassVar[str] = "fewer codewords (jf.JetHistograms(codewords=32))"
    scales: Float[Array, "*methods bands 2"] = eqx.field(converter=as_scale)
    codebooks: Float[Array, "*methods bands codewords 9"]
    regions: tuple[Region, ...] = eqx.field(static=True)

    def __init__(
        self, bands: Sequence[tuple[Sequence[float], Sequence[float]]] = BANDS, codewords: int = 96
    ):
        require(
            codewords >= 4 and codewords % 2 == 0, "Pass an even number of codewords, from four up."
        )
        require(
            bands and all(len(region) == 3 and len(scale) == 2 for region, scale in bands),
            "Give each band as ((top, bottom, half width), (σ down, σ across)).",
        )
        self.regions = tuple((float(top), float(end), float(half)) for (top, end, half), _ in bands)
        require(
            all(
                0 <= top < bottom <= FRAME[0] and 0 < 2 * half <= FRAME[1]
                for top, bottom, half in self.regions
            ),
            f"A region must lie in the frame, which is {FRAME[0]} high and {FRAME[1]} wide.",
        )
        self.scales = as_scale([scale for _, scale in bands])
        self.codebooks = jax.device_put(_codebooks(len(bands), codewords))

    def __call__(self, images: Images) -> Float[Array, "images bands points"]:
        require_images(images, "these features")
        framed = jax.image.resize(images, (len(images), *FRAME), "cubic")
        # A square root evens out lighting. This form also takes negative pixels.
        framed = framed / (jnp.sqrt(jnp.abs(framed) + BLACK) + BLACK**0.5)
        top, bottom, half = np.array(self.regions).T[..., None]
        rows = top + (np.arange(SAMPLES[0]) + 0.5) * (bottom - top) / SAMPLES[0]
        columns = FRAME[1] / 2 + half * ((np.arange(SAMPLES[1] + OVERLAP) + 0.5) / SAMPLES[1] - 1)

        @jax.checkpoint  # a gradient counts the votes again, which is cheaper than keeping them
        def describe(band: tuple[Array, ...]) -> Array:
            rows, columns, scales, codebook = band
            return _histograms(_jets(framed, rows, columns, scales), codebook)

        bands = jax.lax.map(describe, (rows, columns, self.scales, self.codebooks))
        return bands.swapaxes(0, 1)


def _gaussians(offsets: Float[Array, "points length"]) -> Float[Array, "points length"]:
    """Rows that sum to one. Far tails are cut, as CPUs multiply denormal numbers slowly."""
    return jax.nn.softmax(-(offsets**2) / 2) * (offsets**2 < FAR)


def _derivatives(points: Array, length: int, scale: Array) -> Float[Array, "4 points length"]:
    """Filters of order 0 to 3: a Gaussian times each normalised Hermite polynomial."""
    x = (jnp.arange(length) + 0.5 - points[:, None]) / scale
    blur = _gaussians(x)
    waves = blur * jnp.stack([x, (x**2 - 1) / 2**0.5, (x**3 - 3 * x) / 6**0.5])
    # A filter that the frame cuts short must still give zero on a flat image.
    return jnp.concatenate([blur[None], waves - waves.sum(-1, keepdims=True) * blur])


def _jets(
    images: Images, rows: Array, columns: Array, scales: Array
) -> Float[Array, "images 2 rows columns 9"]:
    """The jets of the left half of each image and of its mirror, each of length at most one."""
    down = _derivatives(rows, FRAME[0], scales[0])
    across = _derivatives(columns, FRAME[1], scales[1])
    across = jnp.concatenate([across, across[..., ::-1]], 1)
    filtered = jnp.einsum("nyx,ocx->oync", images, across, precision="highest")
    filtered = filtered.reshape(len(across), FRAME[0], -1)
    # Higher orders are weaker in natural images, so each is multiplied by its order.
    jets = jnp.stack([matmul((y + x) * down[y], filtered[x]) for y, x in ORDERS])
    jets = jets.reshape(len(ORDERS), len(rows), len(images), -1)
    energy = (jets**2).sum(0)
    jets *= jax.lax.rsqrt(energy + FLOOR * energy.mean((0, 2), keepdims=True) + TINY)
    return jets.reshape(*jets.shape[:3], 2, -1).transpose(2, 3, 1, 4, 0)


def _histograms(
    jets: Float[Array, "images 2 rows columns 9"], codebook: Float[Array, "codewords 9"]
) -> Float[Array, "images points"]:
    # Each cell is a Gaussian window whose σ is half the step between cells.
    down, across = (
        _gaussians(2 * ((jnp.arange(length) + 0.5) * cells / samples - 0.5 - np.c_[:cells]))
        for length, cells, samples in zip(jets.shape[2:4], CELLS, SAMPLES, strict=True)
    )

    def count(half: Float[Array, "samples 9"]) -> Array:
        votes = jax.nn.relu(matmul(half, codebook.T) - LIKENESS)
        strips = matmul(down, votes.reshape(SAMPLES[0], -1))
        return matmul(across, strips.reshape(CELLS[0], -1, len(codebook)))

    # One half at a time, so that its votes stay in cache.
    counts = jax.lax.map(count, jets.reshape(2 * len(jets), -1, len(ORDERS)))
    counts = counts.reshape(len(jets), 2, -1, len(codebook))
    totals = counts.sum(-1, keepdims=True)
    counts *= jax.lax.rsqrt(totals + FLOOR * totals.mean((1, 2), keepdims=True) + TINY)
    return jnp.sqrt(counts + TINY).mean(1).reshape(len(jets), -1)
