"""A method: a choice of parts, with nothing fitted yet."""

from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax

from jaxface import preprocess
from jaxface.features.base import Features, Pixels, as_features, as_pytree
from jaxface.features.symmetry import Symmetry
from jaxface.fusion.branches import Fusion
from jaxface.fusion.weighting import Weighting
from jaxface.matching.distances import Metric, check_metric
from jaxface.runtime.checks import require
from jaxface.subspaces.base import Subspace
from jaxface.subspaces.kernels import Kernel

STEPS = {
    "equalize": preprocess.equalize_histogram,
    "tan-triggs": preprocess.tan_triggs,
    "oval-mask": preprocess.oval_mask,
}


class NamedStep(eqx.Module):
    """A preprocessing step that a model file can name."""

    name: str = eqx.field(static=True)

    def __check_init__(self) -> None:
        require(self.name in STEPS, f"Unknown step {self.name!r}. Use one of {list(STEPS)}.")

    def __call__(self, images: jax.Array) -> jax.Array:
        return STEPS[self.name](images)


def _steps(steps: Any) -> tuple[Callable[[jax.Array], jax.Array], ...]:
    steps = steps if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    names = {function: name for name, function in STEPS.items()}
    steps = [step if isinstance(step, eqx.Module) else names.get(step, step) for step in steps]
    return tuple(NamedStep(step) if isinstance(step, str) else as_pytree(step) for step in steps)


class Method(eqx.Module):
    """preprocess → features → weighting and fusion → kernel → subspace → nearest neighbour.

    Every leaf is a float array, so `jax.jit`, `jax.vmap`, `jax.grad` and optax take a method as
    it is, and changing a weight compiles nothing.

    Attributes:
        features: A `Features`, or any function from one image to an array.
        preprocess: Steps for a batch of images in 0-1: `"equalize"`, `"tan-triggs"`,
            `"oval-mask"`, or functions.
    """

    subspace: Subspace
    features: Features = eqx.field(converter=as_features, default_factory=Pixels)
    weighting: Weighting | None = None
    fusion: Fusion | None = None
    kernel: Kernel | None = None
    metric: Metric = eqx.field(static=True, default="l2")
    symmetry: Symmetry = eqx.field(default_factory=Symmetry)
    preprocess: tuple[Callable[[jax.Array], jax.Array], ...] = eqx.field(
        converter=_steps, default=()
    )

    def __check_init__(self) -> None:
        check_metric(self.metric)
        require(isinstance(self.subspace, Subspace), "subspace must be a solver, such as jf.PCA().")


def check_method(method: Any) -> None:
    require(
        isinstance(method, Method),
        f"Expected a method, not {type(method).__name__}. Call a preset: jf.methods.glu_lda().",
    )
