"""No lossless change of pixel type, order, layout or spelling changes a prediction, by name."""

import re
import shutil
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings, strategies as st
from PIL import Image

import jaxface as jf

pytestmark = pytest.mark.once

DRAWN = jf.synthetic_faces(4, 5, size=(20, 18), seed=3)
IMAGES, LABELS = np.array(DRAWN.images), np.asarray(DRAWN.labels)
IMAGES[[3, 4]] //= 100  # A nearly black image shows any guess that is made for it alone.
IS_PROBE = np.arange(20) % 5 >= 3
TYPES = {
    "bytes": lambda x: x,
    "bytes in 16 bits": lambda x: x.astype(np.uint16),
    "16 bits": lambda x: x * np.uint16(257),
    "12 bits in 16": lambda x: x * np.uint16(16),
    "floats to 255": lambda x: x.astype(np.float32),
    "floats to 1": lambda x: x / np.float32(255),
}
SPELLINGS = [
    ["Ann", "Bo", "Zoë", "Łukasz"],
    ["s10", "s2", "s1", "s21"],
    ["7", "1001", "3", "0"],
    ["007", "07", "7", "70"],
]


def files(folder, images, names, path):
    listed = []
    for number, (image, name) in enumerate(zip(images, names, strict=True)):
        listed.append(folder / path.format(name=name, number=number))
        listed[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(listed[-1], "TIFF" if image.dtype.kind == "f" else "PNG")
    return listed


def save(layout, folder, images, names):
    if layout in ("npz", "big-endian"):
        order = ">" if layout == "big-endian" else "="
        np.savez(folder / "f.npz", x=images.astype(images.dtype.newbyteorder(order)), y=names)
        return folder / "f.npz"
    if layout == "mat":
        scipy.io.savemat(folder / "f.mat", {"X": np.moveaxis(images, 0, -1), "Y": names})
        return folder / "f.mat"
    path = "{name}_{number}.tif" if layout == "flat" else "{name}/{number}.tif"
    listed = files(folder / "set", images, names, path)
    if layout == "csv":
        lines = [f"{file}; {name} \n" for file, name in zip(listed, names, strict=True)]
        (folder / "f.csv").write_text("".join(lines), "utf-8")
        return folder / "f.csv"
    return (
        shutil.make_archive(folder / "f", "zip", folder / "set")
        if layout == "zip"
        else folder / "set"
    )


def fit(faces):
    return jf.fit(jf.methods.eigenfaces(num_features=5), faces, calibrate=False)


@pytest.fixture(scope="module")
def expected():
    model = fit(jf.Faces(IMAGES[~IS_PROBE], LABELS[~IS_PROBE]))
    return np.asarray(jf.score(model, IMAGES[IS_PROBE]))


STORAGE = st.fixed_dictionaries(
    {
        "type": st.sampled_from(list(TYPES)),
        "layout": st.sampled_from(["folders", "flat", "zip", "csv", "npz", "big-endian", "mat"]),
        "accents": st.sampled_from(["NFC", "NFD"]),
        "seed": st.integers(0, 99),
    }
)


def load(storage, rows, spelling, **options):
    """The faces as they load, and the original row of each."""
    rows = np.random.default_rng(storage["seed"]).permutation(np.flatnonzero(rows))
    names = [unicodedata.normalize(storage["accents"], spelling[own]) for own in LABELS[rows]]
    with tempfile.TemporaryDirectory() as folder:
        path = save(storage["layout"], Path(folder), TYPES[storage["type"]](IMAGES[rows]), names)
        try:
            found = jf.load_collection(path, **options)
        except jf.InputError as refusal:
            assert storage["type"] == "12 bits in 16" and "--pixel-range" in str(refusal)
            found = jf.load_collection(path, pixel_range=255 * 16, **options)
    return found.faces, rows[[int(re.findall(r"\d+", file)[-1]) for file in found.files]]


@settings(max_examples=40)
@given(STORAGE, STORAGE, st.sampled_from(SPELLINGS))
def test_scores_by_name_do_not_depend_on_storage(expected, training, probing, spelling):
    model = fit(load(training, ~IS_PROBE, spelling)[0])
    probes, rows = load(probing, IS_PROBE, spelling, like=model)
    assert list(map(str, probes.image_names())) == [spelling[own] for own in LABELS[rows]]
    columns = [spelling.index(str(name)) for name in model.names_of(model.people)]
    wanted = expected[np.searchsorted(np.flatnonzero(IS_PROBE), rows)][:, columns]
    np.testing.assert_allclose(jf.score(model, probes), wanted, rtol=1e-3, atol=1e-3)
    predicted = model.names_of(jf.predict(model, probes))
    assert list(map(str, predicted)) == [spelling[columns[best]] for best in wanted.argmax(1)]
