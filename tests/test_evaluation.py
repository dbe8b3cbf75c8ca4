import dataclasses

import chex
import jax
import numpy as np
import pytest
from conftest import REFUSAL
from hypothesis import given, strategies as st

import jaxface as jf
from jaxface import methods
from jaxface.evaluation import engine
from jaxface.pipeline import cache

KEY = jax.random.key(0)


def loop(method, faces, split, features=None):
    """A split's accuracy through the public verbs."""
    model, probes = jf.fit(method, faces[split.train], calibrate=False), faces[split.probe]
    codes = (jf.embed(model, own)[:, :features] for own in (probes, faces[split.gallery]))
    nearest = jf.nearest_neighbor(*codes, method.metric)
    return np.mean(faces.labels[split.gallery][nearest] == probes.labels)


@given(st.integers(0, 2**31 - 1))
def test_per_class_splits_partition_each_person(faces, seed):
    splits, labels = (
        jf.per_class_splits(jax.random.key(seed), faces, 3, 4),
        np.asarray(faces.labels),
    )
    for train, probe in zip(np.asarray(splits.train), np.asarray(splits.probe), strict=True):
        assert sorted([*train, *probe]) == list(range(len(faces)))
        assert set(np.unique(labels[train], return_counts=True)[1]) == {3}
    assert len({frozenset(row) for row in splits.train.tolist()}) == 4


@given(st.integers(0, 2**31 - 1))
def test_people_splits_keep_the_people_apart(faces, seed):
    splits, labels = jf.people_splits(jax.random.key(seed), faces, 2, 3), np.asarray(faces.labels)
    for split in (jax.device_get(splits[number]) for number in range(3)):
        assert sorted([*split.train, *split.gallery, *split.probe]) == list(range(len(faces)))
        assert len(set(labels[split.train])) == 2
        assert sorted(labels[split.gallery]) == sorted(set(labels) - set(labels[split.train]))


def test_splits_are_the_same_under_jit_and_vmap(faces):
    def make(key, faces):
        return jf.per_class_splits(key, faces, 3, 2)

    keys = jax.random.split(KEY, 2)
    chex.assert_trees_all_equal(jax.jit(make)(KEY, faces), make(KEY, faces))
    np.testing.assert_array_equal(
        jax.vmap(make, (0, None))(keys, faces).train[1], make(keys[1], faces).train
    )


def test_a_duplicate_is_never_on_the_other_side(faces):
    doubled = faces[np.r_[: len(faces), 0, 7, 7]]
    for splits in (jf.per_class_splits(KEY, doubled, 3, 20), jf.leave_one_out_splits(doubled)):
        assert max(splits.train.max(), splits.probe.max()) == len(faces) - 1
    assert (
        jf.per_class_splits(KEY, doubled, 3, 20, keep_duplicates=True).probe.max() == len(faces) + 2
    )


def test_too_few_images_name_the_remedy(faces):
    with pytest.raises(jf.InputError, match=r"person 2 has 5.*--train"):
        jf.per_class_splits(KEY, faces, 6)
    with pytest.raises(jf.InputError, match="no probes"):
        jf.per_class_splits(KEY, faces, 7, allow_fewer=True)
    with pytest.raises(REFUSAL, match="Too few images"):
        jax.block_until_ready(jax.jit(lambda faces: jf.per_class_splits(KEY, faces, 6))(faces))
    assert jf.per_class_splits(KEY, faces, 6, allow_fewer=True).probe.shape == (10, 1)


@pytest.mark.parametrize("protocol", ["people", "leave-one-out"])
def test_protocols_equal_a_loop(protocol, faces):
    splits = (
        jf.people_splits(KEY, faces, 3, 3)
        if protocol == "people"
        else jf.leave_one_out_splits(faces)
    )
    chosen = range(3) if protocol == "people" else range(len(faces))
    expected = [loop(methods.nlda(), faces, splits[number]) for number in chosen]
    np.testing.assert_allclose(jf.evaluate(methods.nlda(), faces, splits).accuracy, expected)


