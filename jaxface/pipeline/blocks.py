"""Gram blocks: a data set reduced once, so that no split or weight needs its features again.

For fused rows X = A + iβB, with A the weighted local features and B the global scores,

    X Xᴴ = Σ_band α² A_band A_bandᴴ + β² B Bᴴ + iβ (B Aᴴ - A Bᴴ)

and as B is short, the last term reads only the first columns of A.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int, Num

from jaxface.data.classes import Classes
from jaxface.linalg.arrays import adjoint, gram, matmul, squared, unit_length
from jaxface.pipeline.description import Description, as_floats, side_by_side
from jaxface.pipeline.head import Inner, fit_gram_head
from jaxface.pipeline.method import Method
from jaxface.pipeline.weights import (
    each_weighting,
    imaginary_weight,
    join_people,
    spread,
    weighs_bands,
    weighted,
    weights_of,
)
from jaxface.runtime.checks import Faults
from jaxface.subspaces.base import fit_gram
from jaxface.subspaces.principal import PCA

Rows = Int[Array, " training"]
Scores = Inexact[Array, "rows components"] | None


class Blocks(eqx.Module):
    # One part for real features. For R + iI, three: RRᵀ, IIᵀ and IRᵀ - RIᵀ.
    local: Float[Array, "parts bands rows rows"]
    leading: Inexact[Array, "rows components"]  # the local features that the global ones overlap
    global_: Inexact[Array, "rows rows"] | None
    band_sizes: tuple[int, ...] = eqx.field(static=True)
    global_size: int = eqx.field(static=True)

    def __getitem__(self, rows: Rows) -> "Blocks":
        local = self.local[:, :, rows][..., rows]
        global_ = None if self.global_ is None else self.global_[rows][:, rows]
        return Blocks(local, self.leading[rows], global_, self.band_sizes, self.global_size)


def gram_blocks(method: Method, rows: Description, anchor: Int[Array, " few"]) -> Blocks:
    """Reduce features to their inner products.

    The features are first moved near the origin, by subtracting the mean of the `anchor` rows.
    Every fit centres again, so this changes nothing but rounding, which it keeps small.
    """

    def centred(view: Array) -> Array:
        values = as_floats(view)
        return values - values[..., anchor, :].mean(-2, keepdims=True)

    def parts(view: Num[Array, "*bands rows points"]) -> list[Array]:
        if not jnp.iscomplexobj(view):
            return [gram(view, centred)]
        mixed = matmul(centred(view.imag), centred(view.real).mT)
        return [gram(view.real, centred), gram(view.imag, centred), mixed - mixed.mT]

    if weighs_bands(method):
        local = jnp.concatenate([jnp.stack(parts(view.swapaxes(0, 1))) for view in rows.local], 1)
    else:
        local = jnp.stack(parts(side_by_side(rows.local)))[:, None]
    overlap = 0 if method.fusion is None else method.fusion.components
    leading = centred(side_by_side(rows.local)[:, :overlap])
    if rows.global_ is None:
        return Blocks(local, leading, None, rows.band_sizes, 0)
    global_ = gram(rows.global_, centred)
    return Blocks(local, leading, global_, rows.band_sizes, rows.global_.shape[1])


def _columns(matrix: Array, training: Rows | None) -> Array:
    return matrix if training is None else matrix[:, training]


def _rows(matrix: Array, training: Rows | None) -> Array:
    return matrix if training is None else matrix[training]


def global_scores(
    method: Method, blocks: Blocks, training: Rows | None, classes: Classes
) -> Scores:
    """Every row's unit-length scores on the PCA of the `training` rows (`None`: all rows)."""
    if method.fusion is None or blocks.global_ is None:
        return None
    products, solver = (
        _columns(blocks.global_, training),
        PCA(num_features=method.fusion.components),
    )
    projection, _ = fit_gram(solver, _rows(products, training), classes, blocks.global_size)
    return unit_length(projection(products))


def fused_inner(method: Method, blocks: Blocks, scores: Scores, training: Rows | None) -> Inner:
    """The inner products of every fused row with the `training` rows."""
    alpha, beta = weights_of(method)
    spread(alpha, blocks.band_sizes)  # checks the count
    parts = [_sum_of_bands(alpha**2, part) for part in blocks.local]
    local, weight = parts[0], imaginary_weight(method)
    if len(parts) > 1:
        local = jax.lax.complex(parts[0] + weight**2 * parts[1], weight * parts[2])
    products, sizes = _columns(local, training), local.diagonal().real
    if method.fusion is None or scores is None:
        return Inner(products, sizes)
    scores = beta * scores
    products += matmul(scores, adjoint(_rows(scores, training)))
    sizes += squared(scores).sum(1)
    if method.fusion.mode == "concatenate":
        return Inner(products, sizes)
    overlap = min(scores.shape[1], blocks.leading.shape[1])
    a, b = weighted(method, blocks.leading, blocks.band_sizes)[:, :overlap], scores[:, :overlap]
    left, right = jnp.concatenate([b, -a], 1), _rows(jnp.concatenate([a, b], 1), training)
    sizes -= 2 * (b * a.conj()).imag.sum(1)
    return Inner(products + 1j * matmul(left, adjoint(right)), sizes)


def _sum_of_bands(weights: Float[Array, " bands"], bands: Float[Array, "bands rows rows"]) -> Array:
    if len(bands) == 1:
        return weights * bands[0]
    # XLA differentiates this faster than a weighted sum, or the product the other way round.
    return matmul(bands.reshape(len(bands), -1).T, weights).reshape(bands.shape[1:])


def fused_size(method: Method, blocks: Blocks, scores: Scores) -> int:
    """The length of the fused vectors."""
    local, global_ = sum(blocks.band_sizes), 0 if scores is None else scores.shape[1]
    joined = method.fusion is not None and method.fusion.mode == "concatenate"
    return local + global_ if joined else max(local, global_)


def codes_from_blocks(
    method: Method, blocks: Blocks, training: Rows, classes: Classes
) -> tuple[Inexact[Array, "rows features"], Faults]:
    """Fit to the `training` rows, and embed every row."""
    scores = global_scores(method, blocks, training, classes)

    def embed(method: Method) -> tuple[Array, Faults]:
        inner = fused_inner(method, blocks, scores, training)
        own = Inner(inner.products[training], inner.sizes[training])
        size = fused_size(method, blocks, scores)
        head, faults = fit_gram_head(method, own, classes, size, signed=False)
        return head(method, inner), faults

    codes, faults = each_weighting(embed, method)
    return join_people(method, codes), faults
