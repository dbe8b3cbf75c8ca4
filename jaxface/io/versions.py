"""The format name and version that open every file of ours, and the way up from older versions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxface.recognition.gallery import Gallery
from jaxface.runtime.checks import require

Contents = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _model_from_1(contents: Contents, arrays: Arrays) -> None:
    """Version 2 has a PCA for any branch, a matcher in each projector and an index of people."""
    model = contents["model"]["fields"]
    recognizer, gallery = model["recognizer"]["fields"], model["gallery"]["fields"]
    method = recognizer["method"]["fields"]
    for projector in (own["fields"] for own in recognizer["projectors"]):
        projector["reductions"] = [None, projector["branch"]][: 2 if method["fusion"] else 1]
        projector["matcher"] = {"class": "Distance", "fields": {"metric": method["metric"]}}
        if projector["head"]["class"] == "KernelHead":
            head = projector["head"]["fields"]
            head |= head["head"]["fields"]
            head["centring"]["fields"]["squared_norms"] = head["centring"]["fields"]["sizes"]
    rows = [arrays[gallery[name]["array"]] for name in ("codes", "labels", "enrolled")]
    packed = Gallery.of(rows)
    for name, array in vars(packed).items():
        arrays[f"model.gallery.{name}"], gallery[name] = array, {"array": f"model.gallery.{name}"}
    people = set(rows[1].tolist())
    model["names"] = [pair for pair in model["names"] if pair[0] in people]
    model["num_people"] = int(packed.num_people)


def _splits_from_1(contents: Contents, _: Arrays) -> None:
    """Version 1 did not look for copies among the probes, so its files must keep their answers."""
    contents["keep_duplicates"] = True


MIGRATIONS: dict[str, list[Callable[[Contents, Arrays], None]]] = {
    "model": [_model_from_1],
    "splits": [_splits_from_1],
}
"""The step from version 1 to 2, from 2 to 3, and so on. Adding one raises the version."""


def header(kind: str) -> Contents:
    return {"format": f"jaxface-{kind}", "version": len(MIGRATIONS[kind]) + 1}


def migrate(path: object, kind: str, contents: Contents, arrays: Arrays) -> None:
    """Bring a file's contents up to the present version, in place."""
    version, present = contents["version"], header(kind)["version"]
    if contents["format"] != f"jaxface-{kind}" or version < 1:
        raise ValueError(f"its format is {contents['format']!r} {version}")
    require(
        version <= present,
        f"{path} has format version {version}, newer than the {present} that this jaxface reads. "
        "Upgrade jaxface.",
    )
    for step in MIGRATIONS[kind][version - 1 :]:
        step(contents, arrays)
