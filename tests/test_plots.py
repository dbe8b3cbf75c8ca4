"""Plots show the right numbers, and all of them."""

import jax
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import jaxface as jf

pytestmark = pytest.mark.once
LONG = "A long title, of the kind that says everything there is to say about the data and protocol"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def study(faces):
    methods = {f"eigenfaces with a long name, {n}": jf.methods.eigenfaces() for n in range(5)}
    known, strangers = faces[faces.labels < 17], faces[faces.labels == 17]
    return jf.study(
        methods, known, train=[3, 2], num_splits=4, strangers=strangers, curve_points=40
    )


def band_of(figure):
    """The first band's lower and upper edges."""
    x, y = figure.axes[0].collections[0].get_paths()[0].vertices.T
    return np.transpose([(y[x == place].min(), y[x == place].max()) for place in np.unique(x)])


def test_a_study_has_its_intervals_as_bands(study):
    figure, rows = jf.plot.study(study), study.rows()[::5][::-1]
    points = [(row["train"], 100 * row["mean"]) for row in rows]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), points)
    edges = [[100 * row[edge] for row in rows] for edge in ("low", "high")]
    np.testing.assert_allclose(band_of(figure), edges)


def test_stacked_curves_have_their_spread_as_bands():
    figure = jf.plot.cmc({"a": np.array([[0.5, 0.8, 1.0], [0.7, 1.0, 1.0], [0.6, 0.9, 1.0]])})
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), [60, 90, 100])
    np.testing.assert_allclose(band_of(figure), [[50, 80, 100], [70, 100, 100]])


def test_stacked_rocs_are_averaged_at_equal_false_accept_rates():
    genuine = np.arange(110) < 10
    scores = np.random.default_rng(0).normal(genuine, 1, (3, 110))
    stacked = jax.vmap(jf.metrics.roc, (0, None))(scores, genuine)
    x, y = jf.plot.roc({"a": stacked}).axes[0].lines[0].get_data()
    assert (x[0], x[10], x[-1]) == pytest.approx((0.01, 0.1, 1))
    expected = np.mean([jf.metrics.true_accept_rate(own, genuine, 0.1) for own in scores])
    assert y[10] == pytest.approx(100 * expected)


@pytest.mark.parametrize("name", ["study", "accuracy_curves", "cmc", "roc", "open_set"])
def test_no_point_or_word_is_cut_off(name, study):
    results = study if name == "study" else study.comparisons[2].reports
    figure = getattr(jf.plot, name)(results, title=LONG)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    for line in ax.lines:
        assert all(ax.bbox.contains(*point) for point in ax.transData.transform(line.get_xydata()))
    for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.get_legend().findobj(Text)):
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_files_for_print_repeat_exactly_and_have_no_type_3_font(kind, tmp_path):
    paths = [tmp_path / f"{number}.{kind}" for number in range(2)]
    for path in paths:
        jf.plot.save(jf.plot.cmc({"a": np.array([0.5, 1.0])}), path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert b"/Type3" not in paths[0].read_bytes()


def test_a_report_without_scores_says_how_to_get_them(faces, splits):
    report = jf.evaluate(jf.methods.eigenfaces(), faces, splits)
    with pytest.raises(jf.InputError, match="scores=True"):
        jf.plot.roc({"a": report})


def test_mistakes_are_found_by_name(faces):
    gallery = jf.Faces(faces.images[:3], ["Ada", "Bo", "Cy"])
    probes = jf.Faces(faces.images[3:5], ["Bo", "Cy"])
    titles = [ax.get_title() for ax in jf.plot.misidentified(probes, [1, 1], gallery).axes]
    assert titles == ["Cy", "taken for Bo"]


def test_branches_are_named_after_their_features():
    def edges(image):
        return image.ravel()

    method = jf.methods.nlda(features=(edges, jf.Branch(jf.Pixels(), 0.5), jf.Extra("net")))
    ax = jf.plot.weights(method).axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["edges", "Pixels", "net"]
    assert [bar.get_height() for bar in ax.patches] == [1, 0.5, 1]
