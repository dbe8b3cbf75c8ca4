"""Writing a file so that it is either the old one or the new one, never a part."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jaxface.runtime.checks import InputError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike, *, text: bool = False, private: bool = False) -> Iterator[IO[Any]]:
    """Open a file beside `path` that takes its place once it is whole and on disk.

    Args:
        private: Let only the owner read a new file. An existing file keeps its permissions.
    """
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    options: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if text else {}
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose another path.")

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600 if private else 0o666)

    try:
        with open(draft, "x" if text else "xb", opener=opener, **options) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Check the folder, its permissions and space."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
