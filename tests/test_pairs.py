import json

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

import jaxface as jf
from jaxface import cli
from jaxface.data.folds import pair_folds
from jaxface.evaluation.pairs import best_threshold
from jaxface.evaluation.unseen import Task

pytestmark = pytest.mark.once
PEOPLE, EACH = 120, 4
LABELS = np.repeat(np.arange(PEOPLE), EACH)
METHOD = jf.Method(None, matcher=jf.PLDA())


def listed(people=PEOPLE, folds=4):
    """Two matched and two mismatched pairs a person, in folds that share no one."""
    first = np.arange(0, people * EACH, 2)
    other = (first + 1 + folds * EACH) % (people * EACH)
    same = np.repeat([True, False], len(first))
    return jf.Pairs(
        np.tile(first, 2), np.r_[first + 1, other], same, np.tile(first // EACH % folds, 2)
    )


@pytest.fixture(scope="module")
def vectors():
    """People differ in eight features, and eight louder ones are noise."""
    random = np.random.default_rng(0)
    means = np.c_[random.normal(size=(PEOPLE, 8)), np.zeros((PEOPLE, 8))]
    noise = random.normal(size=(len(LABELS), 16)) * np.repeat([0.3, 3], 8)
    return jf.Faces(means[LABELS] + noise, LABELS)


@pytest.fixture(scope="module")
def report(vectors):
    return jf.evaluate_pairs(METHOD, vectors, listed())


@given(st.integers(0, 10_000), st.booleans(), st.booleans())
def test_the_three_sets_of_a_fold_share_no_people(seed, restricted, has_folds):
    random, pairs = np.random.default_rng(seed), listed()
    if not has_folds:
        second = np.where(pairs.same, pairs.second, random.permutation(pairs.second))
        pairs = jf.Pairs(pairs.first, second, LABELS[pairs.first] == LABELS[second])
    ends, folds = np.c_[pairs.first, pairs.second], pair_folds(LABELS, pairs, restricted)
    assert len(folds) == (4 if has_folds else 10)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(pairs)))
    for fold in folds:
        parts = (ends[fold.test], ends[fold.validation], fold.training)
        people = [set(LABELS[images].ravel()) for images in parts]
        assert sum(map(len, people)) == len(set().union(*people))
        assert set(pairs.same[fold.validation]) == {True, False}
        if restricted:
            taught = {
                (*two, a == b)
                for two, (a, b) in zip(
                    fold.training.reshape(-1, 2), fold.labels.reshape(-1, 2), strict=True
                )
            }
            assert taught <= set(zip(pairs.first, pairs.second, pairs.same, strict=True))
            assert np.bincount(fold.labels).max() == 2


def test_a_report_is_what_fitting_each_fold_by_hand_gives(vectors, report):
    pairs = listed()
    fold = pair_folds(LABELS, pairs, False)[1]
    model, own = jf.fit(METHOD, vectors[fold.training], calibrate=False), pairs[fold.test]
    scores = np.asarray(jf.score_pairs(model, vectors[own.first], vectors[own.second]))
    np.testing.assert_allclose(report.scores[fold.test], scores, atol=1e-3)
    assert report.accuracy[1] == ((scores >= report.thresholds[1]) == own.same).mean() > 0.9
    assert report.auc == pytest.approx(roc_auc_score(pairs.same, report.scores), abs=1e-6)
    assert len(report.crossed[0]) == 4 * 120 * 119 // 2 and report.crossed[1].sum() == 6 * PEOPLE
    assert 0.5 < report.true_accept_rate(0.01, crossed=True) < 1 and report.equal_error_rate < 0.1


def test_a_folds_own_images_do_not_move_its_threshold(vectors, report):
    spoiled = np.where((LABELS % 4 == 2)[:, None], vectors.images[::-1] * 3, vectors.images)
    changed = jf.evaluate_pairs(METHOD, jf.Faces(spoiled, LABELS), listed())
    assert (changed.thresholds == report.thresholds).tolist() == [False, False, True, False]


@pytest.mark.parametrize("restricted", [False, True])
def test_shuffled_identities_score_half(vectors, restricted):
    shuffled = jf.Faces(np.random.default_rng(1).permutation(vectors.images), LABELS)
    found = jf.evaluate_pairs(METHOD, shuffled, listed(), restricted=restricted)
    assert abs(found.accuracy.mean() - 0.5) < 0.07  # three standard errors


def test_restricted_training_reads_no_labels(vectors):
    nameless, steps = jf.Faces(vectors.images, np.arange(len(LABELS))), []
    named = jf.evaluate_pairs(METHOD, vectors, listed(), restricted=True)
    found = jf.evaluate_pairs(
        METHOD, nameless, listed(), restricted=True, progress=lambda *step: steps.append(step)
    )
    assert found.crossed is None and steps == [(n, 4) for n in (1, 2, 3, 4)]
    assert min(found.accuracy.mean(), named.accuracy.mean()) > 0.9


