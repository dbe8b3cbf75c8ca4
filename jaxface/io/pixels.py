"""Grey images in memory: their range, size and alignment, all without compiling anything."""

import math

import numpy as np
from jaxtyping import Float, Shaped
from PIL import Image

from jaxface.io.limits import MAX_ARRAY_BYTES, check_bytes
from jaxface.runtime.checks import require

Size = tuple[int, int]
Grey = Shaped[np.ndarray, "height width"]
"""uint8 in 0-255, or float32 in 0-1."""

MAX_OVERSAMPLING = 8


def standard_pixels(values: np.ndarray, name: str) -> np.ndarray:
    """Pixels of unstated range as uint8 if they are whole numbers in 0-255, or else as float32.

    Floats are brought to 0-1, except that those centred on zero are left as they are.
    """
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    require(
        math.isfinite(low) and math.isfinite(high),
        f"{name} holds NaN or infinite pixels. Remove those images or fill in the values.",
    )
    if low >= 0 and 1 < high <= 255 and np.array_equal(whole := values.astype(np.uint8), values):
        return whole
    check_stack_size(name, values.size * 4)
    if not (values.mean() > 1.5 or (low >= 0 and high > 2)):
        return values.astype(np.float32)
    require(high <= 65535, f"{name} holds pixels up to {high:g}. Scale them to 0-1 or 0-255.")
    # Interpolation can leave 8-bit pixels somewhat above 255.
    is_8_bit = values.dtype.kind == "f" and high < 512
    return np.divide(values, 255 if is_8_bit else 65535, dtype=np.float32)


def as_float(pixels: np.ndarray) -> np.ndarray:
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels


def check_stack_size(name: object, count: int) -> None:
    remedy = "Load fewer, or shrink them with size=(height, width) (--size HxW)."
    check_bytes(f"The images of {name}", count, MAX_ARRAY_BYTES, remedy)


def resized(image: Grey, size: Size | None) -> Shaped[np.ndarray, "new_height new_width"]:
    if size is None or image.shape == size:
        return image
    height, width = size
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


def warped(
    image: Grey, transform: Float[np.ndarray, "2 3"], size: Size
) -> Shaped[np.ndarray, "new_height new_width"]:
    """Apply a matrix from `preprocess.eye_transform`."""
    linear, origin = transform[:, :2], transform[:, 2]
    # Pillow does not antialias a warp, so sample finely and then shrink.
    factor = int(np.clip(round(math.hypot(*linear[:, 0])), 1, MAX_OVERSAMPLING))
    # Pillow counts from the corner of the first pixel, and the matrix from its centre.
    corner = origin + 0.5 - linear.sum(1) / 2
    fine = Image.fromarray(image).transform(
        (size[1] * factor, size[0] * factor),
        Image.Transform.AFFINE,
        np.column_stack([linear / factor, corner]).ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    return resized(np.asarray(fine), size)
