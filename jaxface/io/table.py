"""A CSV file of image paths and people, with optional eye coordinates."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxface.io.files import file_entry
from jaxface.io.gather import Collection, Options, gather
from jaxface.io.images import Picture
from jaxface.io.limits import SAVE_NPZ
from jaxface.io.people import IMAGE_SUFFIX, as_labels
from jaxface.io.rows import TOP_ROWS, Row, read_rows
from jaxface.runtime.checks import InputError, require

PATH_HEADINGS = ("(image|img|file)?path", "(image|img)?file(name)?", "image(name)?|img|photo")
PERSON_HEADINGS = ("person(id|name)?", "subject(id)?|identity", "label|class(id)?", "name", "id")
EYE_HEADINGS = tuple(
    f"({side}|{side[0]})(eye|e)?{axis}|eye({side}|{number}){axis}|{axis}{side}(eye)?"
    for number, side in enumerate(("left", "right"), 1)
    for axis in "xy"
)
EYE_COLUMNS = "left_eye_x, left_eye_y, right_eye_x and right_eye_y"
AFTER_PATH = rf"(?im)(^(path|file|image)\w*|{IMAGE_SUFFIX.pattern[:-1]}) +"
# What programs write for a missing value, and spreadsheets for a number that they have rounded.
LOST_VALUE = re.compile(r"NaN|nan|NULL|#?(?i:n/a)|#.+[!?]|\d\.\d+E\+\d+")
MANY_NUMBERS = re.compile(r"([-+\d.e]+ ){32}")


def read_table(path: Path, options: Options) -> Collection:
    """The images that a CSV file lists, in its order. Paths start from the file's folder."""
    heading, rows = _headed_rows(path)
    eyes = [column for name in EYE_HEADINGS if (column := heading.find(name)) is not None]
    require(
        len(eyes) == 4 or not (eyes or any(re.search("eye.*[xy]$", h) for h in heading.headings)),
        f"{heading.place} does not name four eye columns. Name them {EYE_COLUMNS}.",
    )
    column = heading.find(*PATH_HEADINGS) or 0
    names = _moved(path.parent, [row.cell(column, "path").replace("\\", "/") for row in rows])
    labels = None
    with suppress(*() if options.labelled else [InputError]):
        labels = as_labels(_people(path, rows, heading.find(*PERSON_HEADINGS)))
    pictures = (_picture(path.parent, *line, eyes) for line in zip(names, rows, strict=True))
    return gather(names, labels, enumerate(pictures), options)


def _headed_rows(path: Path) -> tuple[Row, list[Row]]:
    """The headings, which may follow titles or be left out, and the rows below them."""
    rows = read_rows(path, AFTER_PATH)
    if rows and MANY_NUMBERS.search(" ".join(rows[-1].cells[:99])):
        raise InputError(f"{path} holds pixel values or features, not paths of images. {SAVE_NPZ}")
    top = rows[:TOP_ROWS]
    start = next((i for i, row in enumerate(top) if _is_path(path.parent, row.cells[0])), len(top))
    if headed := [row for row in top[:start] if row.find(*PATH_HEADINGS) is not None]:
        heading = max(headed, key=lambda row: row.find(*PERSON_HEADINGS) is not None)
        start = top.index(heading) + 1
    else:
        # Several values in a row above are unknown headings or a bad path, and not a title.
        require(
            start < len(top) and all(len(row.cells) == 1 for row in top[:start]),
            f"Found no column of image paths in {path}. Start it with the line 'path,person'.",
        )
        place, count = top[start].place, len(top[start].cells)
        require(count in (1, 2, 6), f"{place} has {count} values. Add headings: 'path', 'person'.")
        heading = Row(place, ["path", "person", "lx", "ly", "rx", "ry"][:count])
    # Lists that were joined end to end repeat their headings.
    above = [row.cells for row in rows[:start]]
    rows = [row for row in rows[start:] if row.cells not in above]
    require(rows, f"{path} lists no images. Add a line for each.")
    widest, width = max(rows, key=lambda row: len(row.cells)), len(heading.cells)
    require(
        len(widest.cells) <= width,
        f"{widest.place} has {len(widest.cells)} values, not {width}. Give each column a heading, "
        "and put quotes around any value that holds the separator.",
    )
    return heading, rows


def _is_path(folder: Path, cell: str) -> bool:
    return bool(IMAGE_SUFFIX.search(cell)) or os.path.isfile(folder / cell.replace("\\", "/"))


def _moved(folder: Path, names: list[str]) -> list[str]:
    """Absolute paths from another machine lose as little of their shared start as finds them."""
    starts = [names[0][: slash.end()] for slash in re.finditer("/", names[0])]
    for start in ("", *starts) if re.match("([A-Za-z]:)?/", names[0]) else ():
        moved = [name.removeprefix(start) for name in names]
        if os.path.isfile(folder / moved[0]):
            return moved
    return names


def _people(path: Path, rows: list[Row], column: int | None) -> list[str]:
    if column is None:
        raise InputError(f"{path} has no column of people. Add one headed 'person'.")
    people = [" ".join(row.cell(column, "person").split()) for row in rows]
    # NA is a missing value among numbers, but among names it may be someone's initials.
    numbered = all(person.isdigit() for person in set(people) - {"NA"})
    for row, person in zip(rows, people, strict=True):
        if LOST_VALUE.fullmatch(person) or (numbered and person == "NA"):
            raise InputError(f"{row.place} has a missing or rounded person, '{person}'. Retype it.")
    return people


def _picture(folder: Path, name: str, row: Row, eye_columns: list[int]) -> Picture:
    if not os.path.isfile(folder / name):
        raise InputError(f"{row.place} lists '{name}', but there is no file at {folder / name}.")
    picture = file_entry(folder / name, name).picture()
    if not eye_columns:
        return picture
    cells = [row.cell(column, "eye coordinate") for column in eye_columns]
    try:
        eyes = np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(2, 2)
    except ValueError:
        raise InputError(f"{row.place} has eyes at {cells}. Give plain numbers.") from None
    height, width = picture.pixels.shape
    require(
        ((eyes >= 0) & (eyes <= (width, height))).all() and np.hypot(*(eyes[1] - eyes[0])) >= 2,
        f"{row.place} has eyes at {eyes.tolist()}, which are not two points in an image {width} "
        f"wide and {height} high. Give x and y in pixels from the top left.",
    )
    # Some lists mean the person's left and some the picture's.
    return picture._replace(eyes=eyes[np.argsort(eyes[:, 0])])
