"""Verifying listed pairs of people that the method has never seen, as LFW asks."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxface import metrics
from jaxface.data.classes import padded
from jaxface.data.faces import Faces, check_faces
from jaxface.data.folds import pair_folds
from jaxface.data.pairs import Pairs
from jaxface.evaluation.unseen import Task, unseen_codes
from jaxface.matching.base import Codes, Matcher
from jaxface.matching.combined import Combined
from jaxface.pipeline.method import Method, checked_method
from jaxface.runtime.checks import is_staged, require
from jaxface.runtime.chunks import map_chunks
from jaxface.tuning.tune import Tuning

CHUNK_PAIRS = 256
MOST_CROSSED = 1024  # of a fold's images are all paired with each other; LFW's have under 850
CANDIDATES = 512  # thresholds that are tried
SMOOTHING = 0.25  # the width of a soft step, in units of the scores' SD over their count^(1/5)


@dataclasses.dataclass(frozen=True)
class PairReport:
    """What `evaluate_pairs` found. The rates pool all folds' scores.

    Attributes:
        scores: Each listed pair's score, from the fit that left its fold out.
        same: Whether it shows one person.
        fold: Its fold, counted from 0.
        thresholds: The least score that each fold accepts.
        crossed: The scores of every two images of a fold, listed as a pair or not, and whether
            they show one person. It is `None` if the labels disagree with the listed verdicts.
    """

    scores: Float[np.ndarray, " pairs"]
    same: Bool[np.ndarray, " pairs"]
    fold: Int[np.ndarray, " pairs"]
    thresholds: Float[np.ndarray, " folds"]
    crossed: tuple[Float[np.ndarray, " crossed"], Bool[np.ndarray, " crossed"]] | None

    @property
    def accuracy(self) -> Float[np.ndarray, " folds"]:
        """The share of each fold's pairs that its threshold judges rightly."""
        right = (self.scores >= self.thresholds[self.fold]) == self.same
        return np.bincount(self.fold, right) / np.bincount(self.fold)

    @property
    def roc(self) -> metrics.Roc:
        return metrics.roc(self.scores, self.same)

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        false_accepts, true_accepts, _ = map(np.asarray, self.roc)
        return float(np.trapezoid(true_accepts, false_accepts))

    @property
    def equal_error_rate(self) -> float:
        return float(metrics.equal_error_rate(self.scores, self.same))

    def true_accept_rate(self, false_accept_rate: float = 0.01, *, crossed: bool = False) -> float:
        """Among the listed pairs, or the `crossed` ones, which are enough to measure low rates."""
        require(
            not crossed or self.crossed is not None,
            "Crossing the images needs to know who is who. Label them as the verdicts do.",
        )
        scores, same = (crossed and self.crossed) or (self.scores, self.same)
        return float(metrics.true_accept_rate(scores, same, false_accept_rate))


def evaluate_pairs(
    method: Method,
    faces: Faces,
    pairs: Pairs,
    *,
    restricted: bool = False,
    tune: bool | Tuning = False,
    train_images: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> PairReport:
    """Judge each fold of pairs by a fit and a threshold that saw none of its people.

    The people of a ninth of the other pairs set the threshold, and everyone else is trained on. A
    list with no folds is divided into up to ten.

    Args:
        restricted: Train on the listed pairs and their verdicts alone, and not on who is who.
        tune: Tune the weights on each fold's training images.
        train_images: Train on at most this many images, for a method that is slow with more.
        progress: Called with the number of folds done, and their total.

    >>> first = np.r_[0:30:5, 0:30:5]
    >>> pairs = jf.Pairs(first, np.r_[1:30:5, 5, 0, 15, 10, 25, 20], np.arange(12) < 6, first // 10)
    >>> jf.evaluate_pairs(jf.methods.eigenfaces(), faces, pairs).accuracy.shape
    (3,)
    """
    method = checked_method(method)
    check_faces(faces)
    require(isinstance(pairs, Pairs), "Pass the pairs as jf.Pairs, or read them by jf.load_pairs.")
    require(not is_staged((method, faces)), "Evaluate pairs outside jit, or use jf.score_pairs.")
    labels, ends = np.asarray(faces.labels), np.stack([pairs.first, pairs.second], 1)
    require(
        ends.max() < len(faces),
        f"A pair names image {ends.max()} of {len(faces)}. Pass the faces that the list is for.",
    )
    folds = pair_folds(labels, pairs, restricted)
    judged = [np.concatenate([fold.test, fold.validation]) for fold in folds]
    tasks = [
        Task(fold.training, fold.labels, np.unique(ends[own])).limited(train_images)
        for fold, own in zip(folds, judged, strict=True)
    ]
    tested = [np.unique(ends[fold.test]) for fold in folds]
    tested = [own[:: -(-len(own) // MOST_CROSSED)] for own in tested]
    scores, numbers = np.zeros(len(pairs)), np.zeros(len(pairs), int)
    thresholds, crossed = [], []
    for number, (matcher, codes) in enumerate(unseen_codes(method, faces, tasks, tune)):
        fold, unseen, images = folds[number], tasks[number].unseen, tested[number]
        listed = padded(np.searchsorted(unseen, ends[judged[number]].T), max(map(len, judged)))
        among = padded(np.searchsorted(unseen, images), max(map(len, tested)))
        found, table = jax.device_get(_scores(matcher, codes, listed, among))
        test, validation = np.split(found[: len(judged[number])], [len(fold.test)])
        scores[fold.test], numbers[fold.test] = test, number
        thresholds.append(best_threshold(validation, pairs.same[fold.validation]))
        rows, columns = np.triu_indices(len(images), 1)
        crossed.append((table[rows, columns], labels[images[rows]] == labels[images[columns]]))
        if progress:
            progress(number + 1, len(folds))
    agrees = ((labels[pairs.first] == labels[pairs.second]) == pairs.same).all()
    every, same = map(np.concatenate, zip(*crossed, strict=True))
    return PairReport(
        scores, pairs.same, numbers, np.array(thresholds), (every, same) if agrees else None
    )


@jax.jit
def _scores(
    matcher: Matcher, codes: Codes, listed: Int[Array, "2 pairs"], among: Int[Array, " images"]
) -> tuple[Float[Array, " pairs"], Float[Array, "images images"]]:
    paired = map_chunks(lambda ends: matcher.paired_scores(*codes[ends.T]), listed.T, CHUNK_PAIRS)
    chosen = codes[among]
    if not isinstance(matcher, Combined):
        return paired, matcher.scores(chosen, chosen)
    # This matcher scales a probe's scores by the rest of the gallery, so it gets galleries of one.
    columns = jax.vmap(lambda code: matcher.scores(chosen, code[None])[:, 0])
    return paired, map_chunks(columns, chosen, CHUNK_PAIRS)


def best_threshold(scores: Float[np.ndarray, " pairs"], same: Bool[np.ndarray, " pairs"]) -> float:
    """The threshold with the fewest errors. Errors are counted softly, as the plain count has many
    minima that are only luck."""
    width = SMOOTHING * scores.std() * len(scores) ** -0.2 + np.finfo(np.float32).tiny
    candidates = np.linspace(scores.min(), scores.max(), CANDIDATES)
    signs = np.where(same, 1, -1)
    margins = [np.tanh(signs * (scores - own) / (2 * width)).sum() for own in candidates]
    return float(candidates[np.argmax(margins)])
