"""Crops, alignment and the face detector."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.transform import SimilarityTransform

import jaxface as jf
from jaxface.data import framing
from jaxface.io import detection

pytestmark = pytest.mark.once


def test_the_crop_is_central_and_comes_before_the_size(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (25, 20), np.uint8)
    Image.fromarray(image).save(tmp_path / "a_1.png")
    assert_array_equal(jf.load_faces(tmp_path, crop=(15, 12)).images[0], image[5:20, 4:16])
    small = Image.fromarray(image[5:20, 4:16]).resize((4, 5), Image.Resampling.BILINEAR)
    assert_array_equal(jf.load_faces(tmp_path, crop=(15, 12), size=(5, 4)).images[0], small)
    with pytest.raises(jf.InputError, match=r"a_1.png is 25x20, too small for a crop of 26x12"):
        jf.load_faces(tmp_path, crop=(26, 12))


def test_the_five_point_fit_is_scikit_images():
    template, points = np.random.default_rng(0).uniform(0, 99, (2, 5, 2))
    turn, shift = framing.similarity(template, points)
    fit = getattr(SimilarityTransform, "from_estimate", None)
    expected = fit(template, points) if fit else SimilarityTransform()
    assert fit or expected.estimate(template, points)
    assert_allclose([[turn.real, shift.real], [turn.imag, shift.imag]], expected.params[:2, ::2])


@pytest.mark.parametrize("turn", [1.0, 0.7j + 0.7, 3 - 1j])
def test_the_warp_puts_the_points_on_the_template(turn):
    template = np.array([[20, 30], [60, 30], [40, 50], [25, 70], [55, 70]], float)
    points = turn * (template @ [1, 1j]) + 150 + 150j
    points = np.column_stack([points.real, points.imag])
    x, y = template.astype(int).T
    # An image of its own coordinates shows where each pixel was taken from.
    for axis, ramp in enumerate(np.meshgrid(*[np.arange(500, dtype=np.float32)] * 2)):
        found = np.asarray(framing.aligned(Image.fromarray(ramp), template, points, (90, 80)))
        assert_allclose(found[y, x], points[:, axis], atol=0.01)


def test_without_opencv_the_message_names_the_extra(tmp_path, monkeypatch):
    Image.new("L", (9, 9)).save(tmp_path / "a_1.png")
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert len(jf.load_faces(tmp_path)) == 1
    with pytest.raises(jf.InputError, match=r"jaxface\[detect\]"):
        jf.load_faces(tmp_path, detect=True)


def test_a_detector_file_that_is_no_network_is_named(tmp_path):
    pytest.importorskip("cv2")
    Image.new("L", (9, 9)).save(tmp_path / "a_1.png")
    with pytest.raises(jf.InputError, match=r"a_1.png is damaged or is not the YuNet"):
        jf.load_faces(tmp_path, detect=tmp_path / "a_1.png")


def find_squares(pixels):
    """Stands in for the network: a square of grey 100 or 200 is a face."""
    rows = []
    for grey in (100, 200):
        y, x = np.nonzero(pixels[..., 0] == grey)
        if len(x):
            width = np.ptp(x) + 1
            points = (framing.FACE_TEMPLATE - framing.FACE_TEMPLATE.mean(0)) * width / 96
            rows.append(
                [x.min(), y.min(), width, width, *np.add(points, (x.mean(), y.mean())).flat, 1]
            )
    return 1, np.array(rows) if rows else None


def test_no_picture_stops_the_run(tmp_path, monkeypatch, caplog):
    cv2 = pytest.importorskip("cv2")
    network = SimpleNamespace(detect=find_squares, setInputSize=lambda size: None)
    monkeypatch.setattr(cv2, "FaceDetectorYN", SimpleNamespace(create=lambda *_: network))
    scenes = {
        "blank": ((250, 250), []),
        "crowd": ((300, 300), [(100, 0, 0, 100), (200, 105, 105, 90)]),
        "phone": ((4000, 3000), [(200, 3000, 500, 700)]),
        "tiny": ((250, 250), [(200, 100, 100, 15)]),
    }
    for name, (size, squares) in scenes.items():
        image = Image.new("L", size)
        for grey, x, y, side in squares:
            image.paste(grey, (x, y, x + side, y + side))
        image.save(tmp_path / f"{name}_1.png", compress_level=1)
    found = jf.load_collection(tmp_path, detect=__file__)
    assert found.faces.names == ("crowd", "phone") and found.files == ("crowd_1.png", "phone_1.png")
    assert found.faceless == ("blank_1.png", "tiny_1.png")
    assert found.faces.framing == (("detect", True),)
    monkeypatch.setattr(detection, "fetch", lambda _: __file__)
    again = jf.load_collection(tmp_path / "crowd_1.png", like=found.faces, labelled=False)
    assert_array_equal(again.faces.images[0], found.faces.images[0])
    x, y = framing.FACE_TEMPLATE.round().astype(int).T
    assert (np.asarray(found.faces.images)[:, y, x] == 200).all()
    assert "blank_1.png, tiny_1.png" in caplog.text and "several faces in crowd_1" in caplog.text
    with pytest.raises(jf.InputError, match=r"no face .* in blank_1\.png"):
        jf.load_collection(tmp_path / "blank_1.png", detect=__file__, labelled=False)


def test_yunet_gives_one_crop_wherever_the_face_is(real_data, tmp_path):
    pytest.importorskip("cv2")
    network = Path(os.environ.get("JAXFACE_DATA", real_data), detection.YUNET.file)
    if not network.exists():
        pytest.skip("put the detector's file in JAXFACE_DATA")
    face = Image.open(real_data / "orl/s1/1.pgm")
    for number, (size, zoom, corner) in enumerate(
        [((250, 250), 1.5, (50, 40)), ((4000, 3000), 12, (300, 900)), ((4000, 3000), 2, (3000, 99))]
    ):
        scene = Image.new("L", size, 50)
        scene.paste(face.resize((int(92 * zoom), int(112 * zoom))), corner)
        scene.save(tmp_path / f"ann_{number}.jpg")
    crops = np.asarray(jf.load_faces(tmp_path, detect=network, size=(30, 24)).images)
    assert len(crops) == 3 and np.corrcoef(crops.reshape(3, -1)).min() > 0.9
