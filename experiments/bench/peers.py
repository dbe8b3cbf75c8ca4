"""The nearest jobs in OpenCV and scikit-learn, written as a careful user would."""

import warnings
from typing import Any

import cv2
import numpy as np
from scipy.fft import next_fast_len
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
