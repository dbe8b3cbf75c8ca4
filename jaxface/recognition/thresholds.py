"""Thresholds for a stated false-accept rate, from people that a fit has not seen.

Training images are no guide: a null space sends each person's to a single point. So thresholds
come from the distances between strangers and gallery people, taken a pair at a time.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.data.classes import ABSENT, Classes, classes_of
from jaxface.data.faces import Faces
from jaxface.features.symmetry import copy_rows
from jaxface.matching.base import Codes, Matcher
from jaxface.matching.combined import matcher_of
from jaxface.matching.distances import ranking_table, true_distances
from jaxface.pipeline.cache import FeatureCache
from jaxface.pipeline.method import Method
from jaxface.pipeline.projector import fit_projectors
from jaxface.recognition.model import Model
from jaxface.runtime.checks import is_traced, require

RATES = np.geomspace(1e-10, 1, 81)
LEAST_PEOPLE = 4  # two to fit to, and two to be strangers to each other
FOLDS, FOLD_IMAGES, FOLD_PAIRS = 5, 2000, 2**19  # large sets give enough pairs from fewer folds
TAIL = 30  # the nearest pairs are too few to count rates from, so a power law is fitted to them
Thresholds = Float[Array, "2 rates"]
Distances = Float[Array, "2 strangers people"]


def limits_for(model: Model, rate: Any, people: Any) -> Float[Any, " 2"]:
    """The least score to accept, for trained and for enrolled rows."""
    if rate is None:
        return np.full(2, -np.inf, np.float32)
    require(
        model.thresholds is not None,
        f"The model has no thresholds, as it was fitted to under {LEAST_PEOPLE} people or with "
        "calibrate=False. Use jf.calibrate with some strangers, or rank without rejecting: "
        "--closed-set (false_accept_rate=None).",
    )
    require(
        is_traced(rate) or RATES[0] <= rate < 1,
        f"The false-accept rate is {rate}. Pass a fraction such as 0.01, from 1e-10 to under 1.",
    )
    xp: Any = jnp if is_traced((model.thresholds, rate, people)) else np
    # A stranger has one chance for each person, so each must be that much smaller.
    each = xp.log(-xp.expm1(xp.log1p(-rate) / people))
    rows = xp.asarray(model.thresholds)
    return -xp.stack([xp.interp(each, np.log(RATES), row) for row in rows]).astype(rows.dtype)


def cross_validated_thresholds(
    model: Model, faces: Faces, cache: FeatureCache
) -> Thresholds | None:
    """Fit again with each fifth of the people held out."""
    if faces.num_people < LEAST_PEOPLE:
        return None
    rows = cache.rows(model.method, np.arange(len(faces)), by_band=False)
    arguments = (
        model.method,
        rows,
        model.gallery.codes,
        classes_of(faces.labels, faces.num_people),
    )
    return _cross_validated(*jax.lax.stop_gradient(arguments))


@jax.jit
def _cross_validated(method: Method, rows: Any, codes: Codes, classes: Classes) -> Thresholds:
    count, symmetry = len(classes.index), method.symmetry
    groups = min(FOLDS, len(classes) // 2)
    most = min(count, 2 * -(-count // groups), max(FOLD_PAIRS // len(classes), 64))
    everyone, versions = jnp.arange(count), len(symmetry.gallery_copies)
    group = classes.index % jnp.clip(classes.num_filled // 2, 1, groups)
    # A fold with too many strangers takes them evenly from the whole set.
    priority = jnp.argsort(everyone * 0.618034 % 1)

    def fold(number: Array) -> Distances:
        held = group == number
        projectors, refitted, _ = fit_projectors(method, rows, everyone, classes.keeping(~held))
        matcher = matcher_of([own.matcher for own in projectors], symmetry.combine)
        places = jnp.nonzero(held[priority], size=most, fill_value=ABSENT)[0]
        strangers = refitted[copy_rows(priority[places], (None,), symmetry.copies)]
        own = jnp.where(places == ABSENT, ABSENT, classes.index[priority[places]])
        gallery = refitted[copy_rows(everyone, symmetry.gallery_copies, symmetry.copies)]
        enrolled = held.repeat(versions)
        found = impostor_distances(
            matcher, strangers, own, gallery, classes.repeated(versions), enrolled
        )
        return _as_in_full_fit(method, found, gallery * ~enrolled[:, None], codes)

    found = jax.lax.map(fold, jnp.arange(min(groups, -(-FOLD_IMAGES // count))))
    return thresholds_from(found.swapaxes(0, 1))


def _as_in_full_fit(method: Method, distances: Distances, fold: Codes, full: Codes) -> Distances:
    """Fewer people give a smaller subspace, in which strangers come nearer."""
    if method.matcher is not None or method.subspace is None or method.subspace.has_remainder:
        return distances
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
    matcher: Matcher,
    strangers: Codes,
    own: Array,
    gallery: Codes,
    classes: Classes,
    enrolled: Array,
) -> Distances:
    """From each stranger to each other person's trained rows, and to their enrolled rows.

    `own` is each stranger's class. Pairs that do not count are infinitely far.
    """
    kinds = (classes.keeping(kind) for kind in (~enrolled, enrolled))
    tables = -jnp.stack([matcher.person_scores(strangers, gallery, kind) for kind in kinds])
    counted = (own[:, None] != ABSENT) & (own[:, None] != jnp.arange(len(classes)))
    return jnp.where(counted, tables, jnp.inf)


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
