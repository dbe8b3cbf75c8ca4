"""Enforces the shapes in the signatures of the numerical code, from the moment it is imported.

The verbs and loaders are left out: they take bad input on purpose, to refuse it in their own words.
"""

import functools
import inspect
from typing import Any

import jaxtyping

CHECKED = ["linalg", "features", "fusion", "subspaces", "matching", "pipeline", "tuning"]


@functools.cache
def of_any_array(hint):
    """NumPy arrays stand in for JAX's wherever a value is known."""
    return hint.dtype[Any, hint.dim_str]


def check_arrays(function):
    signature = inspect.signature(function)
    hints = {
        name: hint
        for name, hint in function.__annotations__.items()
        if inspect.isclass(hint) and issubclass(hint, jaxtyping.AbstractArray)
    }

    def check(name, value):
        if (
            name in hints
            and hasattr(value, "shape")
            and not isinstance(value, of_any_array(hints[name]))
        ):
            raise TypeError(f"{name} is {value.dtype}{list(value.shape)}, not {hints[name]}")

    @functools.wraps(function)
    def checked(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            check(name, value)
        check("return", result := function(*arguments, **options))
        return result

    return checked if hints and function.__name__ != "__init__" else function


jaxtyping.install_import_hook([f"jaxface.{name}" for name in CHECKED], "shapes.check_arrays")