@pytest.mark.parametrize(("metric", "points"), [("l2", 40), ("l1", 6), ("cosine", 6)])
@pytest.mark.once
def test_curve_is_the_accuracy_of_the_first_features(metric, points, faces, splits):
    method = methods.eigenfaces(metric=metric)
    report = jf.evaluate(method, faces, splits, curve_points=points)
    assert report.num_features[-1] == 21
    counts = report.num_features[:: len(report.num_features) // 3]
    found = report.curve[1, :: len(report.num_features) // 3]
    np.testing.assert_allclose(
        found, [loop(method, faces, splits[1], count) for count in counts], 1e-6
    )


def test_vmap_over_splits_and_chunks_change_nothing(faces, monkeypatch):
    method, splits = methods.nlda(), jf.per_class_splits(KEY, faces, 3, 7)
    plain = jf.evaluate(method, faces, splits)
    chex.assert_trees_all_close(
        jax.jit(jax.vmap(lambda one: jf.evaluate(method, faces, one)))(splits), plain
    )
    monkeypatch.setattr(engine, "BLOCK_PROBES", 5)
    monkeypatch.setattr(cache, "GRAM_VALUES", 0)
    np.testing.assert_array_equal(
        jf.evaluate(method, faces, splits, curve_points=39).curve, plain.curve
    )


@pytest.mark.once
def test_shuffled_labels_score_at_chance():
    drawn = jf.synthetic_faces(10, 20, size=(20, 18))
    shuffled = jf.Faces(drawn.images, np.random.default_rng(0).permutation(drawn.labels))
    real, chance = (
        jf.evaluate(methods.glu_lda(), own, jf.per_class_splits(KEY, own, 5, 4), tune=True).mean
        for own in (drawn, shuffled)
    )
    assert real > 0.7
    assert 0.04 < chance < 0.16


@pytest.mark.once
def test_a_test_image_changes_nothing_that_is_fitted(faces, splits):
    split, images = splits[:1], np.array(faces.images)
    images[split.probe[0, 0]] = 255 - images[split.probe[0, 0]]
    before, after = (
        jf.evaluate(methods.glu_lda(), own, split, tune=jf.Tuning(steps=3))
        for own in (faces, jf.Faces(images, faces.labels))
    )
    chex.assert_trees_all_equal((before.tuned, before.history), (after.tuned, after.history))
    np.testing.assert_array_equal(before.predictions[0, 1:], after.predictions[0, 1:])


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (([0, 1, 5, 6], None, [1, 7]), "also a training"),
        (([0, 1, 5, 6], None, [2, 99]), "do not have"),
        (([0, 1, 5, 6], None, [2, 12]), "not in the gallery"),
        (([0, 1, 2, 3], None, [4, -1]), "only one person"),
    ],
)
def test_unsound_splits_are_refused(lists, message, faces):
    with pytest.raises(jf.InputError, match=message):
        jf.evaluate(methods.nlda(), faces, jf.Splits(*lists))


@pytest.mark.once
def test_compare_equals_evaluate_and_shares_features(faces):
    calls = []

    def counted(image):
        calls.append(image)
        return image.ravel()

    names = ["nlda", "symm-nlda-1", "symm-nlda-2", "symm-nlda-3"]
    splits, steps = jf.per_class_splits(KEY, faces, 3, 27), []
    shared = {name: methods.by_name(name, features=counted) for name in names}
    shared["pca"] = methods.eigenfaces(features=counted, symmetry=jf.Symmetry("gallery"))
    found = jf.compare(shared, faces, splits, progress=lambda *step: steps.append(step))
    assert len(calls) == 2  # the images alone, and with their virtual copies
    assert steps[-1] == (135, 135)
    for name in ("nlda", "symm-nlda-2"):
        chex.assert_trees_all_close(
            found.reports[name], jf.evaluate(methods.by_name(name), faces, splits)
        )
    assert found.difference("nlda", "pca").mean == pytest.approx(
        float(found.reports["nlda"].mean - found.reports["pca"].mean), abs=1e-6
    )


@pytest.mark.parametrize("varied", ["beta", "sigma"])
@pytest.mark.once
def test_sweep_equals_a_loop(varied, faces, splits):
    def build(value):
        if varied == "beta":
            return methods.glu_lda(beta=value)
        return methods.glu_lda(features=jf.Gabor(jf.gabor_bank(sigma=value)))

    values = np.linspace(1, 7, 7)
    expected = [jf.evaluate(build(value), faces, splits).predictions for value in values]
    np.testing.assert_array_equal(jf.sweep(build, values, faces, splits).predictions, expected)


def test_own_features_equal_own_vectors(faces, splits):
    extracted = methods.nlda(features=lambda image: image[::2] ** 2)
    vectors = (np.asarray(faces.images)[:, ::2] / 255).reshape(len(faces), -1) ** 2 + 100
    plain = dataclasses.replace(extracted, features=jf.Pixels())
    np.testing.assert_array_equal(
        jf.evaluate(extracted, faces, splits).predictions,
        jf.evaluate(plain, jf.Faces(vectors, faces.labels), splits).predictions,
    )
