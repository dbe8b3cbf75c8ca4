"""Published sets, as their users hold them."""

import hashlib

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from jaxface.io.download import DATASETS
from jaxface.io.load import load_collection, load_faces
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once


def test_orl_is_in_natural_order(real_data):
    collection = load_collection(real_data / "orl")
    digest = hashlib.sha256(np.asarray(collection.faces.images).tobytes()).hexdigest()
    assert digest == DATASETS["orl"].pixels_sha256
    assert collection.faces.names == tuple(f"s{number}" for number in range(1, 41))
    assert collection.skipped == ("README",)


@pytest.mark.parametrize(
    ("name", "variable", "shape", "people"),
    [
        ("umist_28x23.mat", "X", (575, 28, 23), 20),
        ("umist_112x92_380.mat", "x", (380, 112, 92), 20),
        ("YaleB_32x32.mat", "fea", (2414, 32, 32), 38),
        ("ORL_32x32.mat", "fea", (400, 32, 32), 40),
        ("odd/orl_many_matrices.mat", "X", (400, 32, 32), 40),
    ],
)
def test_matlab_sets_are_upright(real_data, name, variable, shape, people):
    faces = load_faces(real_data / name)
    assert faces.images.shape == shape
    assert_array_equal(np.unique(faces.labels), np.arange(people) + 1)
    stored = scipy.io.loadmat(real_data / name)[variable]
    last = (stored[-1] if len(stored) == len(faces) else stored[..., -1]).reshape(
        shape[1:], order="F"
    )
    scale = 1 if faces.images.dtype == np.uint8 else 255
    assert_allclose(np.asarray(faces.images)[-1] * scale, last, atol=1e-3)


def test_version_7_3_matches_the_older_file(real_data):
    new, old = (load_faces(real_data / n) for n in ("odd/orl_matlab_v73.mat", "ORL_32x32.mat"))
    assert_array_equal(new.labels, old.labels)
    pixels = np.asarray(old.images, float)
    assert_allclose(new.images, pixels / np.linalg.norm(pixels, axis=(1, 2))[:, None, None], 1e-4)


def test_wide_faces_are_upright(real_data):
    wide = load_faces(real_data / "odd/orl_stored_wide.mat").images
    orl = load_faces(real_data / "orl", size=(23, 28)).images
    assert np.corrcoef(np.mean(wide, 0).ravel(), np.mean(orl, 0).ravel())[0, 1] > 0.95


def test_odd_pgm_files(real_data):
    def load(name):
        return load_collection(real_data / name, labelled=False).faces.images

    assert_array_equal(load("odd/comment_in_header.pgm"), load("orl/s1/1.pgm"))
    with pytest.raises(InputError, match=r"damaged_by_crlf\.pgm is damaged"):
        load("odd/damaged_by_crlf.pgm")
