"""Several methods on the same splits, sharing what they can."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh

from jaxface.data.faces import Faces
from jaxface.data.splits import Splits
from jaxface.evaluation.evaluate import Job, Report, plan_job, score_splits
from jaxface.evaluation.significance import Estimate, corrected_estimate
from jaxface.features.base import Features, Gabor, Pixels
from jaxface.features.symmetry import Copies, Symmetry
from jaxface.pipeline.description import Views, assembled, extract, extractors
from jaxface.pipeline.method import Method
from jaxface.pipeline.trial import Prepared, prepare
from jaxface.runtime.checks import checked, is_traced, require
from jaxface.runtime.devices import map_devices
from jaxface.runtime.memory import run_if_it_fits
from jaxface.tuning.tune import Tuning, leaf_numbers, warn_if_flat

Progress = Callable[[int, int], None]
HASTY_VALUES = 5_000_000  # under this, optimising a stage takes longer than it saves
# The pass splits each sum in two, which makes a tenth more kernels to compile.
HASTY_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
BATCH_SPLITS = 25  # between reports of progress


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Each method's report and wall time, compiling included, by name."""

    reports: dict[str, Report]
    seconds: dict[str, float]
    test_share: float  # probes for each training image

    def estimate(self, name: str, confidence: float = 0.95) -> Estimate:
        """A method's mean accuracy, with an interval that allows for overlapping splits."""
        found = corrected_estimate(self.reports[name].accuracy, self.test_share, confidence)
        return found._replace(low=max(found.low, 0.0), high=min(found.high, 1.0))

    def difference(self, name: str, baseline: str, confidence: float = 0.95) -> Estimate:
        """How far one method lies above another: a paired test on the same splits."""
        gaps = np.subtract(self.reports[name].accuracy, self.reports[baseline].accuracy)
        return corrected_estimate(gaps, self.test_share, confidence)


def compare(
    methods: Mapping[str, Method],
    faces: Faces,
    splits: Splits,
    *,
    tune: bool | Tuning = False,
    curve_points: int = 40,
    mesh: Mesh | None = None,
    progress: Progress | None = None,
    run_once: bool = False,
) -> Comparison:
    """`evaluate` each named method. Equal features are computed once, and methods that differ
    only in their use of symmetry share their fits.

    Args:
        tune: Tune, inside each split, those methods that have weights.
        progress: Called with the number of fits done, and the total.
        run_once: Compile a small job hastily. It finishes sooner, but would be slower to repeat.
    """
    require(isinstance(methods, Mapping) and methods, 'Pass methods by name: {"a": method, ...}.')
    require(not is_traced((methods, faces, splits)), "Inside jit or vmap, use jf.evaluate.")
    tuning, splits = Tuning() if tune is True else tune, jax.tree.map(np.atleast_2d, splits)
    tuned = {name for name, own in methods.items() if tuning and leaf_numbers(own, tuning.leaves)}
    jobs = {
        # If nothing can be tuned, asking for it anyway raises the error that says so.
        name: plan_job(
            own, faces, splits, (name in tuned or not tuned) and tuning, curve_points, mesh
        )
        for name, own in methods.items()
    }
    checked(splits, splits.faults(faces.labels))
    bench, reports, seconds = _Bench(faces, splits, run_once and not tuned), {}, {}
    for names in _groups(methods, tuned):
        start, batches = time.perf_counter(), []
        for done, batch in bench.run([methods[name] for name in names], jobs[names[0]]):
            batches.append(batch)
            if progress:
                progress(len(reports) * len(splits) + done * len(names), len(methods) * len(splits))
        joined = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(splits)], *batches)
        reports |= dict(zip(names, jax.device_put(joined), strict=True))
        seconds |= dict.fromkeys(names, (time.perf_counter() - start) / len(names))
    for name in tuned:
        warn_if_flat(reports[name].history)
    share = float((splits.probe >= 0).sum() / (splits.train >= 0).sum())
    return Comparison({name: reports[name] for name in methods}, seconds, share)


def _groups(methods: Mapping[str, Method], tuned: set[str]) -> list[list[str]]:
    """The names, grouped where the methods are equal but for symmetry."""
    groups: list[tuple[Any, list[str]]] = []
    for name, method in methods.items():
        key = name if name in tuned else dataclasses.replace(method, symmetry=Symmetry())
        _remembered(groups, key, list).append(name)
    return [names for _, names in groups]


def _remembered(cache: list[tuple[Any, Any]], key: Any, make: Callable[[], Any]) -> Any:
    """A cache whose keys are pytrees of arrays, which cannot be hashed."""
    key = jax.device_get(key)
    for known, value in cache:
        if eqx.tree_equal(known, key):
            return value
    cache.append((key, make()))
    return cache[-1][1]


class _Bench:
    """Runs the stages of `evaluate` one by one, keeping the features."""

    def __init__(self, faces: Faces, splits: Splits, run_once: bool):
        self.faces, self.splits = faces, splits
        self.hasty = run_once and splits.train.size * len(faces) < HASTY_VALUES
        self.features: list[tuple[Any, Views]] = []

    def run(self, group: list[Method], job: Job) -> Iterator[tuple[int, list[Report]]]:
        """The number of splits done, and the group's reports, for each batch of splits."""
        method, variants, total = group[0], tuple(own.symmetry for own in group), len(self.splits)
        prepared = None
        if job.plan is None or job.plan.reuses_features:
            copies: Copies = tuple({copy: 0 for variant in variants for copy in variant.copies})
            views = [self._views(own, method, copies, job) for own in extractors(method)]
            # The variant with the most training rows decides what is worth preparing.
            largest = max(group, key=lambda own: len(own.symmetry.training_sets[0]))
            prepared = self._call(_prepare, largest, views, self.splits.train[0], copies=copies)
        size = -(-total // -(-total // BATCH_SPLITS))
        for start in range(0, total, size):
            batch = self.splits[np.arange(start, start + size) % total]
            results = self._call(
                score_splits, method, variants, prepared, self.faces, batch, job=job
            )
            yield min(start + size, total), checked(*results)

    def _views(self, features: Features, method: Method, copies: Copies, job: Job) -> Views:
        arguments = (features, method.preprocess, self.faces.images)
        return _remembered(
            self.features,
            (features, method.preprocess, copies),
            lambda: self._call(_extract, *arguments, copies=copies, mesh=job.mesh),
        )

    def _call(self, stage: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
        hasty = self.hasty
        if stage is _extract:  # only features that are mostly matrix products stay fast
            features, preprocess, images = arguments
            simple = isinstance(features, Gabor | Pixels) and not preprocess
            hasty = hasty and simple and images.size < HASTY_VALUES
        program = _compiled(stage, tuple(static), hasty)
        return run_if_it_fits(program, self.faces.images, *arguments, **static)


def _extract(
    features: Features, preprocess: Any, images: jax.Array, copies: Copies, mesh: Mesh | None
) -> Views:
    return map_devices(lambda share: extract(features, preprocess, share, copies), images, mesh)


def _prepare(method: Method, views: list[Views], anchor: jax.Array, copies: Copies) -> Prepared:
    return prepare(method, assembled(method, views), copies, anchor)


@functools.cache
def _compiled(stage: Callable[..., Any], static: tuple[str, ...], hasty: bool) -> Any:
    return jax.jit(stage, static_argnames=static, compiler_options=HASTY_OPTIONS if hasty else None)
