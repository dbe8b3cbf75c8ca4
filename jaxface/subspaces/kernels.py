"""Kernels on fused vectors. Both are scaled by the training set's variance, so have no unit."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from jaxface.data.classes import Classes
from jaxface.fusion.terms import InnerProducts
from jaxface.linalg.arrays import matmul, safe_power
from jaxface.linalg.spans import centred_products
from jaxface.runtime.leaves import as_number

Products = Inexact[Array, "rows training"]


class Kernel(eqx.Module):
    """The GLU-LDA paper's stated next step: the same subspace, in the space of a kernel."""

    @abc.abstractmethod
    def __call__(
        self, products: Products, row_norms: Float[Array, " rows"], norms: Float[Array, " training"]
    ) -> Products:
        """The kernel, up to a constant, from the inner products and squared lengths of vectors.

        The vectors are centred on the training mean, with a mean squared length of one.
        """


class Centring(eqx.Module):
    """Moves inner products to the training mean, and to a mean squared length of one."""

    shares: Float[Array, "*people training"]
    means: Inexact[Array, "*people training"]
    squared_norms: Float[Array, "*people training"]

    def __init__(self, products: Array, squared_norms: Array, classes: Classes):
        self.shares, self.means = classes.shares, classes.mean(products)
        self.squared_norms = squared_norms

    def __call__(self, inner: InnerProducts) -> tuple[Array, Array, Array]:
        """The arguments of a `Kernel`."""
        centre = matmul(self.means.real, self.shares)
        norms = (self.squared_norms - 2 * self.means.real + centre) * (self.shares > 0)
        row_norms = inner.squared_norms - 2 * matmul(inner.products.real, self.shares) + centre
        products = centred_products(inner.products, self.means, self.shares)
        scale = safe_power(matmul(norms, self.shares), -1.0)
        return scale * products, scale * row_norms, scale * norms


class RBF(Kernel):
    """exp(-γ |x - y|² / 2), where |x - y|² averages two over the training set."""

    gamma: Float[Array, ""] = eqx.field(converter=as_number, default=0.25)

    def __call__(self, products: Products, row_norms: Array, norms: Array) -> Products:
        # Centring removes the constant anyway, and without it a small γ keeps its digits.
        return jnp.expm1(self.gamma * (products.real - (row_norms[:, None] + norms) / 2))


class Polynomial(Kernel):
    """(1 + γ ⟨x, y⟩)^degree."""

    gamma: Float[Array, ""] = eqx.field(converter=as_number, default=0.25)
    degree: int = eqx.field(static=True, default=2)

    def __call__(self, products: Products, row_norms: Array, norms: Array) -> Products:
        return (1 + self.gamma * products) ** self.degree - 1
