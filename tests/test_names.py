"""A person is their name, whatever label number they were given."""

import unicodedata

import jax
import numpy as np
import pytest

import jaxface as jf
from jaxface import methods

pytestmark = pytest.mark.once


def named(faces, prefix="s"):
    return jf.Faces(faces.images, [f"{prefix}{label}" for label in faces.labels.tolist()])


def fit(faces, **options):
    return jf.fit(methods.nlda(), faces, calibrate=False, **options)


def test_probes_that_were_loaded_apart_are_scored_by_name(train, probes):
    model, later = fit(named(train)), probes[probes.labels > 5]
    apart = named(later)
    assert apart.labels.min() == 0  # numbered afresh
    right = np.mean(jf.predict(fit(train), later) == later.labels)
    assert right >= 0.5
    assert jf.assess(model, apart).accuracy == pytest.approx(right)
    scores = jf.score(model, apart)
    assert jf.metrics.cmc(scores, apart.labels, model.people)[0] == pytest.approx(right)
    assert model.names_of(apart.labels) == apart.image_names()
    by_name = jf.metrics.genuine_pairs(apart.image_names(), model.names_of(model.people))
    np.testing.assert_array_equal(jf.metrics.genuine_pairs(apart.labels, model.people), by_name)
    np.testing.assert_array_equal(jf.assess(model, apart).genuine, by_name)
    assert not jf.assess(model, named(later, "other")).genuine.any()


def test_labels_bring_their_names_to_new_faces(train):
    original = named(train)
    assert jf.Faces(original.images[:, ::2], original.labels).names == original.names


def test_numbered_strangers_are_not_merged_with_their_namesakes(train, probes):
    model = fit(train)
    strangers = jf.Faces(jf.synthetic_faces(6, 2, size=(20, 18), seed=8).images, probes.labels)
    with pytest.raises(jf.InputError, match=r"prefixes=.*merge=True"):
        jf.enroll(model, strangers)
    assert len(jf.enroll(model, jf.join(strangers, prefixes=["new/"])).people) == 12
    assert len(jf.enroll(model, strangers, merge=True).people) == 6
    assert len(jf.enroll(model, train).people) == 6


def test_a_number_means_the_person_of_that_name(train):
    model = fit(jf.Faces(train.images, (train.labels - 2) // 3 + 1))
    new = jf.synthetic_faces(2, 1, size=(20, 18), seed=8).images
    for image, name in zip(new, ("8", "7"), strict=True):
        model = jf.enroll(model, jf.Faces(image[None], [name]))
    assert model.names_of(jf.remove(model, 7).people) == [1, 2, 3, 4, 5, 6, "8"]
    scores = [jf.verify(model, new[0], claim, false_accept_rate=None).scores for claim in (7, 8)]
    assert scores[0] < scores[1] == jf.score(model, new[0]).max()
    for claim in (2**32 + 1, -1, 9):
        with pytest.raises(jf.InputError, match="not in the gallery"):
            jf.verify(model, new[0], claim, false_accept_rate=None)


def test_a_number_that_is_a_name_and_anothers_label_is_refused(train):
    model = fit(jf.Faces(train.images, np.array([-5, 2**40, 1, 7, 8, 9])[(train.labels - 2) // 3]))
    assert 2**40 not in model.names_of(jf.remove(model, 2**40).people)
    assert -5 not in model.names_of(jf.remove(model, -5).people)
    with pytest.raises(jf.InputError, match="not in the gallery"):
        jf.remove(model, 0)
    model = jf.enroll(fit(jf.Faces(train.images, train.labels // 3)), named(train[:1], "Ada"))
    model = jf.enroll(model, jf.Faces(train.images[1:2], [6]))
    with pytest.raises(jf.InputError, match="name as text"):
        jf.remove(model, 6)
    assert model.names_of(jf.remove(model, "6").people)[-1] == "Ada2"


def test_spellings_of_one_name_are_one_person():
    spellings = ["Zoë ", unicodedata.normalize("NFD", "Zoë"), " Zoë", 7, "7"]
    assert jf.Faces(np.eye(5), spellings).num_people == 2
    assert jf.Faces(np.eye(2), [0, 1], ["Ada", "Ada "]).num_people == 1
    for missing in (np.nan, None, " "):
        with pytest.raises(jf.InputError, match="missing"):
            jf.Faces(np.eye(2), ["Ada", missing])


def test_faces_keep_their_own_copy():
    for _ in range(20):  # JAX borrows only those arrays that happen to be aligned
        buffer = np.ones((2, 40, 40), np.float32)
        faces = jf.Faces(buffer, [0, 1])
        buffer[:] = 0
        assert np.asarray(faces.images).all()


def test_a_model_stores_only_its_gallerys_names(faces):
    everyone = named(faces)
    model = fit(everyone[everyone.labels < 5])
    assert [name for _, name in model.names] == ["s2", "s5", "s8", "s11", "s14"]
    model = jf.enroll(jf.remove(model, "s2"), everyone[everyone.labels == 5])
    assert {name for _, name in model.names} == {"s5", "s8", "s11", "s14", "s17"}


def test_vmap_over_ragged_splits_equals_the_loop(faces):
    splits = jf.people_splits(jax.random.key(1), faces, 3, 4)
    assert (splits.train == -1).any() and (splits.probe == -1).any()

    def accuracy(split):
        model = fit(faces[split.train], gallery=faces[split.gallery])
        return jf.assess(model, faces[split.probe]).accuracy

    looped = [accuracy(splits[number]) for number in range(4)]
    np.testing.assert_allclose(jax.jit(jax.vmap(accuracy))(splits), looped, 1e-6)
    np.testing.assert_allclose(jf.evaluate(methods.nlda(), faces, splits).accuracy, looped, 1e-6)
    assert len(faces[splits.train[0]]) == len(splits[0].train)
    assert faces[-1].labels == faces.labels[-1]


def test_joined_sets_keep_their_people_and_pixels(train, probes):
    bright = jf.Faces(np.asarray(probes.images) * np.uint16(257), probes.labels)
    with pytest.raises(jf.InputError, match="merge=True"):
        jf.join(train, bright)
    assert jf.join(train, bright, merge=True).num_people == 6
    both = jf.join(train, bright, prefixes=["a", "b"])
    assert both.num_people == 12
    np.testing.assert_allclose(both.pixels, np.r_[train.images, probes.images] / 255, atol=1e-6)


def test_splits_know_their_images(faces, tmp_path):
    jf.save_splits(tmp_path / "s.json", jf.per_class_splits(jax.random.key(0), faces, 3, 2))
    splits, method = jf.load_splits(tmp_path / "s.json"), methods.nlda()
    for order in (np.r_[1, 0, 2:34], np.arange(34)[::-1]):
        with pytest.raises(jf.InputError, match="another order"):
            jf.evaluate(method, faces[order], splits[:1])
    dimmed = jf.Faces(faces.images / 300, faces.labels)
    np.testing.assert_array_equal(
        *(jf.evaluate(method, own, splits).predictions for own in (faces, dimmed))
    )


def test_hand_made_splits_may_not_test_on_copies(faces):
    doubled, trains = faces[np.r_[:34, :34]], np.arange(68) < 34
    with pytest.raises(jf.InputError, match="keep_duplicates=True"):
        jf.evaluate(methods.nlda(), doubled, jf.Splits(trains, probe=~trains))
    asked = jf.Splits(trains, probe=~trains, keep_duplicates=True)
    assert asked.probe.tolist() == [list(range(34, 68))]
    assert jf.evaluate(methods.nlda(), doubled, asked).mean == 1
