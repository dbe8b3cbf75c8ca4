"""The span of a centred training set, which is all that a subspace solver sees.

A *direction* is a column that turns a vector into one feature. `GramSpan` writes directions as
weights on the training rows, and so forms no DxD matrix. `ScatterSpan` writes them as vectors,
and forms no NxN matrix. Solvers work with either, and are written once.
"""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact

from jaxface.data.classes import Classes
from jaxface.linalg.arrays import adjoint, matmul, safe_power
from jaxface.linalg.derivatives import (
    Square,
    cholesky,
    eigen_axes,
    resolution,
    solve_semidefinite,
    triangular_inverse,
)
from jaxface.linalg.scatter import Scatter, scatter_of

Directions = Inexact[Array, "size _directions"]


def centred_products(
    products: Inexact[Array, "rows training"],
    means: Inexact[Array, " training"],
    shares: Float[Array, " training"],
) -> Inexact[Array, "rows training"]:
    """⟨x - m, t - m⟩ from ⟨x, t⟩, for training rows t with mean m. `means` holds ⟨m, t⟩."""
    shifted = products - means
    return (shifted - (shifted * shares).sum(1, keepdims=True)) * (shares > 0)


def squeezed(
    rows: Inexact[Array, "rows k"], classes: Classes, between: Float[Array, ""]
) -> Inexact[Array, "rows k"]:
    """Centred rows with their class means drawn in, so that their scatter is Sw + between · Sb."""
    kept = safe_power(between, 0.5)
    return (1 - kept) * classes.deviations(rows) + kept * rows * classes.present[:, None]


class Span(eqx.Module):
    """What a `Subspace` may ask of its training set. `span.classes` holds the labels."""

    classes: Classes
    dimension: float = eqx.field(static=True)  # of the vectors; infinite under a kernel
    magnitude: Float[Array, ""]  # the scatter that rounding is relative to

    @abc.abstractmethod
    def total_variance(self) -> Float[Array, ""]:
        """The trace of St."""

    @abc.abstractmethod
    def principal(self, count: int) -> Directions:
        """At most `count` leading eigenvectors of St; zero beyond its rank."""

    @abc.abstractmethod
    def class_means(self) -> Directions:
        """Each class's mean less the mean of all rows."""

    @abc.abstractmethod
    def solve(self, directions: Directions, ridge: Float[Array, ""] | None) -> Directions:
        """(St + ridge · `typical_variance` · I)⁻¹ directions."""

    @abc.abstractmethod
    def inner(self, directions: Directions) -> Inexact[Array, "directions directions"]:
        """The inner products of the directions with each other."""

    @abc.abstractmethod
    def scatter(self, directions: Directions) -> Scatter:
        """The statistics of the training rows along the directions."""

    @abc.abstractmethod
    def within_part(self, ridge: Float[Array, ""], between: Float[Array, ""]) -> Square:
        """The T for which x - x T keeps what lies outside the range of Sw.

        More exactly, (I - T)(I - T)ᴴ = λ(Sw + between · Sb + λ)⁻¹, with λ = `shift(ridge)`. A
        `GramSpan` writes T as a map from products with the training rows to weights on them.
        """

    def typical_variance(self) -> Float[Array, ""]:
        """The mean eigenvalue of St over min(N, D) axes: the unit of every ridge."""
        return self.total_variance() / jnp.minimum(self.classes.num_rows, self.dimension)

    def shift(self, ridge: Float[Array, ""] | None) -> Float[Array, ""] | float:
        return 0.0 if ridge is None else ridge * self.typical_variance()

    def is_flat(self) -> Bool[Array, ""]:
        """Whether the rows are all the same, up to rounding."""
        return self.total_variance() <= resolution(self.magnitude) * self.magnitude

    def orthonormal(self, directions: Directions) -> Directions:
        """An orthonormal basis for as many directions as there are classes, less one."""
        axes = eigen_axes(self.inner(directions), -0.5)
        return matmul(directions, axes[:, : max(len(self.classes) - 1, 1)])

    def discriminants(self, ridge: Float[Array, ""] | None) -> Directions:
        """An orthonormal basis of St⁻¹ times the class means.

        This holds every Fisher direction. When the rows are independent it is the null space of
        Sw within the range of St, because it sends all rows of a class to the same point.
        """
        return self.orthonormal(self.solve(self.class_means(), ridge))


