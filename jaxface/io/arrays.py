"""The images or feature vectors of a .mat or .npz file, in the order of the file."""

from pathlib import Path

import numpy as np

from jaxface.data.faces import Faces
from jaxface.io.gather import Collection, Options, gather
from jaxface.io.images import Picture
from jaxface.io.limits import MAX_ARRAY_BYTES, check_stack_size
from jaxface.io.npz import read_npz
from jaxface.io.variables import find_images, find_labels, find_names, label_vector
from jaxface.io.vectors import fold, line_length
from jaxface.runtime.checks import require

LUMA = np.array([19595, 38470, 7471]) / 65536  # ITU-R 601, rounded as Pillow rounds it for files
CHANNELS = (1, 3, 4)

Labels = np.ndarray | None


def read_arrays(path: Path, options: Options) -> Collection:
    if is_matlab := path.suffix.lower() == ".mat":
        from jaxface.io.matlab import read_mat  # SciPy and h5py are slow to import.

        variables = read_mat(path)
    else:
        variables = read_npz(path, max_bytes=MAX_ARRAY_BYTES)
    data, names = find_images(path, variables, options.variable), find_names(variables)
    labels = find_labels(path, variables, data, options.label_variable)
    if data.dtype == object:
        images, labels = _from_cells(path, data, labels, names)
    else:
        images, labels = _from_array(path, data, labels, options, is_matlab)
    require(
        labels is not None or not options.labelled,
        f"Found no labels in {path}, which holds {', '.join(variables)}. Save one label an image "
        "as 'labels', or name the variable with label_variable= (--label-variable).",
    )
    if labels is not None and names is not None and labels.dtype.kind in "iuf":
        # Labels that count through the names, from 0 or from 1, become those names.
        numbers, places = np.unique(labels, return_inverse=True)
        if numbers.tolist() in (list(range(len(names))), list(range(1, len(names) + 1))):
            labels = names[places]
    files = [f"{path.name}[{row}]" for row in range(len(images))]
    if images[0].ndim == 2:
        return gather(files, labels, enumerate(map(Picture, images)), options)
    require(
        not (options.size or options.crop or options.detect),
        f"{path} holds vectors, which cannot be resized or cropped. If they are images, give "
        "their shape with shape=(height, width) (--shape HxW).",
    )
    return Collection(Faces(images, [0] * len(files) if labels is None else labels), tuple(files))


def _from_array(
    path: Path, data: np.ndarray, labels: Labels, options: Options, is_matlab: bool
) -> tuple[np.ndarray, Labels]:
    axes = [0, -1] if options.axis is None else [options.axis]
    axes = [axis for axis in axes if -data.ndim <= axis < data.ndim]
    if labels is not None and axes:
        labels = label_vector(path, labels, [data.shape[axis] for axis in axes])
        axes = [axis for axis in axes if data.shape[axis] == len(labels)]
    if len(axes) > 1 and is_matlab and data.ndim == 2:
        axes = [axis for axis in axes if line_length(np.moveaxis(data, axis, 0))]
    require(
        len(axes) == 1 or (axes and not is_matlab),
        f"Cannot tell which axis of the {data.shape} array in {path} counts the images. "
        "Pass axis=0 for the first or axis=-1 for the last (--axis).",
    )
    data = np.moveaxis(data, axes[0], 0)
    if data.ndim == 2:
        shape = options.shape or (line_length(data) if is_matlab else None)
        if shape is None:
            check_stack_size(4 * data.size)
            return data.astype(np.float32), labels
        data = fold(data, shape, options.order, "columns" if is_matlab else "rows")
    pixels = _compact(path, data)
    return pixels if data.ndim == 3 else np.stack([_grey(path, own) for own in pixels]), labels


def _compact(path: Path, values: np.ndarray) -> np.ndarray:
    """Whole numbers in 0-255 as bytes, and other floats in single precision."""
    low, high = values.min(), values.max()
    require(np.isfinite([low, high]).all(), f"{path} holds NaN or infinite pixels. Fill them in.")
    if low >= 0 and 1 < high < 256 and np.array_equal(whole := values.astype(np.uint8), values):
        return whole
    return values if values.dtype.kind in "iu" else values.astype(np.float32)


def _grey(path: Path, colour: np.ndarray) -> np.ndarray:
    colour = colour if colour.shape[-1] in CHANNELS else np.moveaxis(colour, 0, -1)
    require(colour.shape[-1] in CHANNELS, f"{path} has four axes, but none for colour. Save three.")
    grey = colour[..., 0] if colour.shape[-1] == 1 else colour[..., :3] @ LUMA
    return (grey if colour.dtype.kind == "f" else np.floor(grey + 0.5)).astype(colour.dtype)


def _from_cells(
    path: Path, cells: np.ndarray, labels: Labels, names: Labels
) -> tuple[list[np.ndarray], Labels]:
    """Each cell is one image, or one person's images along a third axis."""
    arrays = list(cells.ravel(order="F"))
    require(
        all(array.ndim in (2, 3) and min(array.shape[:2]) > 1 for array in arrays),
        f"The cells of {path} are not images. Save one image in each, or one person's images as "
        "height x width x count.",
    )
    flat = _compact(path, np.concatenate([array.ravel() for array in arrays]))
    pieces = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    arrays = [piece.reshape(*a.shape[:2], -1) for piece, a in zip(pieces, arrays, strict=True)]
    counts = [array.shape[2] for array in arrays]
    if labels is not None:
        labels = label_vector(path, labels, (len(arrays), sum(counts)))
    elif names is not None and len(names) == len(arrays):
        labels = names
    elif max(counts) > 1:
        labels = np.arange(1, len(arrays) + 1)
    if labels is not None and len(labels) == len(arrays):
        # A person has one cell, so cells that share a label are colour images.
        if set(counts) == {3} and len(set(labels.tolist())) < len(labels):
            return [_grey(path, array) for array in arrays], labels
        labels = np.repeat(labels, counts)
    return [image for array in arrays for image in np.moveaxis(array, 2, 0)], labels
