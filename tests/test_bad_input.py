"""Awkward data gives sound results, and unusable data gives an error, under `jit` too."""

import jax
import numpy as np
import pytest
from conftest import REFUSAL

import jaxface as jf
from jaxface import methods
from jaxface.runtime import memory

both_ways = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])


def fit(method, images, labels):
    return jf.fit(method, jf.Faces(images, labels, num_people=6), calibrate=False)


@pytest.mark.parametrize("name", ["glu-lda", "nlda", "fisherfaces", "df-lda", "fused-nlda"])
@pytest.mark.once
def test_duplicates_blanks_and_a_lone_image_do_no_harm(name, train, probes):
    images, labels = np.asarray(train.images), np.asarray(train.labels)
    blank, lone = np.zeros_like(images[:1]), jf.synthetic_faces(1, 1, size=(20, 18), seed=5).images
    # A repeat, a blank filed under two people, and a person with one image.
    awkward = jf.Faces(
        np.concatenate([images, images[:1], blank, blank, lone]), [*labels, 2, 2, 5, 99]
    )
    method = methods.by_name(name, **{"features": jf.FaceViews(side=20)} if "fused" in name else {})
    model = jf.fit(method, awkward, calibrate=False)
    assert np.isfinite(jf.embed(model, blank)).all()
    np.testing.assert_array_equal(jf.predict(model, np.concatenate([images, lone])), [*labels, 99])
    clean = jf.fit(method, train, calibrate=False)
    right = [np.sum(jf.predict(own, probes) == probes.labels) for own in (model, clean)]
    assert right[0] >= right[1] - 2


@pytest.mark.parametrize("name", ["glu-lda", "fisherfaces", "gfc", "d-lda"])
@pytest.mark.once
def test_one_image_a_person_is_enough(name, faces):
    first = faces[np.unique(faces.labels, return_index=True)[1]]
    model = jf.fit(methods.by_name(name), first, calibrate=False)
    np.testing.assert_array_equal(jf.predict(model, first), first.labels)


def test_more_images_than_features_suits_ridge_lda():
    labels = np.arange(300) % 30
    random = np.random.default_rng(0)
    faces = jf.Faces(
        random.normal(size=(30, 12))[labels] + 0.2 * random.normal(size=(300, 12)), labels
    )
    assert (
        jf.evaluate(methods.ridge_lda(), faces, jf.per_class_splits(jax.random.key(0), faces)).mean
        > 0.97
    )


@both_ways
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: (x, y * 0), "only one person. Add"),
        (lambda x, y: (x[:, :4, :4], y), "no null space.*ridge"),
        (lambda x, y: (np.where(x == x.max(), np.nan, x), y), "NaN or infinite values. Remove"),
        (lambda x, y: (x * 0 + 0.3, y), "all have the same features"),
        (lambda x, y: (x, y[1:]), "one label for each image"),
        (lambda x, y: (np.stack([x] * 3, -1), y), "colour"),
    ],
)
def test_unusable_training_data_is_an_error(spoil, message, wrap, train):
    images, labels = spoil(np.asarray(train.images, np.float32) / 255, np.asarray(train.labels))
    with pytest.raises(REFUSAL, match=message):
        jax.block_until_ready(wrap(fit)(methods.nlda(), images, labels))


@both_ways
def test_unusable_probes_are_an_error(wrap, train):
    model = jf.fit(methods.nlda(), train, calibrate=False)
    with pytest.raises(REFUSAL, match="NaN"):
        jax.block_until_ready(wrap(jf.predict)(model, np.full((2, 20, 18), np.nan)))
    with pytest.raises(jf.InputError, match=r"\(20, 18\).*\(2, 18, 20\).*resize"):
        wrap(jf.predict)(model, np.zeros((2, 18, 20)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: jf.Faces([np.zeros((4, 4)), np.zeros((5, 4))], [0, 1]), "one size"),
        (lambda f: jf.Faces(np.zeros((2, 4, 4)), [0.5, 1]), "fractional"),
        (lambda f: jf.fit(methods.nlda, f), "Call a preset"),
        (lambda f: jf.fit(methods.glu_lda(), jf.Faces(np.eye(4), [0, 0, 1, 1])), "feature vectors"),
        (lambda f: jf.fit(methods.glu_lda(alpha=[1, 2]), f), "2 local weights for 40 bands"),
        (lambda f: jf.fit(methods.glu_lda(weighting=jf.PersonWeights.equal(3)), f), r"equal\(6\)"),
        (lambda f: methods.nlda(ridge=-1), "not negative"),
        (lambda f: methods.nlda(metric="manhattan"), "Use one of"),
        (lambda f: methods.by_name("lda"), "Choose from"),
    ],
)
def test_mistakes_name_their_remedy(call, message, train):
    with pytest.raises(jf.InputError, match=message):
        call(train)


@pytest.mark.parametrize(
    ("name", "settings", "side", "remedy"),
    [("glu-lda", {"stride": 1}, 100, "--stride"), ("fused-nlda", {}, 12, "--method ridge-lda")],
)
@pytest.mark.once
def test_a_job_that_cannot_fit_is_refused(name, settings, side, remedy, monkeypatch):
    monkeypatch.setenv("JAXFACE_MEMORY_GIB", "0.1")
    count = 96_000 // side
    faces = jf.Faces(np.zeros((count, side, side), np.uint8), np.arange(count) // 2)
    with pytest.raises(jf.InputError, match=rf"needs about \d+\.\d GiB.*0\.1 GiB.*{remedy}"):
        jf.fit(methods.by_name(name, **settings), faces, calibrate=False)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_control_groups_limit_is_honoured(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available_bytes() < 1000


def test_two_overlapping_people_are_not_matched_by_sign_alone():
    labels = np.arange(200) % 2
    faces = jf.Faces(np.random.default_rng(0).normal(size=(200, 3)) + 1.5 * labels[:, None], labels)
    splits = jf.per_class_splits(jax.random.key(0), faces, 50, 20)
    assert jf.evaluate(methods.ridge_lda(), faces, splits).accuracy.min() > 0.7


def test_one_person_is_an_error_for_unsupervised_methods_too(train):
    with pytest.raises(jf.InputError, match="only one person"):
        jf.fit(methods.eigenfaces(), train[:3])


def test_half_precision_vectors_are_widened(train):
    vectors = np.asarray(train.images).reshape(len(train), -1).astype(np.float16)
    model = jf.fit(methods.nlda(), jf.Faces(vectors, train.labels), calibrate=False)
    np.testing.assert_array_equal(jf.predict(model, vectors), train.labels)


@pytest.mark.once
def test_the_default_method_refuses_identical_images(train):
    with pytest.raises(jf.InputError, match="all have the same features"):
        jf.fit(methods.fused_nlda(), jf.Faces(train.images * 0 + 9, train.labels), calibrate=False)
