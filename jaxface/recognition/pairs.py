"""Whether two images show one person, who need not be in the gallery."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxface.matching.base import Matcher
from jaxface.recognition.model import Model
from jaxface.recognition.thresholds import pair_limits
from jaxface.recognition.verbs import Verification, embed
from jaxface.runtime.checks import array_module, require
from jaxface.runtime.devices import under_any_mesh


@under_any_mesh
def score_pairs(model: Model, first: Any, second: Any) -> Float[Array, "*pairs"]:
    """The score of each image in `first` against the one in the same place in `second`.

    Each is a batch, `Faces`, or one image, which is then paired with all of the others.

    >>> model = jf.fit(jf.methods.nlda(), faces, calibrate=False)
    >>> same, different = jf.score_pairs(model, faces.images[0], faces[np.array([1, 5])])
    >>> bool(same > different)
    True
    """
    return _paired(model.recognizer.matcher, *_codes(model, first, second))


def _codes(model: Model, first: Any, second: Any) -> tuple[Array, Array]:
    codes = embed(model, first), embed(model, second)
    counts = [len(own) for own in codes if own.ndim == 2]
    require(
        len(set(counts)) <= 1,
        f"The batches hold {counts} images, so they do not pair up. Pass two of one length.",
    )
    return codes


@under_any_mesh
def match(
    model: Model, first: Any, second: Any, *, false_accept_rate: float | Float[Array, ""] = 0.01
) -> Verification:
    """Whether each pair shows one person. The images are given as for `score_pairs`.

    Args:
        false_accept_rate: The share of pairs of different people that may be accepted.

    >>> model = jf.fit(jf.methods.nlda(), faces)
    >>> jf.match(model, faces.images[0], faces[np.array([1, 5])]).accepted.tolist()
    [True, False]
    """
    codes, rate = _codes(model, first, second), false_accept_rate
    scores = _paired(model.recognizer.matcher, *codes)
    limits = map(pair_limits, (model, model), (first, second), codes, (rate, rate))
    xp = array_module(scores, model, rate)
    threshold = xp.maximum(*limits)
    return Verification(*jax.device_put((xp.asarray(scores) >= threshold, scores, threshold)))


@jax.jit
def _paired(matcher: Matcher, first: Array, second: Array) -> Float[Array, "*pairs"]:
    first, second = jnp.broadcast_arrays(first, second)
    scores = matcher.paired_scores(jnp.atleast_2d(first), jnp.atleast_2d(second))
    return scores.reshape(first.shape[:-1])
