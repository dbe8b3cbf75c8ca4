"""What the solvers share: their protocol, and the step from vectors to a fitted projection."""

import abc
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Inexact, Int

from jaxface.data.classes import Classes, classes_of
from jaxface.data.faces import Faces
from jaxface.linalg.arrays import adjoint, as_inexact, gram, matmul, squared, unit_length
from jaxface.linalg.derivatives import resolution
from jaxface.linalg.scatter import scatter_of
from jaxface.linalg.spans import Directions, GramSpan, ScatterSpan, Span
from jaxface.runtime.checks import Faults, checked, merged, require

IDENTICAL = "The training images all have the same features. Check that they are not all blank."
NOT_A_NUMBER = (
    "The fit gave NaN or infinite values. Check the images, and the method's weights and "
    "features, for NaN and for extreme values."
)


class Subspace(eqx.Module):
    """A rule that picks directions, most useful first, from the span of a training set."""

    num_features: int | None = eqx.field(static=True, default=None, kw_only=True)

    def __check_init__(self) -> None:
        require(
            self.num_features is None or self.num_features > 0,
            f"num_features is {self.num_features}. Pass a positive number, or None for all.",
        )

    @abc.abstractmethod
    def directions(self, span: Span) -> Directions: ...

    def faults(self, span: Span) -> Faults:
        return span.classes.faults()


class Projection(eqx.Module):
    """The map x → Wᴴ(x - mean). Columns of W beyond the rank of the problem are zero."""

    mean: Inexact[Array, " dimension"]
    matrix: Inexact[Array, "features dimension"]  # Wᴴ, the order that is quickest for one vector

    @property
    def basis(self) -> Inexact[Array, "dimension features"]:
        """W, with one direction a column."""
        return adjoint(self.matrix)

    def __call__(self, vectors: Inexact[Array, "... dimension"]) -> Inexact[Array, "... features"]:
        columns = (vectors - self.mean).reshape(-1, len(self.mean)).T
        return matmul(self.matrix, columns).T.reshape(*vectors.shape[:-1], -1)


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
        directions *= _phases(matmul(span.gram, directions), classes.present)
    return Projection(classes.mean(products), directions.T), faults


def fit_vectors(
    subspace: Subspace, vectors: Inexact[Array, "rows dimension"], classes: Classes
) -> tuple[Projection, Faults]:
    """Fit to vectors, through whichever of the NxN and DxD matrices is smaller."""
    mean, (count, dimension) = classes.mean(vectors), vectors.shape
    centred = vectors - mean
    if count <= dimension:
        dual, faults = fit_gram(subspace, gram(centred), classes, dimension)
        return Projection(mean, matmul(dual.matrix.conj(), centred).conj()), faults
    rounding = resolution(mean) * squared(mean).sum()
    span = ScatterSpan(classes, dimension, rounding, scatter_of(centred, classes))
    directions, faults = _solve(subspace, span)
    directions *= _phases(matmul(centred, directions), classes.present)
    return Projection(mean, directions.T), faults


def _solve(subspace: Subspace, span: Span) -> tuple[Directions, Faults]:
    directions = subspace.directions(span)[:, : subspace.num_features]
    finite = jnp.isfinite(directions).all() & jnp.isfinite(span.total_variance())
    symptoms = {IDENTICAL: span.is_flat(), NOT_A_NUMBER: ~finite}
    return directions, merged(subspace.faults(span), symptoms)


def _phases(codes: Inexact[Array, "rows k"], present: Bool[Array, " rows"]) -> Inexact[Array, " k"]:
    """The sign rule: on each axis, the training row that lies furthest out is real and positive.

    Rows within 1% of the furthest tie, and the first wins, so that rounding cannot flip an axis.
    """
    sizes = squared(codes) * present[:, None]
    candidates = jnp.where(
        sizes >= 0.98 * sizes.max(0), jnp.arange(len(codes))[:, None], len(codes)
    )
    furthest = jnp.take_along_axis(codes, candidates.min(0, keepdims=True), 0, mode="clip")
    return unit_length(furthest, axis=0)[0].conj()


def labelled_vectors(
    vectors: Inexact[ArrayLike, "rows dimension"], labels: Any, num_classes: int | None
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
    """Fit any solver to labelled vectors. `num_classes` bounds the classes of traced labels."""
    return checked(*_fit_labelled(subspace, *labelled_vectors(vectors, labels, num_classes)))


@functools.partial(jax.jit, static_argnames="num_classes")
def _fit_labelled(
    subspace: Subspace, vectors: Array, labels: Array, num_classes: int
) -> tuple[Projection, Faults]:
    return fit_vectors(subspace, vectors, classes_of(labels, num_classes))
