"""CMC, ROC and open-set curves for each split, from its table of scores.

They equal those of `jf.metrics`, but are worked out in NumPy: splits differ in their numbers of
probes and people, and JAX would compile again for each.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxface.data.classes import ABSENT, labels_at
from jaxface.data.splits import Splits
from jaxface.evaluation.engine import Experiment
from jaxface.evaluation.measure import Measure, ProbeBlock
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import is_traced, on_host, require
from jaxface.runtime.leaves import is_stacked

FALSE_ACCEPT_RATES = 10.0 ** (np.arange(-60, 1) / 10)  # ten a decade, from one in a million
HELD_SCORES = 2**22  # splits run together until their tables hold this many, or 16 MiB
ROUNDING = 1 + 1e-9  # so that 1% of 300 is not just under 3


class ScoreCurves(eqx.Module):
    """What `scores=True` adds to a report, with a row for each split. Rates are fractions.

    Splits of one probe each, as in leaving one out, are pooled into a single row.

    Attributes:
        cmc: The share of probes whose person is within the best 1, 2, ...
        true_accept_rate: The ROC: the share of true claims accepted, at each of the
            `false_accept_rates`.
        impostor_pairs: How many false claims were scored. Rates under one in this many are all
            the rate with no false accept.
        open_set_rate: With strangers, the share of probes that are ranked first and accepted, when
            each of the `false_accept_rates` is the share of strangers' images accepted.
        strangers: How many of those images there are.
    """

    cmc: Float[Any, "... ranks"]
    equal_error_rate: Float[Any, "..."]
    true_accept_rate: Float[Any, "..."]
    impostor_pairs: Float[Any, "..."]
    open_set_rate: Float[Any, "..."] | None
    strangers: int = eqx.field(static=True)

    @property
    def false_accept_rates(self) -> Float[np.ndarray, " rates"]:
        return FALSE_ACCEPT_RATES

    def at(self, false_accept_rate: float) -> "ScoreCurves":
        """The two rates at the highest of the `false_accept_rates` that is within this one."""
        require(1e-6 <= false_accept_rate <= 1, "Pass a false accept rate from 1e-6 to 1.")
        point = np.searchsorted(FALSE_ACCEPT_RATES, false_accept_rate * ROUNDING) - 1
        rates = {"true_accept_rate": self.true_accept_rate, "open_set_rate": self.open_set_rate}
        return dataclasses.replace(self, **jax.tree.map(lambda own: own[..., point], rates))


class ScoreTable(Measure):
    """Gives each probe's score for each person."""

    def __call__(self, block: ProbeBlock) -> Float[Array, "probes people"]:
        return block.scores


def score_curves(
    experiment: Experiment, method: Method, splits: Splits, strangers: Int[np.ndarray, " rows"]
) -> ScoreCurves:
    """Run some checked splits, a few at a time, and keep only the curves of each.

    Args:
        strangers: The experiment's images that show people in no gallery.
    """
    labels, xp = experiment.faces.labels, jax.numpy if is_traced(splits) else np
    people = min(experiment.faces.num_people, splits.gallery.shape[1])
    probes = xp.concatenate([splits.probe, np.tile(strangers, (len(splits), 1))], 1)
    everyone = eqx.tree_at(lambda own: own.probe, splits, probes)
    pooled = splits.probe.shape[1] == 1
    step = len(splits) if pooled else max(HELD_SCORES // (probes.shape[1] * people), 1)

    def curves(part: slice) -> ScoreCurves:
        batch, own = jax.tree.map(lambda leaf: leaf[part], (everyone, method if stacked else None))
        tables = experiment.run(own if stacked else method, batch, ScoreTable()).results
        truth, known = (labels_at(labels, rows[part]) for rows in (splits.probe, splits.gallery))
        count = 1 if pooled else len(truth)

        def reduce(*arrays: np.ndarray) -> ScoreCurves:
            found = [_sort_scores(*own) for own in zip(*arrays, strict=True)]
            groups = [found] if pooled else [[own] for own in found]
            rows = [_curves(people, len(strangers), *_joined(group)) for group in groups]
            return jax.tree.map(lambda *own: np.stack(own).astype(tables.dtype), *rows)

        def shape(*sides: int) -> Any:
            return jax.ShapeDtypeStruct((count, *sides), tables.dtype)

        curve = shape(len(FALSE_ACCEPT_RATES))
        open_set = curve if len(strangers) else None
        shapes = ScoreCurves(shape(people), shape(), curve, shape(), open_set, len(strangers))
        return on_host(reduce, shapes, tables, truth, known)

    stacked = is_stacked(method)
    parts = [curves(slice(start, start + step)) for start in range(0, len(splits), step)]
    return jax.tree.map(lambda *own: (jax.numpy if is_traced(own) else np).concatenate(own), *parts)


def _sort_scores(table: np.ndarray, truth: np.ndarray, gallery: np.ndarray) -> list[np.ndarray]:
    """One split's genuine scores, their ranks, its impostor scores and its strangers' best."""
    people, present = np.unique(gallery[gallery != ABSENT]), truth != ABSENT
    require(
        len(people) > 1, "A gallery of one person has no impostors. Add people, or drop scores."
    )
    probes, strangers = np.split(table[:, : len(people)], [len(truth)])
    probes, own = probes[present], truth[present, None] == people
    ranks = (probes >= probes[own][:, None]).sum(1)
    return [probes[own], ranks, probes[~own], strangers.max(1)]


def _joined(splits: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(own) for own in zip(*splits, strict=True)]


def _curves(
    people: int,
    num_strangers: int,
    genuine: np.ndarray,
    ranks: np.ndarray,
    impostors: np.ndarray,
    strangers: np.ndarray,
) -> ScoreCurves:
    cmc = np.bincount(ranks - 1, minlength=people).cumsum() / len(ranks)
    open_set = None
    if num_strangers:
        open_set = _accepted(np.sort(np.where(ranks == 1, genuine, -np.inf)), np.sort(strangers))
    genuine, impostors = np.sort(genuine), np.sort(impostors)
    error, pairs = _equal_error_rate(genuine, impostors), np.array(len(impostors), float)
    return ScoreCurves(cmc, error, _accepted(genuine, impostors), pairs, open_set, num_strangers)


def _accepted(genuine: np.ndarray, impostors: np.ndarray) -> Float[np.ndarray, " rates"]:
    """For sorted scores, the genuine share above the best impostor that each rate must reject."""
    allowed = (FALSE_ACCEPT_RATES * ROUNDING * len(impostors)).astype(int)
    bar = np.where(allowed < len(impostors), impostors[::-1].take(allowed, mode="clip"), -np.inf)
    return 1 - np.searchsorted(genuine, bar, "right") / len(genuine)


def _equal_error_rate(genuine: np.ndarray, impostors: np.ndarray) -> Float[np.ndarray, ""]:
    """For sorted scores. The curve has a corner on each side of a genuine score, and no other."""
    corners = np.unique(genuine)

    def rejected(scores: np.ndarray) -> np.ndarray:
        counts = [np.searchsorted(scores, corners, side) for side in ("left", "right")]
        return np.r_[0, np.ravel(counts, "F") / len(scores), 1]

    false_rejects, false_accepts = rejected(genuine), 1 - rejected(impostors)
    return np.array(np.interp(0, false_rejects - false_accepts, false_accepts))
