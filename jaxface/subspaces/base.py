"""What the solvers share: their protocol, and the step from vectors to a fitted projection."""

import abc
import functools
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Inexact, Int

from jaxface.data.classes import Classes, classes_of
from jaxface.data.faces import Faces
from jaxface.linalg.arrays import adjoint, as_inexact, gram, matmul, squared, unit_length
from jaxface.linalg.derivatives import Square, resolution, solve_semidefinite
from jaxface.linalg.scatter import scatter_of
from jaxface.linalg.spans import Directions, GramSpan, ScatterSpan, Span
from jaxface.runtime.checks import Faults, checked, merged, require
from jaxface.runtime.devices import spread

TIE = 0.98  # of a squared length, so within 1%
IDENTICAL = "The training images all have the same features. Check that they are not all blank."
NOT_A_NUMBER = (
    "The fit gave NaN or infinite values. Check the images, and the method's weights and "
    "features, for NaN and for extreme values."
)


class Subspace(eqx.Module):
    """A rule that picks directions, most useful first, from the span of a training set.

    >>> class MeanDifferences(jf.Subspace):
    ...     def directions(self, span):
    ...         return span.orthonormal(span.class_means())
    >>> jf.embed(jf.fit(jf.Method(MeanDifferences()), faces, calibrate=False), faces).shape
    (30, 5)
    """

    has_remainder: ClassVar[bool] = False  # if so, codes end with x - x T, where T is `removed`
    num_features: int | None = eqx.field(static=True, default=None, kw_only=True)

    def __check_init__(self) -> None:
        require(
            self.num_features is None or self.num_features > 0,
            f"num_features is {self.num_features}. Pass a positive number, or None for all.",
        )

    @abc.abstractmethod
    def directions(self, span: Span) -> Directions:
        """One column for each feature. Columns beyond the rank of the problem are zero."""

    def removed(self, span: Span) -> Square:
        raise NotImplementedError

    def faults(self, span: Span) -> Faults:
        """Error messages, each with whether it applies to this training set."""
        return span.classes.faults()

    def most_directions(self, num_rows: int, num_classes: int) -> int:
        """How many directions can be other than zero. It trims a fit that was padded."""
        return max(num_classes - 1, 1)


class Remainder(eqx.Module):
    """x - x T for a centred x. Given `references` R, T is Rᴴ `matrix` R."""

    matrix: Square
    references: Inexact[Array, "training dimension"] | None

    def __call__(
        self, centred: Inexact[Array, "rows dimension"]
    ) -> Inexact[Array, "rows dimension"]:
        if self.references is None:
            return centred - matmul(centred, self.matrix)
        weights = matmul(matmul(centred, adjoint(self.references)), self.matrix)
        return centred - matmul(weights, self.references)


class Projection(eqx.Module):
    """The map x → Wᴴ(x - mean). Columns of W beyond the rank of the problem are zero."""

    mean: Inexact[Array, "*people dimension"]
    matrix: Inexact[Array, "*people features dimension"]  # Wᴴ, the quickest order for one vector
    remainder: Remainder | None = None

    @property
    def basis(self) -> Inexact[Array, "dimension features"]:
        """W, with one direction a column."""
        return adjoint(self.matrix)

    def __call__(
        self, vectors: Inexact[ArrayLike, "*rows dimension"]
    ) -> Inexact[Array, "*rows features"]:
        centred = (jnp.asarray(vectors) - self.mean).reshape(-1, len(self.mean))
        codes = matmul(self.matrix, centred.T).T
        if self.remainder is not None:
            codes = jnp.concatenate([codes, self.remainder(centred)], 1)
        return codes.reshape(*jnp.shape(vectors)[:-1], -1)

    def inverse(
        self, codes: Inexact[ArrayLike, "*rows features"]
    ) -> Inexact[Array, "*rows dimension"]:
        """The vectors nearest to the mean that have these codes."""
        require(self.remainder is None, "Codes with a remainder cannot be turned back. Use nlda.")
        columns = jnp.asarray(codes, self.matrix.dtype).reshape(-1, len(self.matrix)).T
        weights = solve_semidefinite(gram(self.matrix), columns)
        return self.mean + matmul(self.basis, weights).T.reshape(*jnp.shape(codes)[:-1], -1)


