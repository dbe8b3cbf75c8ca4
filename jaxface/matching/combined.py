"""Matching with two projectors at once, as the symmetry paper's second strategy does."""

from collections.abc import Sequence
from typing import Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxface.matching.base import Codes, Matcher, Scores

Rule = Literal["mean", "min"]


class Combined(Matcher):
    """Each projector's matcher on its own share of `interleave`d codes, joined by `combine`."""

    matchers: tuple[Matcher, ...]
    rule: Rule = eqx.field(static=True)

    def scores(self, probes: Codes, gallery: Codes) -> Scores:
        return self.row_scores(probes, gallery, jnp.ones(len(gallery), bool))

    def row_scores(self, probes: Codes, gallery: Codes, present: Bool[Array, " rows"]) -> Scores:
        count = len(self.matchers)
        shares = zip(self.matchers, separate(probes, count), separate(gallery, count), strict=True)
        return combine([own.scores(*pair) for own, *pair in shares], present, self.rule)


def matcher_of(matchers: Sequence[Matcher], rule: Rule) -> Matcher:
    return matchers[0] if len(matchers) == 1 else Combined(tuple(matchers), rule)


def interleave(codes: Sequence[Codes]) -> Codes:
    """Join several projectors' codes so that the most useful features still come first."""
    return jnp.stack(codes, -1).reshape(len(codes[0]), -1)


def separate(codes: Codes, count: int) -> list[Codes]:
    return [codes[:, first::count] for first in range(count)]


def combine(tables: Sequence[Scores], present: Bool[Array, " rows"], rule: Rule) -> Scores:
    """Scale each probe's distances to 0-1 in each table, and take their mean or their minimum.

    This is the rule of Marcialis and Roli, which section 3.2 of the symmetry paper cites. It makes
    every probe's best match perfect, so the result goes back to the tables' mean range: that keeps
    the order, and gives scores that a threshold can judge.
    """
    distances = -jnp.stack(tables)
    low = distances.min(2, keepdims=True, where=present, initial=jnp.inf)
    spread = distances.max(2, keepdims=True, where=present, initial=-jnp.inf) - low
    scaled = (distances - low) / jnp.where(spread > 0, spread, 1)
    merged = scaled.mean(0) if rule == "mean" else scaled.min(0)
    return jnp.where(present, -(low.mean(0) + merged * spread.mean(0)), -jnp.inf)
