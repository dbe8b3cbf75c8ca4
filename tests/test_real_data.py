"""The headline accuracies, through the command line. These skip without the real face sets."""

import json

import pytest

pytestmark = pytest.mark.once


@pytest.fixture
def means(python, real_data):
    def run(data, options):
        done = python("-m", "jaxface", "evaluate", real_data / data, "--json", *options.split())
        return [result["mean"] for result in json.loads(done.stdout)["results"]]

    return run


def test_glu_lda_halves_the_papers_error(means):
    assert means("orl", "--method glu-lda --train 5 --splits 50")[0] >= 0.989


def test_the_baselines_are_strong(means):
    found = means("orl", "--method fisherfaces --method gfc --method kernel-glu-lda")
    assert all(mean >= least for mean, least in zip(found, [0.95, 0.98, 0.989], strict=True))


def test_tuned_fused_nlda_on_poses(means):
    assert means("umist_28x23.mat", "--method fused-nlda --tune --train 6 --splits 5")[0] >= 0.97
