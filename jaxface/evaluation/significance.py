"""Intervals and tests for results on splits that overlap."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxface.runtime.checks import require


class Estimate(NamedTuple):
    """A mean, its confidence interval, and the two-sided p-value for a true mean of zero."""

    mean: float
    low: float
    high: float
    p_value: float


def corrected_estimate(
    values: Float[ArrayLike, " splits"], test_share: float, confidence: float = 0.95
) -> Estimate:
    """Nadeau and Bengio's corrected resampled t-test.

    Splits reuse the same images, so more of them cannot shrink the error to zero: the variance of
    the mean is taken as s² (1 / splits + `test_share`), the latter being probes over training
    images. One split says nothing of the spread, and gives an unbounded interval.
    """
    from scipy.special import stdtr, stdtrit  # slow to import

    require(0 < confidence < 1, f"confidence is {confidence}. Pass a fraction such as 0.95.")
    values = np.asarray(values, np.float64)
    mean, freedom = float(values.mean()), len(values) - 1
    if not freedom:
        return Estimate(mean, -np.inf, np.inf, 1.0)
    error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + test_share)))
    reach = error * float(stdtrit(freedom, (1 + confidence) / 2))
    p_value = 2 * float(stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
    return Estimate(mean, mean - reach, mean + reach, p_value)
