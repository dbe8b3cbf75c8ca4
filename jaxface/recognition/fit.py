"""Fitting a method to faces."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxface.data.classes import classes_of
from jaxface.data.faces import Faces, check_faces, pixel_faults
from jaxface.features.symmetry import Copies
from jaxface.pipeline.description import Description, copy_rows, describe
from jaxface.pipeline.matching import interleave
from jaxface.pipeline.method import Method, check_method
from jaxface.pipeline.projector import fit_projector
from jaxface.pipeline.weights import check_people
from jaxface.recognition.model import Gallery, Model, Recognizer
from jaxface.recognition.thresholds import LEAST_PEOPLE, cross_validated_thresholds
from jaxface.runtime.checks import Faults, checked, merged
from jaxface.runtime.memory import run_if_it_fits
from jaxface.subspaces.base import NOT_A_NUMBER


def fit(method: Method, faces: Faces, *, calibrate: bool = True) -> Model:
    """Learn the method's subspace from the faces, which also become the gallery.

    Args:
        calibrate: Also find the thresholds that `identify` and `verify` need, by fitting again
            with some people held out as strangers. It needs four people. `embed` and `predict` do
            not use thresholds, so `False` saves time for them.
    """
    check_method(method)
    check_faces(faces)
    check_people(method, faces.num_people)
    calibrate = calibrate and faces.num_people >= LEAST_PEOPLE
    names = tuple(enumerate(faces.names or ()))
    arguments = (faces.images, method, faces.images, faces.labels)
    recognizer, gallery, thresholds = checked(
        *run_if_it_fits(_fit, *arguments, people=faces.num_people, calibrate=calibrate)
    )
    return Model(recognizer, gallery, thresholds, faces.images.shape[1:], names)


@functools.partial(jax.jit, static_argnames=("people", "calibrate"))
def _fit(
    method: Method, images: Array, labels: Array, people: int, calibrate: bool
) -> tuple[tuple[Recognizer, Gallery, Array | None], Faults]:
    symmetry, classes = method.symmetry, classes_of(labels, people)
    described = describe(method, images, symmetry.copies)

    def rows_of(copies: Copies) -> Description:
        if copies == symmetry.copies:
            return described
        return described[copy_rows(jnp.arange(len(labels)), copies, symmetry.copies)]

    fits = [
        fit_projector(method, rows_of(copies), classes.repeated(len(copies)))
        for copies in symmetry.training_sets
    ]
    projectors, faults = zip(*fits, strict=True)
    codes = interleave([own(method, rows_of(symmetry.gallery_copies)) for own in projectors])
    known = labels.repeat(len(symmetry.gallery_copies))
    gallery = Gallery.of(codes, known, jnp.zeros(len(known), bool))
    thresholds = None
    if calibrate:
        fixed = jax.lax.stop_gradient((method, described, codes))
        thresholds = cross_validated_thresholds(*fixed, classes)
    faults = merged(
        pixel_faults(images), classes.faults(), *faults, {NOT_A_NUMBER: ~jnp.isfinite(codes)}
    )
    return (Recognizer(method, projectors), gallery, thresholds), faults
