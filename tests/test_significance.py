"""Intervals are proved on simulated experiments, whose true accuracy is known."""

import functools

import numpy as np
import pytest
from scipy import stats

import jaxface as jf
from jaxface.evaluation.significance import difference, estimate, student_quantile, student_tails

pytestmark = pytest.mark.once
EXPERIMENTS = 2000  # the standard error of a coverage is then half a point
FEATURES, NOISY_FEATURES = 12, 4


def draw_people(random, people, images, noise):
    """Feature vectors. Some people are harder than others, and so are some of their images."""
    centres = random.standard_normal((people, 1, FEATURES))
    difficulty = np.exp(random.normal(0, 0.25, (people, 1, 1)))
    quality = np.exp(random.normal(0, 0.2, (people, images, 1)))
    scatter = random.standard_normal((people, images, FEATURES))
    scatter[..., :NOISY_FEATURES] *= 2
    return (centres + noise * difficulty * quality * scatter).reshape(-1, FEATURES)


def shuffled_images(random, splits, people, images):
    indices = np.arange(people * images).reshape(people, images)
    return random.permuted(np.tile(indices, (splits, 1, 1)), axis=2)


def per_person(random, people, images, train, splits):
    order = shuffled_images(random, splits, people, images)
    return order[..., :train], order[..., :train], order[..., train:]


def separate_people(random, people, images, train, splits):
    order = shuffled_images(random, splits, people, images)
    order = np.take_along_axis(order, random.random((splits, people, 1)).argsort(1), 1)
    return order[:, :train], order[:, train:, :1], order[:, train:, 1:]


def recognise(vectors, train, gallery, probe):
    """The hits of two methods: the nearest mean, with and without scales learned in training."""
    within = vectors[train].var(2).mean(1) if train.shape[2] > 1 else vectors[train].var((1, 2))
    means, probes = vectors[gallery].mean(2), vectors[probe.reshape(len(probe), -1)]
    own = np.arange(probe.shape[1]).repeat(probe.shape[2])
    for weights in (1 / within[:, None], 1.0):
        scores = probes @ (weights * means).mT - (weights * means**2).sum(2)[:, None] / 2
        yield scores.argmax(2) == own


PROTOCOLS = {  # how to split; people, images a person, training size, splits; noise
    "per person": (per_person, 30, 6, 3, 6, 0.5),
    "per person, few errors": (per_person, 40, 6, 3, 5, 0.3),
    "per person, one image": (per_person, 30, 4, 1, 8, 0.4),
    "people": (separate_people, 40, 5, 15, 8, 0.4),
    "people, two images": (separate_people, 80, 2, 40, 10, 0.4),
    "people, few in training": (separate_people, 50, 2, 4, 10, 0.4),
    "one split": (per_person, 40, 10, 5, 1, 0.5),
    "one split of people": (separate_people, 100, 2, 30, 1, 0.4),
}


@functools.cache
def simulate(name):
    """An accuracy and a difference from each of many experiments, each on new people."""
    split, people, images, train, splits, noise = PROTOCOLS[name]
    random, found = np.random.default_rng(0), []
    for _ in range(EXPERIMENTS):
        vectors = draw_people(random, people, images, noise)
        roles = split(random, people, images, train, splits)
        hits, baseline = recognise(vectors, *roles)
        probes = roles[2].reshape(splits, -1)
        who = probes // images, probes
        found.append([estimate(hits, *who), difference(hits, baseline, *who)])
    return np.array(found)


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("column", [0, 1], ids=["accuracy", "difference"])
def test_a_95_percent_interval_covers_93_to_97_percent(name, column):
    mean, low, high, _ = simulate(name)[:, column].T
    # Each experiment's mean is unbiased, so their average is the truth to within a fortieth of
    # one experiment's standard error.
    truth = mean.mean()
    # With under two errors in a hundred, an interval errs on the wide side, as the docs say.
    most = 0.98 if truth > 0.98 else 0.97
    assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= most


