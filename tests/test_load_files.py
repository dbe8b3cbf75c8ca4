"""Folders, archives and image formats."""

import bz2
import io
import logging
import re
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from jaxface.io.images import decode
from jaxface.io.load import load_collection, load_faces
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 12, 10), np.uint8)
GREY = PIXELS[0]
COLOUR = np.moveaxis(PIXELS[:3], 0, -1)


def encoded(image, kind="PPM", **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        stream, kind, **options
    )
    return stream.getvalue()


def write(folder, names):
    """Give the nth name the nth image, in a format that the name need not show."""
    for name, image in zip(names, PIXELS, strict=False):
        data = encoded(image, "PPM" if ".p" in name.lower() else "GIF")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bz2.compress(data) if name.endswith("bz2") else data)
    return folder


def people(faces):
    return [faces.name_of(label) for label in np.asarray(faces.labels)]


LAYOUTS = [
    {"s2/2.pgm": "s2", "s2/10.pgm": "s2", "s10/1.PGM": "s10"},
    {"set/1a/face/1a001.pgm": "1a", "set/1b/face/1b014.pgm": "1b"},
    {"set/subject01.happy": "subject01", "set/subject02.sad": "subject02"},
    {"subject01.gif": "subject01", "subject02.sad.gif": "subject02"},
    {"yaleB01_P00A+000E+00.pgm": "yaleB01", "yaleB02_P00A-005E-10.pgm": "yaleB02"},
    {"s01_01.jpg": "s01", "s01_02.jpg": "s01", "s02_01.jpg": "s02"},
    {"Ann_B_Lee_0001.jpg": "Ann_B_Lee", "Jean-Luc_Roy_0001.jpg": "Jean-Luc_Roy"},
    {"Ann_Lee/Ann_Lee_0001.jpg": "Ann_Lee", "Zoë/Zoë_0001.jpg": "Zoë"},
    {"ann (1).png": "ann", "ann (2).png": "ann", "bob (1).png": "bob"},
    {"cd1/00001fa010_930831.tif": "00001", "cd1/00002fb010a_930831.tif": "00002"},
    {"00001/00001_930831_fb_a.ppm.bz2": "00001", "00002/00002_930831_fa.ppm.bz2": "00002"},
    {"FERET-001/01.tif": "FERET-001", "FERET-002/01.tif": "FERET-002"},
    {"test/ann/1.png": "ann", "train/ann/2.png": "ann", "train/bob/1.png": "bob"},
    {"a/ann/ann_1.png": "ann", "b/bob/bob_1.png": "bob"},
    {"7/a.png": 7, "1001/a.png": 1001},
    {"ann/IMG_1.png": "ann", "ann/IMG_2.png": "ann"},
    {"test_images/s2_9.jpg": "s2", "train_images/s2_3.jpg": "s2", "train_images/s3_3.jpg": "s3"},
    {"ada/IMG_20240101_120001.jpg": "ada", "ada/IMG_20240102_120001.jpg": "ada"},
    {"ada/2024-01-01 12.00.01.jpg": "ada", "ada/2025-03-01 09.10.01.jpg": "ada"},
    {"new/ada/left_1.jpg": "ada", "new/ada/right_1.jpg": "ada"},
    {"ann/left_1.jpg": "ann", "ann/right_2.jpg": "ann", "bob/left_3.jpg": "bob"},
    {
        f"{p}/{shot}_{n}.jpg": p
        for p, s in {"n1": "12", "n2": "13"}.items()
        for shot in s
        for n in "12"
    },
    {"s1/1_1.jpg": "s1", "s1/2_1.jpg": "s1", "s2/3_1.jpg": "s2"},
    {
        f"{p}/{day}_{n}.jpg": p
        for p, day in [("al", 2019), ("al", 2020), ("bo", 2021)]
        for n in "12"
    },
    {"part1/1.jpg": "part1", "part2/1.jpg": "part2"},
    {"1_happy.png": 1, "1_sad.png": 1, "2_happy.png": 2},
    {"1_1.png": 1, "2_1.png": 2, "3_1.png": 3},
    {"face1_1.png": "face1", "face1_2.png": "face1", "face2_1.png": "face2"},
    {"Ann_Lee_0001.jpg": "Ann_Lee", "Ann_Roy_0002.jpg": "Ann_Roy", "Dev_0001.jpg": "Dev"},
    {"my_faces/ann_1.jpg": "ann", "my_faces/bob_1.jpg": "bob"},
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: next(iter(layout)))
def test_layouts(tmp_path, layout):
    collection = load_collection(write(tmp_path, layout))
    assert collection.files == tuple(layout)
    assert people(collection.faces) == list(layout.values())
    assert_array_equal(collection.faces.images, PIXELS[: len(layout)], strict=True)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives_match_their_folder(tmp_path, kind):
    write(tmp_path / "in", LAYOUTS[0] | LAYOUTS[14])
    folder = load_collection(tmp_path / "in")
    archive = load_collection(shutil.make_archive(tmp_path / "out", kind, tmp_path / "in"))
    assert archive.files == folder.files and people(archive.faces) == people(folder.faces)
    assert_array_equal(archive.faces.images, folder.faces.images)


