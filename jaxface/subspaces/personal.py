"""The one direction that belongs to a person."""

from jaxtyping import Array, Float, Int

from jaxface.linalg.spans import Directions, Span
from jaxface.runtime.checks import Faults
from jaxface.subspaces.base import Subspace


class PersonDirection(Subspace):
    """The direction that scores one for a class's images and zero for all others, up to an offset.

    Attributes:
        shared: The solver that this stands in for, whose ridge and limits still apply.
    """

    person: Int[Array, ""]
    shared: Subspace

    def directions(self, span: Span) -> Directions:
        target = span.class_means()[:, self.person, None] * span.classes.priors[self.person]
        return span.solve(target, ridge_of(self.shared))

    def faults(self, span: Span) -> Faults:
        return self.shared.faults(span)


def ridge_of(subspace: Subspace) -> Float[Array, ""] | None:
    return getattr(subspace, "ridge", None)
