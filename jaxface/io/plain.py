"""Short cuts for the plainest PGM, PNG and JPEG files.

On a small face, `Image.open` spends longer on the header than on the pixels. Each reader here
returns None for a file with anything that could change how it looks, and leaves that to Pillow.
"""

import re
import struct
import zlib

import numpy as np
from PIL import Image

from jaxface.io.limits import check_pixels
from jaxface.io.pixels import Grey

NETPBM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"(\s)")

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Bit depth, colour type, compression, filter and interlace.
PNG_MODES = {bytes([8, 0, 0, 0, 0]): "L", bytes([8, 2, 0, 0, 0]): "RGB"}
PLAIN_PNG_CHUNKS = {b"IHDR", b"IDAT", b"pHYs", b"gAMA", b"sRGB", b"cHRM", b"tIME", b"bKGD"}

JPEG_SIGNATURE = b"\xff\xd8"
JPEG_MODES = {(8, 1): "L", (8, 3): "RGB"}
JPEG_FRAMES = {b"\xff\xc0", b"\xff\xc2"}
JPEG_SCAN = b"\xff\xda"
# JFIF, quantisation tables, Huffman tables, restart interval and comment.
PLAIN_JPEG_SEGMENTS = {b"\xff\xe0", b"\xff\xdb", b"\xff\xc4", b"\xff\xdd", b"\xff\xfe"}


def read_plain(data: bytes, name: str) -> Grey | None:
    if data.startswith(PNG_SIGNATURE):
        return _png(data, name)
    if data.startswith(JPEG_SIGNATURE):
        return _jpeg(data, name)
    return _netpbm(data, name)


def _netpbm(data: bytes, name: str) -> Grey | None:
    """Also checks the length of every binary PGM and PPM file, which Pillow does not."""
    header = NETPBM_HEADER.match(data)
    if not header:
        return None
    kind, width, height, white = map(int, header.groups()[:4])
    check_pixels(name, height, width)
    end = header.end() + width * height * (3 if kind == 6 else 1) * (2 if white > 255 else 1)
    # Some writers end the file with a line break. After a CR in the header, that is a pixel.
    endings = (b"",) if header[5] == b"\r" else (b"", b"\n", b"\r\n")
    if len(data) < end or data[end:] not in endings:
        raise ValueError(
            f"it has {len(data):,} bytes where its header calls for {end:,}, as after a cut-off "
            "download or a change of line endings"
        )
    if kind == 6 or white != 255:
        return None
    return np.frombuffer(data, np.uint8, width * height, header.end()).reshape(height, width)


def _png(data: bytes, name: str) -> Grey | None:
    """Also checks the checksums of every PNG file, which Pillow skips for the pixels."""
    kinds, packed, start = set(), [], len(PNG_SIGNATURE)
    while (kind := data[start + 4 : start + 8]) not in (b"IEND", b""):
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if zlib.crc32(data[start + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise ValueError("a checksum is wrong")
        kinds.add(kind)
        if kind == b"IDAT":
            packed.append(data[start + 8 : end])
        start = end + 4
    first, width, height, layout = struct.unpack_from(">4sII5s", data, 12)
    if first != b"IHDR" or layout not in PNG_MODES or not kinds <= PLAIN_PNG_CHUNKS:
        return None
    check_pixels(name, height, width)
    mode = PNG_MODES[layout]
    return _grey(Image.frombytes(mode, (width, height), b"".join(packed), "zip", mode))


def _jpeg(data: bytes, name: str) -> Grey | None:
    frames, start = [], len(JPEG_SIGNATURE)
    while (marker := data[start : start + 2]) != JPEG_SCAN:
        if marker in JPEG_FRAMES:
            frames.append(struct.unpack_from(">BHHB", data, start + 4))
        elif marker not in PLAIN_JPEG_SEGMENTS:
            return None
        start += 2 + int.from_bytes(data[start + 2 : start + 4])
    if len(frames) != 1:
        return None
    bits, height, width, channels = frames[0]
    if not (mode := JPEG_MODES.get((bits, channels))):
        return None
    check_pixels(name, height, width)
    return _grey(Image.frombytes(mode, (width, height), data, "jpeg", mode, ""))


def _grey(image: Image.Image) -> Grey:
    pixels = (image if image.mode == "L" else image.convert("L")).tobytes()
    return np.frombuffer(pixels, np.uint8).reshape(image.height, image.width)
