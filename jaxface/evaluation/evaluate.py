"""Accuracy over many splits, in one compiled program."""

import dataclasses
import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from jaxface.data.classes import ABSENT, classes_of, labels_at
from jaxface.data.faces import Faces, check_faces, pixel_faults
from jaxface.data.splits import Splits
from jaxface.features.symmetry import Copies, Symmetry
from jaxface.linalg.arrays import map_chunks
from jaxface.matching.distances import CHUNK_PAIRS
from jaxface.pipeline.blocks import Blocks
from jaxface.pipeline.curves import feature_counts, hits_by_features
from jaxface.pipeline.description import Description, copy_rows, describe
from jaxface.pipeline.matching import Codes, match_table, num_projectors
from jaxface.pipeline.method import Method, check_method
from jaxface.pipeline.trial import Fits, Prepared, prepare
from jaxface.pipeline.weights import check_people
from jaxface.runtime.checks import Faults, checked, merged, require
from jaxface.runtime.devices import map_devices
from jaxface.runtime.memory import run_if_it_fits
from jaxface.subspaces.base import NOT_A_NUMBER
from jaxface.tuning.tune import Plan, Tuning, warn_if_flat

CHUNK_VALUES = 2**22  # splits are vectorised until their main arrays reach this size


class Report(eqx.Module):
    """The result of `evaluate`. Accuracies are fractions.

    Attributes:
        curve: The accuracy with only the first `num_features` features.
        predictions: The label given to each entry of `splits.probe`.
        tuned: Each split's tuned method, stacked, if tuning was asked for.
        history: Each split's loss at each step, likewise.
    """

    accuracy: Float[Array, "*splits"]
    curve: Float[Array, "*splits points"]
    predictions: Int[Array, "*splits probes"]
    counts: tuple[int, ...] = eqx.field(static=True)
    tuned: Method | None = None
    history: Float[Array, "*splits steps"] | None = None

    @property
    def num_features(self) -> Int[np.ndarray, " points"]:
        return np.array(self.counts)

    @property
    def mean(self) -> Float[Array, "..."]:
        """The mean accuracy over the splits."""
        return jnp.atleast_1d(self.accuracy).mean(-1)


class Job(NamedTuple):
    """The static settings of an evaluation."""

    people: int  # at most this many in one training set
    plan: Plan | None
    points: int
    mesh: Mesh | None


def evaluate(
    method: Method,
    faces: Faces,
    splits: Splits,
    *,
    tune: bool | Tuning = False,
    curve_points: int = 40,
    mesh: Mesh | None = None,
) -> Report:
    """Fit to each split's training images, and match its probes against its gallery.

    Features are computed once. Splits run vectorised, in chunks that bound the memory.

    Args:
        tune: Tune inside each split, on its training images alone.
        curve_points: The most feature counts to measure at. They are evenly spaced.
        mesh: Devices to spread the images and the splits over.
    """
    job = plan_job(method, faces, splits, tune, curve_points, mesh)
    splits = checked(splits, splits.faults(faces.labels))
    report = checked(*run_if_it_fits(_evaluate, faces.images, method, faces, splits, job=job))
    if report.history is not None:
        warn_if_flat(report.history)
    return report


def plan_job(
    method: Method, faces: Faces, splits: Splits, tune: Any, points: int, mesh: Mesh | None
) -> Job:
    check_method(method)
    check_faces(faces)
    require(isinstance(splits, Splits), "Expected Splits. Make them with jf.per_class_splits.")
    require(
        splits.num_images in (None, len(faces)),
        f"The splits are for {splits.num_images} images, but there are {len(faces)}. "
        "Make the splits from these faces.",
    )
    require(points > 0, "curve_points must be at least 1.")
    people = min(splits.num_people or faces.num_people, splits.train.shape[-1])
    check_people(method, people)
    plan = (Tuning() if tune is True else tune).plan(method) if tune else None
    return Job(people, plan, points, mesh)


