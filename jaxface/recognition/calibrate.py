"""Thresholds from strangers that the user supplies."""

import dataclasses

import jax
import numpy as np

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces, check_faces
from jaxface.recognition.enroll import gallery_with, labels_for
from jaxface.recognition.model import Calibration, Model, check_model
from jaxface.recognition.neighbours import table_of
from jaxface.recognition.structure import least_structure
from jaxface.recognition.tails import by_person, ceiling_of, in_turns, longest_usual
from jaxface.recognition.thresholds import least_slope
from jaxface.runtime.checks import is_traced, require

MOST_PROBES, MOST_ROWS = 2048, 2048  # four million pairs


def calibrate(model: Model, strangers: Faces) -> Model:
    """Set the thresholds from faces of two or more people who are not in the gallery.

    Enrolling people afterwards can tighten these thresholds, but never loosens them.

    >>> model = jf.fit(jf.methods.nlda(), faces[faces.labels < 4], calibrate=False)
    >>> model = jf.calibrate(model, faces[faces.labels >= 4])
    >>> jf.verify(model, faces.images[:2], [0, 3]).accepted.tolist()
    [True, False]
    """
    check_model(model)
    check_faces(strangers)
    require(not is_traced((model, strangers)), "Calibrate outside jit and vmap.")
    require(strangers.num_people >= 2, "Calibration needs at least two strangers. Add more people.")
    labels = labels_for(model, strangers)[0]
    for label in np.intersect1d(labels, model.people):
        require(
            False, f"{model.names_of(label)!r} is in the gallery, so is no stranger. Omit them."
        )
    method, gallery = model.method, jax.device_get(model.gallery)
    used = in_turns(np.asarray(labels), MOST_PROBES)
    others = jax.device_get(gallery_with(model, None, strangers[used], np.asarray(labels)[used]))
    # An image comes before its virtual copies, which a probe does not have.
    images = np.arange(len(used)) * len(method.symmetry.gallery_copies)
    probes, own = others.codes[images], others.labels[images]
    tables = []
    for kind in (~gallery.enrolled, gallery.enrolled):
        codes, people = gallery.codes, np.where(kind, gallery.labels, ABSENT)
        if (people == ABSENT).all():  # the strangers stand in for those who will be enrolled
            codes, people = others.codes, others.labels
        rows = by_person(people, MOST_ROWS)
        table = table_of(model.recognizer.matcher, probes, own, codes[rows], people[rows])
        tables.append((table, people[rows]))
    ceiling = ceiling_of(*(scores for table, _ in tables for scores in table[:2]))
    usual, slope = longest_usual(tables[1][0].squared_norms), least_slope(model)
    tails = [table.tail(own, people, ceiling, slope) for table, people in tables]
    found = [tail for tail in tails if tail]
    require(len(found) == 2, "The matcher gives these strangers no finite score. Check it.")
    thresholds, calibration = Calibration.of(
        np.stack([tail.distances for tail in found]) - ceiling,
        ceiling,
        max(slope, found[1].slope),
        usual,
    )
    structure = model.calibration and model.calibration.least_structure
    structure = least_structure(strangers) if structure is None else structure
    calibration = dataclasses.replace(calibration, least_structure=structure, is_given=True)
    thresholds, calibration = jax.device_put((thresholds, calibration))
    return dataclasses.replace(model, thresholds=thresholds, calibration=calibration)
