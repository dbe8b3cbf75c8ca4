"""Principal component analysis."""

import numpy as np
from jaxtyping import ArrayLike, Inexact

from jaxface.checks import Faults
from jaxface.core.spans import Directions, Span
from jaxface.subspaces.base import Projection, Subspace, fit_projection


class PCA(Subspace):
    """The leading eigenvectors of St. It ignores the labels."""

    def directions(self, span: Span) -> Directions:
        return span.principal(self.num_features or len(span.classes.index))

    def faults(self, span: Span) -> Faults:
        return {}


def pca(
    vectors: Inexact[ArrayLike, "rows dimension"], *, num_features: int | None = None
) -> Projection:
    """Fit `PCA` to real or complex row vectors."""
    return fit_projection(
        PCA(num_features=num_features), vectors, np.zeros(np.shape(vectors)[:1], int)
    )
