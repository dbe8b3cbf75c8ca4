"""One image file to upright grey pixels."""

import bz2
import io
import re
import warnings
from typing import IO, NamedTuple

import numpy as np
from jaxtyping import Shaped
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from jaxface.io import limits
from jaxface.runtime.checks import InputError, require

# Pillow opens these, but only to hand them to another program.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
NETPBM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"(\s)")
# Pillow's transpose for each EXIF orientation. Its own exif_transpose trips on any mistyped tag.
UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


class Picture(NamedTuple):
    """An image as it was read, before the range of its data set is settled."""

    pixels: Shaped[np.ndarray, "height width"]
    white: float | None = None  # the value of white, if the file states it
    colour: Image.Image | None = None  # for the face detector
    eyes: np.ndarray | None = None  # ((x, y), (x, y)), if a table gives them


def is_image(stream: IO[bytes]) -> bool:
    """Whether a file starts as an image does, however the rest of it may be."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(stream).format not in NOT_PICTURES
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        return not isinstance(error, UnidentifiedImageError)


def decode(data: bytes, name: str) -> Picture:
    """Read an image file, which may be compressed with bzip2."""
    # Pillow warns of large images, which are refused here, and of metadata that goes unused.
    with limits.reading(name, "an image"), warnings.catch_warnings(action="ignore"):
        if data.startswith(b"BZh"):
            data = bz2.BZ2File(io.BytesIO(data)).read(limits.MAX_IMAGE_BYTES + 1)
            limits.check_bytes(name, len(data), limits.MAX_IMAGE_BYTES, limits.SHRINK)
        image = _open(data, name)
        netpbm_white, tags = _check_netpbm(data), getattr(image, "tag_v2", {})
        image.load()
        if (turn := UPRIGHT.get(image.getexif().get(Tag.Orientation, 1))) is not None:
            image = image.transpose(turn)
        if image.mode[0] not in "IF":
            return _from_8_bits(image)
    # Pillow's conversion to grey would clip deep pixels at 255.
    pixels = np.asarray(image)
    tiff_white = 2 ** tags.get(Tag.BitsPerSample, (16,))[0] - 1
    if tags.get(Tag.PhotometricInterpretation) == 0:
        require(image.mode != "F", f"{name} stores white as 0.0. Save it with black as zero.")
        return Picture(tiff_white - pixels, float(tiff_white))
    if netpbm_white not in (None, 65535):
        return Picture(pixels, 65535.0)  # Pillow has stretched it to 16 bits
    return Picture(pixels, float(tiff_white) if tiff_white < 65535 else None)


def _open(data: bytes, name: str) -> Image.Image:
    too_large = f"{name} is over the limit of {limits.MAX_PIXELS:,} pixels. {limits.SHRINK}"
    try:
        image = Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        limits.refuse_other_formats(name, data)
        raise ValueError("no known format") from None
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    require(image.height * image.width <= limits.MAX_PIXELS, too_large)
    if image.format in NOT_PICTURES:
        raise ValueError(f"it is {image.format}")
    if image.format == "PNG":  # Loading alone skips the checksums of the pixels.
        Image.open(io.BytesIO(data)).verify()
    return image


def _check_netpbm(data: bytes) -> int | None:
    """Check the length of a binary PGM or PPM file, which Pillow does not, and give its white."""
    if not (header := NETPBM_HEADER.match(data)):
        return None
    kind, width, height, white = map(int, header.groups()[:4])
    end = header.end() + width * height * (3 if kind == 6 else 1) * (2 if white > 255 else 1)
    # Some writers end the file with a line break. After a CR in the header, that is a pixel.
    endings = (b"",) if header[5] == b"\r" else (b"", b"\n", b"\r\n")
    if len(data) < end or data[end:] not in endings:
        raise ValueError(
            f"it has {len(data):,} bytes where its header calls for {end:,}, as after a cut-off "
            "download or a change of line endings"
        )
    return white


def _from_8_bits(image: Image.Image) -> Picture:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image.getchannel("L") if image.mode == "LAB" else image
    return Picture(np.asarray(image.convert("L")), colour=image)
