"""`jaxface evaluate`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from jaxface.cli.options import Reading, Settings, parse_size, random_key
from jaxface.cli.results import data_facts, data_line, records, results_table, save_figure
from jaxface.data.faces import Faces
from jaxface.data.identity import duplicates
from jaxface.data.protocols import leave_one_out_splits, people_splits, per_class_splits
from jaxface.data.splits import Splits
from jaxface.data.synthetic import synthetic_faces
from jaxface.evaluation.compare import compare
from jaxface.io.splits import load_splits, save_splits
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar
from jaxface.runtime.text import printable

DEMONSTRATION = ["glu-lda", "nlda", "eigenfaces"]


@Parameter(name="*", group="Protocol")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    train: int | None = None
    """Train on this many images of each person. The default protocol is --train 5."""
    train_people: int | None = None
    """Train on this many people, and recognise the others from one image each."""
    leave_one_out: bool = False
    """Test each image in turn against all the others."""
    split_file: Path | None = None
    """Use the splits in this file."""
    splits: int | None = None
    """How many random splits to draw; 10 by default."""
    seed: int = 0
    """The seed that they are drawn from."""
    gallery: Literal["random", "first"] = "random"
    """Which image is the gallery, with --train-people."""
    allow_fewer: bool = False
    """Let people with under --train images train on all that they have."""
    keep_duplicates: bool = False
    """Use exact copies of an image too, though one may then be tested against another."""

    def __post_init__(self) -> None:
        chosen = (self.train, self.train_people, self.leave_one_out or None, self.split_file)
        require(
            sum(value is not None for value in chosen) <= 1,
            "Choose only one of --train, --train-people, --leave-one-out and --split-file.",
        )
        require(
            self.splits is None or not (self.leave_one_out or self.split_file),
            "--splits is for random splits. Drop it, or use --train or --train-people.",
        )

    def make(self, faces: Faces) -> tuple[Splits, str]:
        """The splits, and a few words on them."""
        if self.split_file:
            return load_splits(self.split_file), "from a file"
        keep, runs = self.keep_duplicates, 10 if self.splits is None else self.splits
        if not keep and (count := duplicates(faces).sum()):
            note(f"Left out {count} exact duplicate(s) of other images.")
        if self.leave_one_out:
            return leave_one_out_splits(faces, keep_duplicates=keep), "leaving one out"
        key = random_key(self.seed)
        if (people := self.train_people) is not None:
            made = people_splits(
                key, faces, people, runs, gallery=self.gallery, keep_duplicates=keep
            )
            return made, f"training on {people} people"
        train, fewer = 5 if self.train is None else self.train, self.allow_fewer
        made = per_class_splits(key, faces, train, runs, allow_fewer=fewer, keep_duplicates=keep)
        return made, f"training on {train} a person"


def evaluate(
    data: str | None = None,
    /,
    *,
    method: list[str] | None = None,
    tune: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    curve: bool = False,
    plot: Path | None = None,
    splits_to: Annotated[Path | None, Parameter(name="--save-splits")] = None,
    protocol: Protocol = Protocol(),
    settings: Settings = Settings(),
    reading: Reading = Reading(),
) -> None:
    """Measure methods' accuracy over random splits.

    Args:
        data: A folder, archive, .mat, .npz or .csv file, or "orl" or "umist". Without it,
            synthetic faces are drawn.
        method: A method's name, such as fused-nlda; may be repeated. The default is glu-lda.
        tune: Tune each method's weights inside each split.
        as_json: Print JSON in place of a table.
        curve: Add accuracy by number of features to the JSON.
        plot: Draw accuracy by number of features in this image file.
        splits_to: Save the splits in this file.
    """
    methods = settings.build(method or (DEMONSTRATION if data is None else ["glu-lda"]))
    if data is None:
        faces = synthetic_faces(size=parse_size(reading.size) or (64, 56))
    else:
        faces = reading.load(data).faces
    splits, words = protocol.make(faces)
    if splits_to:
        save_splits(splits_to, splits)
    with progress_bar("Evaluating") as progress:
        comparison = compare(
            methods,
            faces,
            splits,
            tune=tune,
            curve_points=40 if curve or plot else 1,
            progress=progress,
        )
    source, baseline = data or "synthetic faces", next(iter(methods))
    if as_json:
        facts = data_facts(faces) | {"source": source, "synthetic": data is None}
        print(json.dumps({"data": facts, "results": records(comparison, baseline)}))
    else:
        print(printable(f"{source}: {data_line(faces)}; {len(splits)} splits, {words}"), end="\n\n")
        print(results_table(comparison, baseline))
    if plot:
        from jaxface.plot import accuracy_curves

        save_figure(plot, accuracy_curves(comparison.reports, title=f"{source}, {words}"))
