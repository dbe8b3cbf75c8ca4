"""Fisher's discriminant, in its Hermitian form."""

from typing import Any, Literal, get_args

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from jaxface.linalg.arrays import adjoint, frobenius_norm, matmul, safe_power, unit_length
from jaxface.linalg.derivatives import cholesky, eigen_axes, resolution, triangular_inverse
from jaxface.linalg.spans import Directions, ScatterSpan, Span
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import Scale, as_number
from jaxface.subspaces.base import Projection, Subspace, fit_projection

Scaling = Literal["whiten", "unit", "schur"]


class FisherLDA(Subspace):
    """The solutions of Sb w = λ (Sw + ridge) w, largest λ first, after an optional PCA.

    This is Eq. 12 of the GLU-LDA paper, which holds for complex vectors as for real ones.

    Attributes:
        components: How many principal components to keep first. An integer is a count. A float
            is a share of N - C, but never under C - 1: `1.0` is classic Fisherfaces.
        ridge: In units of the mean eigenvalue of St.
        scaling: `"whiten"` gives Wᴴ(Sw + ridge)W = I; `"unit"` gives directions of length one;
            `"schur"` gives the lengths that an unsymmetric eigensolver leaves, as in OpenCV.
    """

    components: int | float | None = eqx.field(static=True, default=None)
    ridge: Float[Array, ""] | None = eqx.field(converter=as_number, default=None)
    scaling: Scaling = eqx.field(static=True, default="whiten")

    def __check_init__(self) -> None:
        require(self.scaling in get_args(Scaling), f"scaling must be in {get_args(Scaling)}.")
        require(self.components is None or self.components > 0, "components must be positive.")

    def directions(self, span: Span) -> Directions:
        basis = self._basis(span)
        scatter = span.scatter(basis)
        axes = fisher_axes(scatter.within, scatter.between, span.shift(self.ridge))
        axes = axes[:, : max(len(span.classes) - 1, 1)]
        if self.scaling != "whiten":
            axes = unit_length(axes, axis=0)
        if self.scaling == "schur":  # each axis adds a step of length one to the span before it
            overlaps = matmul(adjoint(axes), axes) + jnp.diag((axes == 0).all(0))
            axes /= cholesky(overlaps).diagonal()
        return matmul(basis, axes)

    def most_directions(self, num_rows: int, num_classes: int) -> int:
        count = self.components if isinstance(self.components, int) else num_classes
        return min(count, super().most_directions(num_rows, num_classes))

    def _basis(self, span: Span) -> Directions:
        if self.components is None:
            return span.discriminants(self.ridge)
        principal = self._principal(span, self.components)
        reduced = ScatterSpan(span.classes, span.dimension, span.magnitude, span.scatter(principal))
        # The ridge keeps its unit from before the PCA.
        ratio = span.total_variance() * safe_power(reduced.total_variance(), -1.0)
        ridge = None if self.ridge is None else self.ridge * ratio
        return matmul(principal, reduced.discriminants(ridge))

    @staticmethod
    def _principal(span: Span, components: float) -> Directions:
        if isinstance(components, int):
            return span.principal(components)
        classes = span.classes
        principal = span.principal(max(int(components * len(classes.index)), len(classes)))
        wanted = jnp.floor(components * (classes.num_rows - classes.num_filled))
        wanted = jnp.maximum(wanted, classes.num_filled - 1)
        return principal * (jnp.arange(principal.shape[1]) < wanted)


def fisher_axes(
    within: Inexact[Array, "k k"], between: Inexact[Array, "k k"], shift: Array | float = 0.0
) -> Inexact[Array, "k k"]:
    """Whiten `within` + shift · I, then diagonalise `between`."""
    # A direction with no within-class scatter is the best kind, but cannot be whitened. Adding a
    # trace of `between` bounds its length, and turns no axis.
    within = within + 4 * resolution(within) * between
    floor = resolution(within) * frobenius_norm(within)
    shifted = within + jnp.maximum(shift, floor) * jnp.eye(len(within))
    whitening = adjoint(triangular_inverse(cholesky(shifted)))
    return matmul(whitening, eigen_axes(matmul(adjoint(whitening), matmul(between, whitening))))


def fisher_lda(
    vectors: Inexact[ArrayLike, "rows dimension"],
    labels: Any,
    *,
    components: int | float | None = None,
    ridge: Scale | None = None,
    num_features: int | None = None,
    num_classes: int | None = None,
) -> Projection:
    """Fit `FisherLDA` to real or complex row vectors.

    >>> jf.fisher_lda(np.eye(6), [0, 0, 1, 1, 2, 2], ridge=0.1)(np.eye(6)).shape
    (6, 2)
    """
    subspace = FisherLDA(components, ridge, num_features=num_features)
    return fit_projection(subspace, vectors, labels, num_classes)
