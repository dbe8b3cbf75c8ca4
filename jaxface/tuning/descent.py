"""Running any optax optimiser on some parameters."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, Float

from jaxface.tuning.parameters import Parameters

LEARNING_RATE = 0.1  # a tenth of a weight a step, so that 30 steps can change one twentyfold


def descend(
    loss: Callable[[Parameters], Array], start: Parameters, pull: Array, optimizer: Any, steps: int
) -> tuple[Parameters, Float[Array, " history"]]:
    """Minimise the loss plus `pull` · (squared distance from the start).

    Returns the parameters, and the loss before the first step and after each.
    """
    import optax  # slow to import, and only needed here

    optimizer = optax.with_extra_args_support(optimizer or optax.adam(LEARNING_RATE))
    looks_ahead = isinstance(
        jax.eval_shape(optimizer.init, optax.LookaheadParams.init_synced(start)),
        optax.LookaheadState,
    )

    def objective(parameters: Parameters) -> tuple[Array, Array]:
        value = loss(parameters)
        return value + pull * sum(((parameters[k] - start[k]) ** 2).sum() for k in start), value

    def total(parameters: Parameters, obj_fn: Any = None) -> Array:
        """Line searches hand on the arguments that other optimisers need."""
        return objective(parameters)[0]

    def step(state: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], Array]:
        held, memory, _ = state
        parameters = held.fast if looks_ahead else held
        (value, data_loss), grad = jax.value_and_grad(objective, has_aux=True)(parameters)
        extra = {"value": value, "grad": grad, "value_fn": total, "obj_fn": total}
        updates, memory = optimizer.update(grad, memory, held, **extra)
        return (optax.apply_updates(held, updates), memory, parameters), data_loss

    # One step more than asked measures the last loss without compiling the loss again.
    held: Any = optax.LookaheadParams.init_synced(start) if looks_ahead else start
    state, history = jax.lax.scan(step, (held, optimizer.init(held), start), length=steps + 1)
    return state[2], history