class GramSpan(Span):
    gram: Inexact[Array, "rows rows"]  # centred, and zero for absent rows

    def __init__(self, gram: Inexact[Array, "rows rows"], classes: Classes, dimension: float):
        centred = centred_products(gram, classes.mean(gram), classes.shares)
        self.gram = centred * classes.present[:, None]
        self.magnitude = (gram.diagonal().real * classes.shares).sum()
        self.classes, self.dimension = classes, dimension

    def total_variance(self) -> Float[Array, ""]:
        return self.gram.diagonal().real.sum() / self.classes.num_rows

    def principal(self, count: int) -> Directions:
        count = int(min(count, max(len(self.gram) - 1, 1), self.dimension))
        return eigen_axes(self.gram, -0.5)[:, :count]

    def class_means(self) -> Directions:
        weights = self.classes.indicators() / jnp.maximum(self.classes.counts, 1)
        centre = self.classes.shares[:, None] * (self.classes.counts > 0)
        return (weights - centre).astype(self.gram.dtype)

    def solve(self, directions: Directions, ridge: Float[Array, ""] | None) -> Directions:
        present, count = self.classes.present, self.classes.num_rows
        # Centring and absent rows leave zero eigenvalues that no direction uses: fill them in.
        filler = (present[:, None] & present) / count + jnp.diag(~present)
        shift = jnp.diag(self.shift(ridge) * present)
        total = self.gram / count + shift + self.typical_variance() * filler
        return solve_semidefinite(total, directions)

    def inner(self, directions: Directions) -> Inexact[Array, "directions directions"]:
        return matmul(adjoint(directions), matmul(self.gram, directions))

    def scatter(self, directions: Directions) -> Scatter:
        return scatter_of(matmul(self.gram, directions), self.classes)

    def within_part(self, ridge: Float[Array, ""], between: Float[Array, ""]) -> Square:
        """With B the `squeezed` rows and B Bᴴ + λ = L Lᴴ, T = Bᴴ L⁻ᴴ (L + √λ)⁻¹ B.

        This is the square root that ensemble Kalman filters use. It needs no eigenvectors.
        """

        def on_both_sides(matrix: Square) -> Square:
            return squeezed(squeezed(matrix, self.classes, between).T, self.classes, between).T

        shift, identity = self.shift(ridge) * self.classes.num_rows, jnp.eye(len(self.gram))
        factor = cholesky(on_both_sides(self.gram) + shift * identity)
        left, right = (triangular_inverse(factor + own * identity) for own in (0, jnp.sqrt(shift)))
        return on_both_sides(matmul(adjoint(left), right))


class ScatterSpan(Span):
    statistics: Scatter

    def total_variance(self) -> Float[Array, ""]:
        return self.statistics.total.diagonal().real.sum()

    def principal(self, count: int) -> Directions:
        return eigen_axes(self.statistics.total, 0.0)[:, :count]

    def class_means(self) -> Directions:
        return adjoint(self.statistics.means)

    def solve(self, directions: Directions, ridge: Float[Array, ""] | None) -> Directions:
        shift = self.shift(ridge) * jnp.eye(len(directions))
        return solve_semidefinite(self.statistics.total + shift, directions)

    def inner(self, directions: Directions) -> Inexact[Array, "directions directions"]:
        return matmul(adjoint(directions), directions)

    def scatter(self, directions: Directions) -> Scatter:
        return self.statistics.along(directions)

    def within_part(self, ridge: Float[Array, ""], between: Float[Array, ""]) -> Square:
        within = self.statistics.within + between * self.statistics.between
        shift, identity = self.shift(ridge), jnp.eye(len(within))
        return identity - adjoint(triangular_inverse(cholesky(within / shift + identity)))

    def discriminants(self, ridge: Float[Array, ""] | None) -> Directions:
        within = self.statistics.within
        if len(self.classes) > len(within):
            return jnp.eye(len(within), dtype=within.dtype)  # cheaper than any CxC problem
        return super().discriminants(ridge)
