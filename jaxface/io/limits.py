"""How much a file may hold, and how a file that cannot be read is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxface.runtime.checks import InputError

MAX_PIXELS = 64_000_000
"""In one image."""
MAX_IMAGE_BYTES = 256 * 2**20
"""In one image file, after decompression."""
MAX_FILES = 500_000
"""In a folder, archive or list."""
MAX_ARCHIVE_BYTES = 16 * 2**30
"""In all the members of an archive, after decompression."""
MAX_ARRAY_BYTES = 2 * 2**30
"""In the arrays of a .mat or .npz file, and in the images that one call returns."""
MAX_TABLE_BYTES = 64 * 2**20
"""In a CSV file."""

SHRINK = "Crop or shrink it first."


def check_bytes(what: object, count: int, limit: int, remedy: str) -> None:
    """Refuse something by the size that it declares, before memory is spent on it."""
    if count > limit:
        raise InputError(
            f"{what} would take {count / 2**20:,.0f} MiB, over the limit of "
            f"{limit / 2**20:,.0f} MiB. {remedy}"
        )


def check_pixels(name: str, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError(
            f"{name} is {height}x{width}, outside the limit of 1 to {MAX_PIXELS:,} pixels. {SHRINK}"
        )


def check_file_count(what: object, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{what} holds over {MAX_FILES:,} files, the limit. Load a part of it.")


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
        raise InputError(
            f"Cannot open {name}: {error.strerror}. Check the path and its permissions."
        ) from None
    except Exception as error:
        raise InputError(
            f"{name} is damaged or is not {kind} ({error or type(error).__name__}). "
            "Replace it with a good copy."
        ) from error