def test_archives_are_not_unpacked(tmp_path):
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/faces.zip", "w") as archive:
        archive.writestr("../ann/1.pgm", encoded(GREY))
        archive.writestr("..\\bob\\1.pgm", encoded(GREY))
    assert people(load_faces(tmp_path / "in/faces.zip")) == ["ann", "bob"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["faces.zip", "in"]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_cut_off_archive_is_refused(tmp_path, kind):
    path = tmp_path / shutil.make_archive(
        tmp_path / "out", kind, write(tmp_path / "in", LAYOUTS[0])
    )
    length = path.stat().st_size // 2
    if kind == "tar":
        with tarfile.open(path) as archive:
            length = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"out\..* is damaged"):
        load_faces(path)


def test_other_files_are_skipped_and_counted(tmp_path, caplog):
    images = ["__MACOSX/a/._1.pgm", "a/2.pgm.bad", "a/a_P00_Ambient.pgm"]
    others = [".DS_Store", "README", "a/a_P00.info", "a/WS_FTP.LOG", "notes.pdf"]
    write(tmp_path, ["a/1.pgm", "b/1.pgm", *images])
    for name in others:
        (tmp_path / name).write_text("Not a face")
    assert set(load_collection(tmp_path).skipped) == {*images, *others}
    with caplog.at_level(logging.INFO, "jaxface"):
        assert len(load_faces(tmp_path)) == 2
    assert "Skipped 8" in caplog.text


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path, ["all/ann/1.pgm", "some/bob/1.pgm"])
    (tmp_path / "some/ann").symlink_to(tmp_path / "all/ann")
    (tmp_path / "some/bob/again").symlink_to(tmp_path / "some")
    assert load_collection(tmp_path / "some").files == ("ann/1.pgm", "bob/1.pgm")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1a001.pgm", "1b001.pgm"], "--pattern"),
        (["1.png", "2.png"], "--pattern"),
        (["IMG_1.png", "IMG_2.png"], "--pattern"),
        (["IMG_20240101_120001.png", "IMG_20240101_120002.png"], "--pattern"),
        (["left_1.png", "left_2.png"], "--pattern"),
        (["ann/day/1.png", "bob/night/1.png"], "which folder"),
        (["ann/1.png", "bob/1.png", "cover.png"], "cover.png is beside"),
    ],
)
def test_unclear_people_are_refused_unless_unlabelled(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        load_faces(write(tmp_path, names))
    assert people(load_collection(tmp_path, labelled=False).faces) == [0] * len(names)


DISPUTED = [
    {"part1/1-01.jpg": 1, "part2/51-01.jpg": 51},
    {"Pose05/2_3.jpg": 2, "Pose05/2_4.jpg": 2},
    {"part1/1-01.jpg": 1, "part1/2-01.jpg": 2, "part2/51-01.jpg": 51},
    {"Pose05/2_3.jpg": 2, "Pose05/3_3.jpg": 3, "Pose07/2_3.jpg": 2},
    {f"{'ab'[p > 2]}/{p}-{shot}.jpg": p for p in (1, 2, 3) for shot in (1, 2)},
    {f"{season}/s{p}_1.jpg": f"s{p}" for season in ("may", "oct") for p in (1, 2, 3)},
    {"ada/holiday_1.jpg": "ada", "ada/wedding_1.jpg": "ada"},
    {"11_2.jpg": 2, "13_2.jpg": 2, "21_3.jpg": 3},
    {"AB.HA1.39.tiff": "AB", "AB.SA2.40.tiff": "AB", "CD.HA1.41.tiff": "CD"},
    {"1_ann.png": "ann", "1_bob.png": "bob", "3_bob.png": "bob"},
]


@pytest.mark.parametrize("layout", DISPUTED, ids=lambda layout: next(iter(layout)))
def test_a_disputed_layout_is_refused_with_the_pattern_that_reads_it(tmp_path, layout):
    with pytest.raises(InputError, match="Cannot tell whether") as refusal:
        load_faces(write(tmp_path, layout))
    offered = re.findall(r"--pattern '(.+?)'", str(refusal.value))
    readings = [people(load_faces(tmp_path, pattern=pattern)) for pattern in offered]
    assert len(readings) == 2 and list(layout.values()) in readings


def test_the_folder_around_an_archives_files_is_no_person(tmp_path):
    folder = write(tmp_path / "in", ["team/ann_1.png", "team/bob_1.png"])
    assert people(load_faces(shutil.make_archive(tmp_path / "a", "zip", folder))) == ["ann", "bob"]


def test_a_pattern_finds_people_and_filters_files(tmp_path):
    write(tmp_path, ["x/1a001.pgm", "y/1b001.pgm", "y/logo.pgm"])
    collection = load_collection(tmp_path, pattern=r"^(1.)")
    assert people(collection.faces) == ["1a", "1b"] and collection.skipped == ("y/logo.pgm",)
    assert people(load_faces(tmp_path, pattern="^([^/]+)/")) == ["x", "y", "y"]
    for pattern, message in {"(": "not a regular", "1": "no group", "(z)": "matches no"}.items():
        with pytest.raises(InputError, match=message):
            load_faces(tmp_path, pattern=pattern)


def test_one_image_is_a_probe_but_not_a_set(tmp_path):
    path = write(tmp_path, ["probe.pgm"]) / "probe.pgm"
    assert_array_equal(load_collection(path, labelled=False).faces.images, PIXELS[:1])
    with pytest.raises(InputError, match="not a set of faces"):
        load_faces(path)


def test_mixed_sizes_need_a_size(tmp_path):
    write(tmp_path, ["a/1.pgm", "b/1.pgm"])
    (tmp_path / "b/2.png").write_bytes(encoded(np.full((30, 20), 32768, np.uint16), "PNG"))
    with pytest.raises(
        InputError, match=r"a/1.pgm is 12x10 and b/2.png is 30x20.*--size.*--detect"
    ):
        load_faces(tmp_path)
    calls = []
    faces = load_collection(tmp_path, size=(12, 10), progress=lambda *c: calls.append(c)).faces
    assert_allclose(faces.images, [*PIXELS[:2] / 255, np.full((12, 10), 0.5)], atol=1e-4)
    assert calls == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": (5, 0)}, r"size is \(5, 0"), ({"variable": "X"}, "Only .mat"), ({}, "no images")],
)
def test_mistakes_are_explained(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        load_faces(tmp_path, **options)
    with pytest.raises(InputError, match="nothing at"):
        load_faces(tmp_path / "missing")


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=20)),
    st.sampled_from(["L", "RGB", "RGBA", "LA", "P", "1"]),
)
def test_images_match_pillow(pixels, mode):
    image = Image.fromarray(pixels).convert(mode)
    for kind in ["PNG", "TIFF", *(["PPM", "JPEG", "BMP"] if mode in ("L", "RGB") else [])]:
        data = encoded(image, kind)
        assert_array_equal(decode(data, kind).pixels, Image.open(io.BytesIO(data)).convert("L"))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_colour_jpeg_matches_pillow(options):
    data = encoded(COLOUR, "JPEG", **options)
    assert_array_equal(decode(data, "face").pixels, Image.open(io.BytesIO(data)).convert("L"))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_images_keep_their_shades(tmp_path, kind):
    (tmp_path / "a_1").write_bytes(encoded(GREY * np.uint16(257), kind))
    assert_allclose(load_faces(tmp_path).images[0], GREY / 255, atol=1e-6)


