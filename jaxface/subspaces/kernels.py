"""Kernels on fused vectors. Both are scaled by the training set's variance, so have no unit."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxface.runtime.leaves import as_scale

Products = Inexact[Array, "rows training"]


class Kernel(eqx.Module):
    @abc.abstractmethod
    def __call__(
        self, products: Products, row_sizes: Float[Array, " rows"], sizes: Float[Array, " training"]
    ) -> Products:
        """The kernel, up to a constant, from the inner products and squared lengths of vectors.

        The vectors are centred on the training mean, with a mean squared length of one.
        """


class RBF(Kernel):
    """exp(-γ |x - y|² / 2), where |x - y|² averages two over the training set."""

    gamma: Float[Array, ""] = eqx.field(converter=as_scale, default=0.25)

    def __call__(self, products: Products, row_sizes: Array, sizes: Array) -> Products:
        # Centring removes the constant anyway, and without it a small γ keeps its digits.
        return jnp.expm1(self.gamma * (products.real - (row_sizes[:, None] + sizes) / 2))


class Polynomial(Kernel):
    """(1 + γ ⟨x, y⟩)^degree."""

    gamma: Float[Array, ""] = eqx.field(converter=as_scale, default=0.25)
    degree: int = eqx.field(static=True, default=2)

    def __call__(self, products: Products, row_sizes: Array, sizes: Array) -> Products:
        return (1 + self.gamma * products) ** self.degree - 1
