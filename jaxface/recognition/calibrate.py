"""Thresholds from strangers that the user supplies."""

import dataclasses

import jax
import numpy as np

from jaxface.data.faces import Faces, check_faces
from jaxface.recognition.enroll import enroll, labels_for
from jaxface.recognition.model import Model, check_model
from jaxface.recognition.thresholds import impostor_distances, thresholds_from
from jaxface.recognition.verbs import embed
from jaxface.runtime.checks import is_traced, require
from jaxface.runtime.chunks import map_chunks

MOST_PAIRS = 2**23


def calibrate(model: Model, strangers: Faces) -> Model:
    """Set the thresholds from faces of two or more people who are not in the gallery."""
    check_model(model)
    check_faces(strangers)
    require(not is_traced((model, strangers)), "Calibrate outside jit and vmap.")
    require(strangers.num_people >= 2, "Calibration needs at least two strangers. Add more people.")
    labels = labels_for(model, strangers)[0]
    for label in np.intersect1d(labels, model.people):
        require(
            False, f"{model.names_of(label)!r} is in the gallery, so is no stranger. Omit them."
        )
    joined = enroll(model, strangers)
    most = max(MOST_PAIRS // len(joined.people), 1)
    used = np.unique(np.linspace(0, len(labels) - 1, most).astype(int))
    own = np.searchsorted(joined.people, labels[used])
    thresholds = _thresholds(
        model.recognizer.matcher, joined.gallery, embed(model, strangers[used]), own
    )
    return dataclasses.replace(model, thresholds=thresholds)


@jax.jit
def _thresholds(matcher, gallery, codes, own):
    known = (gallery.codes, gallery.classes, gallery.enrolled)
    found = map_chunks(
        lambda rows: impostor_distances(matcher, rows[0], rows[1], *known).swapaxes(0, 1),
        (codes, own),
        max(1, 2**24 // len(gallery.labels)),
    )
    return thresholds_from(found.swapaxes(0, 1))
