"""The pixel range is settled once, for a whole array."""

import jax
import numpy as np
import pytest
from conftest import REFUSAL
from hypothesis import given, strategies as st

import jaxface as jf
from jaxface import methods

pytestmark = pytest.mark.once

FORMS = {
    "bytes": lambda x: x,
    "floats to 255": lambda x: x.astype(np.float32),
    "doubles to 1": lambda x: x / 255,
    "bytes in 16 bits": lambda x: x.astype(np.uint16),
    "16 bits": lambda x: x * np.uint16(257),
    "big-endian": lambda x: (x * np.uint16(257)).astype(">u2"),
    "64 bits": lambda x: x.astype(np.int64),
}
forms = st.sampled_from(list(FORMS.values()))


@pytest.fixture(scope="module")
def model(train):
    return jf.fit(methods.nlda(), train, calibrate=False)


@given(forms, forms, st.randoms(use_true_random=False))
def test_type_and_order_of_the_images_change_no_score(model, train, probes, stored, seen, random):
    order = np.array(random.sample(range(len(train)), len(train)))
    faces = jf.Faces(stored(np.asarray(train.images)[order]), np.asarray(train.labels)[order])
    found = jf.score(
        jf.fit(methods.nlda(), faces, calibrate=False), seen(np.asarray(probes.images))
    )
    np.testing.assert_allclose(found, jf.score(model, probes), rtol=2e-3)


def test_centred_images_share_one_scale(model, train, probes):
    mean = np.asarray(train.images).mean(0)
    shifted = jf.fit(methods.nlda(), jf.Faces(train.images - mean, train.labels), calibrate=False)
    expected = jf.score(model, probes)
    np.testing.assert_allclose(jf.score(shifted, probes.images - mean), expected, rtol=2e-3)
    np.testing.assert_allclose(jf.score(shifted, probes.images[3] - mean), expected[3], rtol=2e-3)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_odd_probes_are_read_on_the_models_scale(wrap, model, probes):
    embed, images = wrap(jf.embed), np.asarray(probes.images)
    hot = images / 255
    hot[:, 0, 0] = 2.1
    expected = jf.embed(model, jf.Faces(hot, probes.labels, pixel_range=1))
    np.testing.assert_allclose(embed(model, hot), expected, atol=1e-4)
    for brightest in (1, 2, 5):
        dark = (images / images.max() * brightest).round().astype(np.uint8)
        np.testing.assert_allclose(embed(model, dark * 1.0), jf.embed(model, dark), atol=1e-4)
    with pytest.raises(REFUSAL, match=r"training range of 0-255.*pixel_range"):
        jax.block_until_ready(embed(model, images * 16.0))


def test_twelve_bits_must_be_stated_and_are_then_remembered(model, train, probes):
    deep, seen = (np.asarray(own.images) * np.uint16(16) for own in (train, probes))
    with pytest.raises(jf.InputError, match="pixel_range=4095"):
        jf.Faces(deep, train.labels)
    stated = jf.fit(methods.nlda(), jf.Faces(deep, train.labels, pixel_range=4080), calibrate=False)
    for images in (seen, probes.images):
        np.testing.assert_allclose(jf.score(stated, images), jf.score(model, probes), rtol=2e-3)


def test_nothing_is_judged_again_after_preprocessing(train, probes):
    plain, scaled = (
        jf.score(jf.fit(methods.symm_nlda_1(preprocess=step), train, calibrate=False), probes)
        for step in ((), (lambda x: 40 * x, jf.preprocess.unit_range))
    )
    np.testing.assert_allclose(scaled, 40 * plain, rtol=2e-3)


@pytest.mark.parametrize("name", ["nlda", "fisherfaces", "d-lda"])
def test_vectors_of_any_scale_give_the_same_answers(name, train, probes):
    def scores(scale):
        x, z = (np.asarray(own.images).reshape(len(own), -1) * scale for own in (train, probes))
        model = jf.fit(methods.by_name(name), jf.Faces(x, train.labels), calibrate=False)
        return (found := np.asarray(jf.score(model, z))) / found.mean()

    for scale in (1e9, 1e-9):
        np.testing.assert_allclose(scores(scale), scores(1.0), atol=5e-3)


def test_colour_probes_become_grey(model, probes):
    colour = np.stack([probes.images] * 3, -1)
    np.testing.assert_allclose(jf.embed(model, colour), jf.embed(model, probes), atol=1e-5)
    assert jf.predict(model, colour[0]).shape == ()
    with pytest.raises(jf.InputError, match="to_grey"):
        jf.predict(model, colour[0, 1:])
