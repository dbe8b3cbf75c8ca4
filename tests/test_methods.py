"""Every preset, in float32, against its float64 reference."""

import cv2
import jax
import numpy as np
import pytest
import reference as ref
from conftest import once_but

import jaxface as jf
from jaxface import methods
from jaxface.evaluation.engine import Experiment
from jaxface.evaluation.measure import Measure
from jaxface.fusion.terms import GramRows

TOLERANCE = 2e-3  # of the largest distance


@pytest.fixture(scope="module")
def data(faces, splits):
    images, split = np.asarray(faces.images) / 255, splits[0]
    train = np.asarray(split.train)
    return {
        "pixels": images.reshape(len(images), -1),
        "mirror": images[:, :, ::-1].reshape(len(images), -1),
        "gabor": ref.gabor_vectors(images, 1),
        "complex": ref.gabor_vectors(images, 1, magnitude=False),
        "train": train,
        "probe": np.asarray(split.probe),
        "labels": np.asarray(faces.labels)[train],
    }


def table(data, x, fit, metric="l2", features=None, **options):
    project = fit(x[data["train"]], data["labels"], **options)
    probes, gallery = (project(x[data[role]])[:, :features] for role in ("probe", "train"))
    return ref.distances(probes, gallery, metric)


def fused(data, beta, local="gabor", **options):
    return ref.fused(data[local], data["pixels"], data["train"], beta, **options)


def literal(data, alpha=2, imaginary=0.5, **options):
    local = alpha * (data["complex"].real + 1j * imaginary * data["complex"].imag)
    return ref.fused(local, data["pixels"], data["train"], 0.7, **options)


