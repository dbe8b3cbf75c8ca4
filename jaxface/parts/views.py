"""The features of `fused-nlda`: several views of a face, each blind to left and right.

Pooling forgives pose, and compression forgives lighting. No one view is best for both, so their
weights are left to be learned.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.core.arrays import safe_power, standardize
from jaxface.core.gabor import Bands, GaborBank, GaborFilters, gabor_bank, map_images
from jaxface.core.leaves import as_scale
from jaxface.core.preprocess import blur_matrix
from jaxface.parts.features import BAND_FLOOR, Features, Images, require_images

VIEW_NAMES = ("signed", "contours", "magnitude", "orientation", "phase", "tone")
STRIDE, BORDER = 3, 15  # in pixels of the working image
POOLED_STRIDES = (2, 3)  # in samples
TONES = 10
BLACK = 1 / 255  # keeps the gamma curve's slope finite
TINY = 1e-6


class FaceViews(Features):
    """Six views: five from one Gabor transform, each with a band a scale, and one of grey levels.

    | View        | Holds                                                            | Pooled |
    |-------------|------------------------------------------------------------------|--------|
    | signed      | the positive and negative parts of the real and imaginary bands  | yes    |
    | contours    | the rises and falls of the magnitudes, across and down           | yes    |
    | magnitude   | the compressed magnitudes                                        | yes    |
    | orientation | each orientation's share of the magnitude at a point             | no     |
    | phase       | the responses over their magnitudes                              | no     |
    | tone        | a soft histogram of grey levels                                  | yes    |

    Each is averaged with that of the mirrored image. For null-space LDA this is the same as adding
    mirrored training images, whose differences from the originals would all be projected away, at
    an eighth of the cost.

    Attributes:
        side: Images are resampled to about `side`² pixels, so settings suit any image size.
        gamma: A power for the pixels.
        compression: A power for the magnitudes.
        pooling: The Gaussian's σ down and across, in samples. Heads turn more than they nod.
    """

    bank: GaborBank = eqx.field(default_factory=lambda: gabor_bank(scales=6, sigma=3.5))
    gamma: Float[Array, ""] = eqx.field(converter=as_scale, default=0.3)
    compression: Float[Array, ""] = eqx.field(converter=as_scale, default=0.5)
    pooling: Float[Array, " 2"] = eqx.field(converter=as_scale, default=(1.6, 4.0))
    side: int = eqx.field(static=True, default=68)

    def __call__(self, images: Images) -> tuple[Float[Array, "images bands points"], ...]:
        require_images(images, "these features")
        zoom = self.side / math.sqrt(math.prod(images.shape[1:]))
        shape = tuple(max(round(length * zoom), 4 * STRIDE) for length in images.shape[1:])
        points = (BORDER + np.arange(STRIDE // 2, length, STRIDE) for length in shape)
        filters = GaborFilters(self.bank, tuple(length + 2 * BORDER for length in shape), *points)

        def describe(chunk: Images) -> tuple[Array, ...]:
            views = self._views(filters, jnp.concatenate([chunk, chunk[:, :, ::-1]]))
            both = (view.reshape(len(view), -1, 2, len(chunk)).mean(2) for view in views)
            return tuple(view.transpose(2, 0, 1) / math.sqrt(view[..., 0].size) for view in both)

        return map_images(describe, _resampled(images, shape))

    def _views(self, filters: GaborFilters, images: Images) -> list[Bands]:
        """The left half of each view; the mirrored image supplies the right."""
        padded = jnp.pad(images, ((0, 0), (BORDER, BORDER), (BORDER, BORDER)), mode="edge")
        real, imag = filters((padded + BLACK) ** self.gamma)
        energy = real**2 + imag**2
        size, compressed = safe_power(energy, 0.5), safe_power(energy, self.compression / 2)
        down = compressed[:, :, 2:, 1:-1] - compressed[:, :, :-2, 1:-1]
        across = compressed[:, :, 1:-1, 2:] - compressed[:, :, 1:-1, :-2]
        tones = images[:, 1::STRIDE, 1::STRIDE].transpose(1, 2, 0) * (TONES - 1)
        tones = jnp.exp(-((tones - np.arange(TONES)[:, None, None, None]) ** 2))[None]
        views = [
            jnp.sqrt(self._pooled_sides(real, imag) + TINY),
            self._pooled_sides(down, across),
            self._pooled(compressed),
            _left(compressed)
            / (_left(compressed).mean(1, keepdims=True) + _floor(compressed, 0.1)),
            jnp.concatenate(
                [_left(a) / (_left(size) + _floor(size, 0.2)) for a in (real, imag)], 1
            ),
            jnp.sqrt(self._pooled(tones) + TINY),
        ]
        return [standardize(view, (1, 2, 3), BAND_FLOOR) for view in views]

    def _pooled(self, bands: Bands) -> Bands:
        rows, columns = (
            blur_matrix(length, sigma)[step // 2 :: step]
            for length, sigma, step in zip(
                bands.shape[2:4], self.pooling, POOLED_STRIDES, strict=True
            )
        )
        left = columns[: -(-len(columns) // 2)]
        return jnp.einsum("ry,soyxn,cx->sorcn", rows, bands, left, precision="highest")

    def _pooled_sides(self, first: Bands, second: Bands) -> Bands:
        """The positive and the negative parts, pooled apart so that they cannot cancel."""
        parts = jnp.concatenate([first, -first, second, -second], 1)
        return self._pooled(jax.nn.relu(parts))


def _resampled(images: Images, shape: tuple[int, ...]) -> Images:
    # Images that preprocessing has taken outside 0-1 are squeezed back in.
    low, high = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    low, high = jnp.where(low < 0, low, 0), jnp.where(high > 1, high, 1)
    resized = jax.image.resize((images - low) / (high - low), (len(images), *shape), "cubic")
    return jax.nn.relu(resized)


def _left(bands: Bands) -> Bands:
    return bands[:, :, :, : -(-bands.shape[3] // 2)]


def _floor(bands: Bands, share: float) -> Array:
    """What keeps a division from amplifying noise where the face is flat."""
    return share * bands.mean((1, 2, 3), keepdims=True) + TINY
