"""Scoring labelled probes against a model, by name, with the metrics that follow."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxface import metrics
from jaxface.data.classes import ABSENT, labels_at
from jaxface.data.faces import Faces, check_faces
from jaxface.data.names import MAX_LABEL, name_key
from jaxface.recognition.model import Model
from jaxface.recognition.verbs import score
from jaxface.runtime.checks import is_traced

STRANGER = MAX_LABEL


class Assessment(NamedTuple):
    """A table of scores, and whose each row and column is. The metrics are worked out on demand.

    Attributes:
        labels: Each probe's person, as the model labels them. All strangers share one label.
    """

    scores: Float[Array, "probes people"]
    labels: Int[Any, " probes"]
    people: Int[Any, " people"]

    @property
    def genuine(self) -> Bool[Array, "probes people"]:
        return metrics.genuine_pairs(self.labels, self.people)

    @property
    def cmc(self) -> Float[Array, " people"]:
        """The share of the gallery people's probes that are identified by each rank."""
        return metrics.cmc(*self)

    @property
    def accuracy(self) -> Float[Array, ""]:
        """The share of the gallery people's probes that are ranked first."""
        return self.cmc[0]

    @property
    def roc(self) -> metrics.Roc:
        return metrics.roc(self._pair_scores, self.genuine)

    @property
    def equal_error_rate(self) -> Float[Array, ""]:
        return metrics.equal_error_rate(self._pair_scores, self.genuine)

    def true_accept_rate(self, false_accept_rate: float = 0.01) -> Float[Array, ""]:
        return metrics.true_accept_rate(self._pair_scores, self.genuine, false_accept_rate)

    def open_set_identification_rate(self, false_accept_rate: float = 0.01) -> Float[Array, ""]:
        """The probes must include strangers."""
        return metrics.open_set_identification_rate(*self, false_accept_rate)

    @property
    def _pair_scores(self) -> Float[Array, "probes people"]:
        return jnp.where(self.labels[:, None] == ABSENT, -jnp.inf, self.scores)


def assess(model: Model, probes: Faces) -> Assessment:
    """Score probes against a model. People are matched by name, however each set numbers them.

    >>> model = jf.fit(jf.methods.nlda(), faces, calibrate=False)
    >>> float(jf.assess(model, faces).accuracy)
    1.0
    """
    check_faces(probes)
    scores, people = score(model, probes), model.people
    if probes.names is None and not model.names:
        return Assessment(scores, probes.labels, people)
    known = model.labels_by_name()
    if probes.names is not None:
        table = np.array([known.get(name_key(name), STRANGER) for name in probes.names], np.int32)
        labels = labels_at(table, probes.labels)
    elif is_traced(probes.labels):
        labels = probes.labels
    else:
        labels = np.array(
            [known.get(str(name), STRANGER) for name in probes.image_names()], np.int32
        )
    return Assessment(scores, labels, people if is_traced(people) else people.copy())
