"""Several methods at several settings: a paper's table, and its figure."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxface.data.faces import Faces
from jaxface.data.protocols import people_splits, per_class_splits
from jaxface.data.splits import Splits
from jaxface.evaluation import tables
from jaxface.evaluation.compare import Comparison, compare, share_of
from jaxface.evaluation.engine import Progress
from jaxface.evaluation.extended import ExtendedExperiment
from jaxface.evaluation.record import data_facts, results_of, run_record
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require
from jaxface.tuning.tune import Tuning

Setting = int | float | str
Format = Literal["text", "markdown", "csv", "latex", "json"]
FORMATS: dict[str, Format] = {
    ".txt": "text",
    ".md": "markdown",
    ".csv": "csv",
    ".tex": "latex",
    ".json": "json",
}
PROTOCOLS = {
    "train": (per_class_splits, "Training images a person"),
    "train_people": (people_splits, "Training people"),
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Study:
    """A comparison of the same methods at each setting. The first method is the baseline.

    Attributes:
        comparisons: By setting, in the order that they were given.
        variable: The setting's name in `rows` and in JSON, such as "train".
        label: The same in words, for tables and plots.
        settings: What else the run was given, for the record.
        fixed: Further columns, which are the same in every row.
    """

    comparisons: dict[Setting, Comparison]
    variable: str
    label: str
    methods: Mapping[str, Method]
    faces: Faces
    settings: dict[str, Any]
    fixed: dict[str, Any] = dataclasses.field(default_factory=dict)

    def rows(self, *, by_split: bool = False) -> list[dict[str, Any]]:
        """`Comparison.rows` for every setting, to pass to a pandas or polars `DataFrame`."""
        return [
            self.fixed | {self.variable: setting} | row
            for setting, comparison in self.comparisons.items()
            for row in comparison.rows(by_split=by_split)
        ]

    def record(self) -> dict[str, Any]:
        """The results, with what it takes to run them again, as plain values for JSON."""
        results = [
            {"train": None} | self.fixed | {self.variable: setting} | result
            for setting, comparison in self.comparisons.items()
            for result in results_of(comparison)
        ]
        record = run_record(self.methods, self.settings)
        return {"data": data_facts(self.faces), "results": results, "record": record}

    def table(self, format: Format = "text") -> str:
        """Methods by settings, with 95% intervals and marks for significant differences."""
        require(format in FORMATS.values(), f"Choose a format from {', '.join(FORMATS.values())}.")
        if format == "json":
            return json.dumps(self.record())
        if format == "csv":
            return tables.csv_table(self.rows())
        write = {"markdown": tables.markdown_table, "latex": tables.latex_table}
        grid = {setting: own.rows() for setting, own in self.comparisons.items()}
        return write.get(format, tables.text_table)(grid, self.label)

    def save(self, path: str | Path) -> None:
        """Write the table in the format that the name ends in: .txt, .md, .csv, .tex or .json."""
        from jaxface.io.atomic import replacing

        contents = self.table(format_of(path))
        with replacing(path, text=True) as stream:
            stream.write(contents + "\n")

    def __repr__(self) -> str:
        return self.table()


def format_of(path: str | Path) -> Format:
    suffix = Path(path).suffix.lower()
    require(suffix in FORMATS, f"Cannot write a table in {path}. End it in {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def study(
    methods: Mapping[str, Method],
    faces: Faces,
    *,
    train: Sequence[int] | int | None = None,
    train_people: Sequence[int] | int | None = None,
    splits: Mapping[Any, Splits] | None = None,
    num_splits: int = 10,
    seed: int = 0,
    gallery: Literal["random", "first"] = "random",
    allow_fewer: bool = False,
    keep_duplicates: bool = False,
    tune: bool | Tuning = False,
    scores: bool = False,
    strangers: Faces | None = None,
    curve_points: int = 1,
    progress: Progress | None = None,
) -> Study:
    """`compare` the methods at each training size. Features are computed once for all of them.

    Every size draws its splits from `jax.random.key(seed)`, so each cell of the table is what a
    run at that size alone would give. The other arguments are those of `per_class_splits`,
    `people_splits` and `compare`.

    Args:
        train: The numbers of training images a person.
        train_people: Or the numbers of training people, with the others to be recognised.
        splits: Or splits of your own, by name.

    >>> result = jf.study({"nlda": jf.methods.nlda()}, faces, train=[2, 3], num_splits=2)
    >>> [(row["train"], row["method"]) for row in result.rows()]
    [(2, 'nlda'), (3, 'nlda')]
    """
    given = sum(own is not None for own in (train, train_people, splits))
    require(given == 1, "Pass one of train, train_people and splits, such as train=[1, 2, 3].")
    if splits is not None:
        require(isinstance(splits, Mapping) and splits, 'Pass splits by name: {"a": splits, ...}.')
        design = Design(splits, "protocol", "Protocol", {"splits": splits})
    elif train is not None:
        drawing = {"allow_fewer": allow_fewer, "keep_duplicates": keep_duplicates}
        design = draw_design(faces, "train", train, num_splits, seed, drawing)
    else:
        drawing = {"gallery": gallery, "keep_duplicates": keep_duplicates}
        design = draw_design(faces, "train_people", train_people, num_splits, seed, drawing)
    options = {"tune": tune, "scores": scores, "strangers": strangers, "curve_points": curve_points}
    return run_design(methods, faces, design, options, progress)


class Design(NamedTuple):
    """The splits at each setting of a study, with the `Study` fields that describe them."""

    splits: Mapping[Any, Splits]
    variable: str
    label: str
    settings: dict[str, Any]


def seeded_key(seed: int) -> PRNGKeyArray:
    """`jax.random.key(seed)`, without the two small programs that it compiles."""
    require(0 <= seed < 2**31, f"The seed is {seed}. Choose one from 0 to {2**31 - 1}.")
    bits = jax.device_put(np.array([0, seed], np.uint32))
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


def draw_design(
    faces: Faces, kind: str, sizes: Any, num_splits: int, seed: int, drawing: dict[str, Any]
) -> Design:
    """Random splits at each of some training sizes. `drawing` goes to the protocol."""
    whole = (array := np.atleast_1d(sizes)).ndim == 1 and array.dtype.kind in "iu"
    require(whole, f"{kind} is {sizes!r}. Pass whole numbers, such as [1, 2, 3].")
    (protocol, label), key = PROTOCOLS[kind], seeded_key(seed)
    splits = {size: protocol(key, faces, size, num_splits, **drawing) for size in array.tolist()}
    settings = {kind: list(splits), "num_splits": num_splits, "seed": seed} | drawing
    return Design(splits, "train", label, settings)


def run_design(
    methods: Mapping[str, Method],
    faces: Faces,
    design: Design,
    options: dict[str, Any],
    progress: Progress | None,
) -> Study:
    """`options` go to `compare`."""
    experiment, comparisons = ExtendedExperiment(faces, strangers=options.get("strangers")), {}
    own: dict[str, Any] = options | {"strangers": None}  # the experiment holds them
    for number, (setting, splits) in enumerate(design.splits.items()):
        report = share_of(progress, number, len(design.splits))
        comparisons[setting] = compare(methods, experiment, splits, progress=report, **own)
    settings = design.settings | options
    return Study(comparisons, design.variable, design.label, dict(methods), faces, settings)
