"""Studies: their cells, their tables and their record."""

import csv
import dataclasses
import functools
import io
import json
import shutil
import subprocess

import jax
import numpy as np
import pandas
import polars
import pytest
from markdown_it import MarkdownIt

import jaxface as jf
from jaxface import cli

pytestmark = pytest.mark.once
KEY = jax.random.key(3)
METHODS = {"nlda": jf.methods.nlda(), "one eigenface": jf.methods.eigenfaces(num_features=1)}
HOSTILE = [r"=1+1 \input{x} 50% a_b & $#^~ <b>|*c*`", "[ρ = 4] Łukasz, é"]


@pytest.fixture(scope="module")
def study(faces):
    return jf.study(METHODS, faces, train=[3, 2], num_splits=4, seed=3)


@pytest.fixture(scope="module")
def hostile(faces, splits):
    methods = dict(zip(HOSTILE, METHODS.values(), strict=True))
    return jf.study(methods, faces, splits=dict.fromkeys(HOSTILE, splits))


def test_each_cell_equals_the_single_run(study, faces):
    people = jf.study(METHODS, faces, train_people=[3, 4], num_splits=4, seed=3)
    for found, protocol in ((study, jf.per_class_splits), (people, jf.people_splits)):
        for size, cell in found.comparisons.items():
            single = jf.compare(METHODS, faces, protocol(KEY, faces, size, 4), curve_points=1)
            for name in METHODS:
                expected = single.reports[name].predictions
                np.testing.assert_array_equal(cell.reports[name].predictions, expected)
                assert cell.estimate(name) == single.estimate(name)


def test_tables_hold_each_mean_its_interval_and_its_mark(study):
    row = study.rows()[1]
    assert (row["train"], row["baseline"]) == (3, "nlda")
    assert row["p_value"] < 0.05
    stars = "**" if row["p_value"] < 0.01 else "*"
    mean, low, high = (100 * row[key] for key in ("mean", "low", "high"))
    assert f"{mean:.2f}{stars} ({low:.1f} to {high:.1f})" in str(study).splitlines()[3]
    assert "*" not in str(study).splitlines()[2]
    assert rf"{mean:.2f}\rlap{{$^{{{stars}}}$}}" in study.table("latex")
    assert f"({low:.1f}--{high:.1f})" in study.table("latex")
    assert float(list(csv.DictReader(io.StringIO(study.table("csv"))))[1]["low"]) == row["low"]


@pytest.mark.parametrize("library", [pandas, polars])
def test_results_go_into_a_frame(library, study):
    frame = library.DataFrame(study.rows())
    assert list(frame["train"]) == [3, 3, 2, 2]
    by_split = library.DataFrame(study.rows(by_split=True))
    assert by_split.shape == (16, 4)
    assert by_split["accuracy"].mean() == pytest.approx(frame["mean"].mean())


def test_results_print_briefly(study):
    comparison = study.comparisons[3]
    assert len(str(comparison).splitlines()) == 4
    mean = 100 * comparison.estimate("nlda").mean
    assert str(comparison.reports["nlda"]).startswith(f"Report(accuracy {mean:.2f} ± ")


def test_names_stay_text_in_csv_and_markdown(hostile):
    assert list(csv.reader(io.StringIO(hostile.table("csv"))))[1][:2] == [f"'{HOSTILE[0]}"] * 2
    tokens = MarkdownIt().enable("table").parse(hostile.table("markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert [cell[0].content for cell in cells].count(HOSTILE[0]) == 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles_whatever_the_names(hostile, tmp_path):
    hostile.save(tmp_path / "table.tex")
    page = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "page.tex").write_text(page)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_names_are_escaped_for_latex(hostile):
    table = hostile.table("latex")
    assert r"\textbackslash{}input\{x\} 50\% a\_b \& \$\#" in table
    assert r"{[$\rho$ = 4]" in table


def test_the_record_tells_runs_apart(study, faces):
    record = json.loads(study.table("json"))
    assert [result["train"] for result in record["results"]] == [3, 3, 2, 2]
    assert record["record"]["versions"]["jax"] == jax.__version__
    assert record["record"]["settings"].items() >= {"seed": 3, "train": [3, 2]}.items()
    assert record["record"]["methods"]["nlda"]["subspace"]["type"] == "NullSpaceLDA"
    other = dataclasses.replace(study, faces=faces[::-1]).record()
    assert other["data"]["fingerprint"] != record["data"]["fingerprint"]


def test_progress_runs_once_from_start_to_end(faces):
    seen = []
    jf.study(METHODS, faces, train=[3, 2], num_splits=4, progress=lambda *own: seen.append(own))
    assert seen == sorted(seen)
    assert seen[-1] == (16, 16)


def test_robustness_spoils_the_probes_alone(faces, splits):
    cover = functools.partial(jf.degrade.occlusion, occluder=1.0)
    curve = jf.robustness(METHODS, faces, splits, cover, [0, 0.6], seed=3)
    assert curve.label == "Share covered"
    assert curve.comparisons[0].estimate("nlda").mean > curve.comparisons[0.6].estimate("nlda").mean
    model = jf.fit(METHODS["nlda"], faces[splits.train[1]], calibrate=False)
    for strength, cell in curve.comparisons.items():
        spoiled = cover(KEY, faces.images, strength)[splits.probe[1]]
        found = cell.reports["nlda"].predictions[1]
        np.testing.assert_array_equal(found, jf.predict(model, spoiled))
    assert json.loads(curve.table("json"))["record"]["settings"]["degrade"]["occluder"] == 1


def test_robustness_tunes_once_and_scores_use_the_tuned_weights(faces, splits):
    methods, tune = {"glu-lda": jf.methods.glu_lda()}, jf.Tuning(steps=3)
    curve = jf.robustness(
        methods, faces, splits, jf.degrade.noise, [0, 0.2], tune=tune, scores=True
    )
    found = curve.comparisons[0.2].reports["glu-lda"]
    probes = jf.degrade.noise(jax.random.key(0), faces.images, 0.2)
    single = jf.evaluate(
        methods["glu-lda"], faces, splits, probes=probes, tune=tune, scores=True, curve_points=1
    )
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, single)
    json.loads(curve.table("json"))


