"""What a file's path says: whether it may be a face, and whose."""

import re
import unicodedata
from collections.abc import Sequence

from jaxface.runtime.checks import InputError, require

IMAGE_SUFFIX = re.compile(
    r"\.(p[bgpn]m|png|jpe?g|jpe|jfif|jp2|gif|bmp|tiff?|webp|avif|hei[cf]|tga|pcx|ras)(\.bz2)?$",
    re.I,
)
HIDDEN = re.compile(r"(?:^|/)(?:\.[^./]|__MACOSX/)")
# Lighting sets hold a background shot of each scene, and mark spoilt images with a suffix.
NOT_A_FACE = re.compile(r"_ambient\.\w+$|\.(?:bad|bak|txt|md|csv|json|xml|info|log|db)$", re.I)
NOTES = re.compile(r"(?:^|/)(?:readme|licen[cs]e)$", re.I)

FERET_NAME = re.compile(r"(\d{5})(?:[a-z]{2}\d{3}[a-z_]|_\d{6}_[a-z]{2})")
NAME_RULES = (
    re.compile(r"([^\W\d_]*\d{1,6})(?:[ _.-]|$)"),  # s01_01, subject01.happy
    re.compile(r"(\D*\d*\D*?)[ _.-]+\(?\d+\)?$"),  # Ada_Lovelace_0001, ada (2)
)
NOT_A_NAME = re.compile(r"|img|image|dsc|frame|face|photo|pic|picture", re.I)
SPLIT_FOLDER = re.compile(r"(train|test)(ing)?|val(id|idation)?|dev|eval|gallery|probes?", re.I)
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")

USE_PATTERN = (
    "Put each person's images in a folder, list them in a CSV file, or give a regular expression "
    "whose group is the person, such as pattern='^([a-z]+)' (--pattern)."
)


def may_be_face(path: str) -> bool:
    return not (HIDDEN.search(path) or NOT_A_FACE.search(path) or NOTES.search(path))


def people_by_pattern(paths: Sequence[str], pattern: str) -> list[str | None]:
    """The first group of a pattern, sought in each file's name or else in its whole path."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"The pattern '{pattern}' is not a regular expression: {error}. {USE_PATTERN}"
        ) from None
    require(regex.groups, f"The pattern '{pattern}' has no group. Put the person in (brackets).")
    group = regex.groupindex.get("person", 1)
    texts = paths if "/" in pattern else [path.rpartition("/")[2] for path in paths]
    for candidates in (texts, paths):
        people = [
            (found[group] or None) if (found := regex.search(t)) else None for t in candidates
        ]
        if any(people):
            return people
    raise InputError(f"The pattern '{pattern}' matches no file, such as {paths[0]}. Change it.")


def people_by_layout(paths: Sequence[str]) -> list[str]:
    """The person of each file, from its folders or else from its name."""
    stems = [IMAGE_SUFFIX.sub("", path.rpartition("/")[2]) for path in paths]
    if people := _matches(FERET_NAME, stems):
        return people
    folders = _without_splits([tuple(path.split("/")[:-1]) for path in paths])
    if len(set(folders)) > 1:
        return _by_folder(paths, folders, stems)
    people = next(filter(None, (_matches(rule, stems) for rule in NAME_RULES)), [])
    if len(set(people)) < 2 and folders[0]:
        return [folders[0][-1]] * len(paths)
    require(people, f"Cannot tell whose face a file such as {paths[0]} shows. {USE_PATTERN}")
    return people


def as_labels(people: Sequence[str]) -> list[int] | list[str]:
    """Integers if every name is just how one is written, so that 007 stays as it is."""
    if all(WHOLE_NUMBER.fullmatch(person) for person in set(people)):
        return [int(person.removesuffix(".0")) for person in people]
    # macOS spells accents in file names as separate characters.
    return [unicodedata.normalize("NFC", person) for person in people]


def _matches(rule: re.Pattern[str], stems: Sequence[str]) -> list[str]:
    """The people by one rule, or none unless it fits every file."""
    people = []
    for stem in stems:
        found = rule.match(stem)
        if not found or NOT_A_NAME.fullmatch(found[1]):
            return []
        people.append(found[1])
    # Where most names are nothing but a number, that counts images and not people.
    bare = sum(person == stem for person, stem in zip(people, stems, strict=True))
    return people if 2 * bare <= len(stems) else []


def _without_splits(folders: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Drop any level of folders that only says train or test."""
    levels = _levels(folders)
    kept = [not all(map(SPLIT_FOLDER.fullmatch, names)) for names in levels]
    shorter = {f: tuple(n for n, keep in zip(f, kept, strict=False) if keep) for f in set(folders)}
    return [shorter[folder] for folder in folders]


def _levels(folders: list[tuple[str, ...]]) -> list[set[str]]:
    """The folder names found at each depth."""
    distinct = set(folders)
    depths = range(max(map(len, distinct)))
    return [{folder[depth] for folder in distinct if depth < len(folder)} for depth in depths]


def _by_folder(paths: Sequence[str], folders: list[tuple[str, ...]], stems: list[str]) -> list[str]:
    levels = _levels(folders)
    varied = [depth for depth, names in enumerate(levels) if len(names) > 1] or [len(levels) - 1]
    depth = varied[0]
    for path, folder in zip(paths, folders, strict=True):
        if len(folder) <= depth:
            raise InputError(f"{path} is beside the people's folders. Move it into one, or away.")
    if len(varied) == 1:
        return [folder[depth] for folder in folders]
    for depth in reversed(varied):
        pairs = zip(folders, stems, strict=True)
        if all(len(folder) > depth and stem.startswith(folder[depth]) for folder, stem in pairs):
            return [folder[depth] for folder in folders]
    deepest = max(paths, key=lambda path: path.count("/"))
    raise InputError(
        f"Cannot tell which folder of {deepest} is the person. Pass pattern='^([^/]+)/' for the "
        "first or pattern='([^/]+)/[^/]+$' for the last (--pattern)."
    )
