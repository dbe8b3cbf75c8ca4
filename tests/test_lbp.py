import jax.numpy as jnp
import numpy as np
import pytest

import jaxface as jf

pytestmark = pytest.mark.once
NOISE = np.random.default_rng(0).integers(0, 256, (4, 37, 30), np.uint8)


@pytest.mark.parametrize("radius", [1, 2])
def test_lbph_gives_the_histograms_and_distances_of_opencv(radius):
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2, "face"):
        pytest.skip("needs OpenCV's contrib modules")
    theirs = cv2.face.LBPHFaceRecognizer_create(radius, 8, 4, 3)
    theirs.train(list(NOISE[:3]), np.arange(3))
    method = jf.methods.lbph(features=jf.LBP(radius, (3, 4)))
    model = jf.fit(method, jf.Faces(NOISE[:3], np.arange(3)), calibrate=False)
    # OpenCV's rounding decides a few ties the other way.
    assert (
        np.abs(jf.embed(model, NOISE[:3]) - np.vstack(theirs.getHistograms())) > 1e-6
    ).mean() < 3e-3
    label, distance = theirs.predict(NOISE[3])
    assert -jf.score(model, NOISE[3])[label] == pytest.approx(distance, rel=3e-3)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@pytest.mark.parametrize(("uniform", "kind"), [(False, "default"), (True, "nri_uniform")])
def test_patterns_are_those_of_scikit_image(uniform, kind):
    feature = pytest.importorskip("skimage.feature")
    image = np.random.default_rng(0).random((24, 20))
    patterns = feature.local_binary_pattern(image, 8, 2, kind)[2:-2, 2:-2].astype(int)
    ours = np.asarray(jf.LBP(2, (1, 1), uniform)(jnp.asarray(image[None]))[0, 0])
    theirs = np.bincount(patterns.ravel(), minlength=len(ours)) / patterns.size
    order = np.sort if uniform else np.asarray  # the uniform bins are numbered differently
    np.testing.assert_allclose(order(ours), order(theirs), atol=1e-6)


def test_a_flat_image_has_one_pattern():
    np.testing.assert_array_equal(jf.LBP()(jnp.full((1, 20, 18), 0.3))[0, :, 255], 1)


def test_small_images_are_refused():
    with pytest.raises(jf.InputError, match="smaller grid"):
        jf.LBP()(jnp.zeros((1, 9, 30)))


def test_a_metric_replaces_the_matcher_of_a_preset():
    assert jf.methods.lbph(metric="l1").matcher is None