def test_probe_sets_are_matched_by_name_and_share_one_fit(train, probes):
    def named(own):
        return jf.Faces(own.images, [f"person {label}" for label in own.labels.tolist()])

    sets = {"last three": named(probes[6:]), "everyone": named(probes)}
    seen = []
    found = jf.compare_probes(METHODS, named(train), sets, progress=lambda *own: seen.append(own))
    assert seen[-1] == (len(METHODS), len(METHODS))
    for row in found.rows():
        model = jf.fit(METHODS[row["method"]], named(train), calibrate=False)
        assert row["mean"] == pytest.approx(float(jf.assess(model, sets[row["probes"]]).accuracy))
        report = found.comparisons[row["probes"]].reports[row["method"]]
        assert report.mean == pytest.approx(row["mean"])


def test_yale_b_has_its_published_subsets():
    sides = {5: (10, -10), 10: (0, -20), 15: (20,), 20: (10, -10, -40), 25: (0,), 50: (0, -40)}
    sides |= {35: (15, 40, 65, -20), 60: (20, -20), 70: (0, 45, -35), 85: (20, -20), 95: (0,)}
    sides |= {110: (15, 40, 65, -20), 120: (0,), 130: (20,)}
    lights = [(0, up) for up in (0, 20, 45, 90, -20, -35)]
    lights += [(sign * side, up) for side, ups in sides.items() for up in ups for sign in (1, -1)]
    files = [f"yaleB01/yaleB01_P00A{side:+04}E{up:+03}.pgm" for side, up in lights]
    faces = jf.Faces(np.zeros((64, 2, 2), np.uint8), [1] * 64)
    training, subsets = jf.yale_b_subsets(faces, files)
    assert [len(own) for own in (training, *subsets.values())] == [7, 12, 12, 14, 19]
    training, subsets = jf.yale_b_subsets(faces, files, train="frontal")
    assert [len(own) for own in (training, *subsets.values())] == [1, 6, 12, 12, 14, 19]
    with pytest.raises(jf.InputError, match=r"faces.mat\[0\] holds no lighting"):
        jf.yale_b_subsets(faces, ["faces.mat[0]"] * 64)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "one of train"), ({"train": []}, "whole numbers"), ({"train": [0.5]}, "whole numbers")],
)
def test_a_study_needs_its_settings(settings, message, faces):
    with pytest.raises(jf.InputError, match=message):
        jf.study(METHODS, faces, **settings)


@pytest.fixture
def evaluate(faces, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("faces.npz", images=faces.images, labels=faces.labels)
    (tmp_path / "s.json").touch()

    def run(options):
        cli.run(["evaluate", "faces.npz", "--method", "nlda", *options.split()])
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("options", "train"),
    [
        ("--train 3 --train 2 --seed 3 --ridge 0.5", [3, 2]),
        ("--train-people 3 --train-people 4 --gallery first", [3, 4]),
        ("--train 3 --degrade noise --strength 0 --strength 0.3", [3, 3]),
        ("--train 2 --strangers 2", [2]),
    ],
)
def test_the_recorded_command_gives_the_same_results(options, train, evaluate, capsys):
    first = json.loads(evaluate(f"{options} --splits 4 --json"))
    assert [result["train"] for result in first["results"]] == train
    cli.run([*first["record"]["command"][1:], "--json"])
    again = json.loads(capsys.readouterr().out)
    for result in first["results"] + again["results"]:
        del result["seconds"]
    assert again == first


def test_the_command_saves_tables_and_plots(evaluate, study, tmp_path):
    files = "--table t.tex --table t.json --plot p.pdf --plot p.svg"
    printed = evaluate(f"--train 3 --train 2 --splits 4 --seed 3 --scores {files}")
    mean = study.rows()[2]["mean"]
    assert f"{100 * mean:.2f} (" in printed
    assert printed.count("| Rank 5 %") == 2
    assert f"{100 * mean:.2f}" in (tmp_path / "t.tex").read_text()
    result = json.loads((tmp_path / "t.json").read_text())["results"][1]
    assert np.mean(result["scores"]["cmc"], 0)[0] == pytest.approx(mean, abs=1e-5)
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")
    assert "<!-- faces -->" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--table t.docx", "End it in .txt"),
        ("--plot p.jpg", "End it in .png"),
        ("--plot nowhere/p.png", "no folder"),
        ("--split-file s.json --table s.json", "is an input"),
        ("--save-splits faces.npz", "is an input"),
        ("--train 2 --train 3 --save-splits s.json", "one set of splits"),
        ("--train 2 --train 3 --draw cmc --plot p.png", "shows one setting"),
        ("--draw open-set --plot p.png", "Add --strangers"),
        ("--strangers 5", "two people are left"),
        ("--degrade blur", "go together"),
        ("--train 3 --degrade occlusion --strength 40", "from 0 to 1"),
        ("--yale-subsets frontal", "holds no lighting"),
    ],
)
def test_the_command_refuses_before_it_runs(options, message, evaluate, capsys):
    with pytest.raises(SystemExit):
        evaluate(options)
    assert message in capsys.readouterr().err
