"""`jaxface match`, and the protocols of `jaxface evaluate` for large sets of photographs."""

import dataclasses
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import jaxface as jf
from jaxface.cli.reading import Reading
from jaxface.cli.recognize import NO_THRESHOLDS, Json
from jaxface.io.download import PAIR_LISTS
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar, table
from jaxface.runtime.text import printable

Record = dict[str, Any]
PAIR_RATES, OPEN_SET_RATES = (0.01, 0.001), (0.1, 0.01)  # those that BLUFR reports
PAIRS_MEANING = """\
SE is the standard error over the folds. TAR is the share of matched pairs accepted, at a stated
share of mismatched ones. "Crossed" takes every two images of a fold, and not only those listed."""
OPEN_SET_MEANING = """\
Accuracy is rank 1, and SD is over the trials. Open set is the share named rightly and accepted, at
a stated share of strangers let in."""


@Parameter(name="*", group="Pairs and large galleries")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Benchmark:
    pairs: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = ()
    """Verify the pairs in this list, such as LFW's pairs.txt; may be repeated."""
    restricted: bool = False
    """Train on the listed pairs alone, and not on who is who."""
    open_set: int | None = None
    """Identify among this many people, enrolled from one image each, and turn strangers away."""
    train_images: int | None = None
    """With --pairs or --open-set, train on at most this many images."""

    def __post_init__(self) -> None:
        require(not self.pairs or self.open_set is None, "Choose one of --pairs and --open-set.")
        require(self.pairs or not self.restricted, "--restricted needs a list. Add --pairs FILE.")
        require(self or self.train_images is None, "--train-images needs --pairs or --open-set.")

    def __bool__(self) -> bool:
        return bool(self.pairs) or self.open_set is not None

    def run(
        self,
        sources: tuple[str, ...],
        methods: "dict[str, jf.Method]",
        reading: Reading,
        tune: bool,
        as_json: bool,
        *groups: Any,
    ) -> None:
        """`groups` hold the command's other options, of which few apply."""
        given = {
            name: value
            for group in groups
            for name, value in vars(group).items()
            if value != getattr(type(group), name)
        }
        stray = given.keys() - {"json", *(() if self.pairs else ("splits", "seed"))}
        flag = "--pairs" if self.pairs else "--open-set"
        require(not stray, f"--{min(stray, default='').replace('_', '-')} does not go with {flag}.")
        require(sources, f"{flag} needs images. Name their folder first, or a set such as lfw.")
        for path in map(Path, self.pairs):  # now, and not after minutes of reading
            is_named = str(path) in PAIR_LISTS
            require(
                is_named or path.expanduser().is_file(), f"There is no list of pairs at {path}."
            )
        data, collection = " + ".join(sources), reading.load(*sources, labelled=not self.restricted)
        faces, options = collection.faces, {"tune": tune, "train_images": self.train_images}
        if self.pairs:
            pairs = jf.load_pairs(self.pairs, collection)
            measure = _verifier(faces, pairs, options | {"restricted": self.restricted})
            words = f"{len(pairs)} pairs, {'' if self.restricted else 'un'}restricted"
        else:
            options |= {"trials": given.get("splits", 10), "seed": given.get("seed", 0)}
            measure = _identifier(faces, options | {"gallery": self.open_set})
            words = f"{options['trials']} trials with a gallery of {self.open_set}"
        records = [_timed(name, method, measure) for name, method in methods.items()]
        if as_json:
            facts = {"source": data, "images": len(faces), "people": faces.num_people}
            print(json.dumps({"data": facts, "protocol": options | vars(self), "results": records}))
        else:
            print(printable(f"{data}: {len(faces)} images; {words}"), _table(records), sep="\n\n")
            print(f"\n{PAIRS_MEANING if self.pairs else OPEN_SET_MEANING}")


