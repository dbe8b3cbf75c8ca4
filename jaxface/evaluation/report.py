"""What an evaluation gives."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxface.pipeline.method import Method


class Report(eqx.Module):
    """The result of `evaluate`. Accuracies are fractions.

    Attributes:
        curve: The accuracy with only the first `num_features` features.
        predictions: The label given to each entry of `splits.probe`.
        tuned: Each split's tuned method, stacked, if tuning was asked for. `tuned[i]` is one.
        history: Each split's loss at each step, likewise.
    """

    accuracy: Float[Array, "..."]
    curve: Float[Array, "... points"]
    predictions: Int[Array, "... probes"]
    counts: tuple[int, ...] = eqx.field(static=True)
    tuned: Method | None = None
    history: Float[Array, "... steps"] | None = None

    @property
    def num_features(self) -> Int[np.ndarray, " points"]:
        return np.array(self.counts)

    @property
    def mean(self) -> Float[Array, "..."]:
        """The mean accuracy over the splits."""
        return jnp.atleast_1d(self.accuracy).mean(-1)
