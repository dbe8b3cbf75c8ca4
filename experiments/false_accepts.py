"""Measure how many strangers and known people `identify` and `verify` accept.

python experiments/false_accepts.py path/to/orl --fitted 4 --fitted 30
python experiments/false_accepts.py path/to/orl --fitted 8 --enrolled 5 --other YaleB_32x32.mat
"""

import dataclasses
import itertools
import warnings

import cyclopts
import jax
import numpy as np

import jaxface as jf
from jaxface.runtime.terminal import table

LEAST_STRANGERS, MOST_EACH = 5, 20  # people who are kept out, and images of a person that are used
HEADER = ["Method", "Fitted", "Enrolled", "Strangers named", "Worst model", "Models over 10x"]
HEADER += ["Known named", "False claims passed", "True claims passed", "Models warned"]


def main(
    data: str,
    *,
    other: str | None = None,
    method: list[str] | None = None,
    fitted: list[int] | None = None,
    enrolled: list[int] | None = None,
    images: int = 5,
    rate: float = 0.01,
    runs: int = 20,
    seed: int = 3000,
) -> None:
    """Fit to some people and enrol others. The rest of the newest people's set are strangers.

    Args:
        other: Enrol people from this set, resized to match, in place of people from `data`.
        fitted: Numbers of people to fit to.
        enrolled: Numbers of people to enrol. Known probes and claims are then of these people.
        images: How many images of each person are fitted or enrolled.
    """
    home, away = thinned(jf.load_faces(data)), None
    if other:
        height, width = home.images.shape[1:]
        away = thinned(jf.load_faces(other, size=(height, width)))
        away = jf.join(away, prefixes=["new/"])
    rows = []
    for name, count in itertools.product(method or ["fused-nlda"], fitted or [4, 8, 15, 30]):
        study = Study(jf.methods.by_name(name), home, away, images, rate)
        for added, found in study.run(count, enrolled or [0], range(seed, seed + runs)).items():
            rows.append([name, count, added, *summary(found, rate)])
    print(table(HEADER, rows))


def thinned(faces: jf.Faces) -> jf.Faces:
    people = people_of(faces, np.random.default_rng(0))
    return faces[np.concatenate([own[:MOST_EACH] for own in people])]


def people_of(faces: jf.Faces, random: np.random.Generator) -> list[np.ndarray]:
    """Each person's rows, all in a random order."""
    labels = np.asarray(faces.labels)
    order = random.permutation(np.unique(labels))
    return [random.permutation(np.flatnonzero(labels == own)) for own in order]


def summary(found: list[list[float]], rate: float) -> list[str | int]:
    strangers, *others, warned = np.transpose(found)
    means = [f"{own.mean():.1%}" for own in (strangers, *others)]
    over = int((strangers > 10 * rate).sum())
    return [means[0], f"{strangers.max():.1%}", over, *means[1:], int(warned.sum())]


@dataclasses.dataclass
class Study:
    method: jf.Method
    home: jf.Faces
    away: jf.Faces | None
    images: int
    rate: float

    def run(self, fitted: int, enrolled: list[int], seeds: range) -> dict[int, list[list[float]]]:
        """Each model's rates, for each number enrolled that leaves enough strangers."""
        found = {}
        for random in map(np.random.default_rng, seeds):
            people = people_of(self.home, random)
            if len(people) < fitted + LEAST_STRANGERS:
                break
            with warnings.catch_warnings(record=True, action="always") as of_fit:
                model = jf.fit(self.method, self.home[self.shown(people[:fitted])])
            for count in enrolled:
                faces, known, pool = self.home, people[:fitted], people[fitted:]
                if count and self.away is not None:
                    faces, pool = self.away, people_of(self.away, random)
                if len(pool) < count + LEAST_STRANGERS:
                    continue
                with warnings.catch_warnings(record=True, action="always") as of_enrolment:
                    known = pool[:count] or known
                    grown = jf.enroll(model, faces[self.shown(known)]) if count else model
                genuine = faces[np.concatenate([own[self.images :] for own in known])]
                rates = self.rates(grown, genuine, faces[np.concatenate(pool[count:])], random)
                found.setdefault(count, []).append([*rates, bool(of_fit or of_enrolment)])
        return found

    def shown(self, people: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([own[: self.images] for own in people])

    def rates(
        self, model: jf.Model, known: jf.Faces, strangers: jf.Faces, random: np.random.Generator
    ) -> list[float]:
        names, rate = known.image_names(), self.rate
        claims = random.choice(np.array(names, object), len(strangers))
        outcomes = [
            np.asarray(jf.identify(model, strangers, false_accept_rate=rate).labels) != jf.UNKNOWN,
            np.asarray(jf.identify(model, known, false_accept_rate=rate).labels)
            == model.labels_of(names),
            jf.verify(model, strangers, claims, false_accept_rate=rate).accepted,
            jf.verify(model, known, names, false_accept_rate=rate).accepted,
        ]
        return [own.mean() for own in jax.device_get(outcomes)]


if __name__ == "__main__":
    cyclopts.run(main)
