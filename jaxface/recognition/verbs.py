"""Using a fitted model: embed, predict, score, identify and verify.

Each takes a batch of images, one image, or `Faces`. A score is minus the method's distance, so
higher is more alike.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Inexact, Int

from jaxface.data.classes import ABSENT, classes_of
from jaxface.data.faces import Faces
from jaxface.linalg.arrays import squared
from jaxface.matching.distances import Table
from jaxface.pipeline.matching import as_distances, match_table, nearest_people, person_table
from jaxface.recognition.batches import over_images
from jaxface.recognition.model import Gallery, Model, Recognizer, check_model
from jaxface.recognition.thresholds import LEAST_PEOPLE, RATES, threshold_at
from jaxface.runtime.checks import checked, is_traced, require

UNKNOWN = ABSENT
Bad = Bool[Array, " images"]


class Identification(NamedTuple):
    """`labels` is the best candidate, or `UNKNOWN` where its score is below `threshold`."""

    labels: Int[Array, "*images"]
    candidates: Int[Array, "*images k"]  # different people, best first; -1 once they run out
    scores: Float[Array, "*images k"]
    threshold: Float[Array, "*images"]


class Verification(NamedTuple):
    accepted: Bool[Array, "*images"]
    scores: Float[Array, "*images"]
    threshold: Float[Array, "*images"]


def embed(model: Model, images: Any, *, mesh: Mesh | None = None) -> Inexact[Array, "... features"]:
    """The images' codes, most useful feature first. Complex methods give complex codes."""
    check_model(model)
    return over_images(Partial(_embed, model.recognizer), model, images, mesh=mesh)


def gallery_codes(model: Model, images: Any) -> Inexact[Array, "images copies features"]:
    """The codes that images take in a gallery, virtual ones included."""
    return over_images(Partial(_gallery_codes, model.recognizer), model, images)


def predict(model: Model, images: Any, *, mesh: Mesh | None = None) -> Int[Array, "*images"]:
    """The label of the nearest gallery image. It never says "unknown"; `identify` does."""
    check_model(model)
    return over_images(Partial(_predict, model.recognizer, model.gallery), model, images, mesh=mesh)


def score(
    model: Model, images: Any, *, num_people: int | None = None, mesh: Mesh | None = None
) -> Float[Array, "*images people"]:
    """Each image's score for each of `model.people`.

    Args:
        num_people: The number of columns, which must be given if the model is traced.
    """
    check_model(model)
    require(num_people or not is_traced(model.gallery), "Under jit or vmap, pass num_people.")
    program = Partial(_scorer(num_people or len(model.people)), model.recognizer, model.gallery)
    return over_images(program, model, images, mesh=mesh)


def identify(
    model: Model,
    images: Any,
    *,
    top_k: int = 5,
    false_accept_rate: float | None = 0.01,
    mesh: Mesh | None = None,
) -> Identification:
    """The `top_k` most likely people for each image, and whether it shows any of them.

    Args:
        false_accept_rate: The share of strangers that may be taken for someone in the gallery.
            `None` accepts everyone.
    """
    check_model(model)
    require(0 < top_k <= 10_000, f"top_k is {top_k}. Ask for 1 to 10000 candidates.")
    limits = _limits(model, false_accept_rate, model.gallery.num_people)
    program = Partial(_identifier(top_k), model.recognizer, model.gallery, limits)
    return over_images(program, model, images, mesh=mesh)


def verify(
    model: Model, images: Any, claims: Any, *, false_accept_rate: float = 0.01
) -> Verification:
    """Whether each image shows the person it claims to.

    Args:
        claims: A label or a name for each image, or one for all.
        false_accept_rate: The share of false claims that may be accepted.
    """
    check_model(model)
    images = images.images if isinstance(images, Faces) else images
    xp = jnp if is_traced(claims) else np
    claims, batch = xp.asarray(claims), np.shape(images)[: -len(model.image_shape)]
    claims = claims if claims.dtype.kind in "iu" else model.labels_of(claims)
    require(claims.shape in ((), batch), f"Pass one claim for each of {batch} images, or just one.")
    program = Partial(
        _verify, model.recognizer, model.gallery, _limits(model, false_accept_rate, 1)
    )
    result = over_images(program, model, images, xp.broadcast_to(claims, batch))
    missing = (result.scores if is_traced(result) else np.asarray(result.scores)) == -np.inf
    return checked(result, {"A claim is for no one in the gallery. Check model.people.": missing})


