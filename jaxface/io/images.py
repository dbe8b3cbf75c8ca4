"""Image files to upright grey pixels."""

import bz2
import io
import re
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from jaxface.checks import InputError
from jaxface.io.limits import MAX_IMAGE_BYTES, MAX_PIXELS, check_bytes, reading
from jaxface.io.pixels import Grey, standard_pixels

# Pillow opens these, but only to hand them to another program.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}

NETPBM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"(\s)")
SHRINK = "Crop or shrink it first."


def is_image(stream: IO[bytes]) -> bool:
    """Whether a file starts as an image does, however the rest of it may be."""
    try:
        return _open(stream).format not in NOT_PICTURES
    except UnidentifiedImageError:
        return False
    except (OSError, ValueError, Image.DecompressionBombError):
        return True


def decode(data: bytes, name: str) -> Grey:
    """The pixels of an image file, which may be compressed with bzip2."""
    with reading(name, "an image"):
        if data.startswith(b"BZh"):
            data = bz2.BZ2File(io.BytesIO(data)).read(MAX_IMAGE_BYTES + 1)
            check_bytes(name, len(data), MAX_IMAGE_BYTES, SHRINK)
        pixels = _plain_netpbm(data, name)
        return _through_pillow(data, name) if pixels is None else pixels


def _plain_netpbm(data: bytes, name: str) -> Grey | None:
    """Check the length of a binary PGM or PPM file, and read it if it is 8-bit grey."""
    header = NETPBM_HEADER.match(data)
    if not header:
        return None
    kind, width, height, white = map(int, header.groups()[:4])
    _check_pixels(name, height, width)
    end = header.end() + width * height * (3 if kind == 6 else 1) * (2 if white > 255 else 1)
    # Some writers end the file with a line break. After a CR in the header, that is a pixel.
    endings = (b"",) if header[5] == b"\r" else (b"", b"\n", b"\r\n")
    if len(data) < end or data[end:] not in endings:
        raise InputError(
            f"{name} is damaged: it has {len(data):,} bytes where its header calls for {end:,}, "
            "as after a cut-off download or a change of line endings. Replace it with a good copy."
        )
    if kind == 6 or white != 255:
        return None
    return np.frombuffer(data, np.uint8, width * height, header.end()).reshape(height, width)


def _through_pillow(data: bytes, name: str) -> Grey:
    try:
        image = _open(io.BytesIO(data))
    except UnidentifiedImageError:
        raise ValueError("no known format") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. {SHRINK}") from None
    if image.format in NOT_PICTURES:
        raise ValueError(f"it is {image.format}")
    _check_pixels(name, image.height, image.width)
    ImageOps.exif_transpose(image, in_place=True)
    return _grey(image, name)


def _open(stream: IO[bytes]) -> Image.Image:
    # The limit here is lower than the one that Pillow warns of.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(stream)


def _check_pixels(name: str, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(
            f"{name} is {height}x{width}, outside the limit of 1 to {MAX_PIXELS:,} pixels. {SHRINK}"
        )


def _grey(image: Image.Image, name: str) -> Grey:
    # Pillow's own conversion clips deep images at 255.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return np.asarray(image, np.float32) / 65535
    if image.mode in ("I", "F"):
        return standard_pixels(np.asarray(image), name)
    if image.mode == "LAB":
        return np.asarray(image.getchannel("L"))
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.asarray(image if image.mode == "L" else image.convert("L"))
