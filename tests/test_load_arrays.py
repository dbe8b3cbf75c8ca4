""".mat and .npz files."""

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from jaxface.io.load import load_collection, load_faces
from jaxface.io.npz import read_npz
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once


def face_like(count, height, width):
    """Smooth images that are symmetric from left to right."""
    x = gaussian_filter(np.random.default_rng(0).normal(size=(count, height, width)), (0, 1, 1))
    x += x[..., ::-1]
    return (255 * (x - x.min()) / np.ptp(x)).astype(np.uint8)


def cells(items):
    array = np.empty((1, len(items)), object)
    for column, item in enumerate(items):
        array[0, column] = item
    return array


def people(faces):
    return [faces.name_of(label) for label in np.asarray(faces.labels)]


IMAGES = face_like(6, 28, 23)
LABELS = np.array([1, 1, 2, 2, 2, 3])
NAMES = ["ann", "ann", "bo", "bo", "bo", "Zoë"]
VECTORS = IMAGES.swapaxes(1, 2).reshape(6, -1)
STACK = np.moveaxis(IMAGES, 0, -1)
ONE_HOT = np.eye(3)[LABELS - 1]
BY_PERSON = cells([STACK[..., :2], STACK[..., 2:5], STACK[..., 5]])


def save_v73(path, variables):
    def put(group, name, value):
        if scipy.sparse.issparse(value):
            node = group.create_group(name)
            node.attrs["MATLAB_sparse"] = value.shape[0]
            node["data"], node["ir"], node["jc"] = value.data, value.indices, value.indptr
        elif isinstance(value, dict):
            node = group.create_group(name)
            for field, item in value.items():
                put(node, field, item)
        elif (value := np.asarray(value)).dtype == object:
            refs = file.require_group("#refs#")
            items = [[put(refs, f"{name}{i}", item).ref] for i, item in enumerate(value.flat)]
            node = group.create_dataset(name, data=items, dtype=h5py.ref_dtype)
        elif value.dtype.kind == "U":
            rows = np.strings.ljust(value.ravel(), value.itemsize // 4)
            node = put(group, name, np.array([list(map(ord, row)) for row in rows], np.uint16))
            node.attrs["MATLAB_class"] = np.bytes_("char")
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


def save_v7(path, variables):
    scipy.io.savemat(path, variables, do_compression=True)


MATLAB = {
    "rows": ({"fea": VECTORS * 1.0, "gnd": LABELS[:, None] * 1.0}, LABELS),
    "columns": ({"A": VECTORS.T, "labels": LABELS}, LABELS),
    "row-major": ({"X": IMAGES.reshape(6, -1), "Y": LABELS - 2}, LABELS - 2),
    "stack": ({"anything": STACK, "who": LABELS * 1000}, LABELS * 1000),
    "colour": ({"X": np.repeat(STACK[:, :, None], 3, 2), "Y": LABELS}, LABELS),
    "one-hot": ({"X": VECTORS, "Y": ONE_HOT.T}, LABELS),
    "sparse": ({"X": VECTORS, "Y": scipy.sparse.csc_array(ONE_HOT)}, LABELS),
    "variants": ({"X": VECTORS, "X_noisy": VECTORS // 2, "gnd": LABELS}, LABELS),
    "struct": ({"set": {"X": VECTORS, "y": LABELS}}, LABELS),
    "padded text": ({"X": VECTORS, "Y": NAMES}, NAMES),
    "cell an image": ({"images": cells(IMAGES), "labels": cells(NAMES)}, NAMES),
    "cell a person": ({"facedat": BY_PERSON, "dirnames": cells(["ann", "bo", "Zoë"])}, NAMES),
    "cells alone": ({"facedat": BY_PERSON}, LABELS),
}


@pytest.mark.parametrize("save", [save_v7, save_v73])
@pytest.mark.parametrize("layout", MATLAB)
def test_matlab_layouts(tmp_path, save, layout):
    variables, expected = MATLAB[layout]
    save(tmp_path / "f.mat", variables)
    collection = load_collection(tmp_path / "f.mat")
    assert_array_equal(collection.faces.images, IMAGES, strict=True)
    assert people(collection.faces) == list(expected) and collection.files[5] == "f.mat[5]"


@pytest.mark.parametrize("transposed", [False, True])
def test_squares_are_upright_even_when_lit_from_the_side(tmp_path, transposed):
    images = (face_like(24, 16, 16) * np.linspace(0.5, 1, 16)).astype(np.uint8)
    vectors = (images.swapaxes(1, 2) if transposed else images).reshape(24, -1)
    save_v7(tmp_path / "f.mat", {"fea": vectors, "gnd": np.arange(24)})
    assert_array_equal(load_faces(tmp_path / "f.mat").images, images)
    forced = load_faces(tmp_path / "f.mat", order="rows" if transposed else "columns")
    assert_array_equal(forced.images, images.swapaxes(1, 2))


@pytest.mark.parametrize("shape", [(23, 28), (28, 23), (28, 28)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_wide_and_off_centre_faces_are_upright(tmp_path, shape, order):
    images = face_like(24, shape[0], shape[1] + 4)[..., 4:]
    vectors = np.stack([image.ravel(order) for image in images])
    save_v7(tmp_path / "f.mat", {"fea": vectors, "gnd": np.arange(24)})
    assert_array_equal(load_faces(tmp_path / "f.mat").images, images)


def test_wide_images_with_no_sign_of_which_way_is_up_need_their_shape(tmp_path):
    images = face_like(24, 23, 56)[..., :28]
    vectors = images.swapaxes(1, 2).reshape(24, -1)
    save_v7(tmp_path / "f.mat", {"fea": vectors, "gnd": np.arange(24)})
    with pytest.raises(InputError, match="--shape 23x28 --order columns, or --shape 28x23"):
        load_faces(tmp_path / "f.mat")
    assert_array_equal(load_faces(tmp_path / "f.mat", shape=(23, 28)).images, images)


def test_a_struct_array_holds_an_image_in_each_element(tmp_path):
    elements = np.array(list(zip(IMAGES, NAMES, strict=True)), [("img", "O"), ("name", "O")])
    save_v7(tmp_path / "f.mat", {"faces": elements})
    faces = load_faces(tmp_path / "f.mat")
    assert_array_equal(faces.images, IMAGES)
    assert people(faces) == NAMES


def test_features_in_a_matlab_file_stay_vectors(tmp_path):
    features = np.random.default_rng(0).normal(size=(6, 256)) * 99
    save_v7(tmp_path / "f.mat", {"X": features, "Y": LABELS})
    assert_allclose(load_faces(tmp_path / "f.mat").images, features, rtol=1e-6)


@pytest.mark.parametrize(
    ("variables", "message", "answer"),
    [
        ({"p": STACK, "q": STACK // 2, "y": LABELS}, r"p \(28, 23, 6\), q", {"variable": "p"}),
        (
            {"X": STACK, "p": LABELS, "q": LABELS},
            r"labels .* p \(1, 6\), q",
            {"label_variable": "p"},
        ),
        ({"X": STACK[:6], "y": LABELS}, "which axis", {"axis": -1}),
    ],
)
def test_ambiguous_files_ask(tmp_path, variables, message, answer):
    save_v7(tmp_path / "f.mat", variables)
    with pytest.raises(InputError, match=message):
        load_faces(tmp_path / "f.mat")
    assert_array_equal(load_faces(tmp_path / "f.mat", **answer).images[:, :6], IMAGES[:, :6])


@pytest.mark.parametrize(
    "images",
    [
        IMAGES / 255,
        IMAGES + 1e-3,
        IMAGES * np.uint16(257),
        IMAGES[:, None] / 255,
        (IMAGES * np.uint16(257)).astype(">u2"),
        (IMAGES / 255).astype(">f4"),
    ],
)
def test_other_ranges_become_unit_floats(tmp_path, images):
    np.savez(tmp_path / "f.npz", images=images, labels=NAMES)
    faces = load_faces(tmp_path / "f.npz")
    assert faces.images.dtype == np.float32 and people(faces) == NAMES
    assert_allclose(faces.images, IMAGES / 255, atol=1e-5)


def test_npz_vectors_are_features_unless_given_a_shape(tmp_path):
    path, vectors = tmp_path / "f.npz", IMAGES.reshape(6, -1)
    np.savez(path, data=vectors, target=LABELS - 1, target_names=["ann", "bo", "Zoë"])
    assert_array_equal(load_faces(path).images, vectors)
    assert people(load_faces(path)) == NAMES
    assert_array_equal(load_faces(path, shape=(28, 23)).images, IMAGES)
    assert load_faces(path, shape=(28, 23), size=(8, 6)).images.shape == (6, 8, 6)
    with pytest.raises(InputError, match="cannot be resized"):
        load_faces(path, size=(8, 6))


def test_probes_need_no_labels(tmp_path):
    np.savez(tmp_path / "f.npz", IMAGES)
    assert people(load_collection(tmp_path / "f.npz", labelled=False).faces) == [0] * 6


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": IMAGES}, "no labels"),
        ({"y": LABELS}, "no images"),
        ({"X": IMAGES, "y": LABELS[:5]}, "does not fit"),
        ({"X": IMAGES * np.nan, "y": LABELS}, "NaN"),
        ({"X": IMAGES, "y": LABELS / 4}, "fractional"),
        ({"X": IMAGES, "y": np.array(NAMES, object)}, "Python objects"),
    ],
)
def test_unusable_arrays_are_explained(tmp_path, variables, message):
    np.savez(tmp_path / "f.npz", **variables)
    with pytest.raises(InputError, match=message):
        load_faces(tmp_path / "f.npz")


def test_a_changed_byte_never_changes_an_npz_array(tmp_path):
    path = tmp_path / "f.npz"
    np.savez(path, x=LABELS)
    data = path.read_bytes()
    for position in range(0, len(data), 3):
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        try:
            assert all((x == LABELS).all() for x in read_npz(path, max_bytes=10**6).values())
        except InputError as error:
            assert "f.npz" in str(error)


@pytest.mark.parametrize("save", [save_v7, save_v73])
def test_a_cut_off_matlab_file_is_named(tmp_path, save):
    path = tmp_path / "f.mat"
    save(path, MATLAB["rows"][0])
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"f\.mat is damaged"):
        load_faces(path)
