"""Load faces from wherever they are kept."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxface.data.faces import Faces
from jaxface.data.pixel_range import standard_pixels
from jaxface.io.arrays import read_arrays
from jaxface.io.download import DATASETS, fetch
from jaxface.io.files import TAR_SUFFIXES, file_entry, read_files
from jaxface.io.framing import Size
from jaxface.io.gather import Contents, Options, Order, gather
from jaxface.io.limits import MAX_PIXELS, SAVE_NPZ
from jaxface.io.table import read_table
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.terminal import progress_bar

logger = logging.getLogger("jaxface")

SOURCES = "a folder, a zip or tar archive, or a .mat, .npz or .csv file"
ARRAY_OPTIONS = ("variable", "label_variable", "axis", "shape", "order")


@dataclass(frozen=True)
class Collection:
    """Faces, with where they came from.

    Attributes:
        files: Each image's path within the source, or its row, as in `faces.mat[12]`.
        skipped: The files that were passed over as not being faces.
        credit: Whom to cite, for a set that was asked for by name.
        faceless: The images that were left out because the detector found no face in them.
    """

    faces: Faces
    files: tuple[str, ...]
    skipped: tuple[str, ...]
    credit: str | None
    faceless: tuple[str, ...] = ()


def load_faces(
    source: str | os.PathLike[str],
    *,
    size: Size | None = None,
    crop: Size | None = None,
    detect: bool | str | os.PathLike[str] | None = None,
    like: Any = None,
    pixel_range: float | None = None,
    pattern: str | None = None,
    variable: str | None = None,
    label_variable: str | None = None,
    axis: int | None = None,
    shape: Size | None = None,
    order: Order | None = None,
) -> Faces:
    """Read grey, upright faces and the people that they show.

    Args:
        source: A folder, a zip or tar archive, a .mat, .npz or .csv file, or the name of a set to
            download: "orl", "umist", "lfw" or "lfw-funneled".
        size: Resize every image to `(height, width)`, last of all.
        crop: Keep only the central `(height, width)` of every image.
        detect: First find and align the face in each photograph: `True`, or YuNet's file.
        like: A model, whose detection, crop, size and pixel range apply unless stated here.
        pixel_range: The value of white, such as 4095, where the pixels leave it in doubt.
        pattern: For folders and archives, a regular expression whose first group is the person.
            Files that it does not match are skipped.
        variable: For .mat and .npz files, the name of the images.
        label_variable: The name of their labels.
        axis: The axis of that array which counts the images: 0 or -1.
        shape: The `(height, width)` of images that are stored as vectors.
        order: Whether those vectors run down "columns" or along "rows".

    >>> np.savez("faces.npz", images=faces.images, labels=faces.labels)
    >>> jf.load_faces("faces.npz", crop=(16, 16), size=(8, 8)).images.shape
    (30, 8, 8)
    """
    arguments = dict(locals())
    with progress_bar("Reading faces") as progress:
        collection = load_collection(**arguments, progress=progress)
    if collection.credit:
        logger.warning("%s", collection.credit)  # the lowest level that Python shows unasked
    if skipped := collection.skipped:
        logger.info("Skipped %d file(s) that are not faces, such as %s.", len(skipped), skipped[0])
    return collection.faces


def load_collection(
    source: str | os.PathLike[str], *, like: Any = None, **options: Any
) -> Collection:
    """As `load_faces`, but also tell which files were read and which were not.

    Args:
        options: Those of `load_faces`, and two more. With `labelled=False` the source may be one
            image, and the labels are all 0 where the people cannot be told. `progress` is called
            with the number of images read so far and their total.
    """
    require(isinstance(source, str | os.PathLike) and source, f"Pass the path of {SOURCES}.")
    chosen, path = _options(like, options), Path(os.path.expanduser(source))
    dataset = None if os.path.exists(path) else DATASETS.get(str(source).lower())
    require(
        dataset or os.path.exists(path),
        f"There is nothing at {path}. Pass {SOURCES}, or one of: {', '.join(DATASETS)}.",
    )
    found = _read(fetch(dataset) if dataset else path, chosen)
    labels = np.zeros(len(found.files), int) if found.labels is None else found.labels
    try:
        images = found.images
        if (
            found.white == 255
            and images.dtype.kind in "iu"
            and 0 <= images.min() <= images.max() < 256
        ):
            images = images.astype(np.uint8, copy=False)
        faces = Faces(
            images if found.white is None else standard_pixels(images, found.white), labels
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    credit = dataset.credit if dataset else None
    return Collection(
        faces, tuple(found.files), tuple(found.skipped), credit, tuple(found.faceless)
    )


def _options(model: Any, given: dict[str, Any]) -> Options:
    options = {key: value for key, value in given.items() if value is not None}
    if model is not None:
        require(hasattr(model, "image_shape"), "like= takes a model. Make one with jf.fit.")
        if len(model.image_shape) == 2:
            options = {"size": model.image_shape} | options
    for name in {"size", "crop", "shape"} & set(options):
        sides = np.asarray(options[name])
        require(
            sides.shape == (2,)
            and sides.dtype.kind in "iu"
            and 0 < sides.min() <= sides.prod(dtype=float) <= MAX_PIXELS,
            f"The {name} is {options[name]!r}. Pass (height, width) as whole numbers above 0, with "
            f"at most {MAX_PIXELS:,} pixels.",
        )
        options[name] = tuple(sides.tolist())
    require(options.get("order", "rows") in ("columns", "rows"), "order is 'columns' or 'rows'.")
    return Options(**options)


def _read(path: Path, options: Options) -> Contents:
    name = path.name.lower()
    holds_files = path.is_dir() or name.endswith((".zip", *TAR_SUFFIXES))
    require(holds_files or not options.pattern, "Only folders and archives take a pattern.")
    if not holds_files and name.endswith((".mat", ".npz")):
        return read_arrays(path, options)
    given = " and ".join(key for key in ARRAY_OPTIONS if getattr(options, key) is not None)
    require(not given, f"Only .mat and .npz files take {given}. Leave that out.")
    if holds_files:
        return read_files(path, options)
    if name.endswith((".csv", ".tsv", ".txt")):
        return read_table(path, options)
    require(not name.endswith(".npy"), f"{path} is a lone NumPy array. {SAVE_NPZ}")
    require(not options.labelled, f"{path} is not a set of faces. Pass {SOURCES}.")
    return gather([path.name], None, [(0, file_entry(path, str(path)).picture())], options)
