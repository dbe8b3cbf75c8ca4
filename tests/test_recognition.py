import jax
import numpy as np
import pytest

import jaxface as jf
from jaxface import methods
from jaxface.recognition import enroll

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def crowd():
    drawn = jf.synthetic_faces(90, 8, size=(28, 24), seed=3)
    return jf.Faces(drawn.images, [f"p{label}" for label in drawn.labels.tolist()])


def part(crowd, people, images=range(8)):
    return crowd[np.isin(crowd.labels, people) & np.isin(np.arange(len(crowd)) % 8, images)]


@pytest.fixture(scope="module")
def model(crowd):
    return jf.fit(methods.gfc(), part(crowd, range(30), range(5)))


def test_identify_ranks_different_people_as_score_does(model, crowd):
    probes = part(crowd, range(30), [6])
    scores, found = np.asarray(jf.score(model, probes)), jf.identify(model, probes, top_k=4)
    np.testing.assert_array_equal(found.candidates, model.people[np.argsort(-scores)[:, :4]])
    np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :4], atol=1e-5)
    np.testing.assert_array_equal(found.candidates[:, 0], jf.predict(model, probes))
    jitted = jax.jit(jax.vmap(lambda image: jf.identify(model, image, top_k=4)))(probes.images)
    np.testing.assert_array_equal(jitted.labels, found.labels)
    assert (jf.identify(model, probes.images[0], top_k=32).candidates[30:] == jf.UNKNOWN).all()


def test_enrol_and_remove_go_by_name_with_no_refit(model, crowd):
    new = part(crowd, [60, 3], range(5))
    changed = jf.enroll(model, jf.Faces(new.images, ["p3"] * 5 + ["=Ada"] * 5))
    assert changed.recognizer is model.recognizer
    assert changed.names_of(jf.predict(changed, new.images[[0, 9],])) == ["p3", "=Ada"]
    assert len(changed.people) == changed.gallery.num_people == 31
    assert jf.verify(changed, new.images[9], "=Ada").accepted
    gone = jf.remove(changed, ["=Ada", "p3"])
    assert not {"=Ada", "p3"} & {name for _, name in gone.names}
    assert np.asarray(gone.gallery.codes).any(1).sum() == 145
    with pytest.raises(jf.InputError, match="not in the gallery"):
        jf.verify(gone, new, "p3")
    with pytest.raises(jf.InputError, match="not in the gallery"):
        jf.verify(gone, new, 3)
    numbered = jf.enroll(model, jf.Faces(new.images[5:], [3] * 5))
    assert numbered.names_of(jf.predict(numbered, new.images[[0, 9],])) == ["p3", 3]


def test_enrol_works_under_jit_and_adds_virtual_images(train, probes):
    model = jf.fit(methods.symm_nlda_3(), train, calibrate=False)
    new = jf.Faces(probes.images[:2], [100, 7])
    for enrolled in (jf.enroll(model, new), jax.jit(jf.enroll)(model, new)):
        np.testing.assert_array_equal(jf.predict(enrolled, new), [100, 7])
        assert (enrolled.gallery.labels == 100).sum() == 2


def test_new_batch_sizes_and_people_compile_nothing(model, crowd, compiles):
    images = np.asarray(crowd.images)
    for count in (1, 8, 64, 256):
        jf.identify(jf.enroll(model, jf.Faces(images[:1], ["x"])), images[:count])
    with compiles() as seen:
        for count in (1, 3, 17, 70, 131, 300):
            model = jf.enroll(model, jf.Faces(images[-count:][:1], [f"new {count}"]))
            assert jf.identify(model, images[:count]).labels.shape == (count,)
    assert not seen


def test_pixels_may_be_bytes_or_fractions(model, crowd):
    images = np.asarray(crowd.images[:8])
    for same in (images.astype(np.float32), images / 255, images.astype(np.uint16) * 257):
        np.testing.assert_allclose(jf.embed(model, same), jf.embed(model, images), atol=2e-3)


@pytest.mark.parametrize("labels", [["b", "a10", "a2"], [-5, 2**40, 3], [7, 1000, 0]])
def test_results_show_the_users_own_names(labels, train):
    faces = jf.Faces(train.images[::8], labels)
    model = jf.fit(methods.eigenfaces(), faces, calibrate=False)
    assert model.names_of(jf.predict(model, faces)) == labels
    with pytest.raises(jf.InputError, match="no thresholds"):
        jf.identify(model, faces)


def test_a_large_gallery_is_halved_and_scores_as_before(train, probes, monkeypatch):
    model = jf.fit(methods.nlda(metric="cosine"), train, calibrate=False)
    whole = jf.enroll(model, probes[:6], merge=True)
    monkeypatch.setattr(enroll, "HALVED_VALUES", 10)
    halved = jf.enroll(jf.enroll(model, probes[:3], merge=True), probes[3:6], merge=True)
    assert halved.gallery.codes.dtype == np.float16
    np.testing.assert_allclose(jf.score(halved, probes), jf.score(whole, probes), atol=2e-3)
