"""Errors that name a cause and a remedy, inside `jit` as outside it."""

from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool

T = TypeVar("T")

Faults = dict[str, Bool[ArrayLike, "..."]]
"""Error messages, each with whether it applies.

Compiled programs return these in place of raising: a program with a host callback cannot be
kept in JAX's compilation cache.
"""


class InputError(ValueError):
    """Something that the caller supplied cannot be used; the message says what to change."""


def is_traced(tree: Any) -> bool:
    """Whether any leaf belongs to a JAX transformation, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore[reportAttributeAccessIssue]


def checked(result: T, faults: Faults) -> T:
    """Return `result`, or raise the first fault: now if it is known, otherwise at run time."""
    for message, applies in faults.items():
        if is_traced(applies):
            result = eqx.error_if(result, jnp.any(applies), message)
        elif np.asarray(applies).any():
            raise InputError(message)
    return result


def require(condition: object, message: str) -> None:
    """Raise unless a condition on shapes or settings holds."""
    if not condition:
        raise InputError(message)
