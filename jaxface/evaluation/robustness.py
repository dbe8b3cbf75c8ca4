"""Studies that change the probes, and leave the training images and the gallery as they are."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from jaxface.data.faces import Faces, check_faces, join
from jaxface.data.splits import Splits
from jaxface.degrade import STRENGTH_NAMES
from jaxface.evaluation.compare import Comparison, compare, share_of
from jaxface.evaluation.engine import Progress
from jaxface.evaluation.study import Setting, Study, seeded_key
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require
from jaxface.tuning.tune import Tuning


def robustness(
    methods: Mapping[str, Method],
    faces: Faces,
    splits: Splits,
    degrade: Callable[[Any, Any, Any], Any],
    strengths: Sequence[float] | ArrayLike,
    *,
    seed: int = 0,
    tune: bool | Tuning = False,
    scores: bool = False,
    curve_points: int = 1,
    progress: Progress | None = None,
) -> Study:
    """`compare` the methods on probes that are spoiled at each strength.

    The methods are fitted and tuned on clean images, and the gallery stays clean.

    Args:
        degrade: A function of `jf.degrade`, or your own of `(key, images, strength)`. It gets
            `jax.random.key(seed)` at every strength, and takes and gives floats with white as one.

    >>> splits = jf.per_class_splits(jax.random.key(0), faces, num_train=3, num_splits=4)
    >>> curve = jf.robustness({"nlda": jf.methods.nlda()}, faces, splits, jf.degrade.noise, [0, 1])
    >>> clean, noisy = curve.rows()
    >>> clean["mean"] > noisy["mean"]
    True
    """
    check_faces(faces)
    require(faces.images.ndim == 3, "Only images can be spoiled. Pass faces, not feature vectors.")
    require(
        not faces.extras,
        "The faces' extras would not be spoiled with their images. Compute them again from the "
        "spoiled images, and pass those Faces to jf.compare as probes=.",
    )
    require(callable(degrade), "Pass a function to spoil the probes, such as jf.degrade.occlusion.")
    levels = np.asarray(strengths)
    require(
        levels.ndim == 1 and levels.size and levels.dtype.kind in "iuf",
        "Pass a list of strengths, such as [0, 0.2, 0.4].",
    )
    levels, key = list(dict.fromkeys(levels.astype(float).tolist())), seeded_key(seed)
    pixels = faces.unit_pixels
    for strength in levels:  # so that one out of range is refused before the long run
        degrade(key, pixels, strength)
    options: dict[str, Any] = {"scores": scores, "curve_points": curve_points}
    comparisons: dict[Setting, Comparison] = {}
    for number, strength in enumerate(levels):
        probes = Faces(degrade(key, pixels, strength), faces.labels, pixel_range=1)
        report = share_of(progress, number, len(levels))
        run = functools.partial(
            compare, faces=faces, splits=splits, probes=probes, progress=report, **options
        )
        first = comparisons.get(levels[0])
        comparisons[strength] = _tuned_as(first, methods, run) if first else run(methods, tune=tune)
    name = getattr(getattr(degrade, "func", degrade), "__name__", "")
    settings = {"degrade": degrade, "strengths": levels, "seed": seed, "splits": splits}
    settings |= options | {"tune": tune}
    label = STRENGTH_NAMES.get(name, "Strength")
    return Study(comparisons, "strength", label, dict(methods), faces, settings)


def _tuned_as(
    first: Comparison, methods: Mapping[str, Method], run: Callable[..., Comparison]
) -> Comparison:
    """Run with the weights of an earlier run, since tuning sees no probe and would repeat it."""
    earlier = first.reports
    found = run(
        {n: m if earlier[n].tuned is None else earlier[n].tuned for n, m in methods.items()}
    )
    reports = {
        name: dataclasses.replace(own, tuned=earlier[name].tuned, history=earlier[name].history)
        for name, own in found.reports.items()
    }
    return dataclasses.replace(found, reports=reports)


def compare_probes(
    methods: Mapping[str, Method],
    training: Faces,
    probes: Mapping[str, Faces],
    *,
    gallery: Faces | None = None,
    keep_duplicates: bool = False,
    tune: bool | Tuning = False,
    progress: Progress | None = None,
) -> Study:
    """Fit each method once, and test it on several named sets of probes.

    People are matched between the sets by name.

    Args:
        gallery: The faces to match against, if they are not the training faces.
        keep_duplicates: Allow a probe that is an exact copy of a training or gallery image.

    >>> shot = np.arange(len(faces)) % 5
    >>> sets = {"fourth": faces[shot == 3], "fifth": faces[shot == 4]}
    >>> list(jf.compare_probes({"nlda": jf.methods.nlda()}, faces[shot < 3], sets).comparisons)
    ['fourth', 'fifth']
    """
    require(isinstance(probes, Mapping) and probes, 'Pass probes by name: {"a": faces, ...}.')
    known = [training] if gallery is None else [training, gallery]
    sets = [*known, *probes.values()]
    faces = join(*sets, merge=True)
    rows = np.split(np.arange(len(faces)), np.cumsum([len(own) for own in sets[:-1]]))
    tested = np.concatenate(rows[len(known) :])
    splits = Splits(
        rows[0],
        rows[len(known) - 1],
        tested,
        num_people=training.num_people,
        keep_duplicates=keep_duplicates,
    )
    whole = compare(methods, faces, splits, tune=tune, curve_points=1, progress=progress)
    comparisons: dict[Setting, Comparison] = {
        name: _only(whole, own - tested[0])
        for name, own in zip(probes, rows[len(known) :], strict=True)
    }
    settings = {"training": training, "gallery": gallery, "probes": probes, "tune": tune}
    return Study(comparisons, "probes", "Probes", dict(methods), faces, settings)


def _only(whole: Comparison, columns: np.ndarray) -> Comparison:
    """The part of a comparison that some of its probes give, with their share of the time."""
    truth, probes, reports = whole.truth[:, columns], np.asarray(whole.probes)[:, columns], {}
    for name, report in whole.reports.items():
        predictions = np.asarray(report.predictions)[:, columns]
        accuracy = (predictions == truth).mean(1, dtype=report.accuracy.dtype)
        parts = {"accuracy": accuracy, "curve": accuracy[:, None], "predictions": predictions}
        reports[name] = dataclasses.replace(report, **jax.device_put(parts))
    share = len(columns) / whole.truth.shape[1]
    seconds = {name: share * own for name, own in whole.seconds.items()}
    return Comparison(reports, seconds, truth, probes)