def fit_gram(
    subspace: Subspace,
    products: Inexact[Array, "rows rows"],
    classes: Classes,
    dimension: float,
    signed: bool = True,
) -> tuple[Projection, Faults]:
    """Fit to inner products. The projection takes a vector's products with the training rows.

    Args:
        signed: Apply the sign rule. Codes that only serve for distances can do without.
    """
    span = GramSpan(products, classes, dimension)
    directions, faults = _solve(subspace, span)
    directions = classes.centred(directions)
    if signed:
        directions *= axis_phases(matmul(span.gram, directions), classes.present)
    remainder = Remainder(subspace.removed(span), None) if subspace.has_remainder else None
    return Projection(classes.mean(products), directions.T, remainder), faults


def fit_vectors(
    subspace: Subspace, vectors: Inexact[Array, "rows dimension"], classes: Classes
) -> tuple[Projection, Faults]:
    """Fit to vectors, through whichever of the NxN and DxD matrices is smaller."""
    mean, (count, dimension) = classes.mean(vectors), vectors.shape
    # Each way sums over chunks of one axis, so devices share out the other.
    centred = spread(vectors - mean, 0 if count <= dimension else 1)
    if count <= dimension:
        dual, faults = fit_gram(subspace, spread(gram(centred), 0), classes, dimension)
        remainder = dual.remainder and Remainder(dual.remainder.matrix, centred)
        return Projection(mean, matmul(dual.matrix.conj(), centred).conj(), remainder), faults
    rounding = resolution(mean) * squared(mean).sum()
    span = ScatterSpan(classes, dimension, rounding, scatter_of(centred, classes))
    directions, faults = _solve(subspace, span)
    directions *= axis_phases(matmul(centred, directions), classes.present)
    remainder = Remainder(subspace.removed(span), None) if subspace.has_remainder else None
    return Projection(mean, directions.T, remainder), faults


def _solve(subspace: Subspace, span: Span) -> tuple[Directions, Faults]:
    directions = subspace.directions(span)[:, : subspace.num_features]
    finite = jnp.isfinite(directions).all() & jnp.isfinite(span.total_variance())
    symptoms = {IDENTICAL: span.is_flat(), NOT_A_NUMBER: ~finite}
    return directions, merged(subspace.faults(span), symptoms)


def axis_phases(
    codes: Inexact[Array, "rows k"], present: Bool[Array, " rows"]
) -> Inexact[Array, " k"]:
    """The sign rule: on each axis, the training row that lies furthest out is real and positive.

    Rows within 1% of the furthest tie, and the first wins, so that rounding cannot flip an axis.
    """
    sizes = squared(codes) * present[:, None]
    candidates = jnp.where(sizes >= TIE * sizes.max(0), jnp.arange(len(codes))[:, None], len(codes))
    furthest = jnp.take_along_axis(codes, candidates.min(0, keepdims=True), 0, mode="clip")
    return unit_length(furthest, axis=0)[0].conj()


def labelled_vectors(
    vectors: Any, labels: Any, num_classes: int | None
) -> tuple[Inexact[Array, "rows dimension"], Int[Array, " rows"], int]:
    """Check the arguments of the functions on plain arrays."""
    faces = Faces(vectors, labels, num_people=num_classes)
    require(faces.images.ndim == 2, "Pass one vector a row: flatten images with reshape(N, -1).")
    return as_inexact(faces.images), faces.labels, faces.num_people


def fit_projection(
    subspace: Subspace,
    vectors: Inexact[ArrayLike, "rows dimension"],
    labels: Any,
    num_classes: int | None = None,
) -> Projection:
    """Fit any solver to labelled vectors. `num_classes` bounds the classes of traced labels.

    >>> jf.fit_projection(jf.DirectLDA(0.1), np.eye(6), [0, 0, 1, 1, 2, 2]).basis.shape
    (6, 2)
    """
    return checked(*_fit_labelled(subspace, *labelled_vectors(vectors, labels, num_classes)))


@functools.partial(jax.jit, static_argnames="num_classes")
def _fit_labelled(
    subspace: Subspace, vectors: Array, labels: Array, num_classes: int
) -> tuple[Projection, Faults]:
    return fit_vectors(subspace, vectors, classes_of(labels, num_classes))
