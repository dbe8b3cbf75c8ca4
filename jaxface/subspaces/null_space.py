"""Null-space LDA: the directions in which each person's training images coincide."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxface.linalg.arrays import matmul
from jaxface.linalg.derivatives import eigen_axes
from jaxface.linalg.spans import Directions, Span
from jaxface.runtime.checks import Faults
from jaxface.runtime.leaves import Scale, as_number
from jaxface.subspaces.base import Projection, Subspace, fit_projection


class NullSpaceLDA(Subspace):
    """The null space of Sw within the range of St, turned to the eigenvectors Ψ of Sb there.

    These are steps 1 to 3 of the GLU-LDA paper, and section 2 of the symmetry paper. The first two
    steps, Y and Q, are one linear solve here: see `Span.discriminants`.

    Attributes:
        whiten: W = Y Q Ψ Gb^(-whiten/2). `True` is GLU-LDA's scaling, `False` is orthonormal,
            and a number gives something between.
        ridge: Relaxes "null" to "small", in units of the mean eigenvalue of St. `None` is exact.
    """

    whiten: float = eqx.field(static=True, converter=float, default=False)
    ridge: Float[Array, ""] | None = eqx.field(converter=as_number, default=None)

    def directions(self, span: Span) -> Directions:
        basis = span.discriminants(self.ridge)
        return matmul(basis, eigen_axes(span.scatter(basis).between, -self.whiten / 2))

    def faults(self, span: Span) -> Faults:
        exact = True if self.ridge is None else self.ridge <= 0
        message = (
            f"There are too many training images for {span.dimension} features, so the "
            "within-class scatter has no null space that can separate everyone. Use the "
            "ridge-lda method or a ridge, larger images, or fewer training images."
        )
        too_many = span.classes.num_rows - 1 > span.dimension
        return {**super().faults(span), message: exact & too_many}


def null_space_lda(
    vectors: Inexact[ArrayLike, "rows dimension"],
    labels: Any,
    *,
    whiten: float = False,
    ridge: Scale | None = None,
    num_features: int | None = None,
    num_classes: int | None = None,
) -> Projection:
    """Fit `NullSpaceLDA` to real or complex row vectors.

    >>> codes = jf.null_space_lda(np.eye(4), ["a", "a", "b", "b"])(np.eye(4))
    >>> np.asarray(codes).round(3).ravel().tolist()
    [0.5, 0.5, -0.5, -0.5]
    """
    subspace = NullSpaceLDA(whiten, ridge, num_features=num_features)
    return fit_projection(subspace, vectors, labels, num_classes)
