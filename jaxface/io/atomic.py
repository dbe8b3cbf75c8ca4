"""Writing a file so that it is the old one or the new one, never a part, one writer at a time."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from jaxface.runtime.checks import InputError, require

PathLike = str | os.PathLike[str]
_held: set[tuple[int, Path]] = set()  # the thread and file of each lock that this process holds


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep other writers from a file. Hold this from reading a file until it is written back."""
    import filelock  # Slow to import, and only writers need it.

    owner = (threading.get_ident(), lock := Path(f"{Path(path).expanduser().resolve()}.lock"))
    while owner not in _held:
        with lock.open("a") as mine, filelock.FileLock(lock):
            # The last holder deleted its lock file, and a lock on that one keeps no one out.
            if not os.fstat(mine.fileno()).st_nlink:
                continue
            _held.add(owner)
            try:
                yield
                return
            finally:
                _held.remove(owner)
                with suppress(OSError):
                    lock.unlink()
    yield


@contextmanager
def replacing(path: PathLike, *, text: bool = False, private: bool = False) -> Iterator[IO[Any]]:
    """Open a file beside `path` that takes its place once it is whole and on disk.

    With `private`, only the owner may read a new file. An existing file keeps its permissions.
    """
    target = Path(path).expanduser().resolve()
    require(target.is_file() or not target.exists(), f"{path} is not a file. Choose another path.")
    draft, mode = target.with_name(f".{target.name}.{'0' * 8}.part"), 0o600 if private else 0o666
    options: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if text else {}
    options["opener"] = lambda name, flags: os.open(name, flags, mode)
    try:
        with locked(target):
            # Under the lock, any draft is that of a writer who was killed.
            for stale in target.parent.glob(".*.part"):
                if re.fullmatch(rf"\.{re.escape(target.name)}\.\w{{8}}\.part", stale.name):
                    stale.unlink()
            try:
                with open(draft, "x" if text else "xb", **options) as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder.") from None
