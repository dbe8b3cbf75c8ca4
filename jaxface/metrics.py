"""Measures of identification and verification. All work under `jit` and `vmap`.

Scores are similarities: a pair is accepted when its score is at least the threshold. Tables of
scores come from `jf.score`, with `people` the label of each column (`model.people`).
The label -1 is padding, and is ignored. So is an impostor pair whose score is minus infinity.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxface.data.classes import ABSENT
from jaxface.data.names import comparable
from jaxface.runtime.checks import Faults, checked, merged, require

__all__ = [
    "Roc",
    "cmc",
    "confusion_matrix",
    "det",
    "equal_error_rate",
    "genuine_pairs",
    "open_set_identification_rate",
    "roc",
    "true_accept_rate",
]

Scores = Float[ArrayLike, "probes people"]
Labels = Int[ArrayLike, " probes"] | Sequence[str | int]
People = Int[ArrayLike, " people"] | Sequence[str | int]


class Roc(NamedTuple):
    """A point for each pair and one for accepting nothing. Tied scores repeat a point."""

    false_accepts: Float[Array, " points"]
    true_accepts: Float[Array, " points"]
    thresholds: Float[Array, " points"]


def genuine_pairs(labels: Any, people: Any) -> Bool[Array, "probes people"]:
    """Which entries of a table of scores compare a probe with its own person.

    Lists of names are compared by name, and so are `faces.labels` and `model.people`.
    """
    labels, people = (jnp.asarray(own) for own in comparable(labels, people))
    return (labels[:, None] == people) & (people != ABSENT)


def roc(scores: Float[ArrayLike, "*pairs"], genuine: Bool[ArrayLike, "*pairs"]) -> Roc:
    """The false and true accept rates as the threshold falls.

    >>> scores, genuine = np.array([4.0, 3.0, 2.0, 1.0]), np.array([True, False, True, False])
    >>> jf.metrics.roc(scores, genuine).true_accepts.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    scores, genuine = jnp.asarray(scores, float), jnp.asarray(genuine, bool)
    _check_shapes(scores, genuine)
    return checked(*_roc(scores.ravel(), genuine.ravel()))


@jax.jit
def _roc(scores: Array, genuine: Array) -> tuple[Roc, Faults]:
    lowered, is_genuine = jax.lax.sort((-scores, genuine), num_keys=1)
    last_tie = jnp.searchsorted(lowered, lowered, side="right") - 1
    is_impostor = ~is_genuine & (lowered != jnp.inf)
    counts = (jnp.cumsum(kind)[last_tie] for kind in (is_impostor, is_genuine))
    false_accepts, true_accepts = (jnp.pad(count / count[-1], (1, 0)) for count in counts)
    message = "The pairs are all genuine or all impostors. Include some of each."
    faults = merged(_score_faults(scores), {message: ~is_impostor.any() | ~genuine.any()})
    thresholds = jnp.pad(-lowered, (1, 0), constant_values=jnp.inf)
    return Roc(false_accepts, true_accepts, thresholds), faults


def det(
    scores: Float[ArrayLike, "*pairs"], genuine: Bool[ArrayLike, "*pairs"]
) -> tuple[Float[Array, " points"], Float[Array, " points"], Float[Array, " points"]]:
    """The false accept rates, false reject rates and thresholds."""
    curve = roc(scores, genuine)
    return curve.false_accepts, 1 - curve.true_accepts, curve.thresholds


def equal_error_rate(
    scores: Float[ArrayLike, "*pairs"], genuine: Bool[ArrayLike, "*pairs"]
) -> Float[Array, ""]:
    """Where the two error rates cross, on the straight line between neighbouring points.

    >>> scores, genuine = np.array([4.0, 3.0, 2.0, 1.0]), np.array([True, False, True, False])
    >>> float(jf.metrics.equal_error_rate(scores, genuine))
    0.5
    """
    accepts, rejects, _ = det(scores, genuine)
    return jnp.interp(0.0, accepts - rejects, accepts)


