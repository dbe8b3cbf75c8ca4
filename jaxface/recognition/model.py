"""A fitted model: projectors, and the gallery of codes that probes are matched against."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Inexact, Int, Num

from jaxface.data.classes import ABSENT
from jaxface.features.symmetry import Copies
from jaxface.pipeline.description import describe
from jaxface.pipeline.matching import Codes, interleave
from jaxface.pipeline.method import Method
from jaxface.pipeline.projector import Projector
from jaxface.runtime.checks import is_traced, require

Name = str | int


class Gallery(eqx.Module):
    """Known faces as codes. Spare rows, labelled -1, let it grow without changing shape.

    Attributes:
        enrolled: Whether a row was added after fitting. Training images lie closer to each other
            than new ones do, so the two kinds have thresholds of their own.
    """

    codes: Inexact[Array, "capacity features"]
    labels: Int[Array, " capacity"]
    enrolled: Bool[Array, " capacity"]
    num_people: Int[Array, ""]

    @classmethod
    def of(cls, codes: Any, labels: Any, enrolled: Any) -> "Gallery":
        """Pack rows, with room to spare. Known values stay on the host, which compiles nothing."""
        rows, xp = (codes, labels, enrolled), jnp
        if not is_traced(rows):
            rows, xp = tuple(np.asarray(a)[np.asarray(labels) != ABSENT] for a in rows), np
        spare = _capacity(len(rows[1])) - len(rows[1])
        codes, labels, enrolled = (
            xp.concatenate([a, xp.full((spare, *a.shape[1:]), fill, a.dtype)])
            for a, fill in zip(rows, (0, ABSENT, False), strict=True)
        )
        people = (xp.diff(xp.sort(labels), prepend=ABSENT) != 0).sum().astype("int32")
        return cls(*jax.device_put((codes, labels, enrolled, people)))


def _capacity(rows: int) -> int:
    """The next of 64, 128, 192, 256, 384, 512, 768, ... above `rows`; in eighths once large."""
    step = max(64, 2 ** (rows.bit_length() - (2 if rows < 2**14 else 4)))
    return (rows // step + 1) * step


class Recognizer(eqx.Module):
    """The arrays of a model. Compiled programs take only these, so new names compile nothing."""

    method: Method
    projectors: tuple[Projector, ...]

    def __call__(self, images: Num[Array, "images ..."], copies: Copies = (None,)) -> Codes:
        rows = describe(self.method, images, copies)
        return interleave([projector(self.method, rows) for projector in self.projectors])


class Model(eqx.Module):
    """What `fit` returns. It is a pytree of arrays.

    Attributes:
        thresholds: For trained and for enrolled rows, the distance that a stranger comes within
            at each of `calibration.RATES`; `None` if the model is not calibrated.
        names: (label, name) pairs. A label with no name is its own name.
    """

    recognizer: Recognizer
    gallery: Gallery
    thresholds: Float[Array, "2 rates"] | None
    image_shape: tuple[int, ...] = eqx.field(static=True)
    names: tuple[tuple[int, Name], ...] = eqx.field(static=True)

    @property
    def method(self) -> Method:
        return self.recognizer.method

    @property
    def people(self) -> Int[np.ndarray, " people"]:
        """The labels in the gallery, in rising order."""
        return np.setdiff1d(self.gallery.labels, [ABSENT])

    def names_of(self, labels: Any) -> Any:
        """The user's names for a label or an array of labels, with `None` for -1 (unknown)."""
        names: dict[int, Name | None] = {ABSENT: None, **dict(self.names)}
        return np.vectorize(lambda label: names.get(label, label), [object])(labels).tolist()

    def labels_of(self, names: Any) -> Int[np.ndarray, "..."]:
        """The labels of people in the gallery, from their names."""
        people = self.people
        known = dict(zip(map(str, self.names_of(people)), people, strict=True))

        def label_of(name: Name) -> int:
            require(str(name) in known, f"{str(name)!r} is not in the gallery. Check the spelling.")
            return known[str(name)]

        return np.vectorize(label_of, [np.int32])(np.asarray(names, object))

    def without_names(self) -> "Model":
        """For a `jit` of your own, which would otherwise compile again after each new name."""
        return Model(self.recognizer, self.gallery, self.thresholds, self.image_shape, ())


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        require(False, f"Expected a model, not {type(model).__name__}. Make one with jf.fit.")
