"""Fold flattened images back into upright ones."""

import math
from typing import Literal

import numpy as np
from jaxtyping import Float, Shaped

from jaxface.io.pixels import Size
from jaxface.runtime.checks import require

Order = Literal["columns", "rows"]
SAMPLE = 200
MIN_SIDE = 8
MIN_FACES_IN_MEAN = 20
SMOOTHNESS_MARGIN = 0.05
SYMMETRY_MARGIN = 0.25


def guess_shape(vectors: Shaped[np.ndarray, "images pixels"]) -> Size | None:
    """The shape of the images, taller than wide, or None if the vectors do not look like any.

    A pixel resembles the one a whole line later far more than the one half a line beyond that.
    """
    sample, length = _sample(vectors), vectors.shape[1]
    lines = [n for n in range(MIN_SIDE, math.isqrt(3 * length) + 1) if length % n == 0]
    lines = [n for n in lines if length // n >= MIN_SIDE and 3 * n * n >= length]
    if not lines:
        return None
    line = min(lines, key=lambda lag: _roughness(sample, lag))
    if _roughness(sample, line) < 0.75 * _roughness(sample, line + line // 2):
        return max(line, length // line), min(line, length // line)
    side = math.isqrt(length)
    return (side, side) if side * side == length and vectors.dtype == np.uint8 else None


def fold(
    vectors: Shaped[np.ndarray, "images pixels"], shape: Size, order: Order | None, usual: Order
) -> Shaped[np.ndarray, "images height width"]:
    """Reshape in the given order, or else in the format's usual one unless the pixels deny it."""
    height, width = shape
    require(
        height * width == vectors.shape[1],
        f"The vectors have {vectors.shape[1]} values, but shape {height}x{width} needs "
        f"{height * width}. Pass the shape in which the images were stored.",
    )
    if (order or _evident_order(_sample(vectors), shape) or usual) == "rows":
        return vectors.reshape(-1, height, width)
    return vectors.reshape(-1, width, height).swapaxes(1, 2)


def _evident_order(sample: Float[np.ndarray, "sample pixels"], shape: Size) -> Order | None:
    height, width = shape
    if height != width:
        by_rows, by_columns = _roughness(sample, width), _roughness(sample, height)
        lead = (by_columns - by_rows) / ((by_columns + by_rows) or 1) / SMOOTHNESS_MARGIN
    elif len(sample) < MIN_FACES_IN_MEAN:
        return None
    else:
        # Both orders give a smooth square, but only an upright mean face is symmetric.
        mean = sample.mean(0).reshape(shape)
        lead = (_symmetry(mean) - _symmetry(mean.T)) / SYMMETRY_MARGIN
    return "rows" if lead > 1 else "columns" if lead < -1 else None


def _symmetry(image: Float[np.ndarray, "side side"]) -> float:
    """The correlation of fine detail with its mirror image. Light from one side barely moves it."""
    image = np.log(image - image.min() + (0.05 * np.ptp(image) or 1))
    detail = np.diff(image, 2, axis=0)[:, 1:-1] + np.diff(image, 2, axis=1)[1:-1]
    return float((detail * detail[:, ::-1]).sum() / ((detail**2).sum() or 1))


def _sample(vectors: np.ndarray) -> Float[np.ndarray, "sample pixels"]:
    return vectors[:: -(-len(vectors) // SAMPLE)].astype(np.float32)


def _roughness(sample: Float[np.ndarray, "sample pixels"], lag: int) -> float:
    return float(np.abs(sample[:, lag:] - sample[:, :-lag]).mean()) if lag < sample.shape[1] else 0
