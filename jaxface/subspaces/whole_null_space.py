"""The whole null space of Sw, which also tells apart people who were not fitted."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxface.linalg.arrays import safe_power
from jaxface.linalg.derivatives import Square
from jaxface.linalg.spans import Directions, Span
from jaxface.runtime.leaves import as_number
from jaxface.subspaces.base import Subspace
from jaxface.subspaces.null_space import NullSpaceLDA

LEAST_RIDGE = 1e-4  # below this, float32 cannot tell the range of Sw from its null space


class WholeNullSpace(Subspace):
    """Null-space LDA's features, and then all that is left of a vector outside the range of Sw.

    Null-space LDA keeps C - 1 directions, which describe only the training people. The remainder
    x - x T keeps every direction in which their own images did not vary.

    Attributes:
        ridge: Relaxes "null" to "small", in units of the mean eigenvalue of St.
        whiten: As in `NullSpaceLDA`.
        emphasis: The weight of null-space LDA's features, beside the remainder.
    """

    has_remainder: ClassVar[bool] = True
    ridge: Float[Array, ""] = eqx.field(converter=as_number, default=0.03)
    whiten: float = eqx.field(static=True, converter=float, default=0.6)
    emphasis: Float[Array, ""] = eqx.field(converter=as_number, default=1.0)

    def directions(self, span: Span) -> Directions:
        # Whitening takes the unit out of the features, and the remainder keeps it.
        unit = safe_power(span.typical_variance(), self.whiten / 2)
        return self.emphasis * unit * NullSpaceLDA(self.whiten, self.ridge).directions(span)

    def removed(self, span: Span) -> Square:
        return span.within_part(jnp.maximum(self.ridge, LEAST_RIDGE))
