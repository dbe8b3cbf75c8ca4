"""Image files to upright grey pixels."""

import bz2
import io
import threading
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from jaxface.io.limits import (
    MAX_IMAGE_BYTES,
    MAX_PIXELS,
    SHRINK,
    check_bytes,
    check_pixels,
    reading,
)
from jaxface.io.pixels import Grey, standard_pixels
from jaxface.io.plain import read_plain
from jaxface.runtime.checks import InputError

# Pillow opens these, but only to hand them to another program.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# Warning filters are shared by all threads, which must not restore each other's.
WARNINGS_LOCK = threading.Lock()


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
        pixels = read_plain(data, name)
        return _through_pillow(data, name) if pixels is None else pixels


def _through_pillow(data: bytes, name: str) -> Grey:
    try:
        image = _open(io.BytesIO(data))
    except UnidentifiedImageError:
        raise ValueError("no known format") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. {SHRINK}") from None
    if image.format in NOT_PICTURES:
        raise ValueError(f"it is {image.format}")
    check_pixels(name, image.height, image.width)
    ImageOps.exif_transpose(image, in_place=True)
    return _grey(image, name)


def _open(stream: IO[bytes]) -> Image.Image:
    # Pillow warns of large images, which are refused here, and of metadata that goes unused.
    with WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        return Image.open(stream)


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
