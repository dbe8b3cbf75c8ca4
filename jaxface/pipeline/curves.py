"""Accuracy by number of features, for the price of one distance table."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxface.linalg.arrays import squared
from jaxface.matching.distances import Table, pair_sums, ranking_distances
from jaxface.pipeline.matching import Codes, Labels, combine, separate
from jaxface.pipeline.method import Method


def feature_counts(num_features: int, points: int) -> Int[np.ndarray, " points"]:
    """At most `points` evenly spaced counts, ending with all features."""
    step = -(-num_features // points)
    return np.minimum(np.arange(step, num_features + step, step), num_features)


def hits_by_features(
    method: Method,
    probes: Codes,
    truth: Int[Array, " probes"],
    gallery: Codes,
    labels: Labels,
    counts: Int[np.ndarray, " points"],  # multiples of the first
) -> Bool[Array, "probes points"]:
    """Whether each probe's own person is strictly nearest, on the first `counts` features."""
    genuine = truth[:, None] == labels

    def in_steps(codes: Codes) -> list[tuple[Array, Array]]:
        """Each projector's features a step at a time, with the squared length so far."""
        used = [own[:, : counts[-1]] for own in separate(method, codes)]
        steps = [own.reshape(len(own), len(counts), -1).swapaxes(0, 1) for own in used]
        return [(own, squared(own).sum(2).cumsum(0)) for own in steps]

    def add_step(sums: list[Array], step: tuple[list, list]) -> tuple[list[Array], Array]:
        sums, tables = list(sums), []
        for own, ((probe, probe_size), (known, known_size)) in enumerate(zip(*step, strict=True)):
            sums[own] += pair_sums(probe, known, method.metric)
            tables.append(ranking_distances(sums[own], probe_size, known_size, method.metric))
        return sums, _is_nearest(combine(method, tables, labels), genuine)

    start = [jnp.zeros(genuine.shape, probes.real.dtype) for _ in separate(method, probes)]
    return jax.lax.scan(add_step, start, (in_steps(probes), in_steps(gallery)))[1].T


def _is_nearest(table: Table, marked: Bool[Array, "probes gallery"]) -> Bool[Array, " probes"]:
    """Whether a row's least value is marked; an unmarked one wins a tie.

    The mark rides in each value's last bit, so that one pass finds both.
    """
    limits, integer = jnp.finfo(table.dtype), f"int{8 * table.dtype.itemsize}"
    bits = jnp.clip(table, limits.tiny, limits.max).view(integer)
    return ((bits & ~1) | marked).view(table.dtype).min(1).view(integer) & 1 == 1
