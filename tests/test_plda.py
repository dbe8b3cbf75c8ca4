import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, strategies as st
from scipy.stats import multivariate_normal

import jaxface as jf
from jaxface.data.classes import classes_of
from jaxface.matching import plda

TWO_BANDS = [((0, 150, 60), (3, 3)), ((40, 122, 38), (2, 2))]


def drawn(people, size, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(people), 1 + np.arange(people) % 3)
    mixing = random.normal(size=(size, size))
    means = 2 * random.normal(size=(people, size))
    return 5 + means[labels] + random.normal(size=(len(labels), size)) @ mixing / size**0.5, labels


def covariances(rows, labels, rank):
    """W and B from the equations, with B cut to its leading axes that are positive."""
    (count, size), people = rows.shape, labels.max() + 1
    centred, imagined = rows - rows.mean(0), 0.25 * size
    means = np.array([centred[labels == label].mean(0) for label in labels])
    variance, deviations = centred.var(), centred - means
    within = deviations.T @ deviations + imagined * variance * np.eye(size)
    within /= count - people + imagined
    prior = plda._imagined_means(size, rank)
    prior = np.eye(size) if rank >= size else prior.T @ prior
    between = people * (means.T @ means - within * people) / count + 10 * variance * prior
    values, axes = scipy.linalg.eigh(between / (people + 10), within)
    loadings = within @ axes[:, -rank:]
    return within, loadings * values[-rank:].clip(0) @ loadings.T


def log_ratio(probe, gallery, within, between):
    def likelihood(*rows):
        count = len(rows)
        covariance = np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), within)
        return multivariate_normal(cov=covariance).logpdf(np.concatenate(rows))

    return likelihood(probe, *gallery) - likelihood(probe) - likelihood(*gallery)


@jax.jit
def fitted_scores(matcher, rows, classes, unseen):
    """The first unseen row against the second, and against the other three as one person."""
    fitted = matcher.fit(rows, classes)
    codes = fitted.encode(unseen)
    together = fitted.person_scores(codes[:1], codes[1:], jf.Classes(jnp.zeros(3, int), 2))
    return fitted.scores(codes[:1], codes[1:2])[0, 0], together[0], codes


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize(
    ("people", "size", "rank"),
    [(30, 6, 256), (12, 20, 5), (5, 20, 8)],
    ids=["many people", "many rows", "many features"],
)
def test_scores_are_the_likelihood_ratio(people, size, rank, precise):
    rows, labels = drawn(people, 2 * size)
    unseen, weights = drawn(3, 2 * size, seed=1)[0][2:], [0.7, 0.2]
    expected = np.zeros(2)
    for weight, band in zip(weights, np.split(np.arange(2 * size), 2), strict=True):
        model = covariances(rows[:, band], labels, rank)
        probe, *gallery = unseen[:, band] - rows[:, band].mean(0)
        expected += [weight * log_ratio(probe, own, *model) for own in (gallery[:1], gallery)]
    with jax.enable_x64(precise):
        matcher = jf.PLDA(weights, rank=rank, normalize=False)
        found = fitted_scores(matcher, rows, classes_of(labels, people), unseen)
    single, (together, spare), _ = jax.device_get(found)
    np.testing.assert_allclose([single, together], expected, rtol=1e-8 if precise else 2e-3)
    assert spare == -np.inf


@given(st.integers(0, 1000), st.floats(-6, 6))
def test_absent_rows_and_the_unit_of_the_codes_change_nothing(seed, exponent):
    (rows, labels), unseen = drawn(5, 20, seed), drawn(3, 20, seed + 1)[0][2:]
    plain = fitted_scores(jf.PLDA(rank=8), rows, classes_of(labels, 5), unseen)
    rows, labels = np.r_[rows, 100 * drawn(9, 20)[0]], np.r_[labels, np.full(18, -1)]
    unit = 10**exponent
    padded = fitted_scores(jf.PLDA(rank=8), unit * rows, classes_of(labels, 16), unit * unseen)
    np.testing.assert_allclose(padded[0], plain[0], rtol=1e-2, atol=1e-2)


