"""Several methods on the same splits, sharing their features."""

import dataclasses
import time
from collections.abc import Mapping

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Int

from jaxface.data.classes import labels_at
from jaxface.data.faces import Faces
from jaxface.data.splits import Splits
from jaxface.evaluation import significance
from jaxface.evaluation.engine import Experiment, Progress
from jaxface.evaluation.evaluate import report_of
from jaxface.evaluation.report import Report
from jaxface.evaluation.significance import Estimate
from jaxface.pipeline.method import Method, checked_method
from jaxface.runtime.checks import is_staged, require
from jaxface.runtime.devices import on_every_device, under_any_mesh
from jaxface.runtime.leaves import leaf_numbers
from jaxface.tuning.tune import Tuning


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Each method's report and wall time, compiling included, by name.

    Attributes:
        truth: Each probe's label, or -1 for padding.
        probes: Each probe's image.
    """

    reports: dict[str, Report]
    seconds: dict[str, float]
    truth: Int[np.ndarray, "splits probes"]
    probes: Int[np.ndarray, "splits probes"]

    def estimate(self, name: str, confidence: float = 0.95) -> Estimate:
        """A method's mean accuracy, with its interval."""
        return significance.estimate(self._hits(name), self.truth, self.probes, confidence)

    def difference(self, name: str, baseline: str, confidence: float = 0.95) -> Estimate:
        """How far one method lies above another: a paired test on the same splits."""
        hits = self._hits(name), self._hits(baseline)
        return significance.difference(*hits, self.truth, self.probes, confidence)

    def _hits(self, name: str) -> Bool[np.ndarray, "splits probes"]:
        return np.asarray(self.reports[name].predictions) == self.truth


@under_any_mesh
def compare(
    methods: Mapping[str, Method],
    faces: Faces | Experiment,
    splits: Splits,
    *,
    tune: bool | Tuning = False,
    curve_points: int = 40,
    mesh: Mesh | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """`evaluate` each named method. Equal features are computed once.

    Args:
        tune: Tune, inside each split, those methods that have weights.
        progress: Called with the number of fits done, and the total.

    >>> splits = jf.per_class_splits(jax.random.key(0), faces, num_train=3, num_splits=4)
    >>> methods = {"exact": jf.methods.nlda(), "relaxed": jf.methods.nlda(ridge=1.0)}
    >>> list(jf.compare(methods, faces, splits).reports)
    ['exact', 'relaxed']
    """
    require(isinstance(methods, Mapping) and methods, 'Pass methods by name: {"a": method, ...}.')
    require(not is_staged((methods, faces, splits)), "Inside jit or vmap, use jf.evaluate.")
    experiment = faces if isinstance(faces, Experiment) else Experiment(faces, mesh)
    splits, tuning = experiment.checked(splits), Tuning() if tune is True else tune
    methods = {name: checked_method(own, stacked=not tune) for name, own in methods.items()}
    tuned = {name for name, own in methods.items() if tuning and leaf_numbers(own, tuning.leaves)}
    reports, seconds = {}, {}
    for number, (name, method) in enumerate(methods.items()):
        if progress:
            before, total = number * len(splits), len(methods) * len(splits)
            experiment.progress = lambda done, _, b=before, t=total: progress(b + done, t)
        # If nothing can be tuned, asking for it anyway raises the error that says so.
        start, own = time.perf_counter(), (name in tuned or not tuned) and tuning
        report = report_of(experiment, method, splits, own, curve_points)
        reports[name], seconds[name] = on_every_device(report, mesh), time.perf_counter() - start
    experiment.progress = None
    return Comparison(
        reports, seconds, labels_at(experiment.faces.labels, splits.probe), splits.probe
    )
