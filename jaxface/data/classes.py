"""Labels as classes numbered from zero, with no padding of one class to another's size."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, Int

from jaxface.linalg.arrays import matmul
from jaxface.runtime.checks import Faults, merged

ABSENT = -1
"""The label, or index, of a row that only fills a fixed shape. Such rows affect nothing."""


class Classes(eqx.Module):
    """The class of each row, in the order of the labels. Spare classes have a count of zero."""

    index: Int[Array, " rows"]
    counts: Float[Array, " classes"]

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def present(self) -> Bool[Array, " rows"]:
        return self.index != ABSENT

    @property
    def num_rows(self) -> Float[Array, ""]:
        return jnp.maximum(self.counts.sum(), 1)

    @property
    def num_filled(self) -> Int[Array, ""]:
        return (self.counts > 0).sum()

    @property
    def priors(self) -> Float[Array, " classes"]:
        return self.counts / self.num_rows

    @property
    def shares(self) -> Float[Array, " rows"]:
        """Each row's weight in a mean."""
        return self.present / self.num_rows

    def indicators(self) -> Float[Array, "rows classes"]:
        return jax.nn.one_hot(self.index, len(self))

    def mean(self, rows: Inexact[Array, "rows k"]) -> Inexact[Array, " k"]:
        """The mean of the rows that are present."""
        return matmul(self.shares, rows)

    def centred(self, rows: Inexact[Array, "rows k"]) -> Inexact[Array, "rows k"]:
        """The rows less their mean, and zero where absent."""
        return (rows - self.mean(rows)) * self.present[:, None]

    def class_means(self, rows: Inexact[Array, "rows k"]) -> Inexact[Array, "classes k"]:
        sums = jax.ops.segment_sum(rows, self.index, len(self))
        return sums / jnp.maximum(self.counts, 1)[:, None]

    def keeping(self, kept: Bool[Array, " rows"]) -> "Classes":
        """The same numbering, with the other rows absent."""
        return _counted(jnp.where(kept, self.index, ABSENT), len(self))

    def repeated(self, copies: int) -> "Classes":
        """The classes of rows that hold several neighbouring copies of each image."""
        return Classes(self.index.repeat(copies), self.counts * copies)

    def faults(self) -> Faults:
        """What makes these classes unfit to train on."""
        overflow = "The labels hold more people than num_people allows. Raise it or leave it out."
        alone = "The training images show only one person. Add images of at least one other."
        return merged({overflow: self.index.max() >= len(self), alone: self.num_filled < 2})


def classes_of(labels: Int[Array, " rows"], num_classes: int) -> Classes:
    order = jnp.argsort(labels)
    starts = jnp.diff(labels[order], prepend=ABSENT) != 0
    return _counted(jnp.empty_like(order).at[order].set(jnp.cumsum(starts) - 1), num_classes)


def _counted(index: Int[Array, " rows"], num_classes: int) -> Classes:
    return Classes(index, jax.ops.segment_sum(jnp.ones(len(index)), index, num_classes))


def labels_at(labels: Int[Array, " images"], rows: Int[Array, "..."]) -> Int[Array, "..."]:
    """Look up labels by indices that may be `ABSENT`."""
    return jnp.where(rows == ABSENT, ABSENT, labels[rows])
