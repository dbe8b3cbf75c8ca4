"""Matching histograms."""

import jax.numpy as jnp

from jaxface.matching.base import Codes, Matcher, Scores
from jaxface.matching.distances import CHUNK_PAIRS
from jaxface.runtime.chunks import map_chunks


class ChiSquare(Matcher):
    """Minus the distance 2 Σ (a - b)² / (|a| + |b|), over the bins that either code fills.

    >>> jf.ChiSquare().scores(jnp.array([[1.0, 0.0]]), jnp.array([[0.0, 1.0]])).tolist()
    [[-4.0]]
    """

    def scores(self, probes: Codes, gallery: Codes) -> Scores:
        def rows(chunk: Codes) -> Scores:
            totals = jnp.abs(chunk[:, None]) + jnp.abs(gallery)
            gaps = jnp.abs(chunk[:, None] - gallery)
            return -2 * (gaps**2 / jnp.where(totals > 0, totals, 1)).sum(-1)

        return map_chunks(rows, probes, max(1, CHUNK_PAIRS // gallery.size))
