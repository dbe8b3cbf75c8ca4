"""The variables of a MATLAB file of any version, as NumPy arrays with MATLAB's own shapes.

Text becomes arrays of strings, cells become arrays of objects, sparse matrices become dense, and
the fields of a struct become variables named `struct.field`.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from jaxface.io.limits import MAX_ARRAY_BYTES, check_bytes, reading, refuse_other_formats

HEADER_BYTES = 128
COMPRESSED = 15


def read_mat(path: Path) -> dict[str, np.ndarray]:
    budget = _Budget(path)
    with reading(path, "a MATLAB file"), path.open("rb") as stream:
        refuse_other_formats(path, header := stream.read(HEADER_BYTES))
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return dict(_hdf5_variables(file, "", budget))
        # Version 4 has no such mark of its byte order, and no compression.
        order = {b"IM": "<", b"MI": ">"}.get(header[-2:])
        budget.spend(sum(_declared_bytes(stream, order)) if order else path.stat().st_size)
        stream.seek(0)
        return dict(_classic_variables(scipy.io.loadmat(stream, spmatrix=False), "", budget))


class _Budget:
    """A running total of the memory that a file asks for."""

    def __init__(self, path: Path):
        self.path, self.total = path, 0

    def spend(self, count: int) -> None:
        self.total += count
        remedy = "Save only the images and labels, with the images as uint8."
        check_bytes(self.path, self.total, MAX_ARRAY_BYTES, remedy)

    def dense(self, matrix: Any) -> np.ndarray:
        self.spend(math.prod(map(int, matrix.shape)) * matrix.dtype.itemsize)
        matrix = scipy.sparse.csc_array(matrix)
        matrix.check_format()
        return matrix.toarray()


def _declared_bytes(stream: IO[bytes], order: str) -> Iterator[int]:
    """The size of each variable once decompressed, from the tag at its start."""
    while tag := stream.read(8):
        kind, length = struct.unpack(f"{order}II", tag)
        end = stream.tell() + length
        if kind == COMPRESSED:
            tag = zlib.decompressobj().decompress(stream.read(min(length, 4096)), 8)
        yield struct.unpack(f"{order}II", tag)[1]
        stream.seek(end)


def _classic_variables(
    variables: dict[str, Any], prefix: str, budget: _Budget
) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if scipy.sparse.issparse(value):
            yield prefix + name, budget.dense(value)
        elif name.startswith("__") or not isinstance(value, np.ndarray):
            continue
        elif value.dtype.names is None:
            yield prefix + name, value
        else:  # A field of a struct array is a cell for each element.
            fields = {field: value[field] for field in value.dtype.names}
            fields = {k: cells.item() if cells.size == 1 else cells for k, cells in fields.items()}
            yield from _classic_variables(fields, f"{prefix}{name}.", budget)


def _hdf5_variables(group: Any, prefix: str, budget: _Budget) -> Iterator[tuple[str, np.ndarray]]:
    for name in group:
        # MATLAB writes no links, and one could lead in a circle or to another file.
        if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        node = group[name]
        if isinstance(node, h5py.Group) and "MATLAB_sparse" not in node.attrs:
            yield from _hdf5_variables(node, f"{prefix}{name}.", budget)
        else:
            yield prefix + name, _hdf5_array(node, budget)


def _hdf5_array(node: Any, budget: _Budget) -> np.ndarray:
    if "MATLAB_sparse" in node.attrs and "data" in node:
        values, rows, starts = (_hdf5_array(node[key], budget) for key in ("data", "ir", "jc"))
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return budget.dense(scipy.sparse.csc_array((values, rows, starts), shape))
    if isinstance(node, h5py.Group) or "MATLAB_empty" in node.attrs:
        return np.empty(0)
    if node.external or node.is_virtual:
        raise ValueError(f"{node.name} is kept in another file")
    budget.spend(math.prod(node.shape) * node.dtype.itemsize)
    # HDF5 lists the axes in the opposite order.
    array = np.asarray(node[()]).T
    if h5py.check_ref_dtype(node.dtype):
        cells = np.empty(array.shape, object)
        for index, reference in np.ndenumerate(array):
            cells[index] = _hdf5_array(node.file[reference], budget)
        return cells
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
    return array
