"""Many pictures to one set of faces, in one frame and one pixel range."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxface.data.faces import Faces
from jaxface.data.framing import Size, framed
from jaxface.data.pixel_range import WHITE_8, PixelRange, standard_pixels, white_level
from jaxface.io.images import Picture
from jaxface.io.limits import DETECT, check_stack_size
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.text import printable

logger = logging.getLogger("jaxface")

Order = Literal["columns", "rows"]


class Options(NamedTuple):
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


@dataclass(frozen=True)
class Collection:
    """Faces, with where they came from."""

    faces: Faces
    files: tuple[str, ...]  # each image's path in the source, or its row, as in faces.mat[12]
    skipped: tuple[str, ...] = ()  # files that were passed over as not being faces
    credit: str | None = None  # whom to cite, for a set that was asked for by name
    faceless: tuple[str, ...] = ()  # images left out because the detector found no face


def gather(
    names: Sequence[str], labels: Any, pictures: Iterable[tuple[int, Picture]], options: Options
) -> Collection:
    """Frame pictures as they come, each with its row. The first shows whether all will fit."""
    from jaxface.io.detection import Detector  # which downloads, and so imports this module

    detector = Detector(options.detect) if options.detect else None
    found: dict[int, Picture] = {}
    for done, (row, picture) in enumerate(pictures, 1):
        points = detector(picture, names[row]) if detector else picture.eyes
        if points is not None or not detector:
            pixels = framed(picture.pixels, names[row], points, options.crop, options.size)
            found[row] = Picture(pixels, picture.white)
            check_stack_size(len(names) * pixels.nbytes)
            if pixels.shape != (shape := found[first := next(iter(found))].pixels.shape):
                size, other = ("{}x{}".format(*own) for own in (shape, pixels.shape))
                raise InputError(
                    f"The images differ in size: {names[first]} is {size} and {names[row]} is "
                    f"{other}. Bring them to one with --size {size} (size={shape}). {DETECT}"
                )
        if options.progress:
            options.progress(done, len(names))
    require(found, f"Found no face large enough to use in {_some(names)}. Try a closer picture.")
    if faceless := tuple(name for row, name in enumerate(names) if row not in found):
        logger.warning("Left out %s: found no face large enough to use.", _some(faceless))
    if detector and (crowded := detector.crowded):
        logger.warning("Took the largest, most central of several faces in %s.", _some(crowded))
    rows = sorted(found)
    images, white = _one_range([found.pop(row) for row in rows], options)
    steps = {
        "detect": bool(detector),
        "crop": options.crop,
        "white": white not in (1, 255) and white,
    }
    faces = Faces(
        images,
        np.zeros(len(rows), int) if labels is None else np.asarray(labels)[rows],
        pixel_range=WHITE_8 if images.dtype == np.uint8 else 1.0,
        framing=tuple(step for step in steps.items() if step[1]),
    )
    return Collection(faces, tuple(names[row] for row in rows), faceless=faceless)


def _one_range(pictures: list[Picture], options: Options) -> tuple[np.ndarray, float]:
    """Standard pixels and their former white. All the files of one type are judged together."""
    kinds: dict[tuple, list[int]] = {}
    for row, picture in enumerate(pictures):
        kinds.setdefault((picture.white, picture.pixels.dtype.newbyteorder("=")), []).append(row)
    mixed = np.empty((len(pictures), *pictures[0].pixels.shape) if len(kinds) > 1 else 0, "float32")
    check_stack_size(mixed.nbytes)
    for (white, dtype), rows in kinds.items():
        stack = np.stack([pictures[row].pixels for row in rows], dtype=dtype)
        white = WHITE_8 if len(kinds) > 1 and dtype == np.uint8 else white
        white = white or white_level(stack, options.pixel_range, options.training)
        if white == WHITE_8 and dtype.kind in "iu" and 0 <= stack.min() <= stack.max() <= WHITE_8:
            stack = stack.astype(np.uint8, copy=False)
        if len(kinds) == 1:
            return standard_pixels(stack, white), white
        mixed[rows] = stack / np.float32(white)
    return mixed, 1.0


def _some(names: Sequence[str]) -> str:
    return printable(", ".join(names[:3])) + (f" and {len(names) - 3} more" if names[3:] else "")
