"""A CSV file of image paths and people, with optional eye coordinates."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxface.io.files import Contents, Progress, stack
from jaxface.io.images import decode
from jaxface.io.limits import MAX_TABLE_BYTES, check_bytes, check_file_count, reading
from jaxface.io.listing import file_entry
from jaxface.io.people import IMAGE_SUFFIX, as_labels
from jaxface.io.pixels import Grey, Size, resized, warped
from jaxface.preprocess import eye_transform
from jaxface.runtime.checks import InputError, require

DELIMITERS = ",;\t|"
# Headings are matched in lower case, without spaces or punctuation. Earlier ones are preferred.
PATH_HEADINGS = ("(image|img|file)?path", "(image|img)?file(name)?", "image(name)?|img|photo")
PERSON_HEADINGS = (
    "person(id|name)?",
    "subject(id)?|identity",
    "label|class(id)?",
    "name",
    "id",
)
EYE_HEADINGS = tuple(
    f"({side}|{side[0]})(eye|e)?{axis}|eye({side}|{number}){axis}|{axis}{side}(eye)?"
    for number, side in enumerate(("left", "right"), 1)
    for axis in "xy"
)
EYE_COLUMNS = "left_eye_x, left_eye_y, right_eye_x and right_eye_y"
ADD_HEADINGS = f"Start it with the line 'path,person', adding {EYE_COLUMNS} if you have them."
TOP_ROWS = 50

# What programs write for a missing value, and spreadsheets for a number that they have rounded.
LOST_VALUE = re.compile(r"NaN|nan|NULL|#?(?i:n/a)|#.+[!?]|\d\.\d+E\+\d+")


class Row(NamedTuple):
    place: str
    """The line and file, for messages."""
    cells: list[str]

    def cell(self, column: int, what: str) -> str:
        if column >= len(self.cells) or not self.cells[column]:
            raise InputError(f"{self.place} has no {what}. Fill it in or remove the line.")
        if "\n" in self.cells[column]:
            raise InputError(f"{self.place} ends a {what} of several lines. Close its quotes.")
        return self.cells[column]


class Columns(NamedTuple):
    path: int
    person: int | None
    eyes: list[int]
    width: int


def read_table(
    path: Path, size: Size | None, labelled: bool, progress: Progress | None
) -> Contents:
    """The images that a CSV file lists, in its order. Paths start from the file's folder."""
    columns, rows = _parse(path)
    require(rows, f"{path} lists no images. Add a line for each.")
    names = [row.cell(columns.path, "path").replace("\\", "/") for row in rows]
    labels = _labels(path, rows, columns.person, labelled)
    eyes = [_eyes(row, columns.eyes) if columns.eyes else None for row in rows]
    images = (
        _image(path.parent / name, name, row, pair, size)
        for name, row, pair in zip(names, rows, eyes, strict=True)
    )
    return Contents(stack(path, names, enumerate(images), progress), labels, names)


def _parse(path: Path) -> tuple[Columns, list[Row]]:
    text = _read_text(path)
    check_file_count(path, text.count("\n"))
    layouts = {d: _layout(path, list(islice(_rows(path, text, d), TOP_ROWS))) for d in DELIMITERS}
    found = [(delimiter, *layout) for delimiter, layout in layouts.items() if layout]
    require(found, f"Found no column of image paths in {path}. {ADD_HEADINGS}")
    # A wrong delimiter can still show a lone column of paths, so the widest reading wins.
    delimiter, columns, start = max(found, key=lambda reading: reading[1].width)
    rows = list(_rows(path, text, delimiter))
    # Lists that were joined end to end repeat their headings.
    above = [row.cells for row in rows[:start]]
    rows = [row for row in rows[start:] if row.cells not in above]
    for row in rows:
        require(
            not any(row.cells[columns.width :]),
            f"{row.place} has {len(row.cells)} values, not {columns.width}. Put quotes around any "
            "value that holds the separator.",
        )
    return columns, rows


