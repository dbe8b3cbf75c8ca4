"""Scores and results for other tools."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxface.io.atomic import PathLike, replacing
from jaxface.runtime.checks import require
from jaxface.runtime.text import csv_cell


def write_csv(stream: Any, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(csv_cell, row) for row in rows)


def check_score_file(path: PathLike, format: str) -> None:
    require(format in ("csv", "bob"), 'format must be "csv" or "bob".')
    misread = format == "bob" and str(path).lower().endswith(".csv")
    require(not misread, f"bob would take {path} for its own kind of CSV. End the name in .txt.")


def save_scores(
    path: PathLike,
    scores: Float[ArrayLike, "probes people"],
    people: Sequence[Any],
    probe_people: Sequence[Any],
    probe_names: Sequence[Any] | None = None,
    *,
    format: Literal["csv", "bob"] = "csv",
) -> None:
    """Write a line for each probe and gallery person: claimed person, true person, probe, score.

    Args:
        people: The name of each column of `scores`.
        probe_people: The name of each probe's true person.
        probe_names: What to call each probe, such as its file; its number by default.
        format: `"bob"` is that toolkit's four columns: no header, and spaces between the fields,
            so the names are percent-encoded.
    """
    table = np.asarray(scores)
    probe_names = range(len(table)) if probe_names is None else probe_names
    check_score_file(path, format)
    require(
        table.shape == (len(probe_people), len(people)) and len(probe_names) == len(table),
        f"Scores of shape {table.shape} do not match the names. Name every row and column.",
    )
    names = [np.asarray(own, object).tolist() for own in (people, probe_people, probe_names)]
    if format == "bob":
        names = [[quote(str(name)) or "%20" for name in own] for own in names]
    rows = (
        (claimed, true, probe, value)
        for true, probe, values in zip(names[1], names[2], table, strict=True)
        for claimed, value in zip(names[0], values, strict=True)
    )
    with replacing(path, text=True) as stream:
        if format == "csv":
            write_csv(stream, ("claimed", "true", "probe", "score"), rows)
        else:
            stream.writelines(" ".join(map(str, row)) + "\n" for row in rows)