def test_pairs_take_other_methods_and_tuning(vectors):
    plain = jf.evaluate_pairs(jf.methods.eigenfaces(), vectors, listed(), train_images=40)
    two_bands = jf.Method(None, matcher=jf.PLDA([1, 1]))
    tuned = jf.evaluate_pairs(two_bands, vectors, listed(), tune=jf.Tuning(steps=3))
    assert plain.auc < 0.7 and tuned.auc > 0.95


def test_a_limited_training_set_prefers_people_with_several_images():
    labels = np.repeat([0, 1, 2, 3], [1, 9, 2, 4])
    assert (
        Task(np.arange(16), labels, labels).limited(10).labels.tolist()
        == [1] * 4 + [3] * 4 + [2] * 2
    )


def test_the_threshold_is_where_the_densities_cross():
    same = np.arange(4000) < 2000
    scores = np.random.default_rng(0).normal(size=4000) + 3 * same
    assert best_threshold(scores, same) == pytest.approx(1.5, abs=0.15)


def test_lists_that_cannot_be_judged_fairly_are_refused(vectors):
    pairs = listed()
    mixed = jf.Pairs(pairs.first, pairs.second, pairs.same, np.arange(len(pairs)) % 2)
    with pytest.raises(jf.InputError, match="drop its fold column"):
        jf.evaluate_pairs(METHOD, vectors, mixed)
    with pytest.raises(jf.InputError, match="names image"):
        jf.evaluate_pairs(METHOD, vectors[:100], pairs)


def test_open_set_identification(vectors):
    found = jf.evaluate_open_set(METHOD, vectors, gallery=30, trials=2)
    trial = found.trials[0]
    known = np.isin(trial.labels, trial.people)
    assert (len(set(trial.people)), known.sum(), (~known).sum()) == (30, 90, (90 - 28) * EACH)
    assert (found.identification_rate(0.01) < found.accuracy).all() and found.accuracy.min() > 0.5
    with pytest.raises(jf.InputError, match="gallery of 1 to 115"):
        jf.evaluate_open_set(METHOD, vectors)


def test_score_pairs_under_jit_vmap_and_grad(train, probes):
    model, images = jf.fit(jf.methods.nlda(), train, calibrate=False), probes.unit_pixels[:4]
    codes, first, second = np.asarray(jf.embed(model, images)), images[:2], images[2:]
    expected = -np.linalg.norm(codes[:2] - codes[2:], axis=1)
    for call in (jf.score_pairs, jax.jit(jf.score_pairs), jax.vmap(jf.score_pairs, (None, 0, 0))):
        np.testing.assert_allclose(call(model, first, second), expected, rtol=1e-3)
    slope = jax.grad(jf.score_pairs, 1)(model, first[0], second[0])
    assert (slope * (second[0] - first[0])).sum() == pytest.approx(-expected[0], rel=1e-2)
    with pytest.raises(jf.InputError, match="do not pair up"):
        jf.score_pairs(model, first, images)


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line):
        cli.run(line.split())
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    faces, pairs = jf.synthetic_faces(16, EACH, size=(20, 18)), listed(16)
    files = [f"faces/p{label}/{number}.png" for number, label in enumerate(faces.labels.tolist())]
    for file, image in zip(files, np.asarray(faces.images), strict=True):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    rows = zip(pairs.first, pairs.second, pairs.same, strict=True)
    (tmp_path / "list.csv").write_text("".join(f"{files[a]},{files[b]},{s}\n" for a, b, s in rows))
    evaluate = "evaluate faces --method eigenfaces"
    result = json.loads(run(f"{evaluate} --pairs list.csv --json"))["results"][0]
    assert len(result["accuracy"]) == 10 and result["auc"] > 0.6
    two_projectors = "evaluate faces --method symm-nlda-2"
    assert "Crossed at 0.1%" in run(f"{two_projectors} --pairs list.csv --restricted")
    assert "Open set at 1%" in run(f"{evaluate} --open-set 4 --splits 2")
    for wrong in ("--restricted", "--pairs list.csv --train 3", "--pairs missing.csv"):
        with pytest.raises(SystemExit):
            run(f"{evaluate} {wrong}")
        assert capsys.readouterr().err.startswith("Error: ")
    run("fit faces model.npz --method nlda")
    assert run(f"match model.npz {files[0]} {files[1]}").startswith("The same person")
    assert not json.loads(run(f"match model.npz {files[0]} {files[9]} --json"))["same"]
