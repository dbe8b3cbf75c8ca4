"""From inner products with the training rows to codes: the kernel, then the subspace."""

import math
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, Inexact

from jaxface.data.classes import Classes
from jaxface.linalg.arrays import adjoint, matmul, safe_power
from jaxface.linalg.derivatives import eigen_axes
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import Faults
from jaxface.subspaces.base import Projection, fit_gram


class Inner(NamedTuple):
    """What is known of fused vectors without forming them."""

    products: Inexact[Array, "rows training"]
    sizes: Float[Array, " rows"]  # squared lengths


class Centring(eqx.Module):
    """Moves inner products to the training mean, and to a mean squared length of one."""

    shares: Float[Array, " training"]
    means: Inexact[Array, " training"]
    sizes: Float[Array, " training"]

    def __init__(self, training: Inner, classes: Classes):
        self.shares = classes.shares
        self.means, self.sizes = classes.mean(training.products), training.sizes

    def __call__(self, inner: Inner) -> tuple[Array, Array, Array]:
        """The arguments of a `Kernel`."""
        centre = (self.means.real * self.shares).sum()
        row_means = (inner.products * self.shares).sum(1)
        sizes = (self.sizes - 2 * self.means.real + centre) * (self.shares > 0)
        scale = safe_power((sizes * self.shares).sum(), -1.0)
        products = (inner.products - self.means - row_means[:, None] + centre) * (self.shares > 0)
        return scale * products, scale * (inner.sizes - 2 * row_means.real + centre), scale * sizes


class GramHead(eqx.Module):
    centring: Centring | None
    projection: Projection

    def __call__(self, method: Method, inner: Inner) -> Inexact[Array, "rows features"]:
        return self.projection(kernel_products(method, self.centring, inner))


def kernel_products(method: Method, centring: Centring | None, inner: Inner) -> Array:
    if method.kernel is None or centring is None:
        return inner.products
    return method.kernel(*centring(inner))


def training_gram(
    method: Method, training: Inner, classes: Classes, dimension: int
) -> tuple[Centring | None, Inexact[Array, "training training"], float]:
    """The matrix that the subspace is fitted to, and the dimension of the space behind it."""
    if method.kernel is None:
        return None, training.products, dimension
    centring = Centring(training, classes)
    return centring, kernel_products(method, centring, training), math.inf


def fit_gram_head(
    method: Method, training: Inner, classes: Classes, dimension: int, signed: bool
) -> tuple[GramHead, Faults]:
    centring, products, size = training_gram(method, training, classes, dimension)
    projection, faults = fit_gram(method.subspace, products, classes, size, signed)
    return GramHead(centring, for_metric(method, projection, products, classes)), faults


def for_metric(method: Method, projection: Projection, rows: Array, classes: Classes) -> Projection:
    """Fold the Mahalanobis scaling into the projection, which leaves a plain cosine to match by."""
    if method.metric != "mahalanobis-cosine":
        return projection
    codes = projection(rows) * classes.present[:, None]
    covariance = matmul(adjoint(codes), codes) / classes.num_rows
    # The symmetric inverse root keeps the features in their order.
    root = eigen_axes(covariance, -0.25)
    whitening = matmul(root, adjoint(root))
    return Projection(projection.mean, matmul(whitening.T, projection.matrix))
