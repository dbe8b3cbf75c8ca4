"""Learning a method's leaves by gradient."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.data.classes import Classes, classes_of
from jaxface.data.faces import Faces, check_faces, pixel_faults
from jaxface.pipeline.held_out import HeldOut
from jaxface.pipeline.method import Method, check_method
from jaxface.pipeline.weights import check_people
from jaxface.runtime.checks import Faults, checked, is_traced, merged, require
from jaxface.runtime.leaves import scale_flags
from jaxface.runtime.memory import run_if_it_fits
from jaxface.tuning.loss import NOTHING_TO_HOLD_OUT, cross_entropy, hold_out

History = Float[Array, " steps+1"]
DIVERGED = "Tuning gave NaN or infinite values. Lower the learning rate, or check your loss."


def weight_leaves(method: Method) -> Any:
    """What is tuned by default: the weighting function and the kernel."""
    return method.weighting, method.kernel


def feature_leaves(method: Method) -> Any:
    return method.preprocess, method.features, method.fusion and method.fusion.features


@dataclasses.dataclass(frozen=True)
class Tuning:
    """How to tune.

    Attributes:
        optimizer: Any optax optimiser; Adam at 0.1 by default. Positive leaves of the library's
            own parts move on a log scale, and a user's leaves as they are.
        leaves: Picks the parts to tune, such as `lambda method: method.features.bank`.
        pull: Adds `pull` · (squared distance from the start) / (training images) to the loss,
            which keeps a small training set from leading the weights astray.
        criterion: Turns `held_out_scores` into a loss. Features and Gram blocks are reused.
        loss: Replaces the whole loss with a function of `(method, faces)`. Nothing is reused.
    """

    optimizer: Any = None
    steps: int = 30
    leaves: Callable[[Method], Any] = weight_leaves
    pull: float = 2.0
    criterion: Callable[[Array, Array], Array] = cross_entropy
    loss: Callable[[Method, Faces], Array] | None = None

    def plan(self, method: Method) -> "Plan":
        require(self.steps >= 0 and self.pull >= 0, "steps and pull cannot be negative.")
        chosen = leaf_numbers(method, self.leaves)
        require(
            chosen,
            "This method has no weights to tune. Use one that fuses features, such as glu-lda or "
            "fused-nlda, or choose other leaves with leaves=.",
        )
        reuses = self.loss is None and not chosen & leaf_numbers(method, feature_leaves)
        # Dropping `leaves` lets a fresh lambda share the compiled program.
        return Plan(dataclasses.replace(self, leaves=weight_leaves), tuple(sorted(chosen)), reuses)


def leaf_numbers(method: Method, choose: Callable[[Method], Any]) -> set[int]:
    structure = jax.tree.structure(method)
    return set(jax.tree.leaves(choose(structure.unflatten(range(structure.num_leaves)))))


@dataclasses.dataclass(frozen=True)
class Plan:
    """A `Tuning` worked out for one method, as a static argument of compiled programs."""

    tuning: Tuning
    chosen: tuple[int, ...]
    reuses_features: bool

    def run(
        self, method: Method, faces: Faces, classes: Classes, held_out: HeldOut | None = None
    ) -> tuple[Method, History, Faults]:
        tuning = self.tuning
        if self.reuses_features and held_out is None:
            held_out = hold_out(method, faces.images, classes)

        def data_loss(candidate: Method) -> Array:
            if tuning.loss is not None:
                return tuning.loss(candidate, faces)
            scorer = held_out or hold_out(candidate, faces.images, classes)
            return tuning.criterion(scorer(candidate), scorer.truth)

        tuned, history = self._descend(method, data_loss, tuning.pull / classes.num_rows)
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((tuned, history))])
        return tuned, history, {DIVERGED: ~finite}

    def _descend(
        self, method: Method, data_loss: Callable[[Method], Array], pull: Array
    ) -> tuple[Method, History]:
        import optax  # slow to import, and only needed here

        start, structure = jax.tree.flatten(method)
        is_scale = scale_flags(method)
        optimizer = optax.with_extra_args_support(self.tuning.optimizer or optax.adam(0.1))

        def moved(moves: list[Array]) -> Method:
            leaves = list(start)
            for number, move in zip(self.chosen, moves, strict=True):
                leaf = start[number]
                leaves[number] = leaf * jnp.exp(move) if is_scale[number] else leaf + move
            return structure.unflatten(leaves)

        def objective(moves: list[Array]) -> tuple[Array, Array]:
            value = data_loss(moved(moves))
            return value + pull * sum((move**2).sum() for move in moves), value

        def step(state: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], tuple[Any, Array]]:
            moves, memory = state
            (total, value), grad = jax.value_and_grad(objective, has_aux=True)(moves)
            extra = {"value": total, "grad": grad, "value_fn": lambda m: objective(m)[0]}
            updates, memory = optimizer.update(grad, memory, moves, **extra)
            return (optax.apply_updates(moves, updates), memory), (moves, value)

        # One step more than asked measures the last loss without compiling the loss again.
        still = [jnp.zeros_like(start[number]) for number in self.chosen]
        path, history = jax.lax.scan(
            step, (still, optimizer.init(still)), length=self.tuning.steps + 1
        )[1]
        return moved([moves[-1] for moves in path]), history


def tune(
    method: Method,
    faces: Faces,
    optimizer: Any = Tuning.optimizer,
    *,
    steps: int = Tuning.steps,
    leaves: Callable[[Method], Any] = weight_leaves,
    pull: float = Tuning.pull,
    criterion: Callable[[Array, Array], Array] = cross_entropy,
    loss: Callable[[Method, Faces], Array] | None = None,
) -> tuple[Method, History]:
    """The tuned method, and the loss before the first step and after each. See `Tuning`.

    With one image a person the default loss is flat, and the starting weights stay.
    """
    check_method(method)
    check_faces(faces)
    check_people(method, faces.num_people)
    plan = Tuning(optimizer, steps, leaves, pull, criterion, loss).plan(method)
    tuned, history = checked(*run_if_it_fits(_tune, faces.images, method, faces, plan=plan))
    warn_if_flat(history)
    return tuned, history


def warn_if_flat(history: Array) -> None:
    if not is_traced(history) and not np.asarray(history).any():
        warnings.warn(f"The starting weights stay. {NOTHING_TO_HOLD_OUT}", stacklevel=3)


@functools.partial(jax.jit, static_argnames="plan")
def _tune(method: Method, faces: Faces, plan: Plan) -> tuple[tuple[Method, History], Faults]:
    classes = classes_of(faces.labels, faces.num_people)
    tuned, history, faults = plan.run(method, faces, classes)
    return (tuned, history), merged(pixel_faults(faces.images), classes.faults(), faults)
