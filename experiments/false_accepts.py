"""Measure the false-accept rate that `identify` and `verify` deliver, beside the one asked for.

python experiments/false_accepts.py path/to/orl
"""

import cyclopts
import numpy as np

import jaxface as jf
from jaxface.runtime.terminal import table

RATES = (0.01, 0.05, 0.1)


def main(
    data: str,
    *,
    method: list[str] | None = None,
    strangers: int = 10,
    enrolled: int = 0,
    runs: int = 20,
) -> None:
    """Fit to five images a person, with some people kept out as strangers.

    Args:
        enrolled: How many of the others are enrolled after fitting, in place of being trained on.
    """
    faces, rows = jf.load_faces(data), []
    for name in method or ["fused-nlda", "glu-lda", "fisherfaces"]:
        found = np.mean([trial(name, faces, strangers, enrolled, seed) for seed in range(runs)], 0)
        rows += [
            [name, f"{rate:.0%}", *(f"{v:.1%}" for v in own)]
            for rate, own in zip(RATES, found, strict=True)
        ]
    tasks = [
        f"{verb}: {kind} accepts" for verb in ("identify", "verify") for kind in ("false", "true")
    ]
    print(table(["Method", "Asked", *tasks], rows))


def trial(
    name: str, faces: jf.Faces, strangers: int, enrolled: int, seed: int
) -> list[list[float]]:
    random, labels = np.random.default_rng(seed), np.asarray(faces.labels)
    people = random.permutation(np.unique(labels))
    chosen = np.concatenate([random.permutation(np.flatnonzero(labels == p))[:5] for p in people])
    model = jf.fit(jf.methods.by_name(name), faces[chosen[5 * (strangers + enrolled) :]])
    if enrolled:
        model = jf.enroll(model, faces[chosen[5 * strangers : 5 * (strangers + enrolled)]])
    outside = np.isin(labels, people[:strangers])
    others, known = faces[outside], faces[~outside & ~np.isin(np.arange(len(faces)), chosen)]
    claims = random.choice(model.people, len(others))
    return [
        [
            np.mean(jf.identify(model, others, false_accept_rate=rate).labels != jf.UNKNOWN),
            np.mean(jf.identify(model, known, false_accept_rate=rate).labels == known.labels),
            np.mean(jf.verify(model, others, claims, false_accept_rate=rate).accepted),
            np.mean(jf.verify(model, known, known.labels, false_accept_rate=rate).accepted),
        ]
        for rate in RATES
    ]


if __name__ == "__main__":
    cyclopts.run(main)
