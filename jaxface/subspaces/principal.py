"""Principal component analysis."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Inexact

from jaxface.linalg.spans import Directions, Span
from jaxface.runtime.checks import Faults, require
from jaxface.subspaces.base import Projection, Subspace, fit_projection


class PCA(Subspace):
    """The leading eigenvectors of St. It ignores the labels.

    Attributes:
        share: Keep at most this share of N axes.
    """

    share: float = eqx.field(static=True, default=1.0)

    def __check_init__(self) -> None:
        require(0 < self.share <= 1, "share must be a fraction. For a count, use num_features.")

    def directions(self, span: Span) -> Directions:
        most = math.ceil(self.share * len(span.classes.index))
        axes = span.principal(min(most, self.num_features or most))
        return axes * (jnp.arange(axes.shape[1]) < self.share * span.classes.num_rows)

    def most_directions(self, num_rows: int, num_classes: int) -> int:
        return min(math.ceil(self.share * num_rows), max(num_rows - 1, 1))

    def faults(self, span: Span) -> Faults:
        return {}  # one class is enough


def pca(
    vectors: Inexact[ArrayLike, "rows dimension"], *, num_features: int | None = None
) -> Projection:
    """Fit `PCA` to real or complex row vectors.

    >>> jf.pca(np.diag([3.0, 2, 1]), num_features=2).basis.shape
    (3, 2)
    """
    return fit_projection(
        PCA(num_features=num_features), vectors, np.zeros(np.shape(vectors)[:1], int)
    )
