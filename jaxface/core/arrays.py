"""Small array operations that the equations share."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

T = TypeVar("T")


def matmul(left: Inexact[Array, "... m k"], right: Inexact[Array, "... k n"]) -> Array:
    """A full-precision product: the TF32 default of GPUs is too coarse for a Gram matrix."""
    if jnp.iscomplexobj(left) != jnp.iscomplexobj(right):
        # Promotion would spend half of the work on multiplying zeros.
        if jnp.iscomplexobj(left):
            return jax.lax.complex(matmul(left.real, right), matmul(left.imag, right))
        return jax.lax.complex(matmul(left, right.real), matmul(left, right.imag))
    return jnp.matmul(left, right, precision="highest")


def adjoint(matrix: Inexact[Array, "... m n"]) -> Inexact[Array, "... n m"]:
    """The conjugate transpose."""
    return matrix.mT.conj()


def squared(values: Inexact[Array, "..."]) -> Float[Array, "..."]:
    """The squared modulus, which unlike `abs` is smooth at zero."""
    return values.real**2 + values.imag**2 if jnp.iscomplexobj(values) else values**2


def safe_power(values: Float[Array, "..."], exponent: Any) -> Float[Array, "..."]:
    """`values ** exponent` where positive; elsewhere zero, with a zero derivative."""
    positive = values > 0
    base = jnp.where(positive, values, 1)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        raised = jnp.sqrt(base) if exponent > 0 else jax.lax.rsqrt(base)
    else:
        raised = jnp.exp(exponent * jnp.log(base))  # twice as fast as `**` on CPUs
    return jnp.where(positive, raised, 0)


def unit_length(vectors: Inexact[Array, "... features"], axis: Any = -1) -> Array:
    """Scale vectors to length one. Zero vectors stay zero."""
    return vectors * safe_power(squared(vectors).sum(axis, keepdims=True), -0.5)


def standardize(values: Inexact[Array, "..."], axis: Any = -1, floor: Any = 1e-12) -> Array:
    """Zero mean and unit variance; `floor` keeps flat input from becoming amplified noise."""
    centred = values - values.mean(axis, keepdims=True)
    return centred * jax.lax.rsqrt(squared(centred).mean(axis, keepdims=True) + floor)


def pad_to(array: Array, length: int, axis: int = 0, fill: float = 0) -> Array:
    """Lengthen one axis at its end."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length - array.shape[axis])
    return jnp.pad(array, widths, constant_values=fill)


def map_chunks(function: Callable[[Any], T], rows: Any, size: int) -> T:
    """Apply a function of a batch to at most `size` rows at a time, to bound its memory.

    Unlike `jax.lax.map`, this compiles the function once however the rows divide.
    """
    count = len(jax.tree.leaves(rows)[0])
    if count <= size:
        return function(rows)
    steps = -(-count // max(size, 1))
    size = -(-count // steps)

    def chunk(start: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), rows)

    def step(results: T, start: Array) -> tuple[T, None]:
        return jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, 0),
            results,
            compiled(chunk(start)),
        ), None

    compiled = jax.jit(function)  # so that finding the shapes does not cost a second trace
    empty = jax.tree.map(
        lambda part: jnp.zeros((count, *part.shape[1:]), part.dtype), compiled.eval_shape(chunk(0))
    )
    # The last chunk overlaps the one before it, which saves padding a copy of the input.
    return jax.lax.scan(step, empty, jnp.minimum(jnp.arange(steps) * size, count - size))[0]


def gram(rows: Inexact[Array, "... rows features"]) -> Inexact[Array, "... rows rows"]:
    """X Xᴴ. Large ones are built from their lower blocks, which nearly halves the work."""
    count = rows.shape[-2]
    if count < 1024:
        return matmul(rows, adjoint(rows))
    pieces = min(count // 256, 12)
    size = -(-count // pieces)
    starts = np.minimum(np.arange(pieces) * size, count - size)

    def fill(result: Array, corner: Array) -> tuple[Array, None]:
        left, right = (jax.lax.dynamic_slice_in_dim(rows, start, size, -2) for start in corner)
        block, batch = matmul(left, adjoint(right)), [corner[0] * 0] * (rows.ndim - 2)
        result = jax.lax.dynamic_update_slice(result, block, [*batch, *corner])
        return jax.lax.dynamic_update_slice(result, adjoint(block), [*batch, *corner[::-1]]), None

    corners = jnp.asarray(starts[np.transpose(np.tril_indices(pieces))])
    return jax.lax.scan(fill, jnp.zeros((*rows.shape[:-1], count), rows.dtype), corners)[0]
