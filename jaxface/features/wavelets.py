"""The Gabor wavelet bank and transform.

    ψ(z) = (k²/σ²) exp(-k²|z|²/2σ²) [exp(i k·z) - exp(-σ²/2)]

The envelope is round, so both terms factor into a function of x times a function of y. A band at
the sampled points is then `rows @ image @ columns.T`: no FFT, and no truncated kernel.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, Inexact, Real

from jaxface.linalg.arrays import matmul, standardize
from jaxface.runtime.checks import require
from jaxface.runtime.chunks import map_chunks
from jaxface.runtime.leaves import Scale, as_number, as_scale

T = TypeVar("T")
Bands = Float[Array, "scales orientations rows columns images"]  # images last: fastest on CPUs
SAMPLES_A_SIDE = 13  # what the ρ = 64 of the GLU-LDA paper leaves of its 112x92 images
NEGLIGIBLE_EXPONENT = 40  # exp(-40) is below the rounding error of float64
CHUNK_PIXELS = 170_000  # images are filtered a few at a time, so that the products stay in cache


class GaborBank(eqx.Module):
    """Wavelets at each frequency k, and at the angles φ = π u / orientations."""

    sigma: Float[Array, ""] = eqx.field(converter=as_number)
    frequencies: Float[Array, " scales"] = eqx.field(converter=as_scale)
    orientations: int = eqx.field(static=True)


def gabor_bank(
    *,
    scales: int = 5,
    orientations: int = 8,
    sigma: Scale = 2 * math.pi,
    max_frequency: float | Array = math.pi / 2,
    spacing: float | Array = math.sqrt(2),
) -> GaborBank:
    """A bank with frequencies `max_frequency / spacing**v`, in radians a pixel."""
    require(
        scales > 0 and orientations > 0 and orientations % 2 == 0,
        "A Gabor bank needs at least one scale, and an even number of orientations.",
    )
    frequencies = [max_frequency / spacing**scale for scale in range(scales)]
    return GaborBank(sigma, frequencies, orientations)


def gabor_kernels(bank: GaborBank, size: int) -> Complex[Array, "scales orientations size size"]:
    """The wavelets as square images, centred on pixel `size // 2`."""
    impulse = jnp.zeros((size, size)).at[size // 2, size // 2].set(1)
    return gabor_transform(impulse, bank, stride=1)


def default_stride(height: int, width: int) -> int:
    """The stride that leaves about 13 points a side: 8 at 112x92, and 2 at 32x32."""
    return max(1, round(math.sqrt(height * width) / SAMPLES_A_SIDE))


class GaborFilters(eqx.Module):
    """A bank as the matrices that filter images of one size at evenly spaced rows and columns.

    Two symmetries each halve the work. Angles φ and π - φ differ only in the sign of their x wave,
    so such a `pair` shares its cosine and sine products. And the columns mirror each other, so
    those on the left, applied to the even and the odd part of an image, give those on the right.
    """

    y_waves: Float[Array, "scales pairs 2 rows height"]
    x_waves: Float[Array, "parity=2 scales pairs 2 left_columns left_width"]
    dc_weight: Float[Array, ""]
    padding: tuple[int, int] = eqx.field(static=True)  # centres the image on the columns
    num_columns: int = eqx.field(static=True)

    def __init__(
        self, bank: GaborBank, shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray
    ):
        (height, width), span = shape[-2:], int(columns[0] + columns[-1])
        self.padding = max(width - 1 - span, 0), max(span - width + 1, 0)
        left = np.arange(-self.padding[0], span // 2 + 1)
        offsets = columns[: (len(columns) + 1) // 2, None] - np.stack([left, span - left])[:, None]
        angles = np.pi * np.arange(bank.orientations // 2 + 1) / bank.orientations
        waves = _waves(bank, np.cos(angles), np.concatenate(offsets))
        near, far = jnp.split(waves * np.where(2 * left == span, 0.25, 0.5), 2, axis=-2)
        self.x_waves = jnp.stack([near + far, near - far])
        self.y_waves = _waves(bank, np.sin(angles), rows[:, None] - np.arange(height))
        self.dc_weight, self.num_columns = jnp.exp(-(bank.sigma**2) / 2), len(columns)

    def __call__(self, images: Float[Array, "images height width"]) -> tuple[Bands, Bands]:
        """The real and the imaginary responses."""
        padded, half = jnp.pad(images, ((0, 0), (0, 0), self.padding)), self.x_waves.shape[-1]
        left, right = padded[..., :half], padded[..., ::-1][..., :half]
        even, even_dc = self._products(self.x_waves[0], left + right)
        odd, odd_dc = self._products(self.x_waves[1], left - right)
        (cos_cos, cos_sin), (sin_cos, sin_sin) = (
            [self._unfold(even[:, :, y, :, x], odd[:, :, y, :, x], (1, -1)[x]) for x in (0, 1)]
            for y in (0, 1)
        )
        real = jnp.concatenate([cos_cos - sin_sin, (cos_cos + sin_sin)[:, -2:0:-1]], 1)
        imag = jnp.concatenate([sin_cos + cos_sin, (sin_cos - cos_sin)[:, -2:0:-1]], 1)
        return real - self.dc_weight * self._unfold(even_dc, odd_dc, 1), imag

    def _products(self, x_waves: Array, images: Array) -> tuple[Array, Array]:
        """Each y wave with each x wave of its pair, and the two bare envelopes with each other."""
        scales, pairs, _, rows, height = self.y_waves.shape
        columns, width = x_waves.shape[-2:]
        along_x = matmul(x_waves.reshape(-1, width), images.reshape(-1, width).T)
        along_x = along_x.reshape(scales, pairs, -1, height)
        both = matmul(self.y_waves.reshape(scales, pairs, -1, height), along_x.mT)
        # The first pair has no y wave and the last no x wave: their cosines are bare envelopes.
        dc = matmul(self.y_waves[:, 0, 0], along_x[:, -1, : columns * len(images)].mT)
        both = both.reshape(scales, pairs, 2, rows, 2, columns, -1)
        return both, dc.reshape(scales, 1, rows, columns, -1)

    def _unfold(self, even: Array, odd: Array, sign: int) -> Bands:
        right = sign * (even - odd)[..., : self.num_columns // 2, :]
        return jnp.concatenate([even + odd, right[..., ::-1, :]], -2)


def _waves(
    bank: GaborBank, directions: np.ndarray, offsets: Real[np.ndarray, "points length"]
) -> Float[Array, "scales pairs 2 points length"]:
    frequency = bank.frequencies[:, None, None, None]
    steepness = frequency / bank.sigma
    exponent = (steepness * offsets) ** 2 / 2
    # Tails far below rounding error would be denormal, which some CPUs multiply slowly.
    envelope = jnp.where(exponent < NEGLIGIBLE_EXPONENT, steepness * jnp.exp(-exponent), 0)
    phase = frequency * (directions[:, None, None] * offsets)
    return jnp.stack([envelope * jnp.cos(phase), envelope * jnp.sin(phase)], 2)


def map_images(function: Callable[[Array], T], images: Real[Array, "images height width"]) -> T:
    """Apply a function of a batch to cache-sized chunks of images."""
    return map_chunks(function, images, max(1, CHUNK_PIXELS // math.prod(images.shape[1:])))


@functools.partial(jax.jit, static_argnames="stride")
def gabor_transform(
    images: Real[ArrayLike, "*batch height width"],
    bank: GaborBank | None = None,
    *,
    stride: int | None = None,
) -> Complex[Array, "*batch scales orientations rows columns"]:
    """Convolve zero-padded images with each wavelet, at every `stride`-th pixel of both axes.

    A downsampling factor ρ is a stride of √ρ. The default stride follows the image size.
    """
    images = jnp.asarray(images)
    filters = strided_filters(bank or gabor_bank(), images.shape, stride)

    def transform(chunk: Array) -> Array:
        return jnp.moveaxis(jax.lax.complex(*filters(chunk.astype(float))), -1, 0)

    responses = map_images(transform, images.reshape(-1, *images.shape[-2:]))
    return responses.reshape(*images.shape[:-2], *responses.shape[1:])


def strided_filters(bank: GaborBank, shape: tuple[int, ...], stride: int | None) -> GaborFilters:
    """Filters for every `stride`-th pixel of both axes, from `stride // 2`."""
    require(len(shape) >= 2, f"Images need a height and a width, not the shape {shape}.")
    stride = default_stride(*shape[-2:]) if stride is None else stride
    require(
        0 < stride <= min(shape[-2:]) and math.prod(shape[-2:]) > 1,
        f"A stride of {stride} does not suit images of {shape[-2]}x{shape[-1]}. "
        "Use a smaller stride or larger images.",
    )
    rows, columns = (np.arange(stride // 2, length, stride) for length in shape[-2:])
    return GaborFilters(bank, shape, rows, columns)


def normalize_bands(
    bands: Inexact[Array, "*bands rows columns"],
) -> Inexact[Array, "*bands rows columns"]:
    """Scale each band of each image to zero mean and unit variance."""
    return standardize(bands, axis=(-2, -1))
