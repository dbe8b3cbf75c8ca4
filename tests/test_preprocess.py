from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

from jaxface import preprocess
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

IMAGES = np.random.default_rng(0).integers(20, 200, (3, 20, 16), np.uint8)
EYES = np.array([[4.0, 7.0], [12.0, 9.0]])
FUNCTIONS = {
    "unit_range": preprocess.unit_range,
    "equalize_histogram": preprocess.equalize_histogram,
    "resize": partial(preprocess.resize, size=(9, 7)),
    "tan_triggs": preprocess.tan_triggs,
    "align_eyes": partial(preprocess.align_eyes, eyes=EYES, size=(10, 8)),
    "oval_mask": preprocess.oval_mask,
    "mirror": preprocess.mirror,
    "mirror_average": preprocess.mirror_average,
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
def test_a_batch_matches_vmap(function):
    batch, mapped = jax.jit(lambda x: (function(x), jax.vmap(function)(x)))(IMAGES)
    assert_allclose(batch, mapped, atol=1e-3)


@each_function
def test_gradients_are_finite_on_blank_images(function):
    images = np.stack([np.zeros((20, 16)), np.full((20, 16), 0.5), IMAGES[0] / 255])
    value, gradient = jax.jit(jax.value_and_grad(lambda x: jnp.sum(function(x) ** 2)))(images)
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_every_range_becomes_the_same_floats():
    expected = IMAGES / 255
    for images in (IMAGES, IMAGES.astype(int), IMAGES * np.uint16(257), IMAGES * 1.0, expected):
        assert_allclose(preprocess.unit_range(images), expected, atol=1e-6)
    assert_array_equal(preprocess.unit_range(IMAGES > 99), IMAGES > 99)


def test_floats_are_judged_as_a_whole_array():
    dark = np.zeros((20, 16))
    dark[0, 0] = 1.2
    images = np.stack([IMAGES[0], dark])
    assert_allclose(preprocess.unit_range(images), images / 255, atol=1e-6)
    standardised = (IMAGES - IMAGES.mean()) / IMAGES.std() * 3
    assert_allclose(preprocess.unit_range(standardised), standardised, atol=1e-6)


@given(arrays(np.uint8, (9, 7)))
def test_equalisation_matches_opencv(image):
    result = jax.jit(preprocess.equalize_histogram)(image)
    assert_array_equal(np.round(np.asarray(result) * 255), cv2.equalizeHist(image))


@pytest.mark.parametrize("size", [(7, 5), (31, 12)])
def test_resizing_matches_pillow(size):
    image = (IMAGES[0] / 255).astype(np.float32)
    expected = Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR)
    assert_allclose(preprocess.resize(IMAGES[0], size), np.asarray(expected), atol=1e-5)


def test_tan_triggs_matches_float64():
    def blur(x, sigma):
        smooth = partial(gaussian_filter, sigma=sigma, mode="constant", truncate=12)
        return smooth(x) / smooth(np.ones_like(x))

    x = (IMAGES[0] / 255) ** 0.2
    x = blur(x, 1) - blur(x, 2)
    x /= np.mean(np.abs(x) ** 0.1) ** 10
    x /= np.mean(np.minimum(np.abs(x), 10) ** 0.1) ** 10
    assert_allclose(jax.jit(preprocess.tan_triggs)(IMAGES)[0], 10 * np.tanh(x / 10), atol=2e-3)


def test_tan_triggs_leaves_a_blank_image_blank():
    assert not jax.jit(preprocess.tan_triggs)(np.full_like(IMAGES, 77)).any()


def test_blur_is_differentiable_in_sigma():
    weight = jax.jit(jax.value_and_grad(lambda sigma: preprocess.blur_matrix(9, sigma)[0, 1]))
    assert_allclose(weight(1.5)[1], (weight(1.51)[0] - weight(1.49)[0]) / 0.02, rtol=1e-2)
    assert weight(0.0) == (0, 0)


def test_alignment_puts_the_eyes_in_place():
    image = np.zeros((60, 60))
    image[20, 12], image[30, 42] = 1, 0.5
    align = jax.jit(partial(preprocess.align_eyes, size=(25, 25), eye_height=0.5))
    aligned = np.asarray(align(image, np.array([[12, 20], [42, 30]])))
    assert np.unravel_index(aligned.argmax(), (25, 25)) == (12, 7)
    assert np.unravel_index(aligned[:, 12:].argmax(), (25, 13)) == (12, 5)


def test_the_mask_is_a_symmetric_ellipse():
    mask = np.asarray(preprocess.oval_mask(np.ones((64, 56), np.uint8)))
    assert mask.dtype == np.uint8 and mask.mean() == pytest.approx(np.pi / 4, abs=0.01)
    assert_array_equal(mask, mask[::-1, ::-1])


def test_mirrors_swap_left_and_right():
    assert_array_equal(preprocess.mirror(IMAGES), IMAGES[..., ::-1])
    expected = (IMAGES / 255 + IMAGES[..., ::-1] / 255) / 2
    assert_allclose(preprocess.mirror_average(IMAGES), expected, atol=1e-6)


def test_bad_shapes_are_explained():
    with pytest.raises(InputError, match="height, width"):
        preprocess.unit_range(np.ones(5))
    with pytest.raises(InputError, match="above 0"):
        preprocess.resize(IMAGES, (0, 4))
    with pytest.raises(InputError, match="Eyes have shape"):
        preprocess.align_eyes(IMAGES, np.ones(4), (8, 8))
