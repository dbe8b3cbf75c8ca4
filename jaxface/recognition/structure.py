"""Telling blank and noise images from pictures, whatever the method makes of them."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces
from jaxface.data.pixel_range import WHITE_8
from jaxface.runtime.checks import array_module, is_traced, on_host

# A picture needs these shares of the training images' median contrast and smoothness.
LEAST_SHARES = (0.01, 0.5)
NOISY = 0.25  # training images that are less smooth than this set no limit on smoothness
CHUNK_IMAGES = 256


def structure_of(pixels: Any) -> Float[Any, "images 2"]:
    """Each image's standard deviation, and the correlation of its neighbouring pixels."""
    xp = array_module(pixels)
    pixels = pixels.astype("float32") / (WHITE_8 if pixels.dtype == np.uint8 else 1)
    variance = pixels.var((1, 2))
    steps = [xp.diff(pixels, axis=axis) for axis in (1, 2) if pixels.shape[axis] > 1] or [pixels]
    roughness = sum((own**2).mean((1, 2)) for own in steps) / (2 * len(steps))
    return xp.stack([xp.sqrt(variance), 1 - roughness / xp.where(variance > 0, variance, 1)], 1)


def least_structure(faces: Faces) -> Float[Any, " 2"] | None:
    """What `is_picture` asks of an image. Vectors have no neighbouring pixels to judge by."""
    if faces.images.ndim != 3 or faces.images.dtype.kind == "c":
        return None

    def least(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(labels != ABSENT)
        median = np.median(structure_of(pixels[rows[:: len(rows) // CHUNK_IMAGES + 1]]), 0)
        contrast, smoothness = median * LEAST_SHARES
        return np.array([contrast, smoothness if median[1] > NOISY else -1], np.float32)

    return on_host(least, np.zeros(2, np.float32), faces.pixels, faces.labels)


def is_picture(pixels: Any, least: Any) -> Bool[Any, " images"]:
    if least is None:
        return np.ones(len(pixels), bool)
    if is_traced((pixels, least)):
        return (structure_of(pixels) >= least).all(1)
    chunks = np.split(np.asarray(pixels), range(CHUNK_IMAGES, len(pixels), CHUNK_IMAGES))
    return (np.concatenate([structure_of(own) for own in chunks]) >= np.asarray(least)).all(1)
