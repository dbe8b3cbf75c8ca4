"""Fold flattened images back into upright ones. A face on its side misleads every mirror method."""

import math

import numpy as np
from jaxtyping import Float, Shaped
from PIL import Image

from jaxface.data.framing import Size
from jaxface.io.gather import Order
from jaxface.runtime.checks import require

SAMPLE = 200  # images that are looked at
MIN_SIDE = 8
SMOOTHER = 0.9  # the ratio of roughness that tells one line length from another
# A mean of 20 upright faces from ORL, Yale B, UMIST or LFW was at worst 0.12 less symmetric than
# when on its side, and a mean of whole frontal sets was 0.4 to 0.9 more so.
MIN_FACES_IN_MEAN, SOME_EVIDENCE, CLEAR_EVIDENCE = 20, 0.13, 0.25
SYMMETRY_SIDE = 32  # finer detail than this is noise


def line_length(vectors: Shaped[np.ndarray, "images pixels"]) -> int | None:
    """The pixels in one stored row or column, or `None` if the vectors do not look like images.

    A pixel resembles the one a whole line later far more than the one half a line beyond that.
    """
    sample, length = _sample(vectors), vectors.shape[1]
    lines = [n for n in range(MIN_SIDE, math.isqrt(3 * length) + 1) if length % n == 0]
    lines = [n for n in lines if length // n >= MIN_SIDE and 3 * n * n >= length]
    line = min(lines, key=lambda lag: _roughness(sample, lag), default=0)
    if line and _roughness(sample, line) < 0.75 * _roughness(sample, line + line // 2):
        return line
    side = math.isqrt(length)
    return side if line and side * side == length and vectors.dtype == np.uint8 else None


def fold(vectors: np.ndarray, shape: Size | int, order: Order | None, usual: Order) -> np.ndarray:
    """Images of a shape or line length, in the format's usual order unless the pixels deny it."""
    sample, length = _sample(vectors), vectors.shape[1]
    lines = dict(zip(("columns", "rows"), np.broadcast_to(shape, 2).tolist(), strict=True))
    fits = isinstance(shape, int) or math.prod(shape) == length
    require(fits, f"Vectors of {length} values cannot have shape {shape}. Pass the stored shape.")

    def folded(values: np.ndarray, order: Order) -> np.ndarray:
        images = values.reshape(len(values), -1, lines[order])
        return images if order == "rows" else images.swapaxes(1, 2)

    other = "rows" if usual == "columns" else "columns"
    if order or lines[usual] != lines[other]:
        smoother = _roughness(sample, lines[other]) < SMOOTHER * _roughness(sample, lines[usual])
        return folded(vectors, order or (other if smoother else usual))
    # Both orders give a smooth image, but only an upright mean face is symmetric.
    mean = folded(sample, usual).mean(0)
    (height, width), against = mean.shape, _symmetry(mean.T) - _symmetry(mean)
    if width <= height and len(sample) < MIN_FACES_IN_MEAN:
        against = 0.0
    require(
        abs(against) > CLEAR_EVIDENCE or (width <= height and against < SOME_EVIDENCE),
        f"Cannot tell which way up the images are. Pass --shape {height}x{width} --order {usual}, "
        f"or --shape {width}x{height} --order {other} (shape=, order=). "
        "jaxface inspect --sheet shows the result.",
    )
    return folded(vectors, other if against > CLEAR_EVIDENCE else usual)


def _symmetry(face: Float[np.ndarray, "height width"]) -> float:
    """The correlation of fine detail with its mirror image, about the best axis near the middle."""
    height, width = (min(side, SYMMETRY_SIDE) for side in face.shape)
    image = np.asarray(Image.fromarray(face).resize((width, height), Image.Resampling.BILINEAR))
    image = np.log(image - image.min() + (0.05 * np.ptp(image) or 1))  # against light from a side
    detail = np.diff(image, 2, axis=0)[:, 1:-1] + np.diff(image, 2, axis=1)[1:-1]
    parts = [side[:, cut:] for side in (detail, detail[:, ::-1]) for cut in range(width // 4 + 1)]
    return max(float((part * part[:, ::-1]).sum() / ((part**2).sum() or 1)) for part in parts)


def _sample(vectors: np.ndarray) -> Float[np.ndarray, "sample pixels"]:
    return vectors[:: math.ceil(len(vectors) / SAMPLE)].astype(np.float32)


def _roughness(sample: Float[np.ndarray, "sample pixels"], lag: int) -> float:
    return float(np.abs(sample[:, lag:] - sample[:, :-lag]).mean()) if lag < sample[0].size else 0.0
