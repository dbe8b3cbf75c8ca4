"""Load faces from wherever they are kept."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxface.data.faces import Faces
from jaxface.io.arrays import ArrayOptions, read_arrays
from jaxface.io.download import DATASETS, fetch
from jaxface.io.files import Contents, Progress, read_files
from jaxface.io.images import decode
from jaxface.io.limits import MAX_PIXELS
from jaxface.io.listing import ARCHIVE_SUFFIXES, file_entry
from jaxface.io.pixels import Size, resized
from jaxface.io.table import read_table
from jaxface.io.vectors import Order
from jaxface.runtime.checks import InputError, require

logger = logging.getLogger("jaxface")

SOURCES = "a folder, a zip or tar archive, or a .mat, .npz or .csv file"


@dataclass(frozen=True)
class Collection:
    """Faces, with where they came from.

    Attributes:
        faces: The images and their labels.
        files: Each image's path within the source, or its row, as in `faces.mat[12]`.
        skipped: The files that were passed over as not being faces.
        credit: Whom to cite, for a set that was asked for by name.
    """

    faces: Faces
    files: tuple[str, ...]
    skipped: tuple[str, ...]
    credit: str | None


def load_faces(
    source: str | os.PathLike[str],
    *,
    size: Size | None = None,
    pattern: str | None = None,
    variable: str | None = None,
    label_variable: str | None = None,
    axis: int | None = None,
    shape: Size | None = None,
    order: Order | None = None,
) -> Faces:
    """Read grey, upright faces and the people that they show.

    Images are uint8 if their pixels are whole numbers in 0-255, and otherwise float32 in 0-1.

    Args:
        source: A folder, a zip or tar archive, a .mat, .npz or .csv file, or the name of a set to
            download: "orl" or "umist".
        size: Resize every image to `(height, width)`.
        pattern: For folders and archives, a regular expression whose first group is the person.
            Files that it does not match are skipped.
        variable: For .mat and .npz files, the name of the images.
        label_variable: The name of their labels.
        axis: The axis of that array which counts the images: 0 or -1.
        shape: The `(height, width)` of images that are stored as vectors.
        order: Whether those vectors run down "columns" or along "rows".

    Raises:
        InputError: If the source is missing, damaged, ambiguous or too large.
    """
    collection = load_collection(
        source,
        size=size,
        pattern=pattern,
        variable=variable,
        label_variable=label_variable,
        axis=axis,
        shape=shape,
        order=order,
    )
    if collection.credit:
        # A warning, since that is the lowest level that Python shows unasked.
        logger.warning("%s", collection.credit)
    if skipped := collection.skipped:
        logger.info("Skipped %d file(s) that are not faces, such as %s.", len(skipped), skipped[0])
    return collection.faces


def load_collection(
    source: str | os.PathLike[str],
    *,
    size: Size | None = None,
    pattern: str | None = None,
    variable: str | None = None,
    label_variable: str | None = None,
    axis: int | None = None,
    shape: Size | None = None,
    order: Order | None = None,
    labelled: bool = True,
    progress: Progress | None = None,
) -> Collection:
    """As `load_faces`, but also tell which files were read and which were skipped.

    Args:
        labelled: Whether the people must be known. If not, the source may also be one image, and
            the labels are all 0 where the people cannot be told.
        progress: Called with the number of images read so far and their total.
    """
    size, shape = _checked_size("size", size), _checked_size("shape", shape)
    require(order in (None, "columns", "rows"), f"The order is {order!r}. Use 'columns' or 'rows'.")
    path, credit = _locate(source)
    options = ArrayOptions(variable, label_variable, axis, shape, order)
    images, labels, files, skipped = _read(path, size, pattern, options, labelled, progress)
    try:
        faces = Faces(images, np.zeros(len(images), int) if labels is None else np.asarray(labels))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Collection(faces, tuple(files), tuple(skipped), credit)


def _checked_size(name: str, size: Size | None) -> Size | None:
    if size is None:
        return None
    sides = np.asarray(size)
    require(
        sides.shape == (2,)
        and sides.dtype.kind in "iu"
        and sides.min() > 0
        and sides.prod(dtype=float) <= MAX_PIXELS,
        f"The {name} is {size!r}. Pass (height, width) as whole numbers above 0, with at most "
        f"{MAX_PIXELS:,} pixels.",
    )
    return int(sides[0]), int(sides[1])


def _locate(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The path to read, and the credit that goes with it."""
    require(isinstance(source, str | os.PathLike) and source, f"Pass the path of {SOURCES}.")
    path = Path(os.path.expanduser(source))
    if os.path.exists(path):
        return path, None
    if dataset := DATASETS.get(str(source).lower()):
        return fetch(dataset), dataset.credit
    raise InputError(
        f"There is nothing at {path}. Pass {SOURCES}, or one of: {', '.join(DATASETS)}."
    )


def _read(
    path: Path,
    size: Size | None,
    pattern: str | None,
    options: ArrayOptions,
    labelled: bool,
    progress: Progress | None,
) -> Contents:
    name = path.name.lower()
    holds_files = path.is_dir() or name.endswith(ARCHIVE_SUFFIXES)
    holds_arrays = not holds_files and name.endswith((".mat", ".npz"))
    require(
        holds_files or pattern is None,
        f"A pattern is for folders and archives, not for {path}. Leave it out.",
    )
    given = " and ".join(key for key, value in vars(options).items() if value is not None)
    require(holds_arrays or not given, f"Only .mat and .npz files take {given}. Leave that out.")
    if holds_files:
        return read_files(path, size, pattern, labelled, progress)
    if holds_arrays:
        return read_arrays(path, size, options, labelled, progress)
    if name.endswith((".csv", ".tsv", ".txt")):
        return read_table(path, size, labelled, progress)
    require(not labelled, f"{path} is not a set of faces. Pass {SOURCES}.")
    image = decode(file_entry(path, str(path)).read(), str(path))
    return Contents(resized(image, size)[None], None, [path.name])
