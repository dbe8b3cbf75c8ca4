"""Many pictures to one array, in one frame and one pixel range."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxface.data.pixel_range import WHITE_8, PixelRange, standard_pixels, white_level
from jaxface.io.framing import Size, framed
from jaxface.io.images import Picture
from jaxface.io.limits import MAX_ARRAY_BYTES, check_bytes
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.text import printable

logger = logging.getLogger("jaxface")

Order = Literal["columns", "rows"]
DETECT = "For whole photographs, find and align the faces with --detect (detect=True)."


@dataclasses.dataclass(frozen=True)
class Options:
    """How to read a source. `load_faces` and `load_collection` explain each field."""

    size: Size | None = None
    crop: Size | None = None
    detect: bool | str | os.PathLike[str] | None = None
    pixel_range: float | None = None
    pattern: str | None = None
    variable: str | None = None
    label_variable: str | None = None
    axis: int | None = None
    shape: Size | None = None
    order: Order | None = None
    labelled: bool = True
    progress: Callable[[int, int], object] | None = None
    training: PixelRange | None = None  # of the model that the images are probes for

    def white(self, pixels: np.ndarray) -> float:
        return white_level(pixels, self.pixel_range, self.training)


class Contents(NamedTuple):
    """What a reader found in a source."""

    images: np.ndarray
    white: float | None
    labels: np.ndarray | None
    files: Sequence[str]
    skipped: Sequence[str] = ()
    faceless: Sequence[str] = ()


def gather(
    names: Sequence[str],
    labels: Sequence | np.ndarray | None,
    pictures: Iterable[tuple[int, Picture]],
    options: Options,
) -> Contents:
    """Frame pictures as they come, each with its row. The first shows whether all will fit."""
    detector = None
    if options.detect:
        from jaxface.io.detection import Detector  # which downloads, and so imports this module

        detector = Detector(None if options.detect is True else options.detect)
    found: dict[int, Picture] = {}
    for done, (row, picture) in enumerate(pictures, 1):
        face = detector(picture, names[row]) if detector else None
        if face is not None or not detector:
            pixels = framed(picture, names[row], face, options.crop, options.size)
            found[row] = Picture(pixels, picture.white)
            first = next(iter(found))
            check_stack_size(len(names) * pixels.nbytes)
            if pixels.shape != found[first].pixels.shape:
                raise _mixed_sizes(names[first], found[first].pixels, names[row], pixels)
        if options.progress:
            options.progress(done, len(names))
    require(found, f"Found no face large enough to use in {_some(names)}. Try a closer picture.")
    faceless, crowded = (detector.faceless, detector.crowded) if detector else ([], [])
    if faceless:
        logger.warning("Left out %s: found no face large enough to use.", _some(faceless))
    if crowded:
        logger.warning("Took the largest, most central of several faces in %s.", _some(crowded))
    rows = sorted(found)
    images, white = _one_range([found[row] for row in rows], options)
    labels = None if labels is None else np.asarray(labels)[rows]
    return Contents(images, white, labels, [names[row] for row in rows], faceless=faceless)


def check_stack_size(count: int) -> None:
    remedy = f"Load fewer, or shrink them with size=(height, width) (--size HxW). {DETECT}"
    check_bytes("The images", count, MAX_ARRAY_BYTES, remedy)


def _one_range(pictures: list[Picture], options: Options) -> tuple[np.ndarray, float]:
    """The stack and its white. Files of one pixel type are judged together, never one by one."""
    kinds: dict[tuple, list[int]] = {}
    for row, picture in enumerate(pictures):
        kinds.setdefault((picture.white, picture.pixels.dtype.newbyteorder("=")), []).append(row)
    mixed = np.empty(0)
    if len(kinds) > 1:
        check_stack_size(4 * len(pictures) * pictures[0].pixels.size)
        mixed = np.empty((len(pictures), *pictures[0].pixels.shape), np.float32)
    for (white, dtype), rows in kinds.items():
        stack = np.stack([pictures[row].pixels for row in rows], dtype=dtype)
        if len(kinds) == 1:
            return stack, white or options.white(stack)
        white = white or (WHITE_8 if dtype == np.uint8 else options.white(stack))
        mixed[rows] = standard_pixels(stack.astype(np.float32), white)
    return mixed, 1.0


def _some(names: Sequence[str]) -> str:
    return printable(", ".join(names[:3])) + (f" and {len(names) - 3} more" if names[3:] else "")


def _mixed_sizes(name: str, image: np.ndarray, other_name: str, other: np.ndarray) -> InputError:
    size, other_size = ("{}x{}".format(*pixels.shape) for pixels in (image, other))
    return InputError(
        f"The images differ in size: {name} is {size} and {other_name} is {other_size} (height x "
        f"width). Bring them to one with --size {size} (size={image.shape}). {DETECT}"
    )
