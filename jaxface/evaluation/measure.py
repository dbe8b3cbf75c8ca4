"""What the engine can measure: any function of a block of probes and their gallery."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxface.data.classes import ABSENT, Classes
from jaxface.matching.base import Codes, Matcher
from jaxface.pipeline.sizes import Widths


class ProbeBlock(eqx.Module):
    """Some probes of one split, and that split's fitted matcher and gallery.

    Attributes:
        truth: Each probe's label, or -1 for padding.
        labels: Each gallery row's label, or -1 for padding.
        classes: The gallery's people, numbered in the order of their labels.
    """

    matcher: Matcher
    probes: Codes
    truth: Int[Array, " probes"]
    gallery: Codes
    labels: Int[Array, " gallery"]
    classes: Classes

    @property
    def scores(self) -> Float[Array, "probes people"]:
        """Each probe's score for each of `people`, with minus infinity for spare ones."""
        return self.matcher.person_scores(self.probes, self.gallery, self.classes)

    @property
    def predictions(self) -> Int[Array, " probes"]:
        """The label of each probe's best person."""
        if type(self.matcher).person_scores is not Matcher.person_scores:
            return self.people[self.scores.argmax(1)]
        table = self.matcher.row_scores(self.probes, self.gallery, self.classes.present)
        return self.labels[table.argmax(1)]

    @property
    def people(self) -> Int[Array, " people"]:
        """The label of each column of `scores`, or -1 for a spare one."""
        found = jax.ops.segment_max(self.labels, self.classes.index, len(self.classes))
        return jnp.maximum(found, ABSENT)


class Measure(eqx.Module):
    """What to find out about each probe."""

    def for_codes(self, widths: Widths) -> "Measure":
        """This measure, ready for codes of these widths."""
        return self

    @abc.abstractmethod
    def __call__(self, block: ProbeBlock) -> Any:
        """A tree of arrays with a row for each probe."""
