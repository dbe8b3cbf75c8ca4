"""Files that declare too much, and what a plain load costs."""

import bz2
import gzip
import io
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

from jaxface.io import images, limits
from jaxface.io.load import load_faces
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

CAPPED = """
import resource, sys, psutil, h5py, scipy.io
from jaxface import InputError, load_collection
cap = psutil.Process().memory_info().vms + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        load_collection(path, labelled=False)
    except InputError as error:
        print(error)
"""


def png_declaring(side):
    stream = io.BytesIO()
    Image.new("1", (1, 1)).save(stream, "PNG")
    data = bytearray(stream.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    return data


def write_oversized(folder):
    (folder / "large.png").write_bytes(png_declaring(9_000))
    (folder / "vast.png").write_bytes(png_declaring(90_000))
    (folder / "vast.pgm").write_bytes(b"P5 90000 90000 255\n")
    with zipfile.ZipFile(folder / "many.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("0.pgm", b"P5 2000 2000 255\n" + bytes(2000**2))
        for number in range(1, 600):
            archive.writestr(f"{number}.pgm", b"never read")
    for name in ("member.zip", "array.npz"):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("1.pgm" if name == "member.zip" else "x.npy", b"never read")
            archive.filelist[0].file_size = 3 * 2**30
    member = tarfile.TarInfo("1.pgm")
    member.size = 2**35
    (folder / "member.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    with h5py.File(folder / "v73.mat", "w") as file:
        file.create_dataset("X", (10**5, 10**5), float, chunks=True)
    scipy.io.savemat(folder / "sparse.mat", {"X": scipy.sparse.csc_array((10**8, 100))})
    packed = zlib.compress(struct.pack("<II", 14, 3 * 2**30))
    header = (folder / "sparse.mat").read_bytes()[:128]
    (folder / "v7.mat").write_bytes(header + struct.pack("<II", 15, len(packed)) + packed)


def run(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    write_oversized(tmp_path)
    paths = sorted(tmp_path.iterdir())
    for path, message in zip(paths, run(CAPPED, *paths).splitlines(), strict=True):
        assert "the limit" in message, path


def test_an_array_cannot_declare_more_than_its_member_holds(tmp_path):
    with zipfile.ZipFile(tmp_path / "f.npz", "w") as archive, archive.open("x.npy", "w") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match=r"f\.npz (is damaged|does not fit)"):
        load_faces(tmp_path / "f.npz")


def test_files_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="over 2 files"):
        load_faces(tmp_path)


def test_bzip2_is_expanded_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        images.decode(bz2.compress(bytes(10**5)), "face.ppm.bz2")


def test_a_folder_needs_no_slow_imports(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "ann_1.pgm")
    program = (
        "import sys; from jaxface.io.load import load_faces; load_faces(sys.argv[1]);"
        "print(sorted({'scipy.io', 'h5py', 'pooch'} & set(sys.modules)))"
    )
    assert run(program, tmp_path).strip() == "[]"
