"""The nearest jobs in OpenCV and scikit-learn, written as a careful user would."""

import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.fft import next_fast_len
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import jaxface as jf
from bench import peer
from jaxface.features.wavelets import default_stride

# A gallery of one image a person looks like regression to scikit-learn.
warnings.filterwarnings("ignore", "The number of unique classes")


def vectors(images: np.ndarray, gabor: bool = False) -> np.ndarray:
    if not gabor:
        return images.reshape(len(images), -1).astype(np.float32)
    padded = tuple(next_fast_len(length + 48) for length in images.shape[1:])
    return peer.gabor(images, padded, default_stride(*images.shape[1:]))


def subspace(lda: bool, components: int = 50) -> Any:
    steps = [PCA(components, random_state=0)]
    return make_pipeline(*steps, *[LinearDiscriminantAnalysis()] * lda)


class Kind(NamedTuple):
    """What a peer must do to be doing a preset's job."""

    gabor: bool
    solver: str
    symmetry: str | None


def kind_of(method: jf.Method) -> Kind:
    solver = {jf.PCA: "pca", jf.FractionalLDA: "fractional"}.get(type(method.subspace), "lda")
    return Kind(not isinstance(method.features, jf.Pixels), solver, method.symmetry.use)


class Peer:
    """scikit-learn's version of a preset, with as many features and the same virtual images."""

    def __init__(self, kind: Kind):
        self.kind, self.shape = kind, ()

    def features(self, images: np.ndarray) -> np.ndarray:
        self.shape = images.shape
        return vectors(images, self.kind.gabor)

    def fit(self, x: np.ndarray, labels: np.ndarray) -> None:
        use, sets, gallery = self.kind.symmetry, [(x, labels)], (x, labels)
        if use:
            virtual = (x + x.reshape(-1, *self.shape[1:])[..., ::-1].reshape(x.shape)) / 2
            both = np.r_[x, virtual], np.r_[labels, labels]
            sets = {"training": [both], "projector": [*sets, (virtual, labels)]}.get(use, sets)
            gallery = both if use == "gallery" else gallery
        self.projections = [self._projection(*own) for own in sets]
        self.matcher = KNeighborsClassifier(1).fit(self.embed(gallery[0]), gallery[1])

    def _projection(self, x: np.ndarray, labels: np.ndarray) -> Any:
        if self.kind.solver == "fractional":
            return fractional_lda(x, labels)
        if self.kind.solver == "pca":
            return PCA(len(x) // 2 if self.kind.gabor else len(x) - 1).fit(x).transform
        # The share of N - C that peer.py keeps.
        components = (len(x) - len(np.unique(labels))) * 5 // 8
        return subspace(True, components).fit(x, labels).transform

    def embed(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([project(x) for project in self.projections], 1)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.matcher.predict(self.embed(x))

    def evaluate(self, x: np.ndarray, labels: np.ndarray, splits: jf.Splits) -> float:
        scores = []
        for train, probe in zip(np.asarray(splits.train), np.asarray(splits.probe), strict=True):
            self.fit(x[train], labels[train])
            scores.append(np.mean(self.predict(x[probe]) == labels[probe]))
        return float(np.mean(scores))


def fractional_lda(x: np.ndarray, labels: np.ndarray, axes: int = 64, steps: int = 20) -> Any:
    """DF-LDA in NumPy, with the preset's settings."""

    def pulls(means: np.ndarray, exponent: float) -> np.ndarray:
        norms = (means**2).sum(1)
        squares = norms[:, None] + norms - 2 * means @ means.T
        weights = np.maximum(squares / squares.mean(), 0.01) ** (-exponent / 2)
        np.fill_diagonal(weights, 0)
        return weights.sum(1, keepdims=True) * means - weights @ means

    mean, (_, index) = x.mean(0), np.unique(labels, return_inverse=True)
    means = np.stack([x[index == number].mean(0) for number in range(index.max() + 1)]) - mean
    basis = np.linalg.svd(means, full_matrices=False)[2][:-1].T
    means = (means @ basis).astype(float)
    residuals, stressed = (x - mean) @ basis - means[index], pulls(means, 4)
    between = stressed.T @ stressed * (0.03 * (means**2).sum() / (stressed**2).sum() / len(means))
    turn = eigh(between, between + residuals.T @ residuals / len(x))[1][:, ::-1].copy()
    for size in range(min(axes, len(turn)), 1, -1):
        for step in range(steps):
            shrunk = means @ turn[:, :size]
            shrunk[:, -1] *= 0.1 ** (step / steps)
            turn[:, :size] = (
                turn[:, :size] @ np.linalg.eigh(shrunk.T @ pulls(shrunk, 8))[1][:, ::-1]
            )
    matrix = basis @ turn.astype(np.float32)
    return lambda rows: (rows - mean) @ matrix


def sklearn_splits(
    x: np.ndarray, labels: np.ndarray, splits: jf.Splits, lda: bool, components: int = 50
) -> float:
    scores = []
    for train, gallery, probe in zip(
        *map(np.asarray, (splits.train, splits.gallery, splits.probe)), strict=True
    ):
        model = subspace(lda, components)
        codes = model.fit_transform(x[train], labels[train])
        known = codes if np.array_equal(train, gallery) else model.transform(x[gallery])
        matcher = KNeighborsClassifier(1).fit(known, labels[gallery])
        scores.append(matcher.score(model.transform(x[probe]), labels[probe]))
    return float(np.mean(scores))


def opencv_model(images: np.ndarray, labels: np.ndarray, lda: bool) -> Any:
    face: Any = cv2.face  # pyright: ignore[reportAttributeAccessIssue]
    model = face.FisherFaceRecognizer_create() if lda else face.EigenFaceRecognizer_create(50)
    model.train(list(images), labels)
    return model


def opencv_splits(images: np.ndarray, labels: np.ndarray, splits: jf.Splits, lda: bool) -> float:
    hits = []
    for train, probe in zip(np.asarray(splits.train), np.asarray(splits.probe), strict=True):
        model = opencv_model(images[train], labels[train], lda)
        hits += [model.predict(images[row])[0] == labels[row] for row in probe]
    return float(np.mean(hits))
