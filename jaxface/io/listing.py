"""The files in a folder or archive. Archives are read in place, so nothing is ever unpacked."""

import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from jaxface.io.limits import (
    MAX_ARCHIVE_BYTES,
    MAX_IMAGE_BYTES,
    SHRINK,
    check_bytes,
    check_file_count,
    reading,
)
from jaxface.runtime.checks import InputError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
# Stating a size spares `open` a system call.
BUFFER_BYTES = 4096


class Entry(NamedTuple):
    """A file, on disk or in an archive."""

    name: str
    """Its path within the source, with forward slashes."""
    size: int
    open: Callable[[], IO[bytes]]

    def read(self) -> bytes:
        if not self.size:
            raise InputError(f"{self.name} is empty or a broken link. Replace or remove it.")
        check_bytes(self.name, self.size, MAX_IMAGE_BYTES, SHRINK)
        with reading(self.name, "an image"), self.open() as stream:
            return stream.read(self.size)


def file_entry(path: str | Path, name: str) -> Entry:
    with reading(path, "a file"):
        return Entry(name, os.stat(path).st_size, partial(open, path, "rb"))


@contextmanager
def list_files(source: Path) -> Iterator[list[Entry]]:
    """The files in the order of storage: a compressed tar is slow to read in any other."""
    if source.is_dir():
        with reading(source, "a folder"):
            entries = _counted(source, _walk(str(source), "", frozenset()))
        yield entries
        return
    is_zip = not source.name.lower().endswith(TAR_SUFFIXES)
    with reading(source, "an archive"):
        archive = zipfile.ZipFile(source) if is_zip else tarfile.open(source)  # noqa: SIM115
    with archive:
        with reading(source, "an archive"):
            entries = _counted(source, _members(archive), MAX_ARCHIVE_BYTES)
        yield entries


def _counted(source: Path, entries: Iterator[Entry], max_bytes: int | None = None) -> list[Entry]:
    listed, total = [], 0
    for entry in entries:
        listed.append(entry)
        check_file_count(source, len(listed))
        if max_bytes is not None:
            total += entry.size
            check_bytes(source, total, max_bytes, "Unpack it and load the folder.")
    return listed


def _walk(folder: str, prefix: str, parents: frozenset[str]) -> Iterator[Entry]:
    """Links are followed, as subsets are often made of them, unless they lead in a circle."""
    real = os.path.realpath(folder)
    if real in parents:
        return
    with reading(folder, "a folder"):
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    for child in children:
        if child.is_dir():
            yield from _walk(child.path, f"{prefix}{child.name}/", parents | {real})
        else:
            # A broken link or a pipe counts as empty, and so is never opened.
            size = child.stat().st_size if child.is_file() else 0
            yield Entry(prefix + child.name, size, partial(open, child.path, "rb", BUFFER_BYTES))


def _members(archive: zipfile.ZipFile | tarfile.TarFile) -> Iterator[Entry]:
    if isinstance(archive, zipfile.ZipFile):
        for info in archive.infolist():
            if not info.is_dir():
                yield Entry(_tidy(info.filename), info.file_size, partial(archive.open, info))
        return
    sizes: dict[str, int] = {}
    for member in archive:
        if not member.isdir():
            # tar stores the second copy of a hard-linked file as a link of size zero.
            sizes[member.name] = sizes.get(member.linkname, 0) if member.islnk() else member.size
            opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, member))
            yield Entry(_tidy(member.name), sizes[member.name], opener)
    _check_tar_end(archive)


def _check_tar_end(archive: tarfile.TarFile) -> None:
    """tarfile takes a missing or bad header for the end, which would lose files unnoticed."""
    stream = cast(IO[bytes], archive.fileobj)
    stream.seek(archive.offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it breaks off before its end")
    # Reaching the end of a compressed stream, past the padding, verifies its checksum.
    stream.read(2**20)


def _tidy(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
