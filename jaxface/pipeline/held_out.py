"""Leave-one-out scores in closed form.

Null-space LDA spans the directions of a regression onto the class indicators E. With H the inverse
of the centred Gram matrix, the fit that leaves out image i would score it E_i - (HE)_i / H_ii.
"""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxface.data.classes import ABSENT, Classes
from jaxface.linalg.arrays import adjoint, matmul
from jaxface.linalg.derivatives import resolution
from jaxface.linalg.spans import GramSpan
from jaxface.pipeline.blocks import Blocks, Scores, fused_inner, fused_size, global_scores
from jaxface.pipeline.head import training_gram
from jaxface.pipeline.method import Method
from jaxface.pipeline.weights import each_weighting, join_people
from jaxface.subspaces.personal import PersonDirection, ridge_of

LEAST_RIDGE = 1e-3  # an exact method is scored with this, since H must exist


class HeldOut(eqx.Module):
    """All of a training set that stays the same while the weights change."""

    blocks: Blocks
    scores: Scores
    classes: Classes
    copies: int = eqx.field(static=True)

    def __init__(self, method: Method, blocks: Blocks, classes: Classes):
        """`blocks` holds the copies of each image that the method's first projector trains on."""
        self.blocks, self.copies = blocks, len(blocks.leading) // len(classes.index)
        products = blocks.local[0].sum(0)[:: self.copies, :: self.copies]
        self.classes = classes.keeping(~_repeats(products, classes.present)).repeated(self.copies)
        self.scores = global_scores(method, blocks, None, self.classes)

    @property
    def truth(self) -> Int[Array, " images"]:
        """Each image's class; `ABSENT` if it is a repeat, or if its person has no other image."""
        index = self.classes.index[:: self.copies]
        return jnp.where(self.classes.counts[index] > self.copies, index, ABSENT)

    def __call__(self, method: Method) -> Float[Array, "images people"]:
        """Each image's score for each person, with the image and its copies left out."""
        scores = join_people(method, each_weighting(self._scores, method))
        return jnp.where(self.classes.counts > 0, scores, -1)  # spare classes must not compete

    def _scores(self, method: Method) -> Float[Array, "images columns"]:
        targets, subspace = self.classes.indicators(), method.subspace
        if isinstance(subspace, PersonDirection):
            targets, subspace = targets[:, subspace.person, None], subspace.shared
        inner = fused_inner(method, self.blocks, self.scores, None)
        size = fused_size(method, self.blocks, self.scores)
        _, products, dimension = training_gram(method, inner, self.classes, size)
        ridge = ridge_of(subspace)
        ridge = jnp.maximum(0 if ridge is None else ridge, LEAST_RIDGE)
        span = GramSpan(products, self.classes, dimension)
        identity = jnp.eye(len(products), dtype=products.dtype)
        inverse = self.classes.centred(span.solve(self.classes.centred(identity), ridge))
        residuals = self._residuals(inverse, matmul(inverse, targets))
        return (targets[:: self.copies] - residuals).real

    def _residuals(self, inverse: Array, weights: Array) -> Array:
        """The first row of H_bb⁻¹ (HE)_b, for the block b of each image's one or two copies."""
        diagonal = jnp.where(self.classes.present, inverse.diagonal().real, 1)[:, None]
        if self.copies == 1:
            return weights / diagonal
        coupling = inverse.diagonal(1)[::2, None]
        ratio = coupling / diagonal[1::2]
        return (weights[::2] - ratio * weights[1::2]) / (diagonal[::2] - ratio * coupling.conj())


def _repeats(products: Float[Array, "images images"], present: Array) -> Bool[Array, " images"]:
    """Images with the same features as an earlier one, which would answer for them."""
    sizes = products.diagonal()
    sums = sizes[:, None] + sizes
    same = sums - products - adjoint(products) <= 4 * resolution(products) * sums
    return jnp.tril(same & present, -1).any(1)
