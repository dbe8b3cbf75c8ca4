"""Lists of pairs: LFW's as published, and a plain CSV of two paths and a verdict."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxface.data.pairs import Pairs
from jaxface.io.atomic import PathLike
from jaxface.io.download import PAIR_LISTS, fetch
from jaxface.io.files import tidy_path
from jaxface.io.gather import Collection, logger
from jaxface.io.people import IMAGE_SUFFIX
from jaxface.io.rows import Row, read_rows
from jaxface.runtime.checks import InputError, require

Line = tuple[Row, str, str, bool, str]  # the two images, the verdict, and the name of the fold
SAME = r"1(\.0+)?|true|t|yes|y|same|match(ed)?|genuine"
DIFFERENT = r"(0|-1)(\.0+)?|false|f|no|n|diff(erent)?|(mis|non-?)match(ed)?|impost[eo]r"
VERDICT_HEADINGS = ("(is)?(same(person)?|match|genuine)", "verdict|label|target|decision|y")
LFW_LINE = re.compile(r"([^\t]*[^\d\t][^\t]*)\t(\d{1,4})\t(?:([^\t]+)\t)?(\d{1,4})")


def load_pairs(path: PathLike | Sequence[PathLike], collection: Collection) -> Pairs:
    """Read a list of pairs, as indices into `collection.faces`.

    Args:
        path: One of LFW's lists, as text or CSV, or a CSV file of two paths and a verdict with an
            optional `fold` column. Several files are read as one list. "pairs.txt",
            "pairsDevTrain.txt" and "pairsDevTest.txt" are downloaded if there is no such file.
        collection: The images, from `load_collection`. A pair is left out, with a warning, if the
            detector found no face in one of its images.
    """
    require(isinstance(collection, Collection), "Pass the images as jf.load_collection gives them.")
    files = [*collection.files, *collection.faceless]
    paths = [path] if isinstance(path, str | os.PathLike) else path
    lines = [line for own in paths for line in _lines(own, set(files))]
    # An image is known by its whole path, by any end of that, and by LFW's Name_0001.
    whole, ends = {tidy_path(file): row for row, file in enumerate(files)}, {}
    for file, row in whole.items():
        for key in {*_ends(file), IMAGE_SUFFIX.sub("", file.rpartition("/")[2])}:
            ends.setdefault(key, []).append(row)

    def find(name: str, line: Row) -> int:
        within = [whole[end] for end in _ends(name) if end in whole]
        rows = within[:1] or ends.get(tidy_path(name), [])
        state = "fits several of the images" if rows else "is not among the images"
        require(len(rows) == 1, f"{line.place} lists '{name}', which {state}, such as {files[0]}.")
        return rows[0]

    folds = {fold: number for number, fold in enumerate(dict.fromkeys(line[4] for line in lines))}
    table = np.array([(find(a, r), find(b, r), same, folds[f]) for r, a, b, same, f in lines])
    usable = (table[:, :2] < len(collection.files)).all(1)
    if not usable.all():
        logger.warning("Left out %d of %d pairs, for want of a face.", (~usable).sum(), len(usable))
    return Pairs(*table[usable].T)


def _ends(path: str) -> list[str]:
    parts = tidy_path(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _lines(source: PathLike, files: set[str]) -> Iterator[Line]:
    path = Path(source).expanduser()
    if not path.exists() and str(source) in PAIR_LISTS:
        path = fetch(PAIR_LISTS[str(source)])
    rows = read_rows(path, " +")
    for start, row in enumerate(rows):
        columns = [i for i, own in enumerate(row.cells) if IMAGE_SUFFIX.search(own) or own in files]
        is_heading = row.headings[:2] == ["name", "imagenum1"] or "".join(row.cells).isdigit()
        if columns:
            heading = rows[start - 1] if start else Row("", [])
            return _plain(heading, [r for r in rows[start:] if r.cells != heading.cells], columns)
        if is_heading and rows[start + 1 :]:
            return _lfw(row.cells, [r for r in rows[start:] if r.cells != row.cells])
    require(rows, f"Found no pairs in {path}. Give two image paths and 1 or 0 on each line.")
    return _lfw([], rows)


def _lfw(heading: list[str], rows: list[Row]) -> Iterator[Line]:
    """Each fold is a run of lines `name 1 4`, and then one as long of `name 1 other_name 2`."""
    same = np.array([len(row.cells) == 3 for row in rows])
    count = 2 * np.prod(list(map(int, heading))) if "".join(heading).isdigit() else len(rows)
    require(count == len(rows), f"{rows[0].place} should begin {count} pairs, not {len(rows)}.")
    run, index = max(int(same.argmin()), 1), np.arange(len(rows))
    in_folds = run > 1 and len(rows) % (2 * run) == 0 and (same == (index // run % 2 == 0)).all()
    for row, fold in zip(rows, index // (2 * run) * in_folds, strict=True):
        if not (found := LFW_LINE.fullmatch("\t".join(row.cells))):
            raise InputError(f"{row.place} is not 'Ann 1 4', 'Ann 1 Bo 2' or 'a.png b.png 0'.")
        name, first, other, second = found.groups()
        yield row, f"{name}_{first:0>4}", f"{other or name}_{second:0>4}", not other, str(fold)


def _plain(heading: Row, rows: list[Row], columns: list[int]) -> Iterator[Line]:
    verdict, fold = heading.find(*VERDICT_HEADINGS), heading.find("fold|split")
    if len(heading.cells) < 3 and len(rows[0].cells) == 3:  # no headings, or only a title
        verdict, fold = min({0, 1, 2} - set(columns), default=None), None
    if len(columns) != 2 or verdict is None:
        raise InputError(
            f"{rows[0].place} is not two paths and a verdict. Use 'first,second,same'."
        )
    for row in rows:
        text = row.cell(verdict, "verdict").lower()
        if not (same := bool(re.fullmatch(SAME, text))) and not re.fullmatch(DIFFERENT, text):
            raise InputError(f"{row.place} has the verdict '{text}'. Write 1 (one person) or 0.")
        first, second = (row.cell(column, "path") for column in columns)
        yield row, first, second, same, "0" if fold is None else row.cell(fold, "fold")