def _read_text(path: Path) -> str:
    with reading(path, "a CSV file"):
        check_bytes(path, path.stat().st_size, MAX_TABLE_BYTES, "Split it.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    with reading(path, "a CSV file"):
        for cells in reader:
            row = Row(f"Line {reader.line_num} of {path}", [cell.strip() for cell in cells])
            if any(row.cells):
                yield row


def _layout(path: Path, rows: list[Row]) -> tuple[Columns, int] | None:
    """The columns, and the first row of data. Titles may come first, and headings may be absent."""
    first = next((i for i, row in enumerate(rows) if _is_path(path, row.cells[0])), len(rows))
    headed = [(c, i + 1) for i, row in enumerate(rows[:first]) if (c := _headed_columns(row))]
    if headed:
        return max(headed, key=lambda layout: layout[0].person is not None)
    # Several values in a row above are unknown headings or a bad path, and not a title.
    if first == len(rows) or any(any(row.cells[1:]) for row in rows[:first]):
        return None
    return _plain_columns(rows[first]), first


def _is_path(table: Path, cell: str) -> bool:
    return bool(IMAGE_SUFFIX.search(cell)) or os.path.isfile(table.parent / cell.replace("\\", "/"))


def _headed_columns(row: Row) -> Columns | None:
    headings = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in row.cells]
    path = _find(row, headings, PATH_HEADINGS)
    if path is None:
        return None
    eyes = [_find(row, headings, [heading]) for heading in EYE_HEADINGS]
    found = [column for column in eyes if column is not None]
    require(
        len(found) == 4 or not (found or any(re.search("eye.*[xy]$", h) for h in headings)),
        f"{row.place} does not name four eye columns. Name them {EYE_COLUMNS}.",
    )
    return Columns(path, _find(row, headings, PERSON_HEADINGS), found, len(headings))


def _find(row: Row, headings: list[str], patterns: Sequence[str]) -> int | None:
    for pattern in patterns:
        found = [i for i, heading in enumerate(headings) if re.fullmatch(pattern, heading)]
        if found:
            require(len(found) == 1, f"{row.place} has '{row.cells[found[0]]}' twice. Rename one.")
            return found[0]
    return None


def _plain_columns(row: Row) -> Columns:
    count = max(column for column, cell in enumerate(row.cells) if cell) + 1
    require(
        count in (1, 2, 6),
        f"{row.place} has {count} values and no headings above it. Add a first line that names "
        "the 'path' and 'person' columns.",
    )
    return Columns(0, 1 if count > 1 else None, list(range(2, count)), count)


def _labels(
    path: Path, rows: list[Row], column: int | None, labelled: bool
) -> list[int] | list[str] | None:
    try:
        if column is None:
            raise InputError(f"{path} has no column of people. Add one headed 'person'.")
        return as_labels(_people(rows, column))
    except InputError:
        if labelled:
            raise
        return None


def _people(rows: list[Row], column: int) -> list[str]:
    people = [" ".join(row.cell(column, "person").split()) for row in rows]
    # NA is a missing value among numbers, but among names it may be someone's initials.
    numbered = all(person.isdigit() for person in set(people) - {"NA"})
    for row, person in zip(rows, people, strict=True):
        if LOST_VALUE.fullmatch(person) or (numbered and person == "NA"):
            raise InputError(
                f"{row.place} has '{person}' for the person, which is a missing or rounded value. "
                "Fill it in or remove the line."
            )
    return people


def _eyes(row: Row, columns: list[int]) -> Float[np.ndarray, "2 2"]:
    cells = [row.cell(column, "eye coordinate") for column in columns]
    try:
        eyes = np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(2, 2)
    except ValueError:
        raise InputError(
            f"{row.place} has eyes at {cells}. Give plain numbers of pixels."
        ) from None
    # Some lists mean the person's left and some the picture's.
    return eyes[np.argsort(eyes[:, 0])]


def _image(path: Path, name: str, row: Row, eyes: np.ndarray | None, size: Size | None) -> Grey:
    require(
        os.path.isfile(path),
        f"{row.place} lists '{name}', but there is no file at {path}. Paths start from the folder "
        "of the CSV file.",
    )
    image = decode(file_entry(path, name).read(), name)
    if eyes is None:
        return resized(image, size)
    height, width = image.shape
    require(
        ((eyes >= 0) & (eyes <= (width, height))).all() and np.hypot(*(eyes[1] - eyes[0])) >= 2,
        f"{row.place} has eyes at {eyes.tolist()}, which are not two points in an image {width} "
        f"wide and {height} high. Give x and y in pixels from the top left.",
    )
    size = size or (height, width)
    return warped(image, np.asarray(eye_transform(eyes, size), float), size)
