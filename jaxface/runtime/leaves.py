"""The float leaves of a method: the numbers that `grad` and `tune` can change."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jaxface.runtime.checks import is_traced, require

Scale = ArrayLike | Sequence[ArrayLike]
"""What a scale accepts: numbers, lists, arrays or tracers. It is stored as a float array."""


def as_scale(value: Scale | None) -> Any:
    """The converter for a positive field, which `tune` multiplies rather than adds to.

    It gives a strongly typed float array, so that `1` and `jnp.ones(())` share a compiled program.
    """
    if value is None:
        return None
    if is_traced(value):
        return jnp.asarray(value, float)
    numbers = np.asarray(value, float)
    require(
        np.isfinite(numbers).all() and (numbers >= 0).all(),
        f"Weights, widths and ridges must be finite and not negative, but one is {value}.",
    )
    return jax.device_put(numbers)


def scale_flags(tree: Any) -> list[bool]:
    """Whether each leaf, in `jax.tree.leaves` order, was declared with `as_scale`."""

    def declared(node: Any, path: Any) -> bool:
        children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
        if len(path) > 1:
            return declared(next(child for key, child in children if key[0] == path[0]), path[1:])
        return isinstance(node, eqx.Module) and any(
            field.name == path[0].name and field.metadata.get("converter") is as_scale
            for field in dataclasses.fields(node)
        )

    return [declared(tree, path) for path, _ in jax.tree.leaves_with_path(tree)]
