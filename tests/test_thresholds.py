import dataclasses
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxface as jf
from jaxface import methods
from jaxface.recognition import folds, neighbours
from jaxface.recognition.tails import RATES, Evidence, plateau_of, tail_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
SIZE = (28, 24)
DEFAULT = methods.fused_nlda()
QUICK = jf.Method(jf.WholeNullSpace(), metric="cosine")


class Likelihood(jf.Matcher):
    """Positive, unbounded and far from a distance."""

    def scores(self, probes, gallery):
        return 40 + 0.1 * probes @ gallery.T - 3 * jf.pairwise_distances(probes, gallery) ** 2


def named(images, labels, prefix):
    return jf.Faces(
        images.astype(np.uint8), [f"{prefix}{label}_" for label in np.asarray(labels).tolist()]
    )


def distinct_people(count, seed):
    """Generated faces are near twins, so each person also gets markings of their own."""
    drawn = jf.synthetic_faces(count, 8, size=SIZE, seed=seed)
    marks = np.random.default_rng(seed).normal(0, 14, (count, SIZE[0] // 2, SIZE[1] // 2))
    images = np.asarray(drawn.images) + marks.repeat(8, 0).repeat(2, 1).repeat(2, 2)
    return images.clip(0, 255), drawn.labels


@pytest.fixture(scope="module")
def crowd():
    return named(*distinct_people(90, 3), "p")


@pytest.fixture(scope="module")
def abroad():
    """Other people, behind a lens whose pattern makes them all look more alike."""
    images, labels = distinct_people(60, 4)
    pattern = np.random.default_rng(5).normal(0, 50, (SIZE[0] // 2, SIZE[1] // 2))
    return named((images + pattern.repeat(2, 0).repeat(2, 1)).clip(0, 255), labels, "q")


def part(faces, people, images=range(5)):
    place = np.arange(len(faces))
    return faces[np.isin(place // 8, people) & np.isin(place % 8, images)]


def later(faces, people):
    return part(faces, people, range(5, 8))


def strangers(faces):
    return faces[-240:]


def accepted(model, faces, rate=0.01):
    return np.mean(np.asarray(jf.identify(model, faces, false_accept_rate=rate).labels) >= 0)


def recognised(model, faces, rate=0.01):
    found = model.names_of(jf.identify(model, faces, false_accept_rate=rate).labels)
    return np.mean([a == b for a, b in zip(found, faces.image_names(), strict=True)])


@pytest.fixture(scope="module")
def model(crowd):
    return jf.fit(QUICK, part(crowd, range(15)))


@pytest.mark.once
@pytest.mark.parametrize("slope", [0.25, 0.5, 1.0])
def test_a_known_power_law_is_extrapolated(slope):
    distances = np.random.default_rng(0).uniform(size=(1500, 1500)) ** slope
    tail = tail_of(Evidence(7 - distances, np.arange(1500)), 7.0, 0.0)
    rates = tail.distances ** (1 / slope)
    np.testing.assert_allclose(np.log(rates), np.log(RATES), rtol=0.07, atol=0.05)


@pytest.mark.once
def test_more_images_of_the_same_few_people_are_no_more_evidence():
    scores = -np.random.default_rng(0).uniform(0.9, 1, (3, 3))
    once, often = (
        tail_of(Evidence(scores.repeat(n, 0), np.arange(3).repeat(n)), 0.0, 0.0) for n in (10, 1000)
    )
    np.testing.assert_allclose(often.distances[:70], once.distances[:70], rtol=1e-6)
    assert once.slope > np.log(-scores).std()


@pytest.mark.once
def test_a_tail_stops_at_a_plateau_only_if_there_is_one():
    random = np.random.default_rng(0)
    plateau = plateau_of(0.5 + 0.03 * random.exponential(size=50))
    assert 0.45 < plateau < 0.51
    assert plateau_of(random.uniform(0.2, 0.6, 50)) == plateau_of(np.full(5, 0.5)) == 0
    evidence = Evidence(-random.uniform(0.6, 1, (9, 9)), np.arange(9))
    assert tail_of(evidence, 0.0, 0.0, plateau).distances[0] > plateau
    assert tail_of(evidence, 0.0, 0.0).distances[0] < 0.1


@pytest.mark.once
@pytest.mark.parametrize("people", [4, 5])
def test_a_few_fitted_people_are_known_and_strangers_are_not(people, crowd):
    model = jf.fit(DEFAULT, part(crowd, range(people)))
    assert recognised(model, later(crowd, range(people))) >= 0.8
    assert accepted(model, strangers(crowd)) <= 0.03


@pytest.mark.once
@pytest.mark.parametrize("people", [2, 3])
def test_two_or_three_people_get_a_warning_and_strict_thresholds(people, crowd):
    training = part(crowd, range(people))
    with pytest.warns(UserWarning, match="too few") as seen:
        model = jf.fit(QUICK, training)
    assert seen[0].filename == __file__
    assert recognised(model, training) == 1
    assert jf.verify(model, training, training.labels).accepted.all()
    assert accepted(model, strangers(crowd)) <= 0.03


@pytest.mark.once
def test_narrow_codes_get_a_warning(crowd):
    with pytest.warns(UserWarning, match="3 features"):
        model = jf.fit(methods.fisherfaces(), part(crowd, range(4)))
    assert accepted(model, strangers(crowd)) <= 0.03


@pytest.mark.once
def test_people_enrolled_after_a_small_fit_are_known(crowd):
    model = jf.enroll(jf.fit(DEFAULT, part(crowd, range(8))), part(crowd, range(8, 13)))
    assert recognised(model, later(crowd, range(8, 13))) >= 0.8
    assert accepted(model, strangers(crowd)) <= 0.03


@pytest.mark.parametrize(
    "method",
    [
        QUICK,
        methods.fisherfaces(),
        methods.eigenfaces(matcher=jf.PLDA()),
        methods.nlda(),
        methods.eigenfaces(num_features=20, matcher=Likelihood()),
    ],
    ids=["whole", "cosine", "plda", "l2", "likelihood"],
)
@pytest.mark.once
def test_strangers_are_accepted_at_about_the_rate_asked(method, crowd, abroad):
    fitted = jf.fit(method, part(crowd, range(15)))
    stages = {
        "fitted": (fitted, crowd),
        "calibrated": (jf.calibrate(fitted, part(crowd, range(30, 60))), crowd),
        "enrolled": (jf.enroll(fitted, part(crowd, range(15, 30))), crowd),
        "abroad": (jf.enroll(fitted, part(abroad, range(15))), abroad),
        "gallery": (
            jf.fit(method, part(crowd, range(15)), gallery=part(abroad, range(15))),
            abroad,
        ),
    }
    rates = [accepted(model, strangers(faces)) for model, faces in stages.values()]
    assert np.mean(rates) <= 0.04 and max(rates) <= 0.1  # one look-alike stranger is 0.033
    for stage, (model, faces) in stages.items():
        others = strangers(faces)
        # Thirty strangers give a standard error of 0.08, and another camera is judged strictly.
        assert 0.01 < accepted(model, others, 0.3) < 0.5, stage
        claims = np.random.default_rng(0).choice(model.people[-15:], len(others))
        share = jf.verify(model, others, claims, false_accept_rate=0.1).accepted.mean()
        assert 0.01 < share < 0.2, stage


@pytest.mark.once
def test_the_default_holds_as_batches_come_from_two_cameras(crowd, abroad):
    model = jf.fit(DEFAULT, part(crowd, range(8)))
    for faces, people in ((crowd, range(15, 30)), (abroad, range(15))):
        model = jf.enroll(model, part(faces, people))
        assert accepted(model, strangers(faces)) <= 0.05
        assert recognised(model, part(faces, people)) == 1


@pytest.mark.once
def test_the_other_camera_would_fool_the_fitted_thresholds(model, abroad):
    enrolled = jf.enroll(model, part(abroad, range(15)))
    stale = dataclasses.replace(enrolled, thresholds=model.thresholds, calibration=None)
    assert accepted(stale, strangers(abroad)) > 0.3
    assert recognised(enrolled, later(abroad, range(15))) > 0.2


@pytest.mark.once
@pytest.mark.parametrize("before", [0, 20])
def test_one_person_from_another_camera_is_guarded(before, model, crowd, abroad):
    if before:
        model = jf.enroll(jf.enroll(model, part(crowd, range(15, 35))), part(abroad, [0]))
    else:
        with pytest.warns(UserWarning, match="unlike the training images") as seen:
            model = jf.enroll(model, part(abroad, [0]))
        assert seen[0].filename == __file__
    assert accepted(model, strangers(abroad)) <= 0.05
    assert recognised(model, part(abroad, [0])) == 1


@pytest.mark.once
def test_the_default_notices_one_person_from_another_camera(crowd, abroad):
    model = jf.fit(DEFAULT, part(crowd, range(8)))
    with pytest.warns(UserWarning, match="unlike the training images"):
        model = jf.enroll(model, part(abroad, [0]))
    assert accepted(model, strangers(abroad)) <= 0.05


@pytest.mark.once
def test_thresholds_do_not_depend_on_the_order_of_enrolment(model, crowd, compiles):
    together, apart = jf.enroll(model, part(crowd, range(15, 21))), model
    jf.enroll(model, part(crowd, [15]))
    with compiles() as seen, warnings.catch_warnings(action="ignore"):
        for person in range(15, 21):
            apart = jf.enroll(apart, part(crowd, [person]))
    assert not seen
    np.testing.assert_allclose(apart.thresholds, together.thresholds, rtol=1e-3)


@pytest.mark.once
def test_one_person_under_two_names_does_not_lock_everyone_out(model, crowd):
    enrolled = jf.enroll(model, part(crowd, range(15, 35)))
    twice = jf.enroll(enrolled, jf.Faces(part(crowd, [15]).images, ["twin"] * 5))
    probes = later(crowd, range(16, 35))
    assert recognised(twice, probes) >= 0.6 * recognised(enrolled, probes) > 0


@pytest.mark.once
def test_training_people_as_the_gallery_are_no_evidence_of_strangers(crowd):
    model = jf.fit(methods.glu_lda(), part(crowd, range(15)), gallery=later(crowd, range(15)))
    assert accepted(model, strangers(crowd)) <= 0.04


@pytest.mark.once
def test_enrolment_never_loosens_calibrated_thresholds(model, crowd, abroad, tmp_path):
    jf.save_model(tmp_path / "m.npz", jf.calibrate(model, part(abroad, range(20))))
    given = jf.load_model(tmp_path / "m.npz")
    enrolled = jf.enroll(given, part(crowd, range(15, 35)))
    assert (enrolled.thresholds <= given.thresholds).all()
    assert enrolled.calibration.usual_norm == given.calibration.usual_norm
    tightened = jf.enroll(jf.calibrate(model, part(crowd, range(30, 60))), part(abroad, range(15)))
    assert accepted(tightened, strangers(abroad)) <= 0.04


@pytest.mark.once
def test_a_version_1_model_keeps_its_thresholds():
    old = jf.load_model(Path(__file__).parent / "formats" / "model-1-eigen.npz")
    with pytest.warns(UserWarning, match="older jaxface"):
        new = jf.enroll(
            old, jf.Faces(jf.synthetic_faces(1, 2, size=old.image_shape).images, ["x"] * 2)
        )
    np.testing.assert_array_equal(new.thresholds, old.thresholds)


@pytest.mark.once
@pytest.mark.parametrize("name", ["fused-nlda", "eigenfaces", "fisherfaces", "symm-nlda-2"])
def test_blank_and_noise_images_are_nobody(name, crowd):
    training, random = part(crowd, range(8)), np.random.default_rng(0)
    model = jf.fit(methods.by_name(name), training)
    flat = np.broadcast_to(np.arange(0, 256, 15)[:, None, None], (18, *SIZE))
    noise = [random.integers(0, 256, (50, *SIZE)), random.normal(120, 3, (50, *SIZE))]
    images = np.concatenate([flat, *noise]).astype(np.uint8)
    assert accepted(model, images, 0.99) == 0
    assert not jf.verify(
        model, images, jf.predict(model, images), false_accept_rate=0.99
    ).accepted.any()
    assert not jf.match(model, images, images, false_accept_rate=0.99).accepted.any()
    assert accepted(model, images, None) == 1
    assert recognised(model, training, 0.5) == 1


def test_fit_and_enrol_give_the_same_thresholds_when_traced(crowd):
    training, new = (
        jf.Faces(own.images, np.arange(len(own)) // 5 + start)
        for own, start in ((part(crowd, range(6)), 0), (part(crowd, range(6, 11)), 6))
    )
    probes = jnp.concatenate([new.images[:1], 0 * new.images[:1]])

    def run(method, training, new):
        model = jf.enroll(jf.fit(method, training), new)
        found = jf.identify(model, probes)
        return found.scores[0, 1], (model.thresholds, found.threshold, found.labels)

    expected = run(QUICK, training, new)[1]
    stack = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2), training)
    batched = jax.vmap(jax.grad(run, has_aux=True), (None, 0, None))
    gradient, found = jax.jit(batched)(QUICK, stack, new)
    assert np.isfinite(gradient.subspace.ridge).all() and gradient.subspace.ridge.all()
    assert expected[2].tolist() == [6, jf.UNKNOWN]
    for own, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(own[1], wanted, rtol=0.02)


@pytest.mark.once
def test_a_tenth_fewer_images_or_people_compile_nothing(crowd, compiles):
    training = part(crowd, range(40))
    jf.fit(QUICK, training)
    with compiles() as seen:
        for count in (199, 182):
            jf.fit(QUICK, training[:count])
    assert not seen


@pytest.mark.once
def test_large_sets_are_sampled(model, crowd, monkeypatch):
    monkeypatch.setattr(folds, "MOST_IMAGES", 75)
    monkeypatch.setattr(neighbours, "MOST_PROBES", 64)
    monkeypatch.setattr(neighbours, "MOST_ROWS", 64)
    fitted = jf.fit(QUICK, part(crowd, range(40)))
    assert accepted(fitted, strangers(crowd)) <= 0.03 < recognised(fitted, later(crowd, range(40)))
    calls, block = [], neighbours._block
    monkeypatch.setattr(neighbours, "_block", lambda *own: calls.append(1) or block(*own))
    enrolled = jf.enroll(model, part(crowd, range(15, 60)))
    assert len(calls) == 1
    assert accepted(enrolled, strangers(crowd)) <= 0.03


ON_A_MESH = """
import numpy as np, jaxface as jf
faces, method = jf.synthetic_faces(6, 4, size=(16, 14)), jf.methods.nlda(ridge=0.1)
spread, plain = (jf.fit(method, faces, mesh=own) for own in (jf.device_mesh(), None))
np.testing.assert_allclose(spread.thresholds, plain.thresholds, rtol=1e-2)
"""


@pytest.mark.once
def test_a_mesh_gives_the_same_thresholds(python):
    python("-c", ON_A_MESH, JAX_NUM_CPU_DEVICES="2", JAX_DISABLE_MOST_OPTIMIZATIONS="1")
