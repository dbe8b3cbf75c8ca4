"""Open-set identification in a large gallery, in the manner of BLUFR (Liao et al. 2014)."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxface.data.faces import Faces, check_faces
from jaxface.data.identity import duplicates
from jaxface.evaluation.unseen import Task, unseen_codes
from jaxface.matching.base import Codes, Matcher
from jaxface.pipeline.method import Method, checked_method
from jaxface.recognition.assess import Assessment
from jaxface.runtime.checks import is_staged, require
from jaxface.tuning.tune import Tuning

TRAINING_SHARE = 1500 / 4749  # of the people outside the gallery, as BLUFR has it on LFW
LEAST_OTHERS = 5  # two to train on, and three strangers


@dataclasses.dataclass(frozen=True)
class OpenSetReport:
    """What `evaluate_open_set` found: each trial's scores of its probes against its gallery."""

    trials: tuple[Assessment, ...]

    @property
    def accuracy(self) -> Float[np.ndarray, " trials"]:
        """The share of the gallery people's probes that are ranked first."""
        return np.array([trial.accuracy for trial in self.trials], float)

    def identification_rate(self, false_accept_rate: float = 0.01) -> Float[np.ndarray, " trials"]:
        """The share that are also accepted, where `false_accept_rate` of the strangers are."""
        rates = [trial.open_set_identification_rate(false_accept_rate) for trial in self.trials]
        return np.array(rates, float)


def evaluate_open_set(
    method: Method,
    faces: Faces,
    *,
    gallery: int = 1000,
    trials: int = 10,
    seed: int = 0,
    tune: bool | Tuning = False,
    train_images: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> OpenSetReport:
    """Enrol `gallery` random people from one image each, and probe with them and with strangers.

    Each trial trains on about a third of the other people, and the rest are its strangers. Exact
    copies of an image are left out. The last three arguments are those of `evaluate_pairs`.

    >>> many = jf.synthetic_faces(9, 3, size=(20, 18))
    >>> jf.evaluate_open_set(jf.methods.eigenfaces(), many, gallery=3, trials=2).accuracy.shape
    (2,)
    """
    method = checked_method(method)
    check_faces(faces)
    require(not is_staged((method, faces)), "Evaluate an open set outside jit and vmap.")
    require(trials > 0 and seed >= 0, "Ask for one trial or more, with a seed from zero up.")
    labels, usable = np.asarray(faces.labels), np.flatnonzero(~duplicates(faces))
    people, counts = np.unique(labels[usable], return_counts=True)
    most = min((counts > 1).sum(), len(people) - LEAST_OTHERS)
    require(
        0 < gallery <= most,
        f"These faces allow a gallery of 1 to {max(most, 0)} people, not {gallery}: each needs two "
        f"images, and {LEAST_OTHERS} others must remain. Choose a smaller one, or add people.",
    )
    random = np.random.default_rng(seed)

    def draw() -> Task:
        """Its unseen images are the gallery and then the probes."""
        enrolled = random.choice(people[counts > 1], gallery, replace=False)
        others = random.permutation(np.setdiff1d(people, enrolled))
        images = random.permutation(usable)
        trains = np.isin(labels[images], others[: round(TRAINING_SHARE * len(others))])
        firsts = images[np.unique(labels[images], return_index=True)[1]]
        firsts = firsts[np.isin(people, enrolled)]
        unseen = np.concatenate([firsts, np.setdiff1d(images[~trains], firsts)])
        return Task(images[trains], labels[images[trains]], unseen).limited(train_images)

    tasks, found = [draw() for _ in range(trials)], []
    for task, (matcher, codes) in zip(tasks, unseen_codes(method, faces, tasks, tune), strict=True):
        owners = labels[task.unseen]
        table = np.asarray(_scores(matcher, codes, np.arange(gallery)))[gallery : len(owners)]
        found.append(Assessment(jax.device_put(table), owners[gallery:], owners[:gallery]))
        if progress:
            progress(len(found), trials)
    return OpenSetReport(tuple(found))


@jax.jit
def _scores(
    matcher: Matcher, codes: Codes, gallery: Int[Array, " people"]
) -> Float[Array, "rows people"]:
    return matcher.scores(codes, codes[gallery])
