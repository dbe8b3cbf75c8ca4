"""Lists of pairs."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

import jaxface as jf

pytestmark = pytest.mark.once

FILES = [f"{name}/{name}_000{n}.jpg" for name in ("Ann_Lee", "Bo") for n in (1, 2, 3)]
SAME = ["Ann_Lee\t1\t2", "Bo\t2\t3"]
DIFFERENT = ["Ann_Lee\t3\tBo\t1", "Bo\t3\tAnn_Lee\t1"]
FOLD = [(0, 1, True), (4, 5, True), (2, 3, False), (5, 0, False)]
A, B, C = FILES[0], FILES[1], FILES[3]


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for file in FILES:
        (folder / "lfw" / file).parent.mkdir(exist_ok=True, parents=True)
        Image.new("L", (4, 4)).save(folder / "lfw" / file)
    return jf.load_collection(folder)


@pytest.fixture
def read(collection, tmp_path):
    def read(*texts, images=collection):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        pairs = jf.load_pairs(paths if paths[1:] else paths[0], images)
        return list(zip(pairs.first, pairs.second, pairs.same, strict=True)), pairs.fold.tolist()

    return read


def test_lfw_lists_in_each_published_form(read):
    lines = "\n".join(SAME + DIFFERENT) + "\n"
    two_folds = (FOLD * 2, [0] * 4 + [1] * 4)
    assert read("2\t2\n" + lines * 2) == two_folds
    assert read(("2\t2\n" + lines * 2).replace("\t", "  ")) == two_folds
    padded = "".join(f"{line}\t\n" for line in SAME) + "\n".join(DIFFERENT) + "\n"
    assert read("name,imagenum1,imagenum2,\n" + padded.replace("\t", ",") * 2) == two_folds
    assert read("2\n" + lines) == (FOLD, [0] * 4)
    matched = "\n".join(["name,imagenum1,imagenum2", *SAME]).replace("\t", ",")
    mismatched = "\n".join(["name,imagenum1,name,imagenum2", *DIFFERENT]).replace("\t", ",")
    assert read(matched, mismatched) == (FOLD, [0] * 4)


@pytest.mark.parametrize(
    "text",
    [
        f"{A},{B},1\n{A},{C},0",
        f"1 {A} {B}\n-1 {A} {C}",
        f"\ufeffOur pairs\r\n\r\nleft;right;Is same\r\n{A};{B};TRUE\r\n;;\r\n{A};{C};FALSE\r\n",
        f"id,a,b,label\n7,C:\\data\\lfw\\{A},./lfw/{B},same\n8,Ann_Lee_0001.jpg,{C},different",
    ],
)
def test_plain_lists(read, text):
    assert read(text) == ([(0, 1, True), (0, 3, False)], [0, 0])


def test_a_column_may_give_the_folds(read):
    assert read(f"fold,a,b,same\n5,{A},{B},1\n9,{A},{C},0\n5,{B},{C},0")[1] == [0, 1, 0]


def test_pairs_without_a_face_are_left_out_with_a_warning(read, collection, caplog):
    files = collection.files
    fewer = dataclasses.replace(collection, files=files[:-1], faceless=files[-1:])
    assert read("\n".join(SAME + DIFFERENT), images=fewer)[0] == [FOLD[0], FOLD[2]]
    assert "Left out 2 of 4 pairs" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no pairs"),
        ("10\t300\n" + SAME[0], "begin 6000 pairs, not 1"),
        (f"{SAME[0]}\nBo\t1", "Line 2 .* is not 'Ann 1 4'"),
        (f"name\timagenum1\timagenum2\nBo\tn/a\t2\n{SAME[0]}", "Line 2 .* is not"),
        ("Cy\t1\t2", "Line 1 .*Cy_0001.* not among"),
        (f"{A},Bo/Ann_Lee_0002.jpg,1", "not among"),
        (f"{A},{B},maybe", "verdict 'maybe'"),
        (f"{A},{B}", "not two paths and a verdict"),
        (f"a,b,different\n{A},{B},0", "first,second,same"),
    ],
)
def test_faults_are_located(read, text, message):
    with pytest.raises(jf.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "columns",
    [([], [], []), ([0], [1, 2], [1]), ([0], [-1], [1]), ([0.5], [1], [1]), ([0], [1], [2])],
)
def test_impossible_pairs_are_refused(columns):
    with pytest.raises(jf.InputError):
        jf.Pairs(*map(np.array, columns))
