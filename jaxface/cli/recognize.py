"""`jaxface identify` and `jaxface verify`."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
from cyclopts import Parameter

from jaxface.cli.models import load_for
from jaxface.cli.options import Reading
from jaxface.io.load import Collection
from jaxface.io.models import load_model
from jaxface.io.scores import save_scores, write_csv
from jaxface.preprocess import unit_range
from jaxface.recognition import verbs as recognition
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import progress_bar, table

Json = Annotated[bool, Parameter(name="--json")]
Csv = Annotated[bool, Parameter(name="--csv")]


def identify(
    model: Path,
    /,
    *images: str,
    top: int = 3,
    far: float = 0.01,
    closed_set: bool = False,
    scores: Path | None = None,
    score_format: Literal["csv", "bob"] = "csv",
    as_json: Json = False,
    as_csv: Csv = False,
    reading: Reading = Reading(),
) -> None:
    """Say whom each image shows, or that they are unknown.

    Args:
        model: A model file.
        images: Image files, folders or any other data.
        top: How many candidates to list.
        far: The share of strangers that may be accepted.
        closed_set: Always name the best candidate.
        scores: Also write every image's score for every person to this file. The images must be
            laid out by person.
        score_format: The format of that file.
        as_json: Print JSON.
        as_csv: Print CSV.
    """
    fitted = load_model(model)
    require(scores is None or scores.resolve() != model.resolve(), "--scores names the model.")
    probes = _load(fitted, images, reading, labelled=scores is not None)
    pixels, files = _joined(probes)
    top, rate = min(top, len(fitted.people)), None if closed_set else far
    with progress_bar("Identifying"):
        found = jax.device_get(
            recognition.identify(fitted, pixels, top_k=top, false_accept_rate=rate)
        )
    columns = {"file": files, "person": fitted.names_of(found.labels)}
    columns["threshold"] = [None] * len(files) if closed_set else found.threshold.tolist()
    for rank in range(top):
        columns[f"candidate_{rank + 1}"] = fitted.names_of(found.candidates[:, rank])
        columns[f"score_{rank + 1}"] = found.scores[:, rank].tolist()
    if scores is not None:
        truth = [
            own.faces.name_of(label) for own in probes for label in np.asarray(own.faces.labels)
        ]
        everyone, people = recognition.score(fitted, pixels), fitted.names_of(fitted.people)
        save_scores(scores, everyone, people, truth, files, format=score_format)
    _print(columns, as_json, as_csv)


def verify(
    model: Path,
    /,
    *images: str,
    name: str,
    far: float = 0.01,
    as_json: Json = False,
    as_csv: Csv = False,
    reading: Reading = Reading(),
) -> None:
    """Say whether each image shows a given person.

    Args:
        model: A model file.
        images: Image files, folders or any other data.
        name: The person that they claim to show.
        far: The share of false claims that may be accepted.
        as_json: Print JSON.
        as_csv: Print CSV.
    """
    fitted = load_model(model)
    pixels, files = _joined(_load(fitted, images, reading, labelled=False))
    with progress_bar("Verifying"):
        found = recognition.verify(fitted, pixels, name, false_accept_rate=far)
    columns = {"file": files, "claim": [name] * len(files), "accepted": found.accepted.tolist()}
    _print(
        columns | {"score": found.scores.tolist(), "threshold": found.threshold.tolist()},
        as_json,
        as_csv,
    )


def _load(
    model: Any, sources: tuple[str, ...], reading: Reading, labelled: bool
) -> list[Collection]:
    require(sources, "There are no images. Name some files or a folder after the model.")
    found = [load_for(model, source, reading, labelled=labelled) for source in sources]
    if len(sources) == 1:
        return found
    return [
        dataclasses.replace(own, files=tuple(_path(source, file) for file in own.files))
        for source, own in zip(sources, found, strict=True)
    ]


def _path(source: str, file: str) -> str:
    return source if Path(source).name == file else str(Path(source, file))


def _joined(probes: list[Collection]) -> tuple[np.ndarray, list[str]]:
    parts = [np.asarray(own.faces.images) for own in probes]
    if len({part.dtype for part in parts}) > 1:
        parts = [np.asarray(unit_range(part)) for part in parts]
    require(len({part.shape[1:] for part in parts}) == 1, "Pass all images or all feature vectors.")
    return np.concatenate(parts), [file for own in probes for file in own.files]


def _print(columns: dict[str, list[Any]], as_json: bool, as_csv: bool) -> None:
    header, rows = list(columns), list(zip(*columns.values(), strict=True))
    if as_json:
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
    elif as_csv:
        write_csv(sys.stdout, header, rows)
    else:
        print(table(header, [list(map(_cell, header, row)) for row in rows]))


def _cell(column: str, value: Any) -> Any:
    if value is None:
        return "(unknown)" if column == "person" else ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4f}" if isinstance(value, float) else value