def tiff(data, bits, white_is_zero=False, order="<"):
    """An uncompressed file of GREY's shape, since Pillow writes few of these forms."""
    tags = {256: 10, 257: 12, 258: bits, 259: 1, 262: not white_is_zero, 273: 98, 279: len(data)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, v, 0) for tag, v in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + data


DARK_12_BITS = GREY.astype(np.uint16) // 2
PACKED = np.packbits(DARK_12_BITS[..., None] >> np.arange(11, -1, -1) & 1).tobytes()
WORDS = GREY * np.uint16(257)
DEEP = {
    "12-bit TIFF": (tiff(PACKED, 12), DARK_12_BITS / 4095),
    "12-bit PGM": (b"P5 10 12 4095\n" + DARK_12_BITS.astype(">u2").tobytes(), DARK_12_BITS / 4095),
    "8-bit WhiteIsZero": (tiff((~GREY).tobytes(), 8, True), GREY),
    "16-bit WhiteIsZero": (tiff((~WORDS).astype("<u2").tobytes(), 16, True), GREY / 255),
    "big-endian": (tiff(WORDS.astype(">u2").tobytes(), 16, order=">"), GREY / 255),
    "bytes in 16 bits": (encoded(GREY.astype(np.uint16), "PNG"), GREY),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_files_have_their_true_shades(tmp_path, kind):
    (tmp_path / "a_1").write_bytes(DEEP[kind][0])
    assert_allclose(load_faces(tmp_path).images[0], DEEP[kind][1], atol=2e-5)


def test_the_range_is_that_of_the_whole_load_or_is_asked_for(tmp_path):
    dark = GREY.astype(np.uint16)
    (tmp_path / "a_1.png").write_bytes(encoded(dark, "PNG"))
    (tmp_path / "a_2.png").write_bytes(encoded(WORDS, "PNG"))
    assert_allclose(load_faces(tmp_path).images, np.stack([dark, WORDS]) / 65535, rtol=1e-6)
    (tmp_path / "a_2.png").write_bytes(encoded(dark * 16, "PNG"))
    with pytest.raises(InputError, match="--pixel-range"):
        load_faces(tmp_path)
    faces = load_faces(tmp_path, pixel_range=4095)
    assert_allclose(faces.images, np.stack([dark, dark * 16]) / 4095, rtol=1e-6)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(GREY, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert_array_equal(decode(data, kind).pixels, expected)


def test_a_mistyped_exif_tag_does_not_stop_the_rotation():
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    data = encoded(np.rot90(GREY), "JPEG", exif=exif, quality=100)
    assert_allclose(decode(data, "face").pixels.astype(int), GREY, atol=2)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC.*as JPEG"),
        ("a.mat", b"# Created by Octave 9.2.0\n# name: X\n", "Octave.*-v7"),
        ("a.npz", b"%YAML:1.0\n---\nopencv_lbphfaces:\n", "OpenCV.*jaxface fit"),
        ("a.npy", b"\x93NUMPY", "np.savez"),
        ("a.png", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_other_formats_are_called_what_they_are(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_collection(tmp_path / name, labelled=False)


def test_transparent_pixels_are_black():
    image = np.dstack([GREY, np.where(GREY > 99, 255, 0).astype(np.uint8)])
    assert_array_equal(decode(encoded(image, "PNG"), "face").pixels, np.where(GREY > 99, GREY, 0))


DAMAGED = {
    "empty.png": b"",
    "text.jpg": b"<html>Not found</html>",
    "crlf.pgm": encoded(GREY).replace(b"\n", b"\r\n"),
    "flipped.png": encoded(GREY, "PNG")[:60] + b"?" + encoded(GREY, "PNG")[61:],
    "no_extension": encoded(GREY, "GIF")[:-40],
} | {f"short.{kind}": encoded(GREY, kind)[:-40] for kind in ("ppm", "png", "jpeg", "bmp")}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_image_is_named(tmp_path, name):
    (write(tmp_path, ["a/1.pgm", "b/1.pgm"]) / "b" / name).write_bytes(DAMAGED[name])
    with pytest.raises(InputError, match=f"b/{name} is (damaged|empty)"):
        load_faces(tmp_path)
