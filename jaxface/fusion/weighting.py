"""Weighting functions: how much the local and the global features each count."""

from typing import Protocol

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.runtime.leaves import as_number, as_scale

Weights = tuple[Float[Array, "..."], Float[Array, "..."]]


class Weighting(Protocol):
    """Any `eqx.Module` that returns (α, β) when called with no arguments.

    α weighs the local features: one number, or one for each band. β weighs the global features.
    """

    def __call__(self) -> Weights: ...


class ScalarWeights(eqx.Module):
    """α and β as they are. α may also hold one weight for each band."""

    alpha: Float[Array, "*bands"] = eqx.field(converter=as_scale, default=1.0)
    beta: Float[Array, ""] = eqx.field(converter=as_number, default=1.0)

    def __call__(self) -> Weights:
        return self.alpha, self.beta


class BandWeights(eqx.Module):
    """A Gabor band weighs the product of its scale's weight and its orientation's."""

    scales: Float[Array, " scales"] = eqx.field(converter=as_scale, default=(1.0,) * 5)
    orientations: Float[Array, " orientations"] = eqx.field(converter=as_scale, default=(1.0,) * 8)
    beta: Float[Array, ""] = eqx.field(converter=as_number, default=1.0)

    def __call__(self) -> Weights:
        return self.scales[:, None] * self.orientations, self.beta


class PersonWeights(eqx.Module):
    """An α and a β for each training person, in the order of their labels.

    Each person gets one feature: the direction that tells them from everyone else, found under
    their own weights. An image is thus embedded without knowing whom it shows.
    """

    alpha: Float[Array, " people"] = eqx.field(converter=as_scale)
    beta: Float[Array, " people"] = eqx.field(converter=as_scale)

    def __call__(self) -> Weights:
        return self.alpha, self.beta

    @classmethod
    def equal(cls, num_people: int, alpha: float = 1.0, beta: float = 1.0) -> "PersonWeights":
        """The same starting weights for everyone."""
        return cls([alpha] * num_people, [beta] * num_people)


class ViewWeights(eqx.Module):
    """A weight for each view, times a weight for each of its bands."""

    views: Float[Array, " views"] = eqx.field(converter=as_scale)
    bands: Float[Array, " bands"] = eqx.field(converter=as_scale)
    bands_per_view: tuple[int, ...] = eqx.field(static=True)

    def __call__(self) -> Weights:
        view_of_band = np.repeat(np.arange(len(self.bands_per_view)), self.bands_per_view)
        return self.views[view_of_band] * self.bands, jnp.ones(())
