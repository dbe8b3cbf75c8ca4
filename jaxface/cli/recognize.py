"""`jaxface identify` and `jaxface verify`."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
from cyclopts import Parameter

import jaxface as jf
from jaxface.cli.reading import QUICK_FILES, Reading, check_outputs
from jaxface.data.faces import Faces
from jaxface.io.scores import check_score_file, save_scores, write_csv
from jaxface.recognition.model import Model
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar, table

NO_THRESHOLDS = "The model has no thresholds. Fit it again, if you can with --strangers DATA"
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
        scores: Also write every image's score for every person to this file, and note the
            metrics. The images must be laid out by person.
        score_format: The format of that file.
        as_json: Print JSON.
        as_csv: Print CSV.
    """
    check_outputs([scores], [model])
    check_score_file(scores or "", score_format)
    fitted = jf.load_model(model)
    require(closed_set or fitted.thresholds is not None, f"{NO_THRESHOLDS}, or pass --closed-set.")
    probes = reading.load(*images, like=fitted, labelled=scores is not None, outputs=[scores])
    faces, files = probes.faces, list(probes.files)
    top, rate = min(top, len(fitted.people)), None if closed_set else far
    with _waiting("Identifying", faces):
        found = jax.device_get(jf.identify(fitted, faces, top_k=top, false_accept_rate=rate))
    columns = {"file": files, "person": fitted.names_of(found.labels)}
    columns["threshold"] = [None] * len(files) if closed_set else found.threshold.tolist()
    for rank in range(top):
        columns[f"candidate_{rank + 1}"] = fitted.names_of(found.candidates[:, rank])
        columns[f"score_{rank + 1}"] = found.scores[:, rank].tolist()
    if scores is not None:
        _save_and_assess(scores, score_format, fitted, faces, files, far)
    _print(columns, as_json, as_csv)
    if not (as_json or as_csv):
        rule = f"A name needs the threshold, which about {100 * far:g}% of strangers reach."
        note(f"A higher score is more alike. {'Strangers are named too.' if closed_set else rule}")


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
    fitted = jf.load_model(model)
    require(fitted.thresholds is not None, f"{NO_THRESHOLDS}.")
    probes = reading.load(*images, like=fitted, labelled=False)
    with _waiting("Verifying", probes.faces):
        found = jf.verify(fitted, probes.faces, name, false_accept_rate=far)
    columns = {"file": list(probes.files), "claim": [name] * len(probes.files)}
    numbers = {"accepted": found.accepted, "score": found.scores, "threshold": found.threshold}
    _print(columns | {key: own.tolist() for key, own in numbers.items()}, as_json, as_csv)
    if not (as_json or as_csv):
        rule = f"A claim needs the threshold, which about {100 * far:g}% of false claims reach."
        note(f"A higher score is more alike. {rule}")


def _waiting(title: str, faces: Faces) -> AbstractContextManager:
    return progress_bar(title) if len(faces) > QUICK_FILES else nullcontext()


def _save_and_assess(
    path: Path,
    kind: Literal["csv", "bob"],
    model: Model,
    faces: Faces,
    files: list[str],
    far: float,
) -> None:
    result, people = jf.assess(model, faces), model.names_of(model.people)
    save_scores(path, result.scores, people, faces.image_names(), files, format=kind)
    known = np.isin(result.labels, result.people)
    note(f"{known.sum()} of the {len(known)} images show people in the gallery.")
    if known.any() and len(people) > 1:
        rates = {
            "rank 1": result.accuracy,
            "equal error rate": result.equal_error_rate,
            f"true accepts at {100 * far:g}% false": result.true_accept_rate(far),
        }
        if not known.all():
            rates[f"named at {100 * far:g}% of strangers"] = result.open_set_identification_rate(
                far
            )
        note("; ".join(f"{title}: {float(rate):.2%}" for title, rate in rates.items()))


def _print(columns: dict[str, list[Any]], as_json: bool, as_csv: bool) -> None:
    header, rows = list(columns), list(zip(*columns.values(), strict=True))
    if as_json:
        # A blank image's threshold is infinite, which JSON cannot hold.
        rows = [[None if value == np.inf else value for value in row] for row in rows]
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
