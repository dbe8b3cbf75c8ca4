"""Users' own functions and modules as features, with only arrays left among their leaves."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array

from jaxface.features.base import Features, Images
from jaxface.runtime.checks import require


class EachImage(Features):
    """A user's function, or `eqx.Module`, from one image to its features."""

    function: Callable[[Array], Any]

    def __init__(self, function: Callable[[Array], Any]):
        self.function = as_pytree(function)

    def __call__(self, images: Images) -> Any:
        function = self.function
        first = function.whole() if isinstance(function, SplitModule) else function
        while isinstance(first, eqx.nn.Sequential | eqx.nn.MLP):
            first = first.layers[0]
        # Equinox's own layers want a vector, or a channel axis.
        if isinstance(first, eqx.nn.Linear):
            images = images.reshape(len(images), -1)
        elif isinstance(first, eqx.nn.Conv):
            images = images[:, None]
        return jax.vmap(function)(images)


class StaticFunction(eqx.Module):
    function: Callable[..., Any] = eqx.field(static=True)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class SplitModule(Features):
    """A module that holds more than arrays, such as the activation of an `eqx.nn.MLP`."""

    arrays: Any
    others: tuple[Any, ...] = eqx.field(static=True)

    def __init__(self, module: Any):
        self.arrays = eqx.filter(module, eqx.is_inexact_array)
        leaves = jax.tree.leaves(module, is_leaf=_is_none)
        self.others = tuple(None if eqx.is_inexact_array(leaf) else leaf for leaf in leaves)
        require(
            not any(map(eqx.is_array, self.others)),
            f"{type(module).__name__} holds an array of integers. Store it as floats or a tuple.",
        )

    def whole(self) -> Any:
        arrays, structure = jax.tree.flatten(self.arrays, is_leaf=_is_none)
        pairs = zip(arrays, self.others, strict=True)
        return structure.unflatten(other if array is None else array for array, other in pairs)

    def __call__(self, images: Any) -> Any:
        return self.whole()(images)


def as_features(extractor: Any) -> Features:
    require(
        not eqx.is_array(extractor),
        "An array must travel with its images. Pass it as jf.Faces(images, labels, "
        'extras={"name": array}), and use jf.Extra("name") as the features.',
    )
    return as_pytree(extractor) if isinstance(extractor, Features) else EachImage(extractor)  # pyright: ignore[reportReturnType]


def as_pytree(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep all that is not an array out of the leaves, so that `jax.jit` takes a method."""
    require(callable(function), f"{function!r} is not a function. Pass a function or a module.")
    if jax.tree_util.all_leaves([function]):
        return StaticFunction(function)
    return function if all(map(eqx.is_array, jax.tree.leaves(function))) else SplitModule(function)


def _is_none(node: Any) -> bool:
    return node is None
