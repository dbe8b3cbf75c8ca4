"""Changing a model's gallery and thresholds, with no refit."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxface.data.classes import ABSENT, classes_of
from jaxface.data.faces import MAX_LABEL, Faces, check_faces
from jaxface.linalg.arrays import map_chunks
from jaxface.matching.distances import CHUNK_PAIRS
from jaxface.pipeline.method import Method
from jaxface.recognition.model import Gallery, Model, Name, check_model
from jaxface.recognition.thresholds import Thresholds, impostor_distances, thresholds_from
from jaxface.recognition.verbs import embed, gallery_codes
from jaxface.runtime.checks import is_traced, require

Names = tuple[tuple[int, Name], ...]
MOST_PAIRS = 2**23


def enroll(model: Model, faces: Faces) -> Model:
    """Add images to the gallery. A known name keeps its label, and a new name gets a new one."""
    check_model(model)
    check_faces(faces)
    labels, names = _relabelled(model, faces)
    codes, old = gallery_codes(model, faces.images), model.gallery
    xp = jnp if is_traced((codes, labels, old)) else np
    labels = xp.repeat(xp.asarray(labels), codes.shape[1])
    added = (xp.asarray(codes).reshape(len(labels), -1), labels, xp.ones(len(labels), bool))
    rows = zip((old.codes, old.labels, old.enrolled), added, strict=True)
    gallery = Gallery.of(*(xp.concatenate(pair) for pair in rows))
    return dataclasses.replace(model, gallery=gallery, names=names)


def _relabelled(model: Model, faces: Faces) -> tuple[Int[Any, " images"], Names]:
    names, traced = dict(model.names), is_traced(model.gallery.labels)
    in_gallery = [] if traced else model.people.tolist()
    if faces.names is None:
        taken = () if is_traced(faces.labels) else np.intersect1d(faces.labels, in_gallery)
        for label in taken:
            require(
                names.get(label, label) == label,
                f"These faces have no names, and label {label} is {names.get(label)!r} in the "
                "model. Give them names: jf.Faces(images, names).",
            )
        return faces.labels, model.names
    require(names or not traced, "To add named people to a model with none, enrol outside jit.")
    label_of = {str(names.get(label, label)): label for label in (*names, *in_gallery)}
    free = max(label_of.values()) + 1
    require(free + len(faces.names) <= MAX_LABEL, "No labels are left. Number people from zero.")
    for name in faces.names:
        if str(name) not in label_of:
            label_of[str(name)], names[free], free = free, name, free + 1
    xp = jnp if is_traced(faces.labels) else np
    table = xp.array([label_of[str(name)] for name in faces.names], "int32")
    return table[xp.asarray(faces.labels)], tuple(names.items())


def remove(model: Model, people: Any) -> Model:
    """Delete people's codes and names, given their labels or names.

    The subspace still owes something to anyone it was fitted to. To erase that too, fit again.
    """
    check_model(model)
    require(not is_traced((model, people)), "Remove people outside jit and vmap.")
    people, old = np.atleast_1d(people), model.gallery
    labels = model.labels_of(model.names_of(people) if people.dtype.kind in "iu" else people)
    kept = np.where(np.isin(old.labels, labels), ABSENT, old.labels)
    require((kept != ABSENT).any(), "That would empty the gallery. Enrol someone else first.")
    names = tuple(pair for pair in model.names if pair[0] not in labels)
    return dataclasses.replace(
        model, gallery=Gallery.of(old.codes, kept, old.enrolled), names=names
    )


def calibrate(model: Model, strangers: Faces) -> Model:
    """Set the thresholds from faces of two or more people who are not in the gallery."""
    check_model(model)
    check_faces(strangers)
    require(not is_traced((model, strangers)), "Calibrate outside jit and vmap.")
    require(strangers.num_people >= 2, "Calibration needs at least two strangers. Add more people.")
    joined, labels = enroll(model, strangers), _relabelled(model, strangers)[0]
    for label in np.intersect1d(labels, model.people):
        require(
            False, f"{model.names_of(label)!r} is in the gallery, so is no stranger. Omit them."
        )
    people = len(joined.people)
    used = np.unique(np.linspace(0, len(labels) - 1, max(MOST_PAIRS // people, 1)).astype(int))
    codes = embed(model, np.asarray(strangers.images)[used])
    own = np.searchsorted(joined.people, np.asarray(labels)[used])
    thresholds = _thresholds(model.method, joined.gallery, codes, own, people)
    return dataclasses.replace(model, thresholds=thresholds)


@functools.partial(jax.jit, static_argnames="people")
def _thresholds(
    method: Method, gallery: Gallery, codes: Array, own: Array, people: int
) -> Thresholds:
    known = (gallery.codes, classes_of(gallery.labels, people), gallery.enrolled)
    found = map_chunks(
        lambda rows: impostor_distances(method, rows[0], rows[1], *known).swapaxes(0, 1),
        (codes, own),
        max(1, CHUNK_PAIRS // len(gallery.labels)),
    )
    return thresholds_from(found.swapaxes(0, 1))