def banded(data):
    weights = np.outer(np.arange(1, 6), np.arange(2, 10) / 20)
    return data["gabor"] * weights.repeat(data["gabor"].shape[1] // 40)


def edges(image):
    return (image[:, 1:] - image[:, :-1]).ravel()


def four_branches(data):
    pixels = data["pixels"]
    scores = ref.unit(ref.fit_pca(pixels[data["train"]])(pixels))
    scores = np.pad(scores, ((0, 0), (0, 30 - scores.shape[1])))
    real = np.c_[2 * ref.unit(np.stack([edges(x.reshape(20, 18)) for x in pixels])), data["gabor"]]
    imaginary = np.c_[0.6 * scores, 3 * ref.unit(pixels)]
    return real + 1j * np.pad(imaginary, ((0, 0), (0, real.shape[1] - imaginary.shape[1])))


def virtual(data, transform):
    return data["mirror"] if transform == "mirror" else (data["mirror"] + data["pixels"]) / 2


def symm_1(data, transform):
    x, train = data["pixels"], data["train"]
    both = np.concatenate([x[train], virtual(data, transform)[train]])
    return table(data, x, lambda _, y: ref.fit_nlda(both, np.tile(y, 2)))


def symm_2(data, transform, rule):
    other = virtual(data, transform)[data["train"]]
    tables = np.stack(
        [
            table(data, data["pixels"], fit)
            for fit in (ref.fit_nlda, lambda _, y: ref.fit_nlda(other, y))
        ]
    )
    low, spread = tables.min(2, keepdims=True), np.ptp(tables, axis=2, keepdims=True)
    return low.mean(0) + rule((tables - low) / spread, 0) * spread.mean(0)


def symm_3(data, transform):
    x, train = data["pixels"], data["train"]
    project = ref.fit_nlda(x[train], data["labels"])
    galleries = (x[train], virtual(data, transform)[train])
    return np.min([ref.distances(project(x[data["probe"]]), project(g)) for g in galleries], 0)


# There are 22 training images of 6 people, so N - C is 16.
CASES = {
    "glu-lda": (
        methods.glu_lda(beta=0.5),
        lambda d: table(d, fused(d, 0.5), ref.fit_nlda, whiten=1),
    ),
    "glu-lda concatenated, unwhitened": (
        methods.glu_lda(beta=0.5, fusion="concatenate", whiten=False),
        lambda d: table(d, fused(d, 0.5, concatenate=True), ref.fit_nlda),
    ),
    "glu-lda-literal": (
        methods.glu_lda_literal(alpha=2, imaginary=0.5, beta=0.7),
        lambda d: table(d, literal(d), ref.fit_nlda, whiten=1),
    ),
    "kernel-glu-lda": (
        methods.kernel_glu_lda(beta=0.5, kernel=jf.RBF(0.3), metric="l2"),
        lambda d: table(d, fused(d, 0.5), ref.fit_kernel_nlda, kernel=ref.rbf(0.3)),
    ),
    "kernel-glu-lda polynomial": (
        methods.kernel_glu_lda(beta=0.5, kernel=jf.Polynomial(0.4, 3), metric="l2"),
        lambda d: table(d, fused(d, 0.5), ref.fit_kernel_nlda, kernel=ref.polynomial(0.4, 3)),
    ),
    "nlda": (methods.nlda(), lambda d: table(d, d["pixels"], ref.fit_nlda)),
    "nlda with a ridge": (
        methods.nlda(ridge=0.1, whiten=0.6),
        lambda d: table(d, d["pixels"], ref.fit_ridge_nlda, ridge=0.1, whiten=0.6),
    ),
    "eigenfaces": (
        methods.eigenfaces(num_features=9, metric="l1"),
        lambda d: table(d, d["pixels"], ref.fit_pca, "l1", count=9),
    ),
    "fisherfaces": (
        methods.fisherfaces(ridge=0.3),
        lambda d: table(d, d["pixels"], ref.fit_fisher, "cosine", components=16, ridge=0.3),
    ),
    "ridge-lda": (
        methods.ridge_lda(ridge=0.3),
        lambda d: table(d, d["pixels"], ref.fit_fisher, "cosine", ridge=0.3),
    ),
    "gabor-pca": (
        methods.gabor_pca(),
        lambda d: table(d, d["gabor"], ref.fit_pca, "cosine", count=11, whiten=True),
    ),
    "gfc": (
        methods.gfc(ridge=0.1),
        lambda d: table(d, d["gabor"], ref.fit_fisher, "cosine", components=8, ridge=0.1),
    ),
    "pff": (
        methods.pff(ridge=0.1),
        lambda d: table(d, fused(d, 1), ref.fit_fisher, "cosine", components=8, ridge=0.1),
    ),
    "d-lda": (
        methods.d_lda(ridge=None, num_features=3, metric="l2"),
        lambda d: table(d, d["pixels"], ref.fit_dlda, features=3),
    ),
    "df-lda": (
        methods.df_lda(exponent=8, num_features=3, metric="l2"),
        lambda d: table(d, d["pixels"], ref.fit_dflda, features=3, exponent=8, steps=20),
    ),
}
CASES |= {
    "glu-lda with band weights": (
        methods.glu_lda(weighting=jf.BandWeights(np.arange(1, 6), np.arange(2, 10) / 20, 0.4)),
        lambda d: table(
            d, ref.fused(banded(d), d["pixels"], d["train"], 0.4), ref.fit_nlda, whiten=1
        ),
    ),
    "glu-lda-literal concatenated": (
        methods.glu_lda_literal(imaginary=1.7, beta=0.7, fusion="concatenate"),
        lambda d: table(d, literal(d, 1, 1.7, concatenate=True), ref.fit_nlda, whiten=1),
    ),
    "four branches": (
        methods.nlda(
            features=(
                jf.Branch(jf.Pixels(), 0.6, components=30, part="imaginary"),
                jf.Branch(edges, 2.0),
                jf.Gabor(),
                jf.Branch(jf.Pixels(), 3.0, part="imaginary"),
            )
        ),
        lambda d: table(d, four_branches(d), ref.fit_nlda),
    ),
}
for kind, rule in (("mirror", "min"), ("average", "mean")):
    CASES |= {
        f"symm-nlda-1 {kind}": (
            methods.symm_nlda_1(transform=kind),
            lambda d, k=kind: symm_1(d, k),
        ),
        f"symm-nlda-2 {kind}": (
            methods.symm_nlda_2(transform=kind, combine=rule),
            lambda d, k=kind, r=rule: symm_2(d, k, getattr(np, r)),
        ),
        f"symm-nlda-3 {kind}": (
            methods.symm_nlda_3(transform=kind),
            lambda d, k=kind: symm_3(d, k),
        ),
    }


class PersonScores(Measure):
    def __call__(self, block):
        return block.scores


@pytest.mark.parametrize("name", once_but(CASES, "glu-lda-literal", "four branches", "gfc"))
def test_distances_match_the_reference(name, data, faces, splits, train, probes):
    """Both through vectors, as `fit` works, and through Gram matrices, as `evaluate` does."""
    method, expected = CASES[name]
    wanted = ref.by_person(expected(data), data["labels"])
    by_vectors = -jf.score(jf.fit(method, train, calibrate=False), probes)
    np.testing.assert_allclose(by_vectors, wanted, atol=TOLERANCE * wanted.max())
    experiment = Experiment(faces)
    assert isinstance(experiment.cache.rows(method, data["train"], False)[0], GramRows)
    scores = experiment.run(method, experiment.checked(splits), PersonScores()).results
    np.testing.assert_allclose(-scores[0, :, :6], wanted, atol=TOLERANCE * wanted.max())


def test_symmetric_features_equal_mirrored_training_images(data, train, probes):
    """The reason that `fused-nlda` needs no mirrored copies."""
    symmetric = methods.nlda(preprocess=jf.preprocess.mirror_average)
    found = -jf.score(jf.fit(symmetric, train, calibrate=False), probes)
    wanted = ref.by_person(symm_1(data, "mirror"), data["labels"])
    np.testing.assert_allclose(found, wanted, atol=TOLERANCE * wanted.max())


@pytest.mark.parametrize("shape", [(25, 27), (33, 36)])
def test_face_views_are_the_mean_of_an_images_and_its_mirrors(shape):
    images = np.asarray(jf.synthetic_faces(2, 1, size=shape).images) / 255
    features = jf.FaceViews(side=round(np.sqrt(images[0].size)))  # so that nothing is resampled
    found = jax.jit(lambda x: features(x))(images)
    for number, image in enumerate(images):
        halves = zip(ref.left_views(image), ref.left_views(image[:, ::-1]), strict=True)
        for view, (left, right) in zip(found, halves, strict=True):
            np.testing.assert_allclose(view[number], (left + right) / 2, atol=1e-4)


def test_fused_nlda_is_ridge_nlda_of_mirror_blind_views(data, faces, train, probes):
    method, images = methods.fused_nlda(features=jf.FaceViews()), np.asarray(faces.images) / 255
    model, views = (
        jf.fit(method, train, calibrate=False),
        jax.jit(lambda x: method.features(x))(images),
    )
    bands = [band for view in views for band in np.asarray(view, float).swapaxes(0, 1)]
    weights = np.asarray(method.weighting()[0])
    x = np.concatenate([weight * band for weight, band in zip(weights, bands, strict=True)], 1)
    wanted = table(data, x, ref.fit_ridge_nlda, "cosine", ridge=0.01, whiten=0.6)
    for seen in (probes.images, probes.images[:, :, ::-1]):
        np.testing.assert_allclose(
            -jf.score(model, seen), ref.by_person(wanted, data["labels"]), atol=TOLERANCE
        )


def test_float32_holds_on_near_duplicate_frames(real_data):
    faces = jf.load_faces(real_data / "umist_28x23.mat")
    rank = np.arange(len(faces)) - np.searchsorted(faces.labels, faces.labels)
    train, probes = faces[rank < 8], faces[rank == 12]
    x, z = (np.asarray(own.images, float).reshape(len(own), -1) for own in (train, probes))
    x, z = (x, z) if x.max() <= 1 else (x / 255, z / 255)
    project, labels = ref.fit_nlda(x, np.asarray(train.labels)), np.asarray(train.labels)
    wanted = ref.by_person(ref.distances(project(z), project(x)), labels)
    found = -jf.score(jf.fit(methods.nlda(), train, calibrate=False), probes)
    np.testing.assert_allclose(found, wanted, atol=5 * TOLERANCE * wanted.max())


@pytest.mark.parametrize(
    ("method", "create"),
    [
        (methods.eigenfaces(), cv2.face.EigenFaceRecognizer_create),
        (methods.fisherfaces(classic=True), cv2.face.FisherFaceRecognizer_create),
    ],
    ids=["eigenfaces", "fisherfaces"],
)
def test_predictions_are_opencvs(method, create, real_data):
    faces, first_five = jf.load_faces(real_data / "orl"), np.arange(400) % 10 < 5
    train, probes, peer = faces[first_five], np.asarray(faces.images)[~first_five], create()
    peer.train(list(np.asarray(train.images)), np.asarray(train.labels))
    found = jf.predict(jf.fit(method, train, calibrate=False), probes)
    np.testing.assert_array_equal(found, [peer.predict(image)[0] for image in probes])
