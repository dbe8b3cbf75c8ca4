"""Accuracy by number of features, for the price of one distance table."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxface.core.arrays import squared
from jaxface.core.distances import pair_sums, ranking_distances
from jaxface.parts.method import Method
from jaxface.pipeline.matching import Codes, Labels, combine, separate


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
    own_only, others_only = jnp.where(genuine, 0, jnp.inf), jnp.where(genuine, jnp.inf, 0)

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
        table = combine(method, tables, labels)
        return sums, (table + own_only).min(1) < (table + others_only).min(1)

    start = [jnp.zeros(genuine.shape, probes.real.dtype) for _ in separate(method, probes)]
    return jax.lax.scan(add_step, start, (in_steps(probes), in_steps(gallery)))[1].T
