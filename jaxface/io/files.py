"""Many image files to one array."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from jaxface.io.batches import decode_all
from jaxface.io.images import is_image
from jaxface.io.limits import reading
from jaxface.io.listing import Entry, list_files
from jaxface.io.people import (
    IMAGE_SUFFIX,
    as_labels,
    may_be_face,
    people_by_layout,
    people_by_pattern,
)
from jaxface.io.pixels import Grey, Size, as_float, check_stack_size
from jaxface.runtime.checks import InputError, require

Progress = Callable[[int, int], object]
DIGITS = re.compile(r"([0-9]{1,99})")


class Contents(NamedTuple):
    """What a reader found in a source."""

    images: Shaped[np.ndarray, "images ..."]
    labels: np.ndarray | Sequence[int] | Sequence[str] | None
    files: Sequence[str]
    skipped: Sequence[str] = ()


def read_files(
    source: Path, size: Size | None, pattern: str | None, labelled: bool, progress: Progress | None
) -> Contents:
    """The faces in a folder or archive, in natural order."""
    with list_files(source) as entries:
        # An archive that was added to can hold a name twice, and the later one counts.
        stored = list({entry.name: entry for entry in entries if _is_face(entry)}.values())
        require(stored, f"There are no images in {source}. Check the path.")
        names = _natural_order(entry.name for entry in stored)
        names, labels = _label(names, pattern, labelled)
        row_of = {name: row for row, name in enumerate(names)}
        wanted = (entry for entry in stored if entry.name in row_of)
        decoded = ((row_of[name], image) for name, image in decode_all(wanted, size))
        images = stack(source, names, decoded, progress)
    skipped = _natural_order(entry.name for entry in entries if entry.name not in row_of)
    return Contents(images, labels, names, skipped)


def stack(
    source: Path,
    names: Sequence[str],
    images: Iterable[tuple[int, Grey]],
    progress: Progress | None,
) -> Shaped[np.ndarray, "images height width"]:
    """Put images in their rows as they come. The first one shows whether they will all fit."""
    stacked, first = np.empty(0), 0
    for done, (row, image) in enumerate(images):
        if not done:
            check_stack_size(source, len(names) * image.nbytes)
            stacked, first = np.zeros((len(names), *image.shape), image.dtype), row
        if image.shape != stacked.shape[1:]:
            raise _mixed_sizes(names[first], stacked.shape[1:], names[row], image.shape)
        if image.dtype != stacked.dtype:
            check_stack_size(source, stacked.size * 4)
            stacked, image = as_float(stacked), as_float(image)
        stacked[row] = image
        if progress:
            progress(done + 1, len(names))
    return stacked


def _mixed_sizes(name: str, shape: tuple, other_name: str, other_shape: tuple) -> InputError:
    size, other_size = (f"{height}x{width}" for height, width in (shape, other_shape))
    return InputError(
        f"The images differ in size: {name} is {size} and {other_name} is {other_size} (height x "
        f"width). Bring them to one with --size {size}, or size={shape} in Python."
    )


def _is_face(entry: Entry) -> bool:
    if not may_be_face(entry.name):
        return False
    if IMAGE_SUFFIX.search(entry.name):
        return True
    if not entry.size:
        return False
    with reading(entry.name, "a readable file"), entry.open() as stream:
        return is_image(stream)


def _natural_order(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=_natural_key)


def _natural_key(path: str) -> tuple[list, str]:
    # natsort would take about as long over a name as it takes to read the image.
    pieces: list = DIGITS.split(path.replace("/", "\0"))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


def _label(
    names: list[str], pattern: str | None, labelled: bool
) -> tuple[list[str], list[int] | list[str] | None]:
    """The files to load, and their labels."""
    if pattern is not None:
        people = people_by_pattern(names, pattern)
        matched = {name: person for name, person in zip(names, people, strict=True) if person}
        return list(matched), as_labels(list(matched.values()))
    try:
        return names, as_labels(people_by_layout(names))
    except InputError:
        if labelled:
            raise
        return names, None
