import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import jaxface as jf
from jaxface import cli
from jaxface.cli.options import random_key
from jaxface.evaluation import papers

pytestmark = pytest.mark.once

NAMES = ["=Ada", "[bold]Bo", "Cy", "Di", "Ed", "7"]


@pytest.fixture(scope="module")
def folder(faces, tmp_path_factory):
    root = tmp_path_factory.mktemp("faces")
    for number, (image, label) in enumerate(
        zip(np.asarray(faces.images), faces.labels.tolist(), strict=True)
    ):
        (root / NAMES[label // 3]).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / NAMES[label // 3] / f"{number}.png")
    return root


@pytest.fixture
def run(capsys):
    def run(*arguments):
        cli.run([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


def test_evaluate_prints_json_and_repeats_from_saved_splits(run, folder, tmp_path):
    common = ("evaluate", folder, "--method", "nlda", "--method", "eigenfaces", "--json")
    first = json.loads(run(*common, "--train", 3, "--splits", 4, "--save-splits", tmp_path / "s"))
    assert first["data"].items() >= {"images": 34, "people": 6, "height": 20, "width": 18}.items()
    assert [len(result["accuracy"]) for result in first["results"]] == [4, 4]
    again = json.loads(run(*common, "--split-file", tmp_path / "s"))
    assert again["results"][1]["accuracy"] == first["results"][1]["accuracy"]
    gap = first["results"][1]["mean"] - first["results"][0]["mean"]
    assert first["results"][1]["difference"]["mean"] == pytest.approx(gap, abs=1e-5)


def test_no_data_means_synthetic_faces_and_a_cache_of_the_commands_own(python, tmp_path):
    command = ("-m", "jaxface", "evaluate", "--size", "24x20", "--method", "nlda")
    output = python(*command, XDG_CACHE_HOME=str(tmp_path)).stdout
    assert "synthetic faces: 300 images of 24x20" in output
    assert "| nlda" in output
    assert any((tmp_path / "jaxface" / "compiled").iterdir())


def test_importing_sets_no_flag_and_loads_no_heavy_library(python):
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxface as jf
jf.fit, jf.evaluate, jf.tune, jf.methods, jf.identify
assert before.items() <= jax.config.values.items()
print(*{"matplotlib", "optax", "PIL", "sklearn", "cyclopts", "jaxface.io"} & set(sys.modules))
"""
    assert python("-c", script).stdout.strip() == ""


def test_fit_enroll_identify_verify(run, folder, tmp_path):
    model, newcomer = tmp_path / "model.npz", tmp_path / "new.png"
    Image.fromarray(np.asarray(jf.synthetic_faces(1, 1, size=(40, 36), seed=9).images[0])).save(
        newcomer
    )
    run("fit", folder, model, "--method", "nlda")
    run("enroll", model, newcomer, "--name", "2", "--remove", "Ed")
    found = json.loads(run("identify", model, newcomer, folder / "Cy" / "11.png", "--json"))
    assert [row["person"] for row in found] == ["2", "Cy"]
    scores = tmp_path / "scores.csv"
    rows = list(
        csv.DictReader(io.StringIO(run("identify", model, folder, "--csv", "--scores", scores)))
    )
    assert {row["person"] for row in rows} >= {"'=Ada", "[bold]Bo", "7"}
    assert "Ed" not in {row["candidate_1"] for row in rows}
    assert len(scores.read_text().splitlines()) == 1 + 34 * 6
    claims = [
        json.loads(run("verify", model, newcomer, "--name", name, "--json")) for name in ("2", "Cy")
    ]
    assert [rows[0]["accepted"] for rows in claims] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate nowhere", "nothing at nowhere"),
        ("evaluate {} --train 9", "Lower --train"),
        ("evaluate {} --train 2 --train-people 3", "only one of"),
        ("evaluate {} --size big", "such as 112x92"),
        ("evaluate {} --method nope", "Choose from"),
        ("evaluate {} --method nlda --tune", "no weights to tune"),
        ("evaluate {} --method nlda --stride 2", "applies to none"),
        ("evaluate {} --method nlda --size 4x4", "no null space"),
        ("fit {0} {0}", "--overwrite"),
        ("identify {0}/Cy/11.png {0}", "not an .npz file"),
        ("reproduce symm-6a", "signed agreement"),
    ],
)
def test_user_errors_end_in_one_message(arguments, message, run, folder, capsys):
    with pytest.raises(SystemExit) as stop:
        run(*arguments.format(folder).split())
    output = capsys.readouterr()
    assert (stop.value.code, output.out) == (1, "")
    assert output.err.count("\n") == 1
    assert message in output.err


@pytest.mark.parametrize(
    ("figure", "people", "each", "name", "sizes"),
    [
        ("symm-6a", 200, 7, "FERET-{0:03}/0{1}.tif", (700, 100, 600)),
        ("symm-6b", 1195, 2, "{0:05}f{2}010_930831.tif", (990, 700, 700)),
    ],
)
def test_feret_names_give_the_papers_protocol(figure, people, each, name, sizes, tmp_path):
    for person in range(1, people + 1):
        for number in range(1, each + 1):
            path = tmp_path / name.format(person, number, "?abcdefg"[number])
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(np.array([[person // 256, person % 256], [number, 0]], np.uint8)).save(
                path
            )
    faces = jf.load_faces(tmp_path)
    splits = papers.EXPERIMENTS[figure].split(random_key(0), faces, 10)
    assert (splits.train.shape[1], splits.gallery.shape[1], splits.probe.shape[1]) == sizes
    assert (np.asarray(faces.images)[splits.gallery, 1, 0] == 1).all()


def test_reproduce_writes_tables_and_plots_that_name_their_data(run, folder, tmp_path):
    output = run(
        "reproduce", "--feret1", folder, "--size", "20x18", "--splits", 2, "--out", tmp_path
    )
    assert folder.name in output
    assert "symm-nlda-3" in (tmp_path / "symm-6a.md").read_text()
    assert len(json.loads((tmp_path / "symm-6a.json").read_text())["results"]) == 4
    assert Image.open(tmp_path / "symm-6a.png").width > 500
