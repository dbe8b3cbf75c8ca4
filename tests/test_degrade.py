"""The ways to spoil images, against outside libraries and their stated strengths."""

import dm_pix
import jax
import numpy as np
import pytest
from PIL import Image

import jaxface as jf
from jaxface import degrade

pytestmark = pytest.mark.once

KEY = jax.random.key(0)
SHAPE = (40, 24, 20)
IMAGES = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
PIXELS = (IMAGES / 255).astype(np.float32)
GREY = np.full(SHAPE, 0.5, np.float32)
STRENGTHS = {  # the one that changes nothing, and a plain one
    "occlusion": (0, 0.3),
    "noise": (0, 0.1),
    "blur": (0, 1.5),
    "low_resolution": (1, 4),
    "misalignment": (0, 2),
    "lighting": (0, 2),
}


@pytest.mark.parametrize("name", degrade.__all__)
def test_each_is_a_pure_function_of_its_key(name):
    spoil, (none, some) = getattr(degrade, name), STRENGTHS[name]
    np.testing.assert_allclose(spoil(KEY, IMAGES, none), PIXELS, atol=1e-6)
    spoiled = np.asarray(spoil(KEY, IMAGES, some))
    assert spoiled.min() >= 0 and spoiled.max() <= 1 + 1e-6
    assert np.abs(spoiled - PIXELS).mean() > 0.02
    jitted = jax.jit(lambda key, images: spoil(key, images, some))
    np.testing.assert_allclose(jitted(KEY, PIXELS), spoiled, atol=1e-5)
    random = name not in ("blur", "low_resolution")
    assert np.allclose(spoil(jax.random.key(1), IMAGES, some), spoiled) != random
    twins = spoil(KEY, IMAGES[:1].repeat(len(IMAGES), 0), some)
    assert np.allclose(twins[0], twins[1]) != random
    assert name in degrade.STRENGTH_NAMES


@pytest.mark.parametrize("name", degrade.__all__)
@pytest.mark.parametrize("strength", [-1, np.nan, np.inf, [1, 1]])
def test_a_strength_out_of_range_is_refused(name, strength):
    with pytest.raises(jf.InputError, match="strength"):
        getattr(degrade, name)(KEY, IMAGES, strength)


def test_strengths_can_be_mapped_over():
    both = jax.vmap(lambda share: degrade.occlusion(KEY, IMAGES, share))(np.array([0.1, 0.3]))
    np.testing.assert_allclose(both[1], degrade.occlusion(KEY, IMAGES, 0.3), atol=1e-6)
    with pytest.raises(jf.InputError, match="plain number"):
        jax.jit(degrade.low_resolution)(KEY, IMAGES, 2)


@pytest.mark.parametrize("share", [0.1, 0.4, 0.9, 1])
def test_an_occluder_covers_its_share_wherever_it_falls(share):
    covered = np.asarray(degrade.occlusion(KEY, GREY, share, occluder=0)) == 0
    np.testing.assert_allclose(covered.mean((1, 2)), share, atol=0.02)
    assert share < 0.4 or covered.any(0).mean() > 0.95


def test_an_occluding_picture_is_stretched_over_the_square():
    picture = IMAGES[0, :12, :12]
    for image in np.asarray(degrade.occlusion(KEY, GREY, 144 / 480, occluder=picture)):
        np.testing.assert_allclose(image[image != 0.5], picture.ravel() / 255, atol=1e-5)


def test_noise_has_its_deviation_and_spares_standardised_pixels():
    assert np.std(degrade.noise(KEY, GREY, 0.1)) == pytest.approx(0.1, rel=0.02)
    standardised = (PIXELS - 0.5) * 3
    np.testing.assert_allclose(degrade.noise(KEY, standardised, 0), standardised)


def test_blur_agrees_with_dm_pix_and_keeps_borders_bright():
    expected = dm_pix.gaussian_blur(PIXELS[..., None], 1.0, 13)[..., 0]
    inside = np.s_[:, 6:-6, 6:-6]
    np.testing.assert_allclose(degrade.blur(KEY, IMAGES, 1)[inside], expected[inside], atol=1e-5)
    np.testing.assert_allclose(degrade.blur(KEY, GREY, 3), GREY, atol=1e-6)


def test_low_resolution_agrees_with_pillow():
    small = Image.fromarray(PIXELS[0]).resize((5, 6), Image.Resampling.BILINEAR)
    expected = small.resize((20, 24), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(degrade.low_resolution(KEY, IMAGES, 4)[0], expected, atol=1e-5)


def test_misalignment_moves_the_centre_by_up_to_its_strength():
    rows = np.broadcast_to(np.arange(24, dtype=np.float32)[:, None] / 24, SHAPE)
    moved = np.asarray(degrade.misalignment(KEY, rows, 3))
    shifts = 24 * moved[:, 11:13, 9:11].mean((1, 2)) - 11.5
    assert -3 <= shifts.min() < -2 and 2 < shifts.max() <= 3


def test_lighting_spans_its_stops():
    lit = np.asarray(degrade.lighting(KEY, GREY, 3))
    np.testing.assert_allclose([lit.max((1, 2)), 8 * lit.min((1, 2))], 0.5, atol=1e-5)
