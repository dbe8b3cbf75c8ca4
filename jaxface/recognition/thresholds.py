"""The least score to accept, from a model's thresholds and a false-accept rate."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxface.data.classes import ABSENT
from jaxface.pipeline.method import Method
from jaxface.recognition.model import Model
from jaxface.recognition.probes import Probes, probes_for
from jaxface.recognition.structure import is_picture
from jaxface.recognition.tails import RATES
from jaxface.runtime.checks import array_module, is_traced, require

ENOUGH_PEOPLE = 4  # two to fit to, and two to be strangers to each other
# Enrolled people are the harder to tell from strangers, so they get at least this much of a rate.
ENROLLED_SHARE = 0.75


class Limits(eqx.Module):
    """The least score to accept for trained and for enrolled rows, and what raises the second."""

    scores: Float[Any, " 2"]
    ceiling: Float[Any, ""]
    usual_norm: Float[Any, ""]

    def for_rows(self, method: Method, codes: Any, enrolled: Any) -> Any:
        """The limit for each of some gallery rows."""
        xp = array_module(self, codes, enrolled)
        trained, usual, ceiling = *xp.asarray(self.scores), xp.asarray(self.ceiling)
        norms = (xp.abs(xp.asarray(codes)) ** 2).sum(-1, dtype=self.ceiling.dtype)
        share = reach(method, norms, xp.asarray(self.usual_norm))
        raised = xp.where(share < 1, ceiling - share * (ceiling - usual), usual)
        return xp.where(enrolled, raised, trained)


def limits_for(model: Model, rate: Any, anyone: bool) -> Limits:
    """The limits at which a stranger matches `anyone` in the gallery, or one person, at `rate`."""
    own, real = model.calibration, jnp.result_type(float)
    unraised = np.zeros((), real), np.full((), np.inf, real)
    if rate is None:
        return Limits(np.full(2, -np.inf, real), *unraised)
    require(
        model.thresholds is not None,
        "The model has no thresholds, as it was fitted with calibrate=False. Fit it again, use "
        "jf.calibrate with some strangers, or rank without rejecting: --closed-set "
        "(false_accept_rate=None).",
    )
    require(
        is_traced(rate) or RATES[0] <= rate < 1,
        f"The false-accept rate is {rate}. Pass a fraction such as 0.01, from 1e-10 to under 1.",
    )
    shares = _shares(model) if anyone else np.ones(2)
    xp = array_module(model.thresholds, rate, shares)
    # A stranger has one chance for each person, so each must be that much smaller.
    each, rows = xp.log(-xp.expm1(xp.log1p(-rate) * shares)), xp.asarray(model.thresholds)
    scores = -xp.stack([xp.interp(each[kind], np.log(RATES), rows[kind]) for kind in (0, 1)])
    scores = scores.astype(rows.dtype)
    if own is None or model.gallery.codes.dtype == np.float16:  # such codes have length one
        return Limits(scores, *unraised)
    return Limits(scores, own.ceiling, own.usual_norm)


def _shares(model: Model) -> Float[Any, " 2"]:
    """The share of the rate that each fitted and each enrolled person takes."""
    xp = array_module(model.gallery)
    everyone = model.gallery.num_people
    if model.calibration is None:  # as in version 1
        return xp.ones(2) / everyone
    index, enrolled = xp.asarray(model.gallery.index), xp.asarray(model.gallery.enrolled)
    ordered = xp.sort(xp.where(xp.stack([~enrolled, enrolled]), index, ABSENT))
    counts = (xp.diff(ordered, prepend=ABSENT) > 0).sum(1)
    share = xp.maximum(counts[1] / counts.sum(), ENROLLED_SHARE * (counts[1] > 0))
    return xp.where(counts > 0, xp.stack([1 - share, share]), 1) / xp.maximum(counts, 1)


def may_match(model: Model, probes: Probes, rate: Any) -> Bool[Any, " images"]:
    """False for blank and noise images, unless everyone is to be accepted."""
    own = None if rate is None else model.calibration
    return is_picture(probes.pixels, own and own.least_structure)


def pair_limits(model: Model, images: Any, codes: Any, rate: Any) -> Float[Any, "*images"]:
    """The least score to accept for some images, as if each were the one image of a newcomer."""
    found = limits_for(model, rate, anyone=False).for_rows(model.method, codes, True)
    allowed = may_match(model, probes_for(model, images), rate).reshape(found.shape)
    return array_module(allowed, found).where(allowed, found, np.inf)


def reach(method: Method, squared_norms: Any, usual: Any) -> Any:
    """The share of the usual distance within which an enrolled code accepts a probe.

    Codes are centred on the training mean. Another camera adds one offset to all of its codes,
    which makes them longer and, in proportion, more alike. The share falls twice as fast as that
    alone explains, since nothing is known of such a camera.
    """
    xp = array_module(squared_norms, usual)
    longer = squared_norms > usual
    share = xp.where(longer, usual, 1) / xp.where(longer, squared_norms, 1)
    return share ** _power(method)


def least_slope(model: Model) -> float:
    """For `tail_of`: codes cannot vary in more directions than they have."""
    return _power(model.method) / model.gallery.codes.shape[1]


def _power(method: Method) -> int:
    """How a distance grows with the gap between two codes. Two is the stricter guess."""
    return 1 if method.matcher is None and method.metric in ("l1", "l2") else 2