def test_a_difference_is_significant_just_when_its_interval_excludes_zero():
    _, low, high, p_value = simulate("per person")[:, 1].T
    assert 0.1 < np.mean(p_value < 0.05) < 0.95
    np.testing.assert_array_equal(p_value < 0.05, (low > 0) | (high < 0))


@pytest.mark.parametrize("error_rate", [0.005, 0.03, 0.3])
def test_equal_methods_are_seldom_told_apart(error_rate):
    random, images = np.random.default_rng(1), np.arange(200)
    rates = error_rate * random.exponential(size=(EXPERIMENTS, 2, 40)).repeat(5, axis=2)
    hits = random.random(rates.shape) > rates
    assert np.mean([difference(*both, images // 5, images).p_value < 0.05 for both in hits]) < 0.06


def test_repeating_a_split_or_padding_it_adds_no_certainty():
    images = np.arange(60)
    hits = np.random.default_rng(2).random(60) < 0.8
    once = estimate(hits, images // 3, images)
    padded = (np.pad(own, (0, 7), constant_values=-1) for own in (hits, images // 3, images))
    assert estimate(*(np.tile(own, (50, 1)) for own in padded)) == pytest.approx(once)


def test_splits_of_unequal_size_count_alike():
    hits = np.array([[1, 1, 1, 0], [1, 0, 1, 1]], bool)
    probes = np.array([[0, 1, 2, 3], [0, 1, -1, -1]])
    assert estimate(hits, probes, probes).mean == pytest.approx((3 / 4 + 1 / 2) / 2)


def test_one_split_tells_98_percent_from_52():
    images = np.arange(100)
    gap = difference(images < 98, images % 25 < 13, images // 5, images)
    assert 0.2 < gap.low < gap.mean < gap.high < 0.7
    assert 0 < gap.p_value < 0.001


def test_one_probe_a_person_agrees_with_wilson_and_mcnemar():
    images = np.arange(1000)
    wilson = stats.binomtest(900, 1000).proportion_ci(method="wilson")
    assert estimate(images < 900, images, images)[1:3] == pytest.approx(wilson, abs=1e-4)
    gap = difference(images >= 40, (images < 40) | (images >= 100), images, images)
    assert gap.p_value == pytest.approx(stats.binomtest(60, 100).pvalue, abs=0.015)


@pytest.mark.parametrize("right", [0, 400])
def test_leaving_one_out_with_no_variance_gives_the_exact_binomial_interval(right):
    images = np.arange(400)[:, None]
    exact = stats.binomtest(right, 400).proportion_ci()
    assert estimate(images < right, images // 10, images)[1:3] == pytest.approx(exact)


def test_an_equal_gap_in_every_split_is_not_certainty():
    images = np.tile(np.arange(200), (10, 1))
    right, who = np.ones(images.shape, bool), (images // 5, images)
    assert difference(right, images != 7, *who).p_value > 0.3  # one hard image, ten times over
    for everyone in (images % 5 > 0, ~right):
        gap = difference(right, everyone, *who)
        assert 0 < gap.p_value < 1e-4 and gap.low < gap.mean
    none = difference(right, right, *who)
    assert none.low < 0 < none.high and none.p_value == 1


def test_one_person_says_nothing_of_others():
    images = np.arange(10)
    assert estimate(images < 9, images * 0, images)[:3] == (0.9, 0, 1)
    assert difference(images < 9, images < 2, images * 0, images)[1:] == (-1, 1, 1)


@pytest.mark.parametrize("freedom", [1, 2, 5, 39, 5748, 100_000])
def test_students_t_agrees_with_scipy(freedom):
    for t in (0, 0.3, -2, 9):
        assert student_tails(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), 1e-6)
    for confidence in (0.5, 0.95, 0.999):
        expected = stats.t.ppf((1 + confidence) / 2, freedom)
        assert student_quantile(confidence, freedom) == pytest.approx(expected, 1e-6)


def test_a_percentage_is_not_taken_for_a_confidence():
    with pytest.raises(jf.InputError, match=r"fraction such as 0\.95"):
        estimate(np.ones(4, bool), np.arange(4), np.arange(4), 95)
