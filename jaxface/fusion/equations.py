"""Fusion of two feature vectors into one."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Inexact

from jaxface.linalg.arrays import pad_to


@jax.jit
def complex_fusion(
    first: Inexact[Array, "... m"],
    second: Inexact[Array, "... n"],
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
) -> Complex[Array, "... max(m,n)"]:
    """α·first + i·β·second, with zeros after the shorter."""
    length = max(first.shape[-1], second.shape[-1])
    return pad_to(first * alpha, length, -1) + 1j * pad_to(second * beta, length, -1)


@jax.jit
def concatenated_fusion(
    first: Inexact[Array, "... m"],
    second: Inexact[Array, "... n"],
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
) -> Inexact[Array, "... m+n"]:
    """α·first followed by β·second."""
    return jnp.concatenate([alpha * first, beta * second], -1)
