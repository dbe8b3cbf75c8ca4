"""The two decompositions that every solver uses, and the only custom derivatives."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Inexact

from jaxface.linalg.arrays import adjoint, matmul, squared

Square = Inexact[Array, "n n"]
RESOLUTION = 16  # eigenvalues closer than this many roundings of the largest count as equal
JITTER_GROWTH, JITTER_TRIES = 8, 7


def resolution(values: Array) -> float:
    """The relative size below which an eigenvalue of this type of matrix is rounding error."""
    return RESOLUTION * float(jnp.finfo(values.dtype).eps)


def _eigh(matrix: Square) -> tuple[Float[Array, " n"], Square]:
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


if jax.__version_info__ < (0, 12):
    # These versions can corrupt memory when they spread a batch of `eigh` over many CPU cores.
    _eigh = jax.custom_batching.sequential_vmap(_eigh)


def _lengths(values: Float[Array, " n"], power: float | None) -> tuple[Array, Array]:
    """f(λ) and its slope: λ^power on the numerical range and zero off it, or one everywhere."""
    if power is None:
        return jnp.ones_like(values), jnp.zeros_like(values)
    kept = values > resolution(values) * jnp.abs(values).max()
    base = jnp.where(kept, values, 1)
    # Multiplying, unlike `where`, lets a NaN through to the checks on the result.
    lengths = kept * base**power + 0 * values
    return lengths, power * lengths / base


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def eigen_axes(matrix: Square, power: float | None = 0.0) -> Square:
    """The eigenvectors of a Hermitian matrix, largest eigenvalue first, each of length λ^power.

    Columns beyond the numerical rank are zero, so a power of -1/2 whitens. With `power=None`
    every column has length one.
    """
    values, vectors = _eigh(matrix)
    return vectors * _lengths(values, power)[0]


@eigen_axes.defjvp
def _eigen_axes_jvp(power: float | None, primals: Any, tangents: Any) -> tuple[Square, Square]:
    """With D = Vᴴ dA V, the tangent of V f(Λ) is V M, where M_ij = D_ij f(λ_j) / (λ_j - λ_i).

    That divides by zero at repeated eigenvalues, where the axes can turn freely. What distances
    see is V f(Λ)² Vᴴ, a smooth matrix function whose tangent there is D_ij (f²)'(λ). Taking
    M_ij = D_ij f'(λ) gives exactly that, and is also the right value on the diagonal. Zeroing
    those entries, the usual remedy, is finite but wrong for whitening.
    """
    values, vectors = _eigh(*primals)
    lengths, slopes = _lengths(values, power)
    gaps = values - values[:, None]
    distinct = jnp.abs(gaps) > resolution(values) * jnp.abs(values).max()
    rates = jnp.where(distinct, lengths / jnp.where(distinct, gaps, 1), slopes)
    change = matmul(adjoint(vectors), matmul(tangents[0], vectors))
    return vectors * lengths, matmul(vectors, rates * (change + adjoint(change)) / 2)


def _factor_and_solve(matrix: Square, targets: Inexact[Array, "n k"]) -> tuple[Square, Array]:
    limits = jnp.finfo(matrix.dtype)
    noise = limits.eps * jnp.sqrt(squared(matrix).sum()) + limits.tiny**0.5

    def attempt(state: tuple[Any, ...]) -> tuple[Any, ...]:
        tries = state[0]
        jitter = noise * JITTER_GROWTH**tries
        shifted = matrix + jitter * jnp.eye(len(matrix), dtype=noise.dtype)
        factor = jax.lax.linalg.cholesky(shifted, symmetrize_input=False)
        solution = cho_solve((factor, True), targets)
        size = squared(solution).sum()
        energy = (solution.conj() * targets).real.sum() - jitter * size
        # False for the NaN of a failed factorisation, too.
        return tries + 1, energy >= 8 * noise * size, factor, solution

    start = (0, False, jnp.zeros_like(matrix), jnp.zeros_like(targets))
    return jax.lax.while_loop(lambda s: ~s[1] & (s[0] < JITTER_TRIES), attempt, start)[2:]


@jax.custom_jvp
def solve_semidefinite(matrix: Square, targets: Inexact[Array, "n k"]) -> Inexact[Array, "n k"]:
    """Solve a positive semidefinite system by Cholesky, with as little jitter as is safe.

    The jitter starts at the matrix's rounding error, which is enough for duplicate images. It
    grows while the solution rests on eigenvalues of that size, as when one image has two labels.
    """
    return _factor_and_solve(matrix, targets)[1]


@solve_semidefinite.defjvp
def _solve_semidefinite_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """dX = A⁻¹(dB - dA X) reuses the factor, and keeps the jitter loop out of reverse mode."""
    factor, solution = _factor_and_solve(*primals)
    return solution, cho_solve((factor, True), tangents[1] - matmul(tangents[0], solution))
