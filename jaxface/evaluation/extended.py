"""An experiment with further images that are only ever probes: altered copies, and strangers."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces, check_faces
from jaxface.data.names import name_key
from jaxface.data.splits import Splits
from jaxface.evaluation.engine import Experiment
from jaxface.runtime.checks import array_module, is_traced, require


class ExtendedExperiment(Experiment):
    """The faces, then their altered copies if there are any, and then any strangers.

    Attributes:
        strangers: The rows of the strangers' images.
    """

    def __init__(
        self,
        faces: Faces,
        mesh: Mesh | None = None,
        probes: Any = None,
        strangers: Faces | None = None,
    ):
        check_faces(faces)
        self._given, self._shift, added = faces, 0, []
        if probes is not None:
            added.append(_altered(faces, probes))
            self._shift = len(faces)
        first_stranger = len(faces) + self._shift
        if strangers is not None:
            added.append(_unknown_to(faces, strangers))
        super().__init__(_appended(faces, added) if added else faces, mesh)
        self.strangers = np.arange(first_stranger, len(self.faces), dtype=np.int32)

    def checked(self, splits: Splits) -> Splits:
        """Splits of the given faces, with their probes moved on to the altered copies."""
        require(isinstance(splits, Splits), "Expected Splits. Make them with jf.per_class_splits.")
        tables = splits.checked_against(self._given)
        if not self._shift:
            return tables
        shifted = tables.probe + self._shift * (tables.probe != ABSENT).astype(np.int32)
        return eqx.tree_at(lambda own: own.probe, tables, shifted)


def _altered(faces: Faces, probes: Any) -> Faces:
    if not isinstance(probes, Faces):
        probes = Faces(probes, faces.labels, extras=faces.extras)
    require(probes.images.shape == faces.images.shape, "probes must hold one image for each face.")
    return probes


def _unknown_to(faces: Faces, strangers: Faces) -> Faces:
    check_faces(strangers)
    shapes = [
        jax.tree.map(lambda a: a.shape[1:], (own.images, own.extras)) for own in (faces, strangers)
    ]
    require(shapes[0] == shapes[1], "The strangers differ in size or extras. Load both sets alike.")
    if not is_traced((faces.labels, strangers.labels)):
        known, others = ({*map(name_key, own.image_names())} for own in (faces, strangers))
        require(
            known.isdisjoint(others),
            f"{min(known & others, default='')!r} is both a stranger and one of the faces. Leave "
            'them out of one or, if they are two people, pass jf.join(strangers, prefixes=["x/"]).',
        )
    return strangers


def _appended(faces: Faces, added: list[Faces]) -> Faces:
    """Copies keep their faces' labels. Strangers' labels are never read, so they borrow some."""
    sets = [faces, *added]
    xp = array_module(sets)
    parts = [(own.unit_pixels, own.extras) for own in sets]
    images, extras = jax.tree.map(lambda *own: xp.concatenate(own), *parts)
    labels = array_module(faces.labels).resize(faces.labels, (len(images),))
    return Faces(images, labels, pixel_range=1, extras=extras, num_people=faces.num_people)
