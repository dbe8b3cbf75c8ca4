"""How much a file may hold, and how a file that cannot be read is reported."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from jaxface.runtime.checks import InputError

MAX_PIXELS = 64_000_000  # in one image
MAX_IMAGE_BYTES = 256 * 2**20  # in one image file, after decompression
MAX_FILES = 500_000  # in a folder, archive or list
MAX_ARCHIVE_BYTES = 16 * 2**30  # in all the members of an archive, after decompression
MAX_ARRAY_BYTES = 2 * 2**30  # in the arrays of a .mat or .npz file, and in the images of one load
MAX_TABLE_BYTES = 64 * 2**20  # in a CSV file

SHRINK = "Crop or shrink it first."
DETECT = "For whole photographs, find and align the faces with --detect (detect=True)."
SAVE_NPZ = "Save the images and labels together: np.savez('faces.npz', images=x, labels=y)."
# Sound files that are easily taken for ones that we read, by how they start.
OTHER_FORMATS = {
    rb"(?s).{4}ftyp(hei[cx]|m[is]f1)": "a HEIC photograph. Export it as JPEG or, in Python, call "
    "pillow_heif.register_heif_opener() first.",
    rb"# Created by Octave": "in Octave's text format. Save it again with save -v7.",
    rb"%YAML|<\?xml[^>]*>\s*<opencv": "in OpenCV's YAML or XML format. Fit a model of our own to "
    "the same images with jaxface fit.",
    rb"\x93NUMPY": f"a lone NumPy array. {SAVE_NPZ}",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the real file with git lfs pull.",
}


def check_bytes(what: object, count: int, limit: int, remedy: str) -> None:
    """Refuse something by the size that it declares, before memory is spent on it."""
    if count > limit:
        size, most = (f"{own / 2**20:,.0f} MiB" for own in (count, limit))
        raise InputError(f"{what} would take {size}, over the limit of {most}. {remedy}")


def check_stack_size(count: int) -> None:
    check_bytes("The images", count, MAX_ARRAY_BYTES, f"Shrink them with --size (size=). {DETECT}")


def check_file_count(what: object, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{what} holds over {MAX_FILES:,} files, the limit. Load a part of it.")


def refuse_other_formats(name: object, start: bytes) -> None:
    for signature, advice in OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"{name} is {advice}")


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Report any failure of a parser as a fault of the file: they raise all sorts on bad bytes."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{name} does not fit in memory. Use a smaller file.") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {name}: {error.strerror}. Check the path.") from None
    except Exception as error:
        fault = f"{name} is damaged or is not {kind} ({error or type(error).__name__})."
        raise InputError(f"{fault} Replace it with a good copy.") from error
