"""Accuracy over many splits."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxface.data.classes import ABSENT, labels_at
from jaxface.data.faces import Faces
from jaxface.data.splits import Splits
from jaxface.evaluation.curves import Accuracy, feature_counts
from jaxface.evaluation.engine import Experiment
from jaxface.evaluation.report import Report
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import is_traced, require
from jaxface.runtime.devices import on_every_device, under_any_mesh
from jaxface.tuning.tune import Tuning


@under_any_mesh
def evaluate(
    method: Method,
    faces: Faces,
    splits: Splits,
    *,
    tune: bool | Tuning = False,
    curve_points: int = 40,
    probes: Any = None,
    mesh: Mesh | None = None,
) -> Report:
    """Fit to each split's training images, and match its probes against its gallery.

    Features are computed once. Splits run vectorised, in blocks that bound the memory.

    Args:
        method: One method, or a stack with one for each split, such as `Report.tuned`.
        tune: Tune inside each split, on its training images alone.
        curve_points: The most feature counts to measure at. They are evenly spaced.
        probes: An altered copy of each image, to use in its place when it is a probe.
        mesh: Devices to spread the images and the splits over.

    >>> splits = jf.per_class_splits(jax.random.key(0), faces, num_train=3, num_splits=4)
    >>> jf.evaluate(jf.methods.nlda(), faces, splits).accuracy.shape
    (4,)
    """
    experiment = Experiment(faces, mesh)
    tables = experiment.checked(splits)
    if probes is not None:
        faces, tables = with_probes(faces, tables, probes)
        experiment = Experiment(faces, mesh)
    report = report_of(experiment, method, tables, tune, curve_points)
    report = report if splits.train.ndim == 2 else jax.tree.map(lambda leaf: leaf[0], report)
    return on_every_device(report, mesh)


def report_of(
    experiment: Experiment, method: Method, splits: Splits, tune: bool | Tuning, points: int
) -> Report:
    """Run some checked splits. The report of a plain call is still on the host."""
    require(points > 0, "curve_points must be at least 1.")
    outcome = experiment.run(method, splits, Accuracy(points), tune)
    (predictions, hits), counts = outcome.results, feature_counts(outcome.widths, points)
    truth = labels_at(experiment.faces.labels, splits.probe)
    xp = jnp if is_traced((outcome, truth)) else np
    hits = xp.concatenate([hits[..., : len(counts) - 1], (predictions == truth)[..., None]], -1)
    curve = xp.mean(hits, 1, dtype=jnp.result_type(float), where=(truth != ABSENT)[..., None])
    return Report(curve[:, -1], curve, predictions, counts, outcome.tuned, outcome.history)


def with_probes(faces: Faces, splits: Splits, probes: Any) -> tuple[Faces, Splits]:
    """The faces followed by their altered copies, and splits whose probes are the copies."""
    altered = (
        probes if isinstance(probes, Faces) else Faces(probes, faces.labels, extras=faces.extras)
    )
    require(altered.images.shape == faces.images.shape, "probes must hold one image for each face.")
    xp = jnp if is_traced((faces, altered, splits)) else np
    parts = [(own.unit_pixels, faces.labels, own.extras) for own in (faces, altered)]
    images, labels, extras = jax.tree.map(lambda *own: xp.concatenate(own), *parts)
    both = Faces(images, labels, pixel_range=1, extras=extras, num_people=faces.num_people)
    shifted = xp.where(splits.probe == ABSENT, ABSENT, splits.probe + len(faces))
    return both, eqx.tree_at(lambda own: own.probe, splits, shifted)
