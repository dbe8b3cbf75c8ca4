"""Bring an image to the frame of its data set: align the face, crop, then resize.

All of it is done by Pillow on the host, so that images of many sizes compile nothing.
"""

import numpy as np
from jaxtyping import Float, Shaped
from PIL import Image

from jaxface.preprocess import EYE_DISTANCE, EYE_HEIGHT
from jaxface.runtime.checks import require

Size = tuple[int, int]
Points = Float[np.ndarray, "points 2"]  # (x, y), with the first pixel's centre at (0, 0)

FACE_SIZE = (150, 120)
# Where a detected face's eyes, nose tip and mouth corners go: the mean of YuNet's points over LFW,
# made symmetric, within the central FACE_SIZE of its images.
FACE_TEMPLATE = np.array([[37.9, 61.0], [81.1, 61.0], [59.5, 85.6], [41.1, 104.6], [77.9, 104.6]])
SMOOTH = Image.Resampling.BILINEAR
MAX_OVERSAMPLING = 8  # samples a pixel along each axis, in a warp that shrinks


def framed(
    pixels: Shaped[np.ndarray, "height width"],
    name: str,
    points: Points | None,
    crop: Size | None,
    size: Size | None,
) -> Shaped[np.ndarray, "new_height new_width"]:
    """The pixels in their frame, with their type unchanged.

    Args:
        name: The image's file, for messages.
        points: The five of a detected face, or the two eyes, or none.
    """
    if points is None and crop is None and size in (None, pixels.shape):
        return pixels
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32))
    if points is not None and len(points) == len(FACE_TEMPLATE):
        image = aligned(image, FACE_TEMPLATE, points, FACE_SIZE)
    elif points is not None:
        height, width = frame = crop or size or (image.height, image.width)
        across = (width - 1) / 2 + np.array([-0.5, 0.5]) * EYE_DISTANCE * width
        template = np.column_stack([across, [EYE_HEIGHT * height - 0.5] * 2])
        image = aligned(image, template, points, frame)
    if crop is not None:
        top, left = (image.height - crop[0]) // 2, (image.width - crop[1]) // 2
        require(
            min(top, left) >= 0,
            f"{name} is {image.height}x{image.width}, too small for a crop of {crop[0]}x{crop[1]} "
            "(height x width). Use a larger image or a smaller --crop.",
        )
        image = image.crop((left, top, left + crop[1], top + crop[0]))
    result = np.asarray(image.resize((size[1], size[0]), SMOOTH) if size else image)
    return (result if pixels.dtype.kind == "f" else result.round()).astype(pixels.dtype)


def similarity(template: Points, points: Points) -> tuple[complex, complex]:
    """The turn and scale a, and the shift b, that bring a t + b nearest to p in least squares.

    With points as complex numbers less their means, a = Σ p t̄ / Σ |t|².
    """
    t, p = template @ [1, 1j], points @ [1, 1j]
    turn = np.vdot(t - t.mean(), p - p.mean()) / np.sum(np.abs(t - t.mean()) ** 2)
    return complex(turn), complex(p.mean() - turn * t.mean())


def aligned(image: Image.Image, template: Points, points: Points, size: Size) -> Image.Image:
    """Warp an image so that its points lie on the template. Beyond the image is black."""
    turn, shift = similarity(template + 0.5, points + 0.5)  # Pillow counts from a pixel's corner
    # Pillow does not antialias a warp, so sample finely and then shrink.
    factor = min(max(round(abs(turn)), 1), MAX_OVERSAMPLING)
    step, fine = turn / factor, (size[1] * factor, size[0] * factor)
    matrix = (step.real, -step.imag, shift.real, step.imag, step.real, shift.imag)
    return image.transform(fine, Image.Transform.AFFINE, matrix, SMOOTH).reduce(factor)