def test_normalized_codes_have_the_length_that_the_model_expects():
    rows, labels = drawn(30, 6)
    fitted = jax.jit(jf.PLDA.fit)(jf.PLDA(), rows, classes_of(labels, 30))
    between, codes = np.asarray(fitted.between[0]), np.asarray(fitted.encode(jnp.asarray(rows)))
    use = between / (2 * between + 1)
    np.testing.assert_allclose(codes**2 @ (use / (between + 1)), use.sum(), rtol=1e-5)


@pytest.mark.parametrize(("people", "size", "rank"), [(30, 6, 256), (5, 20, 8)])
def test_gradients_match_differences(people, size, rank, float64):
    (rows, labels), unseen = drawn(people, size), drawn(3, size, seed=1)[0][2:]
    change, classes = np.random.default_rng(2).normal(size=rows.shape), classes_of(labels, people)

    def score(step):
        matcher = jf.PLDA(shrinkage=0.25 + step, rank=rank)
        return fitted_scores(matcher, rows + step * change, classes, unseen)[0]

    difference = (score(1e-6) - score(-1e-6)) / 2e-6
    np.testing.assert_allclose(jax.grad(score)(0.0), difference, rtol=1e-4)


@pytest.mark.once
def test_thresholds_hold_although_scores_rise_with_the_number_of_people():
    """The set is so large that its thresholds come from fits to a sample."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(5000), 2)
    rows = 0.4 * random.normal(size=(5000, 300))[labels] + random.normal(size=(10_000, 300))
    model = jf.fit(jf.Method(None, matcher=jf.PLDA()), jf.Faces(rows[:8000], labels[:8000]))
    accepted = jf.match(model, rows[8000:9000], rows[9000:], false_accept_rate=0.05).accepted
    assert 0.002 < accepted.mean() < 0.08


@pytest.mark.once
def test_bad_settings_are_refused():
    rows, labels = drawn(5, 7)
    with pytest.raises(jf.InputError, match="equal bands"):
        jf.PLDA([1, 1]).fit(jnp.asarray(rows), classes_of(labels, 5))
    with pytest.raises(jf.InputError, match="must be fitted"):
        jf.PLDA().scores(jnp.asarray(rows), jnp.asarray(rows))
    with pytest.raises(jf.InputError, match="weight for each band"):
        jf.PLDA([])
    with pytest.raises(jf.InputError, match="in the frame"):
        jf.JetHistograms([((0, 200, 60), (1, 1))])


@pytest.mark.once
def test_tuning_finds_the_band_that_tells_unseen_people_apart():
    """The second band is noise, which a fit can still use to tell its own people apart."""
    rows, labels = drawn(60, 30)
    noise = np.random.default_rng(1).normal(size=rows.shape)
    method = jf.Method(None, matcher=jf.PLDA([1, 1]))
    tuned, history = jf.tune(method, jf.Faces(np.c_[rows + 3 * noise, noise[::-1]], labels))
    assert tuned.matcher.weights[0] > 1.5 * tuned.matcher.weights[1] and history[-1] < history[0]


@pytest.mark.once
def test_tuning_reaches_leaves_that_the_fit_depends_on():
    method, faces = jf.Method(None, matcher=jf.PLDA()), jf.Faces(*drawn(30, 6))
    tuned, _ = jf.tune(method, faces, steps=2, leaves=lambda own: own.matcher.shrinkage)
    assert abs(tuned.matcher.shrinkage - 0.25) > 0.01


@pytest.mark.once
def test_a_complex_feature_counts_as_two():
    rows, labels = drawn(12, 6)
    classes, joined = classes_of(labels, 12), rows[:, ::2] + 1j * rows[:, 1::2]
    found, expected = (fitted_scores(jf.PLDA(), own, classes, own[:4]) for own in (joined, rows))
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-4)


def test_jets_are_blind_to_a_mirror_and_to_contrast(faces):
    images, describe = faces.unit_pixels[:2], jax.jit(jf.JetHistograms(TWO_BANDS, 16).__call__)
    plain = np.asarray(describe(images))
    np.testing.assert_allclose(describe(images[..., ::-1]), plain, atol=1e-3)
    assert np.abs(describe(images / 2) - plain).mean() < np.abs(plain[0] - plain[1]).mean() / 10
    assert np.abs(describe(0 * images + 0.5)).max() < 1e-3


def test_jet_histograms_follow_their_equations(faces):
    image = np.asarray(jax.image.resize(faces.unit_pixels[0], (150, 120), "cubic"), float).clip(0)
    features = jf.JetHistograms([((40, 122, 38), (1.7, 1.9))], 16)

    def filters(points, length, sigma):
        x = (np.arange(length) + 0.5 - points[:, None]) / sigma
        blur = np.exp(-(x**2) / 2) / (sigma * np.sqrt(2 * np.pi))
        return [blur * p for p in (1, x, (x**2 - 1) / 2**0.5, (x**3 - 3 * x) / 6**0.5)]

    def windows(count, cells, step):
        centres = (np.arange(cells)[:, None] + 0.5) * step
        found = np.exp(-2 * ((np.arange(count) + 0.5 - centres) / step) ** 2)
        return found / found.sum(1, keepdims=True)

    down = filters(40 + (np.arange(60) + 0.5) * 82 / 60, 150, 1.7)
    across = filters(22 + (np.arange(26) + 0.5) * 38 / 24, 120, 1.9)
    halves = np.sqrt(np.stack([image, image[:, ::-1]]) + 1 / 255)
    orders = [(y, n - y) for n in (1, 2, 3) for y in range(n + 1)]
    jets = np.stack([(y + x) * down[y] @ halves @ across[x].T for y, x in orders], -1)
    energy = (jets**2).sum(-1, keepdims=True)
    votes = jets / np.sqrt(energy + 0.05 * energy.mean()) @ np.asarray(features.codebooks[0]).T
    counts = np.einsum(
        "ry,cx,hyxk->hrck", windows(60, 6, 10), windows(26, 3, 8), votes.clip(0.4) - 0.4
    )
    totals = counts.sum(-1, keepdims=True)
    expected = np.sqrt(counts / np.sqrt(totals + 0.05 * totals.mean())).mean(0)
    np.testing.assert_allclose(
        features(jnp.asarray(image[None]))[0, 0], expected.ravel(), atol=2e-3
    )


@pytest.mark.once
def test_fused_plda_works_with_every_verb(train, probes, tmp_path):
    method = jf.methods.fused_plda(features=jf.JetHistograms(TWO_BANDS, 16))
    method = dataclasses.replace(method, matcher=dataclasses.replace(method.matcher, rank=24))
    last = train.labels.max()
    jf.save_model(tmp_path / "model.npz", jf.fit(method, train[train.labels != last]))
    model = jf.enroll(jf.load_model(tmp_path / "model.npz"), train[train.labels == last])
    assert jf.embed(model, probes).shape == (len(probes), 48)
    best = np.asarray(jf.predict(model, probes))
    assert (best == probes.labels).mean() > 0.6  # chance is a sixth
    np.testing.assert_array_equal(jf.identify(model, probes).candidates[:, 0], best)
    claimed = jf.verify(model, probes, best)
    np.testing.assert_allclose(claimed.scores, jf.score(model, probes).max(1), rtol=1e-4)
    assert claimed.accepted.mean() > jf.verify(model, probes, probes.labels[::-1]).accepted.mean()
    images = probes.unit_pixels[:2]
    slope = jax.grad(lambda image: jf.score_pairs(model, image, images[1]))(images[0])
    assert np.isfinite(slope).all() and np.any(slope)
