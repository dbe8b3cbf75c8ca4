"""CSV files of paths and people."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

from jaxface import preprocess
from jaxface.io.load import load_collection, load_faces
from jaxface.runtime.checks import InputError

pytestmark = pytest.mark.once

NOISE = np.random.default_rng(0).normal(size=(2, 80, 70))
IMAGES = np.clip(128 + 500 * gaussian_filter(NOISE, (0, 4, 4)), 0, 255).astype(np.uint8)
EYES = "path,person,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in").mkdir()
    for name, image in zip("ba", IMAGES, strict=True):
        Image.fromarray(image).save(tmp_path / f"in/{name}.png")

    def write(text, encoding="utf-8"):
        (tmp_path / "faces.csv").write_bytes(text.encode(encoding))
        return tmp_path / "faces.csv"

    return write


def people(faces):
    return [faces.name_of(label) for label in np.asarray(faces.labels)]


@pytest.mark.parametrize(
    "text",
    [
        "path,person\nin/b.png,Zoë\nin/a.png,NA",
        "\ufeffFile Name;Subject\r\nin\\b.png;Zoë\r\nin\\a.png;NA\r\n",
        "in/b.png;Zoë\nin/a.png;NA\n",
        "in/b.png Zoë\nin/a.png  NA\n",
        "path label\nin/b.png Zoë\nin/a.png NA\n",
        "F:/My faces/in/b.png;Zoë\nF:\\My faces\\in\\a.png;NA\n",
        "/no/such/folder/in/b.png,Zoë\n/no/such/folder/in/a.png,NA\n",
        "label\tid\timage\nZoë\t1\tin/b.png\nNA\t2\tin/a.png\n",
        'Our faces,,\n\npath, person,\n"in/b.png", "Zoë" ,\n,,\nin/a.png,NA,\n',
        "sep=;\npath;person\nin/b.png;Zoe\u0308\npath;person\nin/a.png;NA\n",
    ],
)
def test_ways_of_saving_give_one_result(table, text):
    collection = load_collection(table(text))
    assert collection.files == ("in/b.png", "in/a.png")
    assert people(collection.faces) == ["Zoë", "NA"]
    assert_array_equal(collection.faces.images, IMAGES)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("A\xa0B", "A  B"), ["A B", "A B"]),
        (("12", "-3"), [12, -3]),
        (("007", "7"), ["007", "7"]),
        (("12.0", "3.0"), [12, 3]),
    ],
)
def test_numbers_are_labels_only_where_nothing_is_lost(table, given, expected):
    assert people(load_faces(table("in/a.png,{}\nin/b.png,{}".format(*given)))) == expected


@pytest.mark.parametrize("size", [(40, 40), (16, 14)])
def test_eyes_align_as_the_pure_function_does(table, size):
    text = f'{EYES}in/b.png,x,26,36,"44,5",40\nin/a.png,y,44.5,40,26,36'
    expected = preprocess.align_eyes(IMAGES, np.array([[26, 36], [44.5, 40]]), size)
    assert_allclose(
        np.asarray(load_faces(table(text), size=size).images) / 255, expected, atol=0.03
    )


def test_probes_need_no_people(table):
    assert people(load_collection(table("path\nin/a.png"), labelled=False).faces) == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column of image paths"),
        ("label,pixels\n3," + " ".join("7" * 64), "pixel values.*np.savez"),
        (",".join("7" * 64), "pixel values.*np.savez"),
        ("F:/x/in/a.png,x\nF:/y/in/a.png,y", "Line 2 .* no file"),
        ("path,person\n", "lists no images"),
        ("path\nin/a.png", "no column of people"),
        ("path,person\nin/a.png,", "Line 2 .* no person"),
        ("path,person\nin/a.png,Lee, Ann", "Line 2 .* quotes"),
        ('path,person\nin/a.png,"Ann\nin/b.png,Bo', "Line 3 .* quote"),
        ("path,person\nin/c.png,x", "Line 2 .* no file"),
        ("path,person,person\nin/a.png,x,y", "twice"),
        ("in/a,x\nin/b.png,y", "no column of image paths"),
        ("where,split\nin/b.png,train", "no column of image paths"),
        ("in/a.png,1\nin/b.png,NA", "Line 2 .* missing"),
        ("in/a.png,Ann\nin/b.png,#N/A", "Line 2 .* missing"),
        ("in/a.png,1.2E+14", "Line 1 .* rounded"),
        ("path,person,left_eye_x\nin/a.png,x,1", "four eye columns"),
        (f"{EYES}in/a.png,x,1,2,three,4", "Line 2 .* plain numbers"),
        (f"{EYES}in/a.png,x,0.3,0.4,0.7,0.4", "Line 2 .* in pixels"),
        (f"{EYES}in/a.png,x,10,20,300,20", "Line 2 .* 70 wide"),
    ],
)
def test_faults_are_located(table, text, message):
    with pytest.raises(InputError, match=message):
        load_faces(table(text))


def test_other_encodings_are_refused(table):
    with pytest.raises(InputError, match="CSV UTF-8"):
        load_faces(table("path,person\nin/a.png,Zoë", "cp1252"))
