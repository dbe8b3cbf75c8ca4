"""Errors that name a cause and a remedy, inside `jit` as outside it."""

from collections.abc import Mapping
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool

T = TypeVar("T")

Faults = Mapping[str, Bool[ArrayLike, "..."]]
"""Error messages, each with whether it applies.

Compiled programs return these in place of raising: a program with a host callback cannot be
kept in JAX's compilation cache.
"""


class InputError(ValueError):
    """Something that the caller supplied cannot be used; the message says what to change."""


def is_traced(tree: Any) -> bool:
    """Whether any leaf belongs to a JAX transformation, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore[reportAttributeAccessIssue]


def merged(*groups: Faults) -> Faults:
    """One flag a message. A fault hides those after it, which are likely to be its symptoms."""
    faults: dict[str, Any] = {}
    earlier = False
    for group in groups:
        for message, applies in group.items():
            faults[message] = faults.get(message, False) | (jnp.any(applies) & ~jnp.any(earlier))
            earlier = earlier | jnp.any(applies)
    return faults


def checked(result: T, faults: Faults) -> T:
    """Return `result`, or raise a fault that applies: now if it is known, otherwise at run time."""
    if is_traced(faults):
        flags = jnp.stack([jnp.any(applies) for applies in faults.values()])
        return eqx.branched_error_if(result, flags.any(), flags.argmax(), list(faults))
    for message, applies in faults.items():
        if np.asarray(applies).any():
            raise InputError(message)
    return result


def require(condition: object, message: str) -> None:
    """Raise unless a condition on shapes or settings holds."""
    if not condition:
        raise InputError(message)
