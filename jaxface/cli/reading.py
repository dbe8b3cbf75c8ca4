"""The options for reading data, which every command shares."""

import dataclasses
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from jaxface.data.faces import Faces, join
from jaxface.io.limits import reading
from jaxface.io.load import ARCHIVES, ARRAYS, TABLES, Collection, load_collection
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.terminal import note, progress_bar

Output = Path | None
QUICK_FILES = 8  # so few images need no progress bar, which is slow to import


@Parameter(name="*", group="Reading data")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    size: str | None = None
    """Resize every image to HxW, such as 112x92."""
    crop: str | None = None
    """Keep only the central HxW of every image, before --size."""
    detect: Annotated[bool | None, Parameter(negative="--no-detect")] = None
    """Find and align the face in each photograph. A model does as it was fitted."""
    detector: str | None = None
    """Detect with this copy of YuNet's .onnx file, in place of a download."""
    pixel_range: float | None = None
    """The value of white, such as 4095, where the pixels leave it in doubt."""
    merge: bool = False
    """Take numbered people, such as 7 or s7, to be the same in every set and in the model."""
    pattern: str | None = None
    """A regular expression whose first group finds the person in a file's name."""
    variable: str | None = None
    """The name of the images in a .mat or .npz file."""
    label_variable: str | None = None
    """The name of their labels."""
    axis: int | None = None
    """The axis of that array which counts the images: 0 or -1."""
    shape: str | None = None
    """The HxW of images that are stored as vectors."""
    order: Literal["columns", "rows"] | None = None
    """How those vectors run."""

    def load(
        self,
        *sources: str,
        size: tuple[int, int] | None = None,
        like: Any = None,
        labelled: bool = True,
        outputs: Sequence[Output] = (),
    ) -> Collection:
        """Read some sources as one set.

        Args:
            size: The size to use unless the user gave one.
            like: A model or faces, whose framing applies unless the user gave another.
            outputs: The files that the command will write, none of which may be among these.
        """
        require(sources, "There are no images. Name some files or a folder.")
        check_outputs(outputs, sources)
        sizes = {name: parse_size(getattr(self, name)) for name in ("size", "crop", "shape")}
        options = vars(self) | sizes | {"like": like, "labelled": labelled}
        options["size"], options["detect"] = sizes["size"] or size, self.detector or self.detect
        del options["detector"], options["merge"]
        if not labelled and all(map(_is_one_image, sources)):
            # As one load, they share a pixel range, and one with no face does not stop the rest.
            with progress_bar("Reading") if sources[QUICK_FILES:] else nullcontext() as progress:
                found = load_collection(list(sources), **options, progress=progress)
            names = tuple(file if sources[1:] else Path(file).name for file in found.files)
            return dataclasses.replace(found, files=names)
        parts = [_load_one(source, options, outputs) for source in sources]
        return self._joined(sources, parts, labelled) if sources[1:] else parts[0]

    def _joined(
        self, sources: Sequence[str], parts: list[Collection], labelled: bool
    ) -> Collection:
        sets = [part.faces for part in parts]
        shared = [
            name
            for number, own in enumerate(sets)
            for other in sets[:number]
            for name in shared_numbers(own, other.image_names())
        ]
        prefixes = None
        if shared and labelled and not self.merge:
            stems = [Path(source).stem for source in sources]
            prefixes = [f"{own}/" for own in (stems if len({*stems}) == len(stems) else sources)]
            note(
                f"Several sets have a person {shared[0]}, so each set's people are kept apart, as "
                f"in {prefixes[0]}{shared[0]}. Pass --merge if they are the same people."
            )

        def paths(field: str) -> tuple[str, ...]:
            found = ((s, f) for s, p in zip(sources, parts, strict=True) for f in getattr(p, field))
            return tuple(s if Path(s).name == f else str(Path(s, f)) for s, f in found)

        faces = join(*sets, merge=True, prefixes=prefixes)
        return Collection(faces, paths("files"), paths("skipped"), faceless=paths("faceless"))


def shared_numbers(faces: Faces, names: Iterable[object]) -> list[str]:
    """The faces' people who have one of these names and may still be strangers.

    Most sets number their people from one, so a name with a digit in it is no evidence.
    """
    taken, own = set(map(str, names)), dict.fromkeys(map(str, faces.image_names()))
    return [name for name in own if name in taken and re.search(r"\d", name)]


def check_outputs(outputs: Sequence[Output], inputs: Iterable[str | Output]) -> None:
    """Refuse, before any long work, an output that has no folder or would replace an input."""
    targets = [path.expanduser().resolve() for path in outputs if path is not None]
    for target in targets:
        require(target.parent.is_dir(), f"There is no folder {target.parent}. Create it first.")
        require(targets.count(target) == 1, f"Two outputs are named {target}. Rename one.")
    existing = [target for target in targets if target.exists()]
    for path in (os.path.expanduser(str(own)) for own in inputs if own) if existing else ():
        replaced = os.path.exists(path) and any(own.samefile(path) for own in existing)
        require(not replaced, f"An output would replace {path}, which is an input. Rename it.")


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})\s*[xX×]\s*(\d{1,6})", text.strip())):
        raise InputError(f"Cannot read the size {text!r}. Write height x width, such as 112x92.")
    return int(match[1]), int(match[2])


def is_model(path: str | Path) -> bool:
    """Models and data sets are both .npz files."""
    if not (os.path.isfile(path) and zipfile.is_zipfile(path)):
        return False
    with reading(path, "a zip file"), zipfile.ZipFile(path) as archive:
        return "header.npy" in archive.namelist()


def _is_one_image(source: str) -> bool:
    holds_many = source.lower().endswith((*ARCHIVES, *ARRAYS, *TABLES))
    return os.path.isfile(source) and not holds_many


def _load_one(source: str, options: dict[str, Any], outputs: Sequence[Output]) -> Collection:
    with progress_bar(f"Reading {source}") as progress:
        found = load_collection(source, **options, progress=progress)
    # A table's paths start from its folder.
    folder = Path(source).parent if source.lower().endswith(TABLES) else Path(source)
    check_outputs(outputs, (folder / file for file in (*found.files, *found.faceless)))
    if found.credit:
        note(found.credit)
    if found.skipped:
        note(f"Skipped {len(found.skipped)} file(s), such as {found.skipped[0]}: not faces.")
    return found
