"""Find the images and labels among the variables of a .mat or .npz file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from jaxface.io.files import Contents, Progress, stack
from jaxface.io.limits import MAX_ARRAY_BYTES
from jaxface.io.npz import read_npz
from jaxface.io.pixels import Size, check_stack_size, resized, standard_pixels
from jaxface.io.variables import Variables, find_images, find_labels, find_names, label_vector
from jaxface.io.vectors import Order, fold, guess_shape
from jaxface.runtime.checks import InputError, require

logger = logging.getLogger("jaxface")

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class ArrayOptions:
    """The user's answers to what a file leaves open; see `load_faces`."""

    variable: str | None = None
    label_variable: str | None = None
    axis: int | None = None
    shape: Size | None = None
    order: Order | None = None


def read_arrays(
    path: Path, size: Size | None, options: ArrayOptions, labelled: bool, progress: Progress | None
) -> Contents:
    """The images or feature vectors of a .mat or .npz file, in the order of the file."""
    variables = _read_variables(path)
    data = find_images(path, variables, options.variable)
    labels = find_labels(path, variables, data, options.label_variable)
    if data.dtype == object:
        images, labels = _from_cells(path, data, labels, find_names(variables))
    else:
        images, labels = _from_array(path, data, labels, options)
        labels = _named(labels, find_names(variables))
    require(
        labels is not None or not labelled,
        f"Found no labels in {path}, which holds {', '.join(variables)}. Save one label an image "
        "as 'labels', or name the variable with label_variable= (--label-variable).",
    )
    files = [f"{path.name}[{row}]" for row in range(len(images))]
    if images[0].ndim == 1:
        require(
            size is None,
            f"{path} holds vectors, which cannot be resized. Leave out the size or, if they are "
            "images, give their shape with shape=(height, width) (--shape HxW).",
        )
    elif size is not None or isinstance(images, list):
        images = stack(path, files, enumerate(resized(image, size) for image in images), progress)
    return Contents(np.ascontiguousarray(images), labels, files)


def _is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _read_variables(path: Path) -> Variables:
    if not _is_matlab(path):
        return read_npz(path, max_bytes=MAX_ARRAY_BYTES)
    from jaxface.io.matlab import read_mat  # SciPy and h5py are slow to import.

    return read_mat(path)


def _from_array(
    path: Path, data: np.ndarray, labels: np.ndarray | None, options: ArrayOptions
) -> tuple[np.ndarray, np.ndarray | None]:
    if labels is not None:
        ends = data.shape[0], data.shape[-1]
        labels = label_vector(path, labels, ends if options.axis is None else data.shape)
    data = np.moveaxis(data, _image_axis(path, data, labels, options.axis), 0)
    if data.ndim == 2:
        shape = options.shape or (guess_shape(data) if _is_matlab(path) else None)
        if shape is None:
            logger.info("Read %s as feature vectors of length %d.", path, data.shape[1])
            check_stack_size(path, data.size * 4)
            return data.astype(np.float32), labels
        data = fold(data, shape, options.order, "columns" if _is_matlab(path) else "rows")
    pixels = standard_pixels(data, str(path))
    return (_grey(path, pixels) if pixels.ndim == 4 else pixels), labels


def _image_axis(path: Path, data: np.ndarray, labels: np.ndarray | None, given: int | None) -> int:
    """The axis that counts the images, which is the first or the last."""
    if given is not None:
        require(
            -data.ndim <= given < data.ndim
            and (labels is None or data.shape[given] == len(labels)),
            f"Axis {given} of the {data.shape} array in {path} does not count its images. "
            "Pass axis=0 for the first or axis=-1 for the last.",
        )
        return given
    axes = [axis for axis in (0, -1) if labels is None or data.shape[axis] == len(labels)]
    if len(axes) == 1 or not _is_matlab(path):
        return axes[0]
    if data.ndim == 2:
        axes = [axis for axis in axes if guess_shape(np.moveaxis(data, axis, 0))]
    require(
        len(axes) == 1,
        f"Cannot tell which axis of the {data.shape} array in {path} counts the images. "
        "Pass axis=0 for the first or axis=-1 for the last (--axis).",
    )
    return axes[0]


def _grey(path: Path, colour: np.ndarray) -> Shaped[np.ndarray, "images height width"]:
    if colour.shape[-1] not in CHANNELS:
        colour = np.moveaxis(colour, 1, -1)
    require(
        colour.shape[-1] in CHANNELS,
        f"The array in {path} has four axes, but none for colour. Save (images, height, width).",
    )
    if colour.shape[-1] == 1:
        return colour[..., 0]
    grey = (image[..., :3] @ LUMA for image in colour)
    return np.stack([g.round().astype(np.uint8) if colour.dtype == np.uint8 else g for g in grey])


def _from_cells(
    path: Path, cells: np.ndarray, labels: np.ndarray | None, names: Sequence[str] | None
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each cell is one image, or one person's images along a third axis."""
    arrays = list(cells.ravel(order="F"))
    if any(array.ndim not in (2, 3) or min(array.shape[:2]) < 2 for array in arrays):
        raise InputError(
            f"The cells of {path} are not images. Save one image in each, or one person's images "
            "as height x width x count."
        )
    # The range is judged on all the cells together, or a dark image would be scaled on its own.
    flat = standard_pixels(np.concatenate([array.ravel() for array in arrays]), str(path))
    pieces = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    arrays = [piece.reshape(*a.shape[:2], -1) for piece, a in zip(pieces, arrays, strict=True)]
    counts = [array.shape[2] for array in arrays]
    if labels is not None:
        labels = label_vector(path, labels, (len(arrays), sum(counts)))
    elif names is not None and len(names) == len(arrays):
        labels = np.array(names)
    elif max(counts) > 1:
        labels = np.arange(1, len(arrays) + 1)
    if labels is not None and len(labels) == len(arrays):
        # A person has one cell, so cells that share a label are colour images.
        if set(counts) == {3} and len(set(labels.tolist())) < len(labels):
            return [_grey(path, array[None])[0] for array in arrays], labels
        labels = np.repeat(labels, counts)
    return [image for array in arrays for image in np.moveaxis(array, 2, 0)], labels


def _named(labels: np.ndarray | None, names: Sequence[str] | None) -> np.ndarray | None:
    """Labels that count through a list of names, from 0 or from 1, become those names."""
    if labels is None or names is None or labels.dtype.kind not in "iuf":
        return labels
    for first in (0, 1):
        if np.array_equal(np.unique(labels), np.arange(len(names)) + first):
            return np.array(names)[labels.astype(int) - first]
    return labels
