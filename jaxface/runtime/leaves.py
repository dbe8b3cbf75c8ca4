"""The float leaves of a method: the numbers that `grad` and `tune` can change."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jaxface.runtime.checks import Faults, array_module, is_traced, require

Scale = ArrayLike | Sequence[Any]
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


def as_number(value: Scale | None) -> Any:
    """`as_scale` for a field that is one number. If it has an axis, the method is a stack."""
    return as_scale(value)


class Leaf(NamedTuple):
    """A leaf's path, such as `.subspace.ridge`, and the converter that declared it."""

    name: str
    converter: Any

    @property
    def is_scale(self) -> bool:
        return self.converter in (as_scale, as_number)


@functools.lru_cache(maxsize=256)
def declared_leaves(structure: Any) -> tuple[Leaf, ...]:
    """What is declared of each leaf of a tree with this structure, in order."""
    converters = {}

    def note_fields(node: Any) -> bool:
        for field in dataclasses.fields(node) if isinstance(node, eqx.Module) else ():
            if not field.metadata.get("static") and type(value := getattr(node, field.name)) is int:
                converters[value] = field.metadata.get("converter")
        return False

    numbered = structure.unflatten(range(structure.num_leaves))
    paths = jax.tree.leaves_with_path(numbered, is_leaf=note_fields)
    return tuple(Leaf(jax.tree_util.keystr(path), converters.get(n)) for path, n in paths)


def leaf_numbers(tree: Any, choose: Callable[[Any], Any]) -> set[int]:
    """The places, in `jax.tree.leaves` order, of the leaves that `choose` picks."""
    structure = jax.tree.structure(tree)
    return set(jax.tree.leaves(choose(structure.unflatten(range(structure.num_leaves)))))


def is_stacked(tree: Any) -> bool:
    """Whether the tree is several of its kind, stacked along a first axis."""
    leaves, structure = jax.tree.flatten(tree)
    pairs = zip(leaves, declared_leaves(structure), strict=True)
    return any(own.converter is as_number and np.ndim(leaf) for leaf, own in pairs)


def leaf_faults(method: Any) -> Faults:
    """The leaves that an optimiser or an edit has made invalid, by name."""
    leaves, structure = jax.tree.flatten(method)
    faults = {}
    for leaf, own in zip(leaves, declared_leaves(structure), strict=True):
        xp = array_module(leaf)
        values, wrong = xp.asarray(leaf), "negative, NaN" if own.is_scale else "NaN"
        message = (
            f"method{own.name} is {wrong} or infinite. Correct it; in a loop of your own, update "
            "the parameters from jf.unconstrained(method), which cannot become invalid."
        )
        faults[message] = ~xp.isfinite(values) | (values < 0 if own.is_scale else False)
    return faults
