"""The papers' statistics of labelled vectors, for people who build a method of their own."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact

from jaxface.data.classes import classes_of
from jaxface.linalg.arrays import adjoint, matmul, squared, unit_length
from jaxface.linalg.derivatives import resolution
from jaxface.linalg.scatter import scatter_of
from jaxface.subspaces.base import labelled_vectors


class ScatterMatrices(NamedTuple):
    within: Inexact[Array, "dimension dimension"]
    between: Inexact[Array, "dimension dimension"]
    total: Inexact[Array, "dimension dimension"]


def scatter_matrices(
    vectors: Any, labels: Any, *, num_classes: int | None = None
) -> ScatterMatrices:
    """The Hermitian Sw, Sb and St = E[(x - m)(x - m)ᴴ], with each class's share as its prior.

    These are Eqs. 8 to 10 of the GLU-LDA paper.

    >>> jf.scatter_matrices([[0.0], [2], [4], [6]], [0, 0, 1, 1]).within.tolist()
    [[1.0]]
    """
    return _scatter_matrices(*labelled_vectors(vectors, labels, num_classes))


@functools.partial(jax.jit, static_argnames="num_classes")
def _scatter_matrices(vectors: Array, labels: Array, num_classes: int) -> ScatterMatrices:
    scatter = scatter_of(vectors.conj(), classes_of(labels, num_classes))
    return ScatterMatrices(scatter.within, scatter.between, scatter.total)


def common_vectors(
    vectors: Any, labels: Any, *, num_classes: int | None = None
) -> Inexact[Array, "classes dimension"]:
    """What is left of each class once the range of Sw is removed, in the order of the labels.

    The range comes from Gram-Schmidt on the differences within each class. The differences
    between common vectors span the subspace of `null_space_lda` (the symmetry paper, section 2.2).

    >>> np.asarray(jf.common_vectors([[1.0, 0], [1, 2], [3, 0]], [0, 0, 1])).round(3).tolist()
    [[1.0, 0.0], [3.0, 0.0]]
    """
    return _common_vectors(*labelled_vectors(vectors, labels, num_classes))


@functools.partial(jax.jit, static_argnames="num_classes")
def _common_vectors(vectors: Array, labels: Array, num_classes: int) -> Array:
    classes = classes_of(labels, num_classes)
    first = jax.ops.segment_min(jnp.arange(len(vectors)), classes.index, num_classes)
    differences = vectors - vectors[first[classes.index]]
    negligible = resolution(vectors) ** 1.5 * squared(differences).sum(1).max()

    def remove(basis: Array, rows: Array) -> Array:
        return rows - matmul(matmul(rows, adjoint(basis)), basis)

    def extend(row: Array, basis: Array) -> Array:
        # One pass leaves rounding error along the basis; a second removes it.
        new = remove(basis, remove(basis, differences[row]))
        return basis.at[row].set(unit_length(new) * (squared(new).sum() > negligible))

    basis = jax.lax.fori_loop(0, len(vectors), extend, jnp.zeros_like(vectors))
    return remove(basis, classes.class_means(vectors))
