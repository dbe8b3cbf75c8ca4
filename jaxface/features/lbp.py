"""Histograms of local binary patterns (Ahonen, Hadid and Pietikäinen 2006)."""

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxface.features.base import Features, Images, require_images
from jaxface.runtime.checks import require

NEIGHBOURS = 8
TIE = 1e-7  # a neighbour that is darker by only a rounding error counts as equal


class LBP(Features):
    """A band for each cell of a grid, holding the share of its pixels that have each pattern.

    A pixel's pattern is a byte: which of eight points on a circle round it are at least as bright.
    The defaults give the histograms of OpenCV's LBPH recogniser. Patterns change in steps, so the
    gradient with respect to the pixels is zero.

    Attributes:
        grid: The number of cells down and across. Pixels that fill no whole cell are left out.
        uniform: Share one bin among all patterns with more than two changes round the circle,
            which leaves 59 bins of the 256.

    >>> jf.LBP(grid=(2, 2), uniform=True)(faces.unit_pixels).shape
    (30, 4, 59)
    """

    fewer_features: ClassVar[str] = "fewer bins (jf.LBP(uniform=True))"
    radius: int = eqx.field(static=True, default=1)
    grid: tuple[int, ...] = eqx.field(static=True, converter=tuple, default=(8, 8))
    uniform: bool = eqx.field(static=True, default=False)

    def __check_init__(self) -> None:
        require(
            len(self.grid) == 2 and all(n == int(n) > 0 for n in (self.radius, *self.grid)),
            "The radius and the grid's two counts must be whole numbers from one up.",
        )

    def __call__(self, images: Images) -> Float[Array, "images cells bins"]:
        require_images(images, "LBP features")
        (down, across), size = self.grid, np.array(images.shape[1:])
        height, width = (size - 2 * self.radius) // self.grid
        require(
            min(height, width) > 0,
            f"Images of {size[0]}x{size[1]} are too small for {down}x{across} cells of radius "
            f"{self.radius}. Use larger images, or jf.LBP with a smaller grid.",
        )
        bins = _uniform_bins() if self.uniform else np.arange(2**NEIGHBOURS)
        found = jnp.asarray(bins)[_patterns(images, self.radius)]
        cells = found[:, : down * height, : across * width].reshape(-1, down, height, across, width)
        cells = cells.swapaxes(2, 3).reshape(-1, height * width)
        counts = jax.vmap(lambda cell: jnp.bincount(cell, length=int(bins.max()) + 1))(cells)
        return counts.reshape(len(images), down * across, -1).astype(images.dtype) / cells.shape[1]


def _patterns(images: Images, radius: int) -> Int[Array, "images rows columns"]:
    """Each inner pixel's pattern. Its bits run anticlockwise from the right."""
    height, width = images.shape[1:]

    def moved(down: int, right: int) -> Array:
        return images[
            :, radius + down : height - radius + down, radius + right : width - radius + right
        ]

    def is_brighter(angle: float) -> Array:
        y, x = round(-radius * math.sin(angle), 9), round(radius * math.cos(angle), 9)
        # Interpolating differences, not pixels, leaves a flat patch exactly flat.
        rise = sum(
            (1 - abs(y - row)) * (1 - abs(x - column)) * (moved(row, column) - moved(0, 0))
            for row in {math.floor(y), math.ceil(y)}
            for column in {math.floor(x), math.ceil(x)}
        )
        return jnp.asarray(rise > -TIE, int)

    return jnp.asarray(sum(is_brighter(math.tau * n / NEIGHBOURS) << n for n in range(NEIGHBOURS)))


def _uniform_bins() -> Int[np.ndarray, " patterns"]:
    bits = np.arange(2**NEIGHBOURS)[:, None] >> np.arange(NEIGHBOURS) & 1
    is_uniform = (bits != np.roll(bits, 1, 1)).sum(1) <= 2
    return np.where(is_uniform, is_uniform.cumsum() - 1, is_uniform.sum())