def _verifier(faces: "jf.Faces", pairs: "jf.Pairs", options: Record) -> Callable[..., Record]:
    if faces.num_people == 1:  # the files do not say who is who, so only the verdicts can
        faces = jf.Faces(faces.images, np.arange(len(faces)), pixel_range=faces.pixel_range)

    def measure(method: "jf.Method", progress: Any) -> Record:
        report = jf.evaluate_pairs(method, faces, pairs, progress=progress, **options)
        record = _summary(report.accuracy)
        record["standard_error"] = record["std"] / len(report.accuracy) ** 0.5
        record |= {"auc": report.auc, "equal_error_rate": report.equal_error_rate}
        for key, crossed in (("true_accept_rates", False), ("crossed_true_accept_rates", True)):
            if not crossed or report.crossed is not None:
                record[key] = {r: report.true_accept_rate(r, crossed=crossed) for r in PAIR_RATES}
        return record | {"thresholds": report.thresholds.tolist()}

    return measure


def _identifier(faces: "jf.Faces", options: Record) -> Callable[..., Record]:
    def measure(method: "jf.Method", progress: Any) -> Record:
        report = jf.evaluate_open_set(method, faces, progress=progress, **options)
        rates = {rate: report.identification_rate(rate).mean() for rate in OPEN_SET_RATES}
        return _summary(report.accuracy) | {"identification_rates": rates}

    return measure


def _summary(accuracy: np.ndarray) -> Record:
    spread = float(accuracy.std(ddof=1)) if len(accuracy) > 1 else 0.0
    return {"accuracy": accuracy.round(6).tolist(), "mean": float(accuracy.mean()), "std": spread}


def _timed(name: str, method: "jf.Method", measure: Callable[..., Record]) -> Record:
    start = time.perf_counter()
    with progress_bar(f"Evaluating {name}") as progress:
        found = measure(method, progress)
    return {"method": name, **found, "seconds": time.perf_counter() - start}


def _table(records: list[Record]) -> str:
    def shares(record: Record) -> dict[str, float]:
        found = {"Accuracy %": record["mean"], "SD": record["std"]}
        if "auc" in record:
            found = {"Accuracy %": record["mean"], "SE": record["standard_error"]}
            found |= {"AUC": record["auc"], "EER": record["equal_error_rate"]}
        for key, title in (
            ("true_accept_rates", "TAR"),
            ("crossed_true_accept_rates", "Crossed"),
            ("identification_rates", "Open set"),
        ):
            found |= {f"{title} at {100 * r:g}%": own for r, own in record.get(key, {}).items()}
        return found

    rows = [
        [own["method"], *(f"{100 * v:.2f}" for v in shares(own).values()), f"{own['seconds']:.1f}"]
        for own in records
    ]
    return table(["Method", *shares(records[0]), "Seconds"], rows)


def match(
    model: Path,
    first: str,
    second: str,
    /,
    *,
    far: float = 0.01,
    as_json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Say whether two photographs show one person, who need not be in the model's gallery.

    Args:
        model: A model file.
        first: An image file.
        second: Another.
        far: The share of pairs of different people that may be accepted.
        as_json: Print JSON.
    """
    fitted = jf.load_model(model)
    require(fitted.thresholds is not None, f"{NO_THRESHOLDS}.")
    sides = [reading.load(path, like=fitted, labelled=False).faces for path in (first, second)]
    for path, faces in zip((first, second), sides, strict=True):
        require(len(faces) == 1, f"{path} holds {len(faces)} images. Name one image file.")
    found = jf.match(fitted, *sides, false_accept_rate=far)
    same, score, threshold = (own.item() for own in found)
    if as_json:
        limit = None if threshold == float("inf") else threshold  # that of a blank image
        print(json.dumps({"same": same, "score": score, "threshold": limit}))
    else:
        verdict = "The same person" if same else "Different people"
        print(f"{verdict}: the score is {score:.4f}, and the threshold {threshold:.4f}.")
        note(f"About {100 * far:g}% of pairs of different people reach the threshold.")
