"""The accuracy tables of docs/fused-nlda.md, for any method, before and after tuning.

python experiments/accuracy.py path/to/sets --cropped-yale path/to/CroppedYale

The folder holds orl/, umist_28x23.mat, YaleB_32x32.mat and umist_112x92_380.mat.
"""

import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import cyclopts
import jax
import numpy as np
from PIL import Image
from scipy import ndimage

import jaxface as jf
from jaxface.io.load import load_collection
from jaxface.runtime.terminal import note, table

ORL, UMIST, YALE, PROFILES = "orl", "umist_28x23.mat", "YaleB_32x32.mat", "umist_112x92_380.mat"
# The set, how many of its first people (None for all), and the training images a person.
FITTED = [
    *((ORL, None, count) for count in (1, 2, 3, 5)),
    *((UMIST, None, 6), (YALE, None, 5), (YALE, None, 15)),
    *((ORL, 15, 2), (UMIST, 15, 2), (YALE, 15, 2), (PROFILES, None, 3)),
]
UNSEEN = {ORL: (8, 20), UMIST: (4, 10), YALE: (7, 19), PROFILES: (4, 10)}  # training people
SHIFT, TURN, ZOOM = 6, np.radians(10), 0.12
FRONTAL = "A+000E+00"
# Pictures that come with scikit-image. The defaults were chosen with others.
OCCLUDERS = ("gravel", "moon", "page", "clock", "immunohistochemistry", "retina", "text", "cell")

Job = tuple[str, jf.Faces, jf.Splits, Any]  # a row's name, and its faces, splits and altered probes
Group = Literal["fitted", "unseen", "moved", "covered"]


def main(
    folder: Path,
    *,
    cropped_yale: Path | None = None,
    only: tuple[Group, ...] = ("fitted", "unseen", "moved", "covered"),
    method: str = "fused-nlda",
    tune: bool = True,
    splits: int = 20,
    seed: int = 0,
) -> None:
    """Print a row for each job: the mean and the standard deviation over splits, in percent."""
    warnings.filterwarnings("ignore", "The starting weights stay")
    load = functools.cache(lambda name: jf.load_faces(folder / name))
    key, rng, rows = jax.random.key(seed), np.random.default_rng(seed), []

    def fitted() -> Iterator[Job]:
        for name, people, count in FITTED:
            faces = load(name)
            faces = faces[faces.labels <= np.unique(faces.labels)[:people][-1]]
            drawn = jf.per_class_splits(key, faces, count, splits)
            yield f"{name}, {faces.num_people} people, {count} each", faces, drawn, None

    def unseen() -> Iterator[Job]:
        for name, counts in UNSEEN.items():
            for count in counts:
                drawn = jf.people_splits(key, load(name), count, splits)
                yield f"{name}, {count} training people", load(name), drawn, None

    def moved() -> Iterator[Job]:
        faces = load(ORL)
        probes = np.stack([badly_cropped(image, rng) for image in np.asarray(faces.images)])
        yield "orl, 3 each, moved", faces, jf.per_class_splits(key, faces, 3, splits), probes

    def covered() -> Iterator[Job]:
        if cropped_yale is None:
            return
        found = load_collection(cropped_yale, size=(96, 84))
        faces, frontal = found.faces, np.array([FRONTAL in name for name in found.files])
        split = jf.Splits([np.flatnonzero(frontal)], probe=[np.flatnonzero(~frontal)])
        for share in (0, 0.4, 0.6):
            probes = behind_pictures(key, faces, share) if share else None
            yield f"Cropped Yale B, {share:.0%} covered", faces, split, probes

    groups = {"fitted": fitted, "unseen": unseen, "moved": moved, "covered": covered}
    for name, faces, drawn, probes in (job for group in only for job in groups[group]()):
        run = functools.partial(jf.evaluate, jf.methods.by_name(method), faces, drawn)
        reports = [
            run(tune=own, curve_points=1, probes=probes) for own in (False, True)[: 1 + tune]
        ]
        rows.append([name, *(cell(100 * np.asarray(report.accuracy)) for report in reports)])
        note(rows[-1])
    print(table(["Job", "Starting weights", "Tuned"][: 2 + tune], rows))


def cell(percent: np.ndarray) -> str:
    return f"{percent.mean():.2f}" + (f" ± {percent.std(ddof=1):.2f}" if len(percent) > 1 else "")


def badly_cropped(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shift along both axes, turn and zoom, each by the full amount in a random sense."""
    down, across, turn, zoom = rng.choice([-1, 1], 4) * [SHIFT, SHIFT, TURN, ZOOM]
    matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) / (1 + zoom)
    centre = (np.array(image.shape) - 1) / 2
    offset = centre - matrix @ (centre + np.array([down, across]))
    return ndimage.affine_transform(image, matrix, offset, order=1, mode="nearest")


def behind_pictures(key: jax.Array, faces: jf.Faces, share: float) -> np.ndarray:
    """Cover each image with one of the `OCCLUDERS`, taken in turn."""
    from skimage import data

    covered = np.zeros(faces.images.shape, np.float32)
    for number, name in enumerate(OCCLUDERS):
        picture = np.asarray(Image.fromarray(getattr(data, name)()).convert("L").resize((96, 96)))
        own, own_key = slice(number, None, len(OCCLUDERS)), jax.random.fold_in(key, number)
        covered[own] = jf.degrade.occlusion(own_key, faces.images[own], share, occluder=picture)
    return covered


if __name__ == "__main__":
    cyclopts.run(main)
