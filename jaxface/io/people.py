"""Whose face a file shows, by its path. Where folders and file names disagree, the user decides."""

import re
from collections.abc import Sequence

from jaxface.runtime.checks import InputError, require

IMAGE_SUFFIX = re.compile(
    r"\.(p[bgpn]m|png|jpe?g|jpe|jfif|jp2|gif|bmp|tiff?|webp|avif|hei[cf]|tga|pcx|ras)(\.bz2)?$",
    re.I,
)
FERET_NAME = re.compile(r"(\d{5})(?:[a-z]{2}\d{3}[a-z_]|_\d{6}_[a-z]{2})")
# Each rule for file names, with a pattern for users that says the same.
NAME_RULES = {
    re.compile(r"([^\W\d_]*\d{1,6})(?:[ _.-]|$)"): r"^([^-_. ]+)",  # s01_01, subject01.happy
    re.compile(r"(\D*\d*\D*?)[ _.-]+\(?\d+\)?$"): r"^(.+?)[-_. (]+\d+\)?\.",  # Ada_01, ada (2)
}
SPLITS = "train|training|test|testing|val|valid|validation|dev|eval|gallery|probe|query"
COLLECTIONS = "face|image|img|photo|pic|picture|original|crop|cropped|aligned|data|set|db|people"
# Words for how or when a picture was taken.
SHOTS = (
    "part|pose|session|batch|fold|split|(sub)?set|disc|cd|dvd|cam|camera|day|night|take|shot|"
    "video|light|lighting|illum|illumination|expression|indoor|outdoor|left|right|up|down|front|"
    "frontal|cent(er|re)|side|profile|normal|neutral|smile|smiling|happy|sad|angry|surprised?|"
    "frame|clip|vid|sleepy|wink|(no|sun)?glasses|scarf|mask|dark|selfie|dsc[fn]?"
)
KIND = rf"(({COLLECTIONS})s?|[\W_])*"  # as in train_images and originalimages_part1
NOT_A_NAME = re.compile(rf"{KIND}(({SPLITS}|{SHOTS})s?[\W\d_]*+)+{KIND}|({COLLECTIONS})s?", re.I)
SPLIT_FOLDER = re.compile(rf"{KIND}({SPLITS})s?{KIND}", re.I)
CAMERA_NAME = re.compile(r"img_\d{4}|\d{4}-?[01]\d-?[0-3]\d\W?_?(at )?(wa|(\d\d\W?){3})", re.I)
PERSON_NUMBER = re.compile(r"(s|p|id|subj|subject|person|user)\d+", re.I)
DATE = re.compile(r"(19|20)\d\d([01]\d[0-3]\d)?")
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")
LAST_FOLDER = "([^/]+)/[^/]+$"


