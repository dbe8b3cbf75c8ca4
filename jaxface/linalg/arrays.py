"""Small array operations that the equations share."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, Num

T = TypeVar("T")
GRAM_COLUMNS = 1536


def matmul(left: Inexact[Array, "... m k"], right: Inexact[Array, "... k n"]) -> Array:
    """A full-precision product: the TF32 default of GPUs is too coarse for a Gram matrix."""
    if jnp.iscomplexobj(left) != jnp.iscomplexobj(right):
        # Promotion would spend half of the work on multiplying zeros.
        if jnp.iscomplexobj(left):
            return jax.lax.complex(matmul(left.real, right), matmul(left.imag, right))
        return jax.lax.complex(matmul(left, right.real), matmul(left, right.imag))
    # CPUs always use full precision, and asking for it there picks slower kernels.
    return jnp.matmul(left, right, precision=None if jax.default_backend() == "cpu" else "highest")


def as_inexact(values: Num[Array, "..."]) -> Inexact[Array, "..."]:
    """Real or complex, in at least the default precision."""
    return values.astype(jnp.promote_types(values.dtype, jnp.result_type(float)))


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


def _division(count: int, largest: int) -> tuple[int, int]:
    """The number and the size of equal chunks that cover `count` with at most a tenth to spare."""
    steps = math.ceil(count / max(largest, 1))
    while steps * math.ceil(count / steps) > 1.1 * count:
        steps += 1
    return steps, math.ceil(count / steps)


def map_chunks(function: Callable[[Any], T], rows: Any, size: int) -> T:
    """Apply a function of a batch to at most `size` rows at a time, to bound its memory.

    Unlike `jax.lax.map`, this compiles the function once however the rows divide.
    """
    count = len(jax.tree.leaves(rows)[0])
    if count <= size:
        return function(rows)
    steps, size = _division(count, size)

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


def sum_chunks(function: Callable[[Any, Array], T], arrays: Any, size: int, axis: int = 0) -> T:
    """Sum `function(chunk, counted)` over chunks of an axis.

    The last chunk overlaps the one before it; `counted` is false for what they share.
    """
    count = jax.tree.leaves(arrays)[0].shape[axis]
    steps, size = _division(count, size)
    if steps == 1:
        return function(arrays, jnp.ones(count, bool))

    @jax.jit
    def term(step: Any) -> T:
        start = jnp.minimum(step * size, count - size)
        chunk = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, size, axis), arrays)
        return function(chunk, start + jnp.arange(size) >= step * size)

    zeros = jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), term.eval_shape(0))
    return jax.lax.fori_loop(
        0, steps, lambda n, total: jax.tree.map(jnp.add, total, term(n)), zeros
    )


def gram(
    rows: Num[Array, "... rows features"], prepare: Callable[[Array], Array] = jnp.asarray
) -> Inexact[Array, "... rows rows"]:
    """X Xᴴ, where X is `prepare` applied to each column of `rows`.

    Columns are taken a chunk at a time, so X is never held whole. Only the lower blocks are
    multiplied, which saves up to 40% of the work.
    """
    count = rows.shape[-2]
    edges = np.linspace(0, count, min(max(count // 200, 1), 5) + 1).astype(int)

    def strips(chunk: Array, counted: Array) -> list[Array]:
        chunk = prepare(chunk) * counted
        return [
            matmul(chunk[..., start:end, :], adjoint(chunk[..., :end, :]))
            for start, end in itertools.pairwise(edges)
        ]

    lower = sum_chunks(strips, rows, GRAM_COLUMNS, -1)
    if len(lower) == 1:
        return lower[0]
    lower = jnp.concatenate([pad_to(strip, count, -1) for strip in lower], -2)
    return jnp.where(jnp.tri(count, dtype=bool), lower, adjoint(lower))
