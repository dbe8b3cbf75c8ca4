"""The default tuning loss: closed-form leave-one-out on the training images alone."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxface.data.classes import ABSENT, Classes, classes_of
from jaxface.data.faces import Faces, check_faces, pixel_faults
from jaxface.pipeline.description import describe
from jaxface.pipeline.held_out import HeldOut
from jaxface.pipeline.method import Method, check_method
from jaxface.pipeline.trial import Prepared
from jaxface.pipeline.weights import check_people
from jaxface.runtime.checks import Faults, checked, merged
from jaxface.runtime.memory import run_if_it_fits
from jaxface.subspaces.base import NOT_A_NUMBER

SHARPNESS = 20.0  # scores run from about 0 to 1
NOTHING_TO_HOLD_OUT = (
    "No one has two different images, so leave-one-out has nothing to score. "
    "Add a second image of some people."
)


def loss(method: Method, faces: Faces) -> Float[Array, ""]:
    """The softmax cross-entropy of each image's class scores, were it left out of training.

    It is differentiable in every leaf of the method, and in the pixels.
    """
    return cross_entropy(*held_out_scores(method, faces))


def held_out_scores(
    method: Method, faces: Faces
) -> tuple[Float[Array, "images people"], Int[Array, " images"]]:
    """Each image's leave-one-out score for each person, and the column that is right.

    The column is -1 for an image that cannot be scored: a repeat, or its person's only one.
    """
    check_method(method)
    check_faces(faces)
    check_people(method, faces.num_people)
    arguments = (method, faces.images, faces.labels)
    return checked(*run_if_it_fits(_scores, faces.images, *arguments, people=faces.num_people))


def cross_entropy(
    scores: Float[Array, "images people"], truth: Int[Array, " images"]
) -> Float[Array, ""]:
    """The mean softmax cross-entropy over the images whose `truth` is not -1."""
    own = jnp.take_along_axis(scores, truth[:, None], 1)[:, 0]
    losses = jax.nn.logsumexp(SHARPNESS * scores, 1) - SHARPNESS * own
    scored = truth != ABSENT
    return jnp.where(scored, losses, 0).sum() / jnp.maximum(scored.sum(), 1)


def hold_out(method: Method, images: Array, classes: Classes) -> HeldOut:
    copies = method.symmetry.training_sets[0]
    prepared = Prepared(describe(method, images, copies), copies)
    return prepared.held_out(method, jnp.arange(len(images)), classes)


@functools.partial(jax.jit, static_argnames="people")
def _scores(
    method: Method, images: Array, labels: Array, people: int
) -> tuple[tuple[Array, Array], Faults]:
    classes = classes_of(labels, people)
    held_out = hold_out(method, images, classes)
    scores, truth = held_out(method), held_out.truth
    faults = {NOTHING_TO_HOLD_OUT: (truth == ABSENT).all(), NOT_A_NUMBER: ~jnp.isfinite(scores)}
    return (scores, truth), merged(pixel_faults(images), classes.faults(), faults)