def _limits(model: Model, rate: float | None, people: Any) -> Float[Array | np.ndarray, " 2"]:
    """The greatest distance to accept, for trained and for enrolled rows."""
    if rate is None:
        return np.full(2, np.inf, np.float32)
    require(
        model.thresholds is not None,
        f"The model has no thresholds, as it was fitted to under {LEAST_PEOPLE} people or with "
        "calibrate=False. Use jf.calibrate with some strangers, or rank without rejecting: "
        "--closed-set (false_accept_rate=None).",
    )
    require(
        is_traced(rate) or RATES[0] <= rate < 1,
        f"The false-accept rate is {rate}. Pass a fraction such as 0.01, from 1e-10 to under 1.",
    )
    return _pair_limits(model.thresholds, rate, people)


@jax.jit
def _pair_limits(thresholds: Array, rate: Array, people: Array) -> Array:
    """A stranger has one chance for each person, so each must be that much smaller."""
    return threshold_at(thresholds, -jnp.expm1(jnp.log1p(-rate) / people))


def _with_bad_rows(codes: Array, images: Array) -> tuple[Array, Bad]:
    # Rectifying features can turn a NaN pixel into a plausible code.
    finite = (jnp.isfinite(a.reshape(len(images), -1)).all(1) for a in (images, squared(codes)))
    return codes, ~jnp.logical_and(*finite)


@jax.jit
def _embed(recognizer: Recognizer, images: Array) -> tuple[Array, Bad]:
    return _with_bad_rows(recognizer(images), images)


@jax.jit
def _gallery_codes(recognizer: Recognizer, images: Array) -> tuple[Array, Bad]:
    copies = recognizer.method.symmetry.gallery_copies
    return _with_bad_rows(recognizer(images, copies).reshape(len(images), len(copies), -1), images)


def _table(recognizer: Recognizer, gallery: Gallery, images: Array) -> tuple[Table, Bad]:
    codes, bad = _embed(recognizer, images)
    return match_table(recognizer.method, codes, gallery.codes, gallery.labels), bad


@jax.jit
def _predict(recognizer: Recognizer, gallery: Gallery, images: Array) -> tuple[Array, Bad]:
    table, bad = _table(recognizer, gallery, images)
    return gallery.labels[table.argmin(1)], bad


@functools.cache
def _scorer(num_people: int) -> Any:
    def program(recognizer: Recognizer, gallery: Gallery, images: Array) -> tuple[Array, Bad]:
        table, bad = _table(recognizer, gallery, images)
        nearest = person_table(table, classes_of(gallery.labels, num_people))
        return -as_distances(recognizer.method, nearest), bad

    return jax.jit(program)


@functools.cache
def _identifier(top_k: int) -> Any:
    def program(
        recognizer: Recognizer, gallery: Gallery, limits: Array, images: Array
    ) -> tuple[Identification, Bad]:
        table, bad = _table(recognizer, gallery, images)
        values, rows = nearest_people(table, gallery.labels, top_k)
        scores = -as_distances(recognizer.method, values)
        candidates = jnp.where(values < jnp.inf, gallery.labels[rows], UNKNOWN)
        threshold = -limits[gallery.enrolled[rows[:, 0]].astype(int)]
        labels = jnp.where(scores[:, 0] >= threshold, candidates[:, 0], UNKNOWN)
        return Identification(labels, candidates, scores, threshold), bad

    return jax.jit(program)


@jax.jit
def _verify(
    recognizer: Recognizer, gallery: Gallery, limits: Array, images: Array, claims: Array
) -> tuple[Verification, Bad]:
    table, bad = _table(recognizer, gallery, images)
    claimed = jnp.where(gallery.labels == claims[:, None], table, jnp.inf)
    scores = -as_distances(recognizer.method, claimed.min(1))
    threshold = -limits[gallery.enrolled[claimed.argmin(1)].astype(int)]
    return Verification(scores >= threshold, scores, threshold), bad
