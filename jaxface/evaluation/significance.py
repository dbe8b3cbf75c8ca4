"""Intervals and tests for results on splits that reuse the same people and images.

An interval is for the mean accuracy that the protocol would give on new people, drawn as these
were. People are therefore what is counted. Another split of the same images, or another image of
the same person, adds only as much as it proves to be independent.
"""

import functools
import math
import sys
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from jaxface.runtime.checks import require

Hits = Bool[ArrayLike, "*splits probes"]
Indices = Int[ArrayLike, "*splits probes"]
QUADRATURE_POINTS = 48  # enough for six digits of Student's t
NEGLIGIBLE_T = 8  # this much further out, the density has fallen by a factor of e⁻³² or more
BISECTIONS = 45  # enough for thirteen digits of an angle


class Estimate(NamedTuple):
    """A mean, its confidence interval, and the two-sided p-value for a true mean of zero."""

    mean: float
    low: float
    high: float
    p_value: float


class _Spread(NamedTuple):
    """A mean over splits, the variance of that mean, and how much evidence lies behind it."""

    mean: float
    variance: float
    freedom: int
    images: int


def estimate(hits: Hits, truth: Indices, probes: Indices, confidence: float = 0.95) -> Estimate:
    """The mean accuracy over the splits, with its interval.

    This is Wilson's interval for n = a(1 - a) / V trials: the number of independent probes that
    would give the accuracy a its measured variance V. If every probe is right, or none is, there is
    no variance to measure, and the interval is the exact binomial one for the distinct images.

    Args:
        hits: Whether each probe of each split was named rightly.
        truth: Each probe's person, or -1 for padding.
        probes: Each probe's index among the images.

    >>> from jaxface.evaluation.significance import estimate
    >>> images = np.arange(400)
    >>> round(estimate(np.ones(400, bool), images // 10, images).low, 4)
    0.9908
    """
    mean, variance, freedom, images = _spread(np.asarray(hits, float), truth, probes, confidence)
    if not freedom:
        return Estimate(mean, 0.0, 1.0, 1.0)
    if mean in (0, 1):
        bound = ((1 - confidence) / 2) ** (1 / images)
        return Estimate(1.0, bound, 1.0, 0.0) if mean else Estimate(0.0, 0.0, 1 - bound, 1.0)
    trials = min(mean * (1 - mean) / variance, images) if variance else images
    pull = student_quantile(confidence, freedom) ** 2 / trials
    centre = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    # One hit is enough to rule out an accuracy of zero.
    return Estimate(mean, centre - reach, centre + reach, 0.0)


def difference(
    hits: Hits, baseline_hits: Hits, truth: Indices, probes: Indices, confidence: float = 0.95
) -> Estimate:
    """How far one method's accuracy lies above another's: a t-test, paired probe by probe.

    Half a win for each method is added to the variance, as in Agresti and Min's form of McNemar's
    test. A few wins then prove little, and methods that never differ keep a margin of doubt.

    >>> from jaxface.evaluation.significance import difference
    >>> images = np.arange(100)
    >>> gap = difference(images < 98, images % 25 < 13, images // 2, images)
    >>> round(gap.mean, 2), gap.p_value < 0.001
    (0.46, True)
    """
    require(np.shape(hits) == np.shape(baseline_hits), "Test both methods on the same splits.")
    gaps = np.asarray(hits, float) - np.asarray(baseline_hits, float)
    mean, variance, freedom, images = _spread(gaps, truth, probes, confidence)
    if not freedom:
        return Estimate(mean, -1.0, 1.0, 1.0)
    error = math.sqrt(variance + 1 / images**2)
    reach = error * student_quantile(confidence, freedom)
    p_value = max(student_tails(mean / error, freedom), sys.float_info.min)
    return Estimate(mean, max(mean - reach, -1.0), min(mean + reach, 1.0), p_value)


def _spread(values: np.ndarray, truth: Indices, probes: Indices, confidence: float) -> _Spread:
    """The variance of a mean whose terms are correlated within a person and within a split.

    V = V(people) + V(splits) - V(each person in each split), as in Cameron, Gelbach and Miller's
    two-way clustering. It is never taken as less than V(people), or than V(images).
    """
    require(0 < confidence < 1, f"confidence is {confidence}. Pass a fraction such as 0.95.")
    values, truth, probes = np.atleast_2d(values, np.asarray(truth), np.asarray(probes))
    require(values.shape == truth.shape == probes.shape, "Pass one result for each probe.")
    present = truth >= 0
    counts = present.sum(1)
    require(counts.all(), "A split has no probes. Leave some images out of training.")
    mean = float((values.sum(1, where=present) / counts).mean())
    split = np.nonzero(present)[0]
    weights = 1 / (len(counts) * counts[split])
    residuals = weights * (values[present] - mean)
    person, image = (np.unique(own[present], return_inverse=True)[1] for own in (truth, probes))
    images = int(image.max()) + 1
    if not person.any():  # one person says nothing of how people differ
        return _Spread(mean, math.inf, 0, images)

    def jackknife(groups: Int[np.ndarray, " terms"]) -> Float[np.ndarray, " groups"]:
        """The square of how far the mean moves when each group is left out."""
        return (np.bincount(groups, residuals) / (1 - np.bincount(groups, weights))) ** 2

    by_person = jackknife(person)
    variance = float(max(by_person.sum(), jackknife(image).sum()))
    freedom = _freedom(by_person, np.bincount(person, weights))
    if len(counts) > 1:
        cell = np.unique(split * len(by_person) + person, return_inverse=True)[1]
        shared = max(float(jackknife(split).sum() - jackknife(cell).sum()), 0)
        if shared:  # Satterthwaite's degrees of freedom for a sum of variances
            doubt = variance**2 / freedom + shared**2 / (len(counts) - 1)
            variance, freedom = variance + shared, (variance + shared) ** 2 / doubt
    return _Spread(mean, variance, round(freedom), images)


def _freedom(squares: Float[np.ndarray, " people"], shares: Float[np.ndarray, " people"]) -> float:
    """The degrees of freedom of a sum of squares.

    People with few probes count for less than a whole person. When a few people hold most of the
    errors the sum is less certain still, which costs up to half: the share that gave the stated
    coverage in simulated experiments.
    """
    most = 1 / (shares**2).sum() - 1
    measured = 2 * squares.sum() ** 2 / (len(squares) * squares.var()) if squares.var() else most
    return max(float(np.clip(measured, most / 2, most)), 1.0)


# Student's t is written out here because SciPy's is slow to import, and every table needs it.
def student_tails(t: float, freedom: int) -> float:
    """P(|T| > |t|). With t = √ν tan θ, the density is proportional to cos^(ν-1) θ."""
    start = math.atan(abs(t) / math.sqrt(freedom))
    return _cosine_area(start, freedom) / _cosine_area(0.0, freedom)


@functools.cache
def student_quantile(confidence: float, freedom: int) -> float:
    """The t for which P(|T| < t) is the confidence."""
    low, high, tails = 0.0, math.pi / 2, (1 - confidence) * _cosine_area(0.0, freedom)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if _cosine_area(middle, freedom) > tails else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def _cosine_area(start: float, freedom: int) -> float:
    nodes, weights = _quadrature()
    half = min(math.pi / 2 - start, NEGLIGIBLE_T / math.sqrt(freedom)) / 2
    return half * float(weights @ np.cos(start + half * (nodes + 1)) ** (freedom - 1))


@functools.cache
def _quadrature() -> tuple[Float[np.ndarray, " points"], Float[np.ndarray, " points"]]:
    return np.polynomial.legendre.leggauss(QUADRATURE_POINTS)
