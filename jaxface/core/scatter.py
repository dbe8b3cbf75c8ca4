"""Scatter matrices, accumulated a chunk of rows at a time."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxface.core.arrays import adjoint, gram, matmul
from jaxface.core.classes import Classes

CHUNK_ROWS = 2048


class Scatter(eqx.Module):
    """Second-order statistics of row vectors, as XᴴX: the conjugate of the papers' Σ x xᴴ."""

    within: Inexact[Array, "k k"]
    means: Inexact[Array, "classes k"]  # less the mean of all rows
    priors: Float[Array, " classes"]

    @property
    def between(self) -> Inexact[Array, "k k"]:
        return matmul(adjoint(self.means) * self.priors, self.means)

    @property
    def total(self) -> Inexact[Array, "k k"]:
        return self.within + self.between

    def along(self, directions: Inexact[Array, "k m"]) -> "Scatter":
        """The statistics of the rows once they are multiplied by `directions`."""
        within = matmul(adjoint(directions), matmul(self.within, directions))
        return Scatter(within, matmul(self.means, directions), self.priors)


def scatter_of(rows: Inexact[Array, "rows k"], classes: Classes) -> Scatter:
    """Sw comes from residuals, not from St - Sb, so it stays accurate where it is nearly zero."""
    means = classes.class_means(rows)
    steps = -(-len(rows) // CHUNK_ROWS)
    size = -(-len(rows) // steps)

    def add_chunk(step: Array | int, total: Array | float) -> Array:
        start = jnp.minimum(step * size, len(rows) - size)
        chunk, index = (jax.lax.dynamic_slice_in_dim(a, start, size) for a in (rows, classes.index))
        counted = (index >= 0) & (start + jnp.arange(size) >= step * size)
        return total + gram(adjoint((chunk - means[index]) * counted[:, None]))

    empty = jnp.zeros((rows.shape[1],) * 2, rows.dtype)
    within = add_chunk(0, 0.0) if steps == 1 else jax.lax.fori_loop(0, steps, add_chunk, empty)
    centred = (means - matmul(classes.priors, means)) * (classes.counts > 0)[:, None]
    return Scatter(within / classes.num_rows, centred, classes.priors)
