"""Curves over splits agree with a loop of `fit`, `score` and the metrics."""

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxface as jf
from jaxface.evaluation import scores as score_module

pytestmark = pytest.mark.once

KEY = jax.random.key(0)
METHOD = jf.methods.eigenfaces()
RATES = (0.001, 0.01, 0.1, 1.0)


def close(value):
    return pytest.approx(float(value), abs=1e-6)


@pytest.fixture(scope="module")
def strangers():
    drawn = jf.synthetic_faces(3, 4, size=(20, 18), seed=7)
    return jf.Faces(drawn.images, np.asarray(drawn.labels) + 100)


@pytest.mark.parametrize("protocol", ["per person", "people"])
def test_curves_agree_with_a_loop(protocol, faces, splits, strangers):
    splits = splits if protocol == "per person" else jf.people_splits(KEY, faces, 3, 2)
    report = jf.evaluate(METHOD, faces, splits, strangers=strangers, curve_points=1)
    np.testing.assert_allclose(report.scores.cmc[:, 0], report.accuracy, 1e-6)
    for number in range(len(splits)):
        split, found = splits[number], jax.tree.map(lambda a, n=number: a[n], report.scores)
        model = jf.fit(METHOD, faces[split.train], gallery=faces[split.gallery], calibrate=False)
        closed = jf.assess(model, faces[split.probe])
        opened = jf.assess(model, jf.join(faces[split.probe], strangers))
        np.testing.assert_allclose(found.cmc, closed.cmc, 1e-6)
        assert found.equal_error_rate == close(closed.equal_error_rate)
        assert 0 < found.equal_error_rate < 0.5
        for rate in RATES:
            point = found.at(rate)
            assert point.true_accept_rate == close(closed.true_accept_rate(rate))
            assert point.open_set_rate == close(opened.open_set_identification_rate(rate))


@given(st.integers(0, 2**31), st.sampled_from([2, 6, 1000]))
def test_tied_scores_count_as_they_do_in_the_metrics(seed, levels):
    random, people = np.random.default_rng(seed), np.arange(6)
    labels = np.r_[random.integers(0, 6, 20), np.full(10, 9)]
    genuine = labels[:, None] == people
    table = ((random.random(genuine.shape) + 0.4 * genuine) * levels).round().astype(np.float32)
    found = score_module._curves(6, 10, *score_module._sort_scores(table, labels[:20], people))
    pairs = table[:20], genuine[:20]
    np.testing.assert_allclose(found.cmc, jf.metrics.cmc(table, labels, people), 1e-6)
    assert found.equal_error_rate == close(jf.metrics.equal_error_rate(*pairs))
    for rate in RATES:
        open_set = jf.metrics.open_set_identification_rate(table, labels, people, rate)
        assert found.at(rate).open_set_rate == close(open_set)
        true_accepts = jf.metrics.true_accept_rate(*pairs, rate)
        assert found.at(rate).true_accept_rate == close(true_accepts)


def test_only_a_few_splits_tables_are_held_at_once(faces, splits, monkeypatch):
    whole, held = jf.evaluate(METHOD, faces, splits, scores=True, curve_points=1).scores, []
    on_host = score_module.on_host

    def watched(reduce, shapes, tables, *labels):
        held.append(len(tables))
        return on_host(reduce, shapes, tables, *labels)

    monkeypatch.setattr(score_module, "on_host", watched)
    monkeypatch.setattr(score_module, "HELD_SCORES", 1)
    assert jf.evaluate(METHOD, faces, splits, curve_points=1).scores is None
    assert held == []
    parts = jf.evaluate(METHOD, faces, splits, scores=True, curve_points=1).scores
    assert held == [1, 1]
    jax.tree.map(np.testing.assert_allclose, parts, whole)


def test_scores_work_under_jit(faces, splits, strangers):
    def run(faces, splits):
        return jf.evaluate(METHOD, faces, splits, strangers=strangers, curve_points=1).scores

    jax.tree.map(np.testing.assert_allclose, jax.jit(run)(faces, splits), run(faces, splits))


def test_leaving_one_out_pools_its_splits(faces):
    splits = jf.leave_one_out_splits(faces)
    report = jf.evaluate(METHOD, faces, splits, scores=True, curve_points=1)
    assert report.scores.cmc.shape == (1, 6)
    assert report.scores.cmc[0, 0] == close(report.mean)
    assert report.scores.impostor_pairs.tolist() == [5 * len(faces)]


def test_a_stranger_is_not_one_of_the_faces(faces, splits):
    with pytest.raises(jf.InputError, match="both a stranger and one of the faces"):
        jf.evaluate(METHOD, faces, splits, strangers=faces[:2])
    with pytest.raises(jf.InputError, match="differ in size"):
        jf.evaluate(METHOD, faces, splits, strangers=jf.Faces(np.ones((1, 4, 4)), [99]))


def test_the_metrics_ignore_padding():
    scores = np.random.default_rng(0).random((12, 3), np.float32)
    labels, people = np.array([0, 1, 2, 7] * 3), np.arange(3)
    plain = jf.Assessment(scores, labels, people)
    rows = np.pad(scores, ((0, 6), (0, 0)), constant_values=9)
    padded = jf.Assessment(rows, np.pad(labels, (0, 6), constant_values=-1), people)
    for measure in (
        lambda own: own.cmc,
        lambda own: own.equal_error_rate,
        lambda own: own.true_accept_rate(0.3),
        lambda own: own.open_set_identification_rate(0.4),
        lambda own: jf.metrics.confusion_matrix(own.labels, own.scores.argmax(1), np.arange(-1, 3)),
    ):
        np.testing.assert_allclose(measure(padded), measure(plain), 1e-6)
