"""Load faces from wherever they are kept."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxface.data.faces import Faces
from jaxface.data.framing import Size
from jaxface.data.pixel_range import PixelRange, range_of
from jaxface.io.arrays import read_arrays
from jaxface.io.download import DATASETS, fetch
from jaxface.io.files import TAR_SUFFIXES, file_entry, read_files
from jaxface.io.gather import Collection, Options, Order, gather, logger
from jaxface.io.limits import MAX_PIXELS, SAVE_NPZ
from jaxface.io.table import read_table
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import progress_bar

SOURCES = "a folder, a zip or tar archive, or a .mat, .npz or .csv file"
ARCHIVES, ARRAYS, TABLES = (".zip", *TAR_SUFFIXES), (".mat", ".npz"), (".csv", ".tsv", ".txt")
ARRAY_OPTIONS = ("variable", "label_variable", "axis", "shape", "order")


def load_faces(
    source: str | os.PathLike[str],
    *,
    size: Size | None = None,
    crop: Size | None = None,
    detect: bool | str | os.PathLike[str] | None = None,
    like: Any = None,
    pixel_range: float | int | None = None,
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
        like: A model or faces, whose detection, crop, size and pixel range are the defaults.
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
    is_slow = detect or "detect" in dict(getattr(like, "framing", ()))
    with progress_bar("Finding faces") if is_slow else nullcontext() as progress:
        collection = load_collection(**arguments, progress=progress)
    if collection.credit:
        logger.warning("%s", collection.credit)  # the lowest level that Python shows unasked
    if skipped := collection.skipped:
        logger.info("Skipped %d file(s) that are not faces, such as %s.", len(skipped), skipped[0])
    return collection.faces


def load_collection(source: Any, *, like: Any = None, **options: Any) -> Collection:
    """As `load_faces`, but also tell which files were read and which were not.

    With `labelled=False` the source may also be one image file or a list of them, and the labels
    are all 0 where the people cannot be told. `progress(done, total)` is called after each image.
    """
    chosen = _options(like, options)
    if isinstance(source, list) and source and not chosen.labelled:
        pictures = (file_entry(file, str(file)).picture() for file in source)
        return gather(list(map(str, source)), None, enumerate(pictures), chosen)
    require(isinstance(source, str | os.PathLike) and source, f"Pass the path of {SOURCES}.")
    if os.path.exists(path := Path(os.path.expanduser(str(source)))):
        return _read(path, chosen)
    name, names = str(source).lower(), ", ".join(DATASETS)
    require(name in DATASETS, f"There is nothing at {path}. Pass {SOURCES}, or one of: {names}.")
    return replace(_read(fetch(DATASETS[name]), chosen), credit=DATASETS[name].credit)


def _options(like: Any, given: dict[str, Any]) -> Options:
    options = {key: value for key, value in given.items() if value is not None}
    require(like is None or hasattr(like, "framing"), "like= takes a model or Faces. Pass one.")
    is_faces = isinstance(like, Faces)
    if (
        like is not None
        and len(size := like.images.shape[1:] if is_faces else like.image_shape) > 1
    ):
        steps = dict(like.framing)
        known = range_of(like.images, like.pixel_range) if is_faces else like.pixel_range
        if "white" in steps:  # The loader had already scaled the training pixels.
            known = PixelRange(steps.pop("white"), known.peak)
        options = steps | {"size": size, "training": known} | options
    for name in {"size", "crop", "shape"} & set(options):
        sides = np.asarray(options[name])
        whole = sides.shape == (2,) and sides.dtype.kind in "iu" and sides.min() > 0
        require(
            whole and sides.prod(dtype=float) <= MAX_PIXELS,
            f"The {name} is {options[name]!r}. Pass (height, width): 1 to {MAX_PIXELS:,} pixels.",
        )
        options[name] = tuple(sides.tolist())
    require(options.get("order", "rows") in ("columns", "rows"), "order is 'columns' or 'rows'.")
    return Options(**options)


def _read(path: Path, options: Options) -> Collection:
    name = path.name.lower()
    holds_files = path.is_dir() or name.endswith(ARCHIVES)
    require(holds_files or not options.pattern, "Only folders and archives take a pattern.")
    if not holds_files and name.endswith(ARRAYS):
        return read_arrays(path, options)
    given = " and ".join(key for key in ARRAY_OPTIONS if getattr(options, key) is not None)
    require(not given, f"Only .mat and .npz files take {given}. Leave that out.")
    if holds_files:
        return read_files(path, options)
    if name.endswith(TABLES):
        return read_table(path, options)
    require(not name.endswith(".npy"), f"{path} is a lone NumPy array. {SAVE_NPZ}")
    require(not options.labelled, f"{path} is not a set of faces. Pass {SOURCES}.")
    return gather([path.name], None, [(0, file_entry(path, str(path)).picture())], options)
