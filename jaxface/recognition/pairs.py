"""Whether two images show one person, who need not be in the gallery."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxface.matching.base import Matcher
from jaxface.recognition.model import Model
from jaxface.recognition.thresholds import limits_for
from jaxface.recognition.verbs import Verification, embed
from jaxface.runtime.checks import is_traced, require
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
    codes = embed(model, first), embed(model, second)
    counts = [len(own) for own in codes if own.ndim == 2]
    require(
        len(set(counts)) <= 1,
        f"The batches hold {counts} images, so they do not pair up. Pass two of one length.",
    )
    return _paired(model.recognizer.matcher, *codes)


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
    scores = score_pairs(model, first, second)
    limit = limits_for(model, false_accept_rate, 1)[1]  # that of images which the fit has not seen
    xp = jnp if is_traced((scores, limit)) else np
    threshold = xp.broadcast_to(limit, scores.shape)
    return Verification(*jax.device_put((xp.asarray(scores) >= threshold, scores, threshold)))


@jax.jit
def _paired(matcher: Matcher, first: Array, second: Array) -> Float[Array, "*pairs"]:
    first, second = jnp.broadcast_arrays(first, second)
    scores = matcher.paired_scores(jnp.atleast_2d(first), jnp.atleast_2d(second))
    return scores.reshape(first.shape[:-1])
