"""The faces in a folder or archive. Archives are read in place, so nothing is ever unpacked."""

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from jaxface.io import limits
from jaxface.io.gather import Collection, Options, gather
from jaxface.io.images import Picture, decode, is_image
from jaxface.io.limits import reading
from jaxface.io.people import IMAGE_SUFFIX, as_labels, people_by_layout, people_by_pattern
from jaxface.runtime.checks import InputError, require

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz")
NOT_A_FACE = re.compile(
    r"(^|/)(\.[^./]|__MACOSX/|(readme|licen[cs]e)$)"
    r"|_ambient\.\w+$"  # lighting sets hold a background shot of each scene
    r"|\.(bad|bak|txt|md|csv|json|xml|info|log|db)$",
    re.I,
)


class Entry(NamedTuple):
    """A file, on disk or in an archive."""

    name: str  # its path within the source, with forward slashes
    size: int
    open: Callable[[], IO[bytes] | Any]

    def picture(self) -> Picture:
        require(self.size, f"{self.name} is empty or a broken link. Replace or remove it.")
        limits.check_bytes(self.name, self.size, limits.MAX_IMAGE_BYTES, limits.SHRINK)
        with reading(self.name, "an image"), self.open() as stream:
            return decode(stream.read(self.size), self.name)

    def is_face(self) -> bool:
        if NOT_A_FACE.search(self.name):
            return False
        if (named_as_image := bool(IMAGE_SUFFIX.search(self.name))) or not self.size:
            return named_as_image
        with reading(self.name, "a readable file"), self.open() as stream:
            return is_image(stream)


def file_entry(path: str | Path, name: str) -> Entry:
    """A broken link or a pipe counts as empty, and so is never opened."""
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    return Entry(name, size, partial(open, path, "rb"))


def read_files(source: Path, options: Options) -> Collection:
    """The faces in a folder or archive, in natural order."""
    with ExitStack() as open_files:
        entries, total = {}, 0
        with reading(source, "a folder or archive"):
            for entry in _walk(str(source)) if source.is_dir() else _members(source, open_files):
                entries[entry.name] = entry  # Of two members with one name, the later counts.
                total += 0 if source.is_dir() else entry.size
                limits.check_file_count(source, len(entries))
                limits.check_bytes(source, total, limits.MAX_ARCHIVE_BYTES, "Unpack it first.")
        names = sorted((name for name in entries if entries[name].is_face()), key=_natural_key)
        require(names, f"There are no images in {source}. To read a data file, pass its own path.")
        labels = None
        if options.pattern is not None:
            people = people_by_pattern(names, options.pattern)
            names, labels = list(people), as_labels(list(people.values()))
        else:
            with suppress(*() if options.labelled else [InputError]):
                labels = as_labels(people_by_layout(names, wrapped=not source.is_dir()))
        rows = {name: row for row, name in enumerate(names)}
        # A compressed tar is slow to read in any order but that of storage.
        pictures = ((rows[name], entries[name].picture()) for name in entries if name in rows)
        found = gather(names, labels, pictures, options)
    return replace(found, skipped=tuple(sorted(entries.keys() - rows, key=_natural_key)))


def _natural_key(path: str) -> tuple[list, str]:
    # natsort would take about as long over a name as it takes to read the image.
    pieces: list = re.split(r"([0-9]{1,99})", path.replace("/", "\0"))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


def _walk(folder: str, prefix: str = "", parents: tuple[str, ...] = ()) -> Iterator[Entry]:
    """Links are followed, as subsets are often made of them, unless they lead in a circle."""
    if (real := os.path.realpath(folder)) in parents:
        return
    with reading(folder, "a folder"):
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    for child in children:
        if child.is_dir():
            yield from _walk(child.path, f"{prefix}{child.name}/", (*parents, real))
        else:
            yield file_entry(child.path, prefix + child.name)


def _members(source: Path, open_files: ExitStack) -> Iterator[Entry]:
    if not source.name.lower().endswith(TAR_SUFFIXES):
        zipped = open_files.enter_context(zipfile.ZipFile(source))
        for info in zipped.infolist():
            if not info.is_dir():
                yield Entry(tidy_path(info.filename), info.file_size, partial(zipped.open, info))
        return
    tar: Any = open_files.enter_context(tarfile.open(source))  # noqa: SIM115
    sizes: dict[str, int] = {}
    for member in tar:
        if not member.isdir():
            # tar stores the second copy of a hard-linked file as a link of size zero.
            sizes[member.name] = sizes.get(member.linkname, 0) if member.islnk() else member.size
            opener = partial(tar.extractfile, member)
            yield Entry(tidy_path(member.name), sizes[member.name], opener)
    # tarfile takes a missing or bad header for the end, which would lose files unnoticed.
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it breaks off before its end")
    tar.fileobj.read(2**20)  # Reaching the end of a compressed stream verifies its checksum.


def tidy_path(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
