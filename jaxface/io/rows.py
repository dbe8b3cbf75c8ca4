"""The rows and headings of a table, however a spreadsheet or a person has saved it."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from jaxface.io.limits import MAX_TABLE_BYTES, check_bytes, check_file_count, reading
from jaxface.runtime.checks import InputError, require

SEPARATORS = "\t;|,"  # the rarest in ordinary text first
TOP_ROWS = 50  # among which the headings and the first data are sought


class Row(NamedTuple):
    place: str  # the line and file, for messages
    cells: list[str]  # up to the last that is not empty

    def cell(self, column: int, what: str) -> str:
        text = self.cells[column] if column < len(self.cells) else ""
        require(text, f"{self.place} has no {what}. Fill it in or remove the line.")
        require("\n" not in text, f"{self.place} ends a {what} of several lines. Close its quotes.")
        return text

    @property
    def headings(self) -> list[str]:
        """The cells in lower case, without spaces, punctuation or units."""
        return [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in self.cells]

    def find(self, *patterns: str) -> int | None:
        """The column whose heading fits the earliest pattern that any fits."""
        for pattern in patterns:
            if found := [i for i, text in enumerate(self.headings) if re.fullmatch(pattern, text)]:
                twice = f"{self.place} has '{self.cells[found[0]]}' twice. Rename one."
                require(len(found) == 1, twice)
                return found[0]
        return None


def read_rows(path: Path, spaced: str) -> list[Row]:
    """The rows that are not blank. With no separator, `spaced` matches the spaces to split at."""
    with reading(path, "a CSV file"):
        check_bytes(path, path.stat().st_size, MAX_TABLE_BYTES, "Split it.")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        check_file_count(path, text.count("\n"))
        top = text.strip().split("\n", TOP_ROWS)[:TOP_ROWS]
        counts = {mark: sum(mark in line for line in top if line) for mark in SEPARATORS}
        separator = max(counts, key=counts.__getitem__)
        if counts[separator] <= 0.25 * len(top):
            text, separator = re.sub(spaced, lambda found: found[0] + "\t", text), "\t"
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for _, cells in lines:
        while cells and not cells[-1]:
            cells.pop()
    return [Row(f"Line {number} of {path}", cells) for number, cells in lines if cells]
