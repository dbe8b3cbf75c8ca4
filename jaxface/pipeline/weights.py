"""Reading a method's weights, whichever weighting function it holds."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from jaxface.fusion.weighting import PersonWeights, ScalarWeights
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require
from jaxface.subspaces.personal import PersonDirection

T = TypeVar("T")


def is_personal(method: Method) -> bool:
    return isinstance(method.weighting, PersonWeights)


def weights_of(method: Method) -> tuple[Float[Array, " bands"], Float[Array, ""]]:
    """α, flat and of length one if all bands share it, and β."""
    alpha, beta = (1.0, 1.0) if method.weighting is None else method.weighting()
    return jnp.ravel(jnp.asarray(alpha)), jnp.asarray(beta)


def weighs_bands(method: Method) -> bool:
    return not is_personal(method) and weights_of(method)[0].size > 1


def spread(alpha: Float[Array, " bands"], band_sizes: tuple[int, ...]) -> Float[Array, " features"]:
    """Repeat each band's weight over its features."""
    require(
        alpha.size in (1, len(band_sizes)),
        f"There are {alpha.size} local weights for {len(band_sizes)} bands of features. "
        "Give one weight, or one for each band.",
    )
    if alpha.size == 1:
        return jnp.broadcast_to(alpha, (sum(band_sizes),))
    return alpha[np.repeat(np.arange(alpha.size), band_sizes)]


def imaginary_weight(method: Method) -> Float[Array, ""] | float:
    fusion = method.fusion
    return 1.0 if fusion is None or fusion.imaginary is None else fusion.imaginary


def weighted(method: Method, local: Inexact[Array, "rows k"], band_sizes: tuple[int, ...]) -> Array:
    """Apply the local weights to the first k local features."""
    if jnp.iscomplexobj(local):
        local = jax.lax.complex(local.real, imaginary_weight(method) * local.imag)
    return local * spread(weights_of(method)[0], band_sizes)[: local.shape[1]]


def each_weighting(function: Callable[..., T], method: Method, *stacked: Any) -> T:
    """Call `function(method, *stacked)`; with `PersonWeights`, once a person, stacking results."""
    if not isinstance(method.weighting, PersonWeights):
        return function(method, *stacked)

    def one_person(arguments: tuple[Any, ...]) -> T:
        person, weights, rest = arguments
        own = ScalarWeights(weights.alpha, weights.beta)
        subspace = PersonDirection(person, method.subspace)
        return function(dataclasses.replace(method, weighting=own, subspace=subspace), *rest)

    people = jnp.arange(len(method.weighting.beta))
    return jax.lax.map(one_person, (people, method.weighting, stacked))


def join_people(method: Method, codes: Inexact[Array, "..."]) -> Inexact[Array, "rows features"]:
    """Lay the codes from `each_weighting` side by side."""
    return codes[..., 0].T if is_personal(method) else codes


def check_people(method: Method, num_people: int) -> None:
    if isinstance(method.weighting, PersonWeights):
        require(
            method.weighting.alpha.shape == method.weighting.beta.shape == (num_people,),
            f"PersonWeights has {method.weighting.beta.size} people but the training set has "
            f"{num_people}. Use jf.PersonWeights.equal({num_people}).",
        )