def true_accept_rate(
    scores: Float[ArrayLike, "*pairs"],
    genuine: Bool[ArrayLike, "*pairs"],
    false_accept_rate: Float[ArrayLike, ""] = 0.01,
) -> Float[Array, ""]:
    """The best true accept rate that keeps false accepts at or under the given rate.

    >>> scores, genuine = np.array([4.0, 3.0, 2.0, 1.0]), np.array([True, False, True, False])
    >>> float(jf.metrics.true_accept_rate(scores, genuine, 0.5))
    1.0
    """
    curve = roc(scores, genuine)
    return jnp.where(curve.false_accepts <= false_accept_rate, curve.true_accepts, 0).max()


def cmc(scores: Scores, labels: Labels, people: People) -> Float[Array, " people"]:
    """The share of probes whose person is within the best 1, 2, ... A tie counts against it.

    Probes of people who are not in the gallery are left out.

    >>> jf.metrics.cmc(np.array([[2.0, 1.0], [2.0, 1.0]]), ["Ada", "Bo"], ["Ada", "Bo"]).tolist()
    [0.5, 1.0]
    """
    ranks, _, known = _ranks(scores, labels, people)
    counts = jnp.zeros(jnp.shape(scores)[1]).at[ranks - 1].add(known)
    return counts.cumsum() / known.sum()


def open_set_identification_rate(
    scores: Scores, labels: Labels, people: People, false_accept_rate: Float[ArrayLike, ""] = 0.01
) -> Float[Array, ""]:
    """The share of gallery people's probes that are ranked first and accepted, at the threshold
    that accepts at most `false_accept_rate` of the strangers' probes."""
    ranks, best, known = _ranks(scores, labels, people)
    padding = jnp.asarray(comparable(labels, people)[0]) == ABSENT
    message = (
        "There are no strangers among the probes. Add some, labelled other than -1, or use cmc."
    )
    best = checked(jnp.where(padding, -jnp.inf, best), {message: (known | padding).all()})
    curve = roc(best, known)
    threshold = jnp.where(curve.false_accepts <= false_accept_rate, curve.thresholds, jnp.inf).min()
    return (known & (ranks == 1) & (best >= threshold)).sum() / known.sum()


def _ranks(scores: Scores, labels: Labels, people: People) -> tuple[Array, Array, Array]:
    """Each probe's rank of its own person, its best score, and whether it has a person."""
    scores, genuine = jnp.asarray(scores, float), genuine_pairs(labels, people)
    _check_shapes(scores, genuine)
    own = jnp.where(genuine, scores, -jnp.inf).max(1, keepdims=True)
    faults = {"No probe's person is in the gallery. Check the labels.": ~genuine.any()}
    found = (scores >= own).sum(1), scores.max(1), genuine.any(1)
    return checked(found, merged(_score_faults(scores), faults))


def confusion_matrix(
    labels: Labels, predictions: Int[ArrayLike, " probes"], people: Int[ArrayLike, " people"]
) -> Int[Array, "people people"]:
    """Counts with the true person in rows and the predicted one in columns, in `people`'s order.

    Add `jf.UNKNOWN` to `people` to count rejections.
    """
    require(np.shape(labels) == np.shape(predictions), "Pass one prediction for each label.")
    truth = genuine_pairs(labels, people)
    guess = jnp.asarray(predictions)[:, None] == jnp.asarray(people)
    counts = jnp.zeros((truth.shape[1],) * 2, int)
    return counts.at[truth.argmax(1), guess.argmax(1)].add(truth.any(1) & guess.any(1))


def _check_shapes(scores: Array, genuine: Array) -> None:
    require(
        scores.shape == genuine.shape and scores.size,
        f"Scores of shape {scores.shape} do not match pairs of shape {genuine.shape}. "
        "Pass a score for each probe and person.",
    )


def _score_faults(scores: Array) -> Faults:
    return {"Some scores are NaN. Remove those probes.": jnp.isnan(scores).any()}