def people_by_pattern(paths: Sequence[str], pattern: str) -> dict[str, str]:
    """The first group of a pattern, sought in each file's name or else in its whole path."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(f"'{pattern}' is not a regular expression: {error}. Change it.") from None
    require(regex.groups, f"The pattern '{pattern}' has no group. Put the person in (brackets).")
    group = regex.groupindex.get("person", 1)
    for whole in ("/" in pattern, True):
        found = {path: regex.search(path if whole else path.rpartition("/")[2]) for path in paths}
        if people := {path: own[group] for path, own in found.items() if own and own[group]}:
            return people
    raise InputError(f"The pattern '{pattern}' matches no file, such as {paths[0]}. Change it.")


def people_by_layout(paths: Sequence[str], wrapped: bool) -> list[str]:
    """The person of each file. `wrapped` says that one folder around them all means little."""
    stems = [IMAGE_SUFFIX.sub("", path.rpartition("/")[2]) for path in paths]
    if people := _matches(FERET_NAME, stems):
        return people
    readings = ((_matches(rule, stems), pattern) for rule, pattern in NAME_RULES.items())
    named, pattern = next((reading for reading in readings if reading[0]), ([], ""))
    folders = _folders(paths, stems)
    if len(set(folders)) > 1 or (folders[0] and len(set(named)) < 2):
        if not named or not _names_dispute(folders, named, stems):
            return folders
    else:
        require(
            named,
            f"Cannot tell whose face {paths[0]} shows. Give each person a folder, list the images "
            "in a CSV file, or find the person in the name, as by --pattern '^([a-z]+)'.",
        )
        _check_not_shot_numbers(paths, named, stems, pattern)
        # ada/holiday_1.jpg and ada/party_1.jpg may show one person or two.
        plain = folders[0] and not wrapped and not re.search(COLLECTIONS, folders[0], re.I)
        if not (plain and all(name.isalpha() for name in named)):
            return named
    raise InputError(
        f"Cannot tell whether {paths[0]} shows '{folders[0]}', one of {len(set(folders))} people "
        f"by folder, or '{named[0]}', one of {len(set(named))} by file name. Pass --pattern "
        f"'{LAST_FOLDER}' for the folders, or --pattern '{pattern}' for the names (pattern=)."
    )


def as_labels(people: Sequence[str]) -> list[int] | list[str]:
    """Integers if every name is just how one is written, so that 007 stays as it is."""
    if all(WHOLE_NUMBER.fullmatch(person) for person in set(people)):
        return [int(person.removesuffix(".0")) for person in people]
    return list(people)


def _matches(rule: re.Pattern[str], stems: Sequence[str]) -> list[str]:
    """The people by one rule, or none unless it fits every file."""
    people = []
    for stem in stems:
        found, camera = rule.match(stem), CAMERA_NAME.search(stem)
        if not found or not found[1] or (camera and camera.start() < found.end(1)):
            return []
        people.append(found[1])
    # Where most names are nothing but a number, that counts images and not people.
    bare = sum(map(str.__eq__, people, stems)) > len(stems) / 2
    shots = len([*filter(NOT_A_NAME.fullmatch, set(people))]) > len(set(people)) / 2
    return [] if bare or shots else people


def _names_dispute(folders: list[str], named: list[str], stems: list[str]) -> bool:
    """Whether the file names are as likely to be the people as the folders are."""
    pairs, people, places = set(zip(folders, named, strict=True)), set(named), set(folders)
    if all(folder in name for folder, name in pairs) or all(map(DATE.fullmatch, people)):
        return False
    if all(map(NOT_A_NAME.fullmatch, places)):
        return True
    if all(map(PERSON_NUMBER.fullmatch, places)) or len(people) <= len(places):
        return False
    # Names of shots recur in each person's folder, or else belong to one file each.
    recurring = len(set(stems)) < len(stems) and not all(map(PERSON_NUMBER.fullmatch, people))
    return not recurring and len(stems) >= 2 * len(people)


def _check_not_shot_numbers(
    paths: Sequence[str], named: list[str], stems: list[str], pattern: str
) -> None:
    """Refuse 13_2.jpg, AB.HA1.39.tiff and 3_bob.png, where what seems the person counts images."""
    rests = [stem[len(name) :].strip(" _.-") for name, stem in zip(named, stems, strict=True)]
    firsts = {re.split("[ _.-]", stem)[0] for stem in stems}
    doubt = all(map(str.isdigit, named)) and all(
        rest[:2].isalpha() and rest[1:] and not NOT_A_NAME.fullmatch(rest) for rest in set(rests)
    )
    if len(set(named)) > 0.9 * len(named) and all(re.search(r"\d", name) for name in named):
        repeats = min(len(set(rests)), len(firsts)) < len(set(named))
        doubt |= repeats and len(set(rests)) > 1 and not PERSON_NUMBER.fullmatch(named[0])
    other = r"^\d+[-_. ]+([^.]+)" if named[0].isdigit() else r"^([^-_. ]+)"
    require(
        not doubt,
        f"Cannot tell whether '{named[0]}' in {paths[0]} is a person or one shot. Pass --pattern "
        f"'{pattern}' if it is the person, or another such as --pattern '{other}' (pattern=).",
    )


def _folders(paths: Sequence[str], stems: list[str]) -> list[str]:
    """Each file's folder at the level that can be the person, or "" if there is none."""
    trails = [tuple(path.split("/")[:-1]) for path in paths]
    depths = range(max(map(len, trails)))
    levels = {depth: {t[depth] for t in set(trails) if depth < len(t)} for depth in depths}
    levels = {d: own for d, own in levels.items() if not all(map(SPLIT_FOLDER.fullmatch, own))}
    if not levels:
        return [""] * len(paths)
    varied = [depth for depth, names in levels.items() if len(names) > 1] or [max(levels)]
    for path, trail in zip(paths, trails, strict=True):
        if len(trail) <= varied[0]:
            raise InputError(f"{path} is beside the people's folders. Move it into one, or away.")
    for depth in reversed(varied):
        folders = [trail[depth] if depth < len(trail) else "/" for trail in trails]
        if len(varied) == 1 or all(map(str.startswith, stems, folders)):
            return folders
    raise InputError(
        f"Cannot tell which folder of {max(paths, key=lambda path: path.count('/'))} is the "
        f"person. Pass --pattern '^([^/]+)/' for the first or '{LAST_FOLDER}' for the last."
    )