@functools.partial(jax.jit, static_argnames="job")
def _evaluate(method: Method, faces: Faces, splits: Splits, job: Job) -> tuple[Report, Faults]:
    rows, copies = jax.tree.map(jnp.atleast_2d, splits), method.symmetry.copies
    prepared = None
    if job.plan is None or job.plan.reuses_features:
        described = describe_all(method, faces.images, copies, job.mesh)
        prepared = prepare(method, described, copies, _unbatched(rows.train[0]))
    (report,), faults = score_splits(method, (method.symmetry,), prepared, faces, rows, job)
    return report if splits.train.ndim == 2 else jax.tree.map(lambda leaf: leaf[0], report), faults


@jax.custom_batching.custom_vmap
def _unbatched(train: Array) -> Array:
    """Under a caller's `vmap` over splits, the first split anchors all, so they share one Gram."""
    return train


_unbatched.def_vmap(lambda size, batched, train: (_unbatched(train[0]), False))


def describe_all(method: Method, images: Array, copies: Copies, mesh: Mesh | None) -> Description:
    return map_devices(lambda share: describe(method, share, copies), images, mesh)


def score_splits(
    method: Method,
    variants: tuple[Symmetry, ...],
    prepared: Prepared | None,
    faces: Faces,
    splits: Splits,
    job: Job,
) -> tuple[list[Report], Faults]:
    """A report for each use of symmetry in `variants`, which share their fits."""
    score = jax.vmap(lambda split: _score_split(method, variants, prepared, faces, split, job))
    size = 1
    if prepared is not None and isinstance(prepared.rows, Blocks):
        rows, blocks = len(prepared.rows.leading), prepared.rows.local.shape[1] if job.plan else 1
        widest = max(splits.train.shape[1], splits.gallery.shape[1])
        size = max(1, CHUNK_VALUES // (rows * widest * blocks))
    reports, faults = map_devices(lambda share: map_chunks(score, share, size), splits, job.mesh)
    return reports, merged(pixel_faults(faces.images), faults)


def _score_split(
    method: Method,
    variants: tuple[Symmetry, ...],
    prepared: Prepared | None,
    faces: Faces,
    split: Splits,
    job: Job,
) -> tuple[list[Report], Faults]:
    labels = labels_at(faces.labels, split.train)
    classes = classes_of(labels, job.people)
    faults = [classes.faults()]
    tuned = history = late_faults = None
    if job.plan is not None:
        training = Faces(faces.images[split.train], labels, num_people=job.people)
        held_out = prepared and prepared.held_out(method, split.train, classes)
        tuned, history, late_faults = job.plan.run(method, training, classes, held_out)
        method = tuned
    if prepared is None:
        copies = method.symmetry.copies
        prepared = prepare(method, describe(method, faces.images, copies), copies, split.train)
    reports: list[Report] = []
    fits: Fits = {}
    for symmetry in variants:
        variant = dataclasses.replace(method, symmetry=symmetry)
        codes, fit_faults = prepared.codes(variant, split.train, classes, fits)
        report = _match(variant, codes, prepared.copies, faces.labels, split, job.points)
        reports.append(dataclasses.replace(report, tuned=tuned, history=history))
        faults += [late_faults or {}, fit_faults, {NOT_A_NUMBER: ~jnp.isfinite(codes)}]
    return reports, merged(*faults)


def _match(
    method: Method, codes: Codes, copies: Copies, labels: Array, split: Splits, points: int
) -> Report:
    versions = method.symmetry.gallery_copies
    gallery = codes[copy_rows(split.gallery, versions, copies)]
    known = labels_at(labels, split.gallery).repeat(len(versions))
    counts = feature_counts(codes.shape[1] // num_projectors(method), points)

    def match(probe: Array) -> tuple[Array, Array]:
        probes, truth = codes[copy_rows(probe, (None,), copies)], labels_at(labels, probe)
        nearest = known[match_table(method, probes, gallery, known).argmin(1)]
        hits = (nearest == truth)[:, None]
        if len(counts) > 1:
            partial = hits_by_features(method, probes, truth, gallery, known, counts[:-1])
            hits = jnp.concatenate([partial, hits], 1)
        return jnp.where(probe == ABSENT, ABSENT, nearest), hits

    predictions, hits = map_chunks(match, split.probe, max(1, CHUNK_PAIRS // 16 // len(gallery)))
    present = split.probe != ABSENT
    curve = (hits & present[:, None]).sum(0) / present.sum()
    return Report(curve[-1], curve, predictions, tuple(counts.tolist()))
