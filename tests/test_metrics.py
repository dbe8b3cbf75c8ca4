import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import brentq
from sklearn import metrics as outside

import jaxface as jf
from jaxface import metrics

PEOPLE = np.array([2, 3, 5, 7, 11])
seeds = st.integers(0, 2**31)


def trial(seed, decimals=6):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.tile(PEOPLE, 8))
    genuine = labels[:, None] == PEOPLE
    return (
        (random.normal(size=genuine.shape) + genuine).round(decimals).astype("f4"),
        labels,
        genuine,
    )


@given(seeds, st.sampled_from([1, 6]))
def test_verification_measures_agree_with_scikit_learn(seed, decimals):
    scores, _, genuine = trial(seed, decimals)
    false, true, _ = outside.roc_curve(genuine.ravel(), scores.ravel(), drop_intermediate=False)
    curve = np.unique(np.transpose(metrics.roc(scores, genuine)[:2]), axis=0)
    np.testing.assert_allclose(curve, np.transpose([false, true]), atol=1e-6)
    accepts, rejects, _ = metrics.det(scores, genuine)
    for point in np.transpose(outside.det_curve(genuine.ravel(), scores.ravel())[:2]):
        assert np.hypot(accepts - point[0], rejects - point[1]).min() < 1e-6
    crossing = brentq(lambda x: 1 - x - np.interp(x, false, true), 0, 1)
    assert metrics.equal_error_rate(scores, genuine) == pytest.approx(crossing, abs=1e-5)
    assert metrics.true_accept_rate(scores, genuine, 0.1) == pytest.approx(true[false <= 0.1].max())


@given(seeds)
def test_identification_measures_agree_with_scikit_learn(seed):
    scores, labels, _ = trial(seed)
    top = [outside.top_k_accuracy_score(labels, scores, k=k) for k in range(1, 5)]
    np.testing.assert_allclose(metrics.cmc(scores, labels, PEOPLE), [*top, 1], atol=1e-6)
    guesses = PEOPLE[scores.argmax(1)]
    expected = outside.confusion_matrix(labels, guesses)
    np.testing.assert_array_equal(metrics.confusion_matrix(labels, guesses, PEOPLE), expected)


def test_open_set_rate_under_jit_and_vmap():
    scores = np.array([[0.9, 0.1], [0.3, 0.2], [0.8, 0.7], [0.5, 0.1], [0.0, 0.2]])
    labels, people = np.array([0, 0, 1, 8, 9]), np.array([0, 1])
    rate = jax.jit(jax.vmap(metrics.open_set_identification_rate, (None, None, None, 0)))
    np.testing.assert_allclose(rate(scores, labels, people, np.array([0.0, 0.5])), [1 / 3, 2 / 3])


def test_meaningless_input_is_refused():
    with pytest.raises(jf.InputError, match="all genuine"):
        metrics.equal_error_rate([0.1, 0.2], [True, True])
    with pytest.raises(jf.InputError, match="NaN"):
        metrics.roc([np.nan, 0.2], [True, False])
