import csv
import json
import stat
import zipfile
from pathlib import Path

import chex
import equinox as eqx
import jax
import numpy as np
import pytest

import jaxface as jf
from jaxface.io import models

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(scope="module")
def model(train):
    named = jf.Faces(train.images, [f"Zoë {label}" for label in train.labels.tolist()])
    return jf.fit(jf.methods.nlda(preprocess=jf.preprocess.tan_triggs), named)


@pytest.fixture
def path(model, tmp_path):
    jf.save_model(tmp_path / "faces.model", model)
    return tmp_path / "faces.model"


def rewrite(path, change):
    arrays = dict(np.load(path, allow_pickle=False))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


def test_a_model_comes_back_whole_and_private(model, path):
    loaded = jf.load_model(path)
    chex.assert_trees_all_equal(loaded, model)
    assert loaded.names == model.names
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [file.name for file in path.parent.iterdir()] == ["faces.model"]


@pytest.mark.parametrize("file", sorted(FORMATS.glob("model-*.npz")), ids=lambda file: file.stem)
def test_files_of_every_format_version_still_open(file):
    """These were fitted to synthetic faces. Never make them again; add new ones."""
    version = file.stem.split("-")[1]
    expected = np.load(FORMATS / ("probes.npz" if version == "1" else f"probes-{version}.npz"))
    found = jf.score(jf.load_model(file), expected["images"])
    np.testing.assert_allclose(found, expected[file.stem], atol=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=99), "newer.*Upgrade"),
        (lambda header, _: header["model"].update({"class": "os.system"}), "not part of jaxface"),
        (lambda _, arrays: arrays.pop("model.gallery.codes"), "damaged"),
        (lambda _, arrays: arrays.update({"model.gallery.labels": np.zeros(3, "i4")}), "damaged"),
        (lambda _, arrays: arrays["model.gallery.codes"].fill(np.nan), "damaged"),
    ],
)
def test_altered_files_are_refused(change, message, path):
    rewrite(path, change)
    with pytest.raises(jf.InputError, match=message):
        jf.load_model(path)


def test_cut_and_flipped_bytes_are_refused(path):
    whole, middle = path.read_bytes(), path.stat().st_size // 3
    for damaged in (whole[:-100], whole[:middle] + bytes(64) + whole[middle + 64 :], b""):
        path.write_bytes(damaged)
        with pytest.raises(jf.InputError, match=r"faces\.model is damaged"):
            jf.load_model(path)


def test_a_file_that_unpacks_past_the_limit_is_refused(path, monkeypatch):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.npy", bytes(2**22))
    monkeypatch.setattr(models, "MAX_MODEL_BYTES", 2**21)
    with pytest.raises(jf.InputError, match="over the limit of 2 MiB"):
        jf.load_model(path)


def test_a_kill_while_saving_leaves_the_old_file(path, python):
    before = path.read_bytes()
    script = f"""
import os, signal, numpy, jaxface as jf
model = jf.load_model({str(path)!r})
def die(stream, **arrays):
    stream.write(b"half a file"), stream.flush(), os.kill(os.getpid(), signal.SIGKILL)
numpy.savez = die
jf.save_model({str(path)!r}, model)
"""
    assert python("-c", script, check=False).returncode == -9
    assert path.read_bytes() == before


class Halves(eqx.Module):
    power: jax.Array

    def __call__(self, image):
        return image[::2] ** self.power


def test_own_parts_load_only_when_named(train, tmp_path):
    model = jf.fit(jf.methods.nlda(features=Halves(jax.numpy.ones(()))), train, calibrate=False)
    jf.save_model(tmp_path / "own.npz", model)
    with pytest.raises(jf.InputError, match=r"Halves.*own="):
        jf.load_model(tmp_path / "own.npz")
    chex.assert_trees_all_equal(jf.load_model(tmp_path / "own.npz", own=[Halves]), model)


def test_splits_come_back_from_a_plain_file(faces, tmp_path):
    splits = jf.people_splits(jax.random.key(0), faces, 3, 4)
    jf.save_splits(tmp_path / "splits.json", splits)
    loaded = jf.load_splits(tmp_path / "splits.json")
    for number in range(4):
        chex.assert_trees_all_equal(loaded[number], splits[number])
    assert jf.load_splits(FORMATS / "splits-1.json").probe.tolist() == [[1, 3], [0, -1]]


def test_a_field_that_older_files_lack_takes_its_default(model, path):
    rewrite(path, lambda header, _: header["model"]["fields"].pop("framing"))
    chex.assert_trees_all_equal(jf.load_model(path), model)


def test_hand_written_splits(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text('{"splits": [{"train": [0, 2], "probe": [1]}]}', encoding="utf-8-sig")
    assert jf.load_splits(path).gallery.tolist() == [[0, 2]]
    for wrong in ('"train": [0.5], "probe": [1]', '"train": [0], "probe": [1], "galery": [2]'):
        path.write_text('{"splits": [{' + wrong + "}]}")
        with pytest.raises(jf.InputError):
            jf.load_splits(path)


def test_scores_export_with_names_as_text(tmp_path):
    arguments = (np.array([[-0.25, -1.5]]), ["=1+1", "Ada L"], ["Ada L"], ["a,b.png"])
    jf.save_scores(tmp_path / "scores.csv", *arguments)
    with (tmp_path / "scores.csv").open() as stream:
        assert list(csv.reader(stream))[1] == ["'=1+1", "Ada L", "a,b.png", "-0.25"]
    jf.save_scores(tmp_path / "scores", *arguments, format="bob")
    assert (tmp_path / "scores").read_text().splitlines()[1] == "Ada%20L Ada%20L a%2Cb.png -1.5"
