import io

import jax
import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import jaxface as jf
from jaxface.sklearn import FaceClassifier, FaceTransformer

pytestmark = pytest.mark.once


@pytest.mark.parametrize("estimator", [FaceClassifier, FaceTransformer])
def test_estimator_checks_pass(estimator):
    results = check_estimator(estimator(), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 30


def test_pipeline_and_grid_search(train, probes):
    x, z = (np.asarray(own.images).reshape(len(own), -1) for own in (train, probes))
    y = np.asarray(train.labels).astype(str)
    pipeline = make_pipeline(
        FaceTransformer("glu-lda", image_shape=(20, 18)), KNeighborsClassifier(1)
    )
    expected = jf.predict(jf.fit(jf.methods.glu_lda(), train, calibrate=False), probes)
    np.testing.assert_array_equal(pipeline.fit(x, y).predict(z), np.asarray(expected).astype(str))
    grid = {"settings": [{"num_features": 1}, {"num_features": 5}]}
    search = GridSearchCV(FaceClassifier(), grid, cv=2, error_score="raise").fit(x, y)
    best = jf.methods.ridge_lda(**search.best_params_["settings"])
    expected = jf.predict(jf.fit(best, jf.Faces(x, train.labels), calibrate=False), z)
    np.testing.assert_array_equal(search.predict(z), np.asarray(expected).astype(str))


def test_plots_show_the_numbers_and_keep_names_as_text(faces, train, probes, splits):
    method, name = jf.methods.nlda(), r"_$\oops$"
    report, model = jf.evaluate(method, faces, splits), jf.fit(method, train, calibrate=False)
    scores = jf.score(model, probes)
    genuine = jf.metrics.genuine_pairs(probes.labels, model.people)
    renamed = jf.Faces(probes.images, [name] * len(probes))
    figures = {
        "curves": jf.plot.accuracy_curves({name: report}, title=name),
        "cmc": jf.plot.cmc({name: jf.metrics.cmc(scores, probes.labels, model.people)}),
        "roc": jf.plot.roc({name: jf.metrics.roc(scores, genuine)}),
        "loss": jf.plot.loss_history({name: np.arange(4.0)}),
        "weights": jf.plot.weights(jf.methods.fused_nlda()),
        "gabor": jf.plot.gabor(jf.gabor_bank(scales=1, orientations=2), size=9),
        "basis": jf.plot.basis_faces(model, count=2),
        "wrong": jf.plot.misidentified(renamed, np.full(len(probes), 2), train, count=2),
    }
    for figure in figures.values():
        figure.savefig(io.BytesIO(), dpi=20)
    np.testing.assert_allclose(
        figures["curves"].axes[0].lines[0].get_ydata(), 100 * report.curve.mean(0), 1e-5
    )
    assert len(figures["weights"].axes[0].patches) == jax.numpy.size(
        jf.methods.fused_nlda().weighting.bands
    )
    np.testing.assert_allclose(
        figures["wrong"].axes[2].images[0].get_array(), train.images[0] / 255, 1e-5
    )
    pyplot.close("all")
