"""NumPy's .npz files, read without pickle and within a memory limit."""

import math
import os
import zipfile

import numpy as np
from numpy.lib import format as npy

from jaxface.io.limits import check_bytes, check_file_count, reading, refuse_other_formats
from jaxface.runtime.checks import require


def read_npz(path: str | os.PathLike[str], *, max_bytes: int) -> dict[str, np.ndarray]:
    """Every array in the file, by name.

    Raises:
        InputError: If the file is missing or damaged, holds Python objects, or would take more
            than `max_bytes`.
    """
    with reading(path, "an .npz file"), open(path, "rb") as stream:
        refuse_other_formats(path, stream.read(128))
        archive = zipfile.ZipFile(stream)
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_file_count(path, len(members))
        total = sum(member.file_size for member in members)
        check_bytes(path, total, max_bytes, "Use a smaller file.")
        return {m.filename.removesuffix(".npy"): _read_array(archive, m) for m in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        require(
            not dtype.hasobject,
            f"{archive.filename} holds Python objects in {member.filename}, and reading those can "
            "run code. Save numbers or strings instead, as with labels.astype(str).",
        )
        # NumPy allocates whatever the header declares, however short the member is.
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not the size that it declares")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
