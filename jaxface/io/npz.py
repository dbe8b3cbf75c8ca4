"""NumPy's .npz files, read without pickle and within a memory limit."""

import os
import zipfile

import numpy as np

from jaxface.io.limits import check_bytes, check_file_count, reading, refuse_other_formats
from jaxface.runtime.checks import require


def read_npz(path: str | os.PathLike[str], *, max_bytes: int) -> dict[str, np.ndarray]:
    """Every array in the file by name, unless they would take more than `max_bytes`."""
    with reading(path, "an .npz file"), open(path, "rb") as file:
        refuse_other_formats(path, file.read(128))
        archive, arrays = zipfile.ZipFile(file), {}
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_file_count(path, len(members))
        check_bytes(path, sum(m.file_size for m in members), max_bytes, "Use a smaller file.")
        for member in members:
            stream, name = archive.open(member), member.filename.removesuffix(".npy")
            require(
                b"'descr': '|O'" not in archive.open(member).read(128),
                f"{path} holds Python objects in {name}, and reading those can run code. Save "
                "numbers or strings instead, as with labels.astype(str).",
            )
            arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
            if stream.read(1):  # Reaching the end also verifies the checksum.
                raise ValueError(f"{name} is not the size that it declares")
        return arrays
