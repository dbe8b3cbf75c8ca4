"""Thresholds for a stated false-accept rate, from people that a fit has not seen.

Training images are no guide: a null space sends each person's to a single point. So thresholds
come from the distances between strangers and gallery people, taken a pair at a time.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.data.classes import ABSENT, Classes
from jaxface.matching.distances import ranking_table, true_distances
from jaxface.pipeline.description import Description, copy_rows
from jaxface.pipeline.matching import Codes, as_distances, match_table, person_table
from jaxface.pipeline.method import Method
from jaxface.pipeline.trial import prepare

RATES = np.geomspace(1e-10, 1, 81)
LEAST_PEOPLE = 4  # two to fit to, and two to be strangers to each other
FOLDS, FOLD_IMAGES, FOLD_PAIRS = 5, 2000, 2**19  # large sets give enough pairs from fewer folds
TAIL = 30  # the nearest pairs are too few to count rates from, so a power law is fitted to them
Thresholds = Float[Array, "2 rates"]
Distances = Float[Array, "2 strangers people"]


def threshold_at(thresholds: Thresholds, rate: Float[Array, ""]) -> Float[Array, " 2"]:
    """The distance within which a stranger comes to one given person with probability `rate`."""
    return jax.vmap(lambda row: jnp.interp(jnp.log(rate), np.log(RATES), row))(thresholds)


def cross_validated_thresholds(
    method: Method, described: Description, codes: Codes, classes: Classes
) -> Thresholds:
    """Fit again with each fifth of the people held out. `codes` are the full fit's gallery."""
    count, symmetry = len(classes.index), method.symmetry
    groups = min(FOLDS, len(classes) // 2)
    most = min(count, 2 * -(-count // groups), max(FOLD_PAIRS // len(classes), 64))
    everyone, versions = jnp.arange(count), len(symmetry.gallery_copies)
    prepared = prepare(method, described, symmetry.copies, everyone)
    group = classes.index % jnp.clip(classes.num_filled // 2, 1, groups)
    # A fold with too many strangers takes them evenly from the whole set.
    priority = jnp.argsort(everyone * 0.618034 % 1)

    def fold(number: Array) -> Distances:
        held = group == number
        refitted, _ = prepared.codes(method, everyone, classes.keeping(~held))
        places = jnp.nonzero(held[priority], size=most, fill_value=ABSENT)[0]
        strangers = refitted[copy_rows(priority[places], (None,), symmetry.copies)]
        own = jnp.where(places == ABSENT, ABSENT, classes.index[priority[places]])
        gallery = refitted[copy_rows(everyone, symmetry.gallery_copies, symmetry.copies)]
        enrolled = held.repeat(versions)
        found = impostor_distances(
            method, strangers, own, gallery, classes.repeated(versions), enrolled
        )
        return _as_in_full_fit(method, found, gallery * ~enrolled[:, None], codes)

    found = jax.lax.map(fold, jnp.arange(min(groups, -(-FOLD_IMAGES // count))))
    return thresholds_from(found.swapaxes(0, 1))


def _as_in_full_fit(method: Method, distances: Distances, fold: Codes, full: Codes) -> Distances:
    """Fewer people give a smaller subspace, in which strangers come nearer."""
    if "cosine" not in method.metric:
        return distances * _reach(method, full) / _reach(method, fold)
    # Were codes spread evenly, tan² of an angle would grow as the number of features does. They
    # are not, and its square root fits real faces better.
    growth = jnp.sqrt(full.any(0).sum() / fold.any(0).sum())
    cosines = jnp.maximum(1 - distances, -1)
    narrowed = cosines / jnp.sqrt(cosines**2 + growth * (1 - cosines**2))
    return jnp.where(distances < 2, 1 - narrowed, distances)


def _reach(method: Method, codes: Codes) -> Float[Array, ""]:
    """The mean distance from the origin of the codes that are not zero."""
    table = ranking_table(codes, jnp.zeros_like(codes[:1]), method.metric)
    return jnp.mean(true_distances(table[:, 0], method.metric), where=codes.any(1))


def impostor_distances(
    method: Method, strangers: Codes, own: Array, gallery: Codes, classes: Classes, enrolled: Array
) -> Distances:
    """From each stranger to each other person's trained rows, and to their enrolled rows.

    `own` is each stranger's class. Pairs that do not count are infinitely far.
    """
    others = jnp.where(classes.index == own[:, None], ABSENT, classes.index)
    table = as_distances(method, match_table(method, strangers, gallery, others))
    table = jnp.where(own[:, None] == ABSENT, jnp.inf, table)
    return jnp.stack([person_table(table, classes.keeping(kind)) for kind in (~enrolled, enrolled)])


def thresholds_from(distances: Float[Array, "2 ..."]) -> Thresholds:
    """Quantiles at `RATES`, of the finite distances."""

    def quantiles(values: Array) -> Array:
        count = jnp.isfinite(values).sum()
        nearest = jnp.maximum(jnp.sort(values), 1e-30)
        tail = jnp.clip(count // 10, 1, TAIL)
        # 1/κ in P(distance < t) ∝ t^κ, from the tail's median: one person filed under two names
        # would swamp a mean.
        inverse_power = jnp.log(nearest[tail] / nearest[tail // 2]) / np.log(2)
        ranks = RATES * count
        extrapolated = nearest[tail] * (ranks / (tail + 1)) ** inverse_power
        counted = nearest[jnp.clip(ranks.astype(int) - 1, 0, count - 1)]
        return jnp.where(ranks < tail + 1, extrapolated, counted)

    # If the folds could not be fitted, there is no evidence on which to accept anyone.
    return jnp.nan_to_num(jax.vmap(quantiles)(distances.reshape(2, -1)), posinf=0)
