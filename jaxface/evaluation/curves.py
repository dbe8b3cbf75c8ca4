"""The usual measure: each probe's prediction, and whether fewer features would get it right."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxface.data.classes import ABSENT
from jaxface.evaluation.engine import Measure, ProbeBlock
from jaxface.linalg.arrays import squared
from jaxface.matching.base import Codes, Distance
from jaxface.matching.combined import Combined, combine, separate
from jaxface.matching.distances import pair_sums, ranking_distances, true_distances
from jaxface.pipeline.sizes import Widths


class Accuracy(Measure):
    """Gives each probe's predicted label, and its hits at all but the last of `feature_counts`.

    Attributes:
        steps: The features that each point of the curve adds, padded with -1. Their count is a
            value and not a shape, so that one program serves any number of people.
    """

    points: int = eqx.field(static=True)
    steps: Int[Any, "points width"] | None = None

    def for_codes(self, widths: Widths) -> "Accuracy":
        counts = feature_counts(widths, self.points)[:-1]
        if not counts:
            return self
        shape = min(self.points - 1, widths.room), math.ceil(widths.room / (self.points - 1))
        steps = np.full(shape, ABSENT, np.int32)
        for row, start, end in zip(steps, (0, *counts), counts, strict=False):
            row[: end - start] = np.arange(start, end)
        return Accuracy(self.points, steps)

    def __call__(
        self, block: ProbeBlock
    ) -> tuple[Int[Array, " probes"], Bool[Array, "probes points"]]:
        predictions = jnp.where(block.truth == ABSENT, ABSENT, block.people[block.scores.argmax(1)])
        if self.steps is None:
            return predictions, jnp.zeros((len(predictions), 0), bool)
        return predictions, _hits_by_features(block, self.steps)


def feature_counts(widths: Widths, points: int) -> tuple[int, ...]:
    """At most `points` counts: evenly spaced over the ordered features, and ending with all."""
    ordered = widths.directions
    points -= widths.total > ordered
    if not (points and ordered):
        return (widths.total,)
    step = math.ceil(ordered / points)
    return tuple(dict.fromkeys([*range(step, ordered, step), ordered, widths.total]))


def _hits_by_features(block: ProbeBlock, steps: Any) -> Bool[Array, "probes points"]:
    """Whether each probe's own person is strictly nearest, as the features are added in steps.

    A distance is a sum over features, so the whole curve costs little more than one table.
    """
    matcher, present = block.matcher, block.classes.present
    distances: Any = matcher.matchers if isinstance(matcher, Combined) else (matcher,)
    assert isinstance(distances[0], Distance), "only distances have ordered features"
    metric, genuine = distances[0].metric, block.truth[:, None] == block.labels

    def in_steps(codes: Codes) -> list[tuple[Array, Array]]:
        """Each projector's features a step at a time, with the squared length so far."""
        shares = separate(codes, len(distances))
        stepped = [(own[:, steps] * (steps != ABSENT)).swapaxes(0, 1) for own in shares]
        return [(own, squared(own).sum(2).cumsum(0)) for own in stepped]

    def add_step(sums: list[Array], step: tuple[list, list]) -> tuple[list[Array], Array]:
        sums, tables = list(sums), []
        for own, ((probe, probe_norm), (known, known_norm)) in enumerate(zip(*step, strict=True)):
            sums[own] += pair_sums(probe, known, metric)
            tables.append(ranking_distances(sums[own], probe_norm, known_norm, metric))
        table = tables[0]
        if isinstance(matcher, Combined):
            table = -combine(
                [-true_distances(own, metric) for own in tables], present, matcher.rule
            )
        own, others = (
            jnp.where(kind, table, jnp.inf).min(1) for kind in (genuine, present & ~genuine)
        )
        return sums, own < others

    start = [jnp.zeros(genuine.shape, block.probes.real.dtype) for _ in distances]
    return jax.lax.scan(add_step, start, (in_steps(block.probes), in_steps(block.gallery)))[1].T
