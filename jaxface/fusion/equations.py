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
) -> Complex[Array, "... length"]:
    """α·first + i·β·second, with zeros after the shorter: the GLU-LDA paper's fused vector.

    >>> jf.complex_fusion(np.array([1.0, 2]), np.array([3.0]), beta=2).tolist()
    [(1+6j), (2+0j)]
    """
    length = max(first.shape[-1], second.shape[-1])
    return pad_to(first * alpha, length, -1) + 1j * pad_to(second * beta, length, -1)


@jax.jit
def concatenated_fusion(
    first: Inexact[Array, "... m"],
    second: Inexact[Array, "... n"],
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
) -> Inexact[Array, "... m+n"]:
    """α·first followed by β·second.

    >>> jf.concatenated_fusion(np.array([1.0, 2]), np.array([3.0]), beta=2).tolist()
    [1.0, 2.0, 6.0]
    """
    return jnp.concatenate([alpha * first, beta * second], -1)
