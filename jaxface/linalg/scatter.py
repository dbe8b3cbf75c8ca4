"""Scatter matrices, accumulated a chunk of rows at a time."""

import equinox as eqx
from jaxtyping import Array, Float, Inexact

from jaxface.data.classes import Classes
from jaxface.linalg.arrays import adjoint, gram, matmul
from jaxface.runtime.chunks import sum_chunks

CHUNK_ROWS = 1536  # enough for a product to run at full speed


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

    def residual_scatter(chunk: tuple[Array, Array], counted: Array) -> Array:
        own, index = chunk
        return gram(adjoint((own - means[index]) * (counted & (index >= 0))[:, None]))

    within = sum_chunks(residual_scatter, (rows, classes.index), CHUNK_ROWS)
    centred = (means - (classes.priors[:, None] * means).sum(0)) * (classes.counts > 0)[:, None]
    return Scatter(within / classes.num_rows, centred, classes.priors)
