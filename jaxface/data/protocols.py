"""The standard ways to split a data set.

By default only the first of several identical images is used, so that no probe is a copy of a
training image. Drawing splits is bookkeeping, so it runs in NumPy and compiles nothing.
"""

from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces, check_faces
from jaxface.data.identity import duplicates, fingerprint
from jaxface.data.splits import Splits, padded_table
from jaxface.runtime.checks import array_module, is_traced, on_host, require
from jaxface.runtime.memory import require_memory

Rows = Int[np.ndarray, " images"]
Draw = Callable[[np.random.Generator, Rows, Rows], tuple[Rows, ...]]
MAX_SPLITS = 100_000
BYTES_AN_INDEX = 24  # while a table is drawn, padded and copied to the device
NO_PROBES = "Everyone has one image, which leaves no probes. Add more images."


def per_class_splits(
    key: PRNGKeyArray,
    faces: Faces,
    num_train: int = 5,
    num_splits: int = 10,
    *,
    allow_fewer: bool = False,
    keep_duplicates: bool = False,
) -> Splits:
    """`num_train` random images of each person are training set and gallery; the rest are probes.

    Args:
        allow_fewer: Train on all the images of a person who has too few, in place of an error.

    >>> jf.per_class_splits(jax.random.key(0), faces, num_train=3, num_splits=4).train.shape
    (4, 18)
    """
    labels = _usable_labels(faces, keep_duplicates)
    require(num_train > 0, f"Cannot train on {num_train} images a person. Use at least 1.")
    remedy = f"Lower --train (num_train) from {num_train}"

    def sizes(people: Rows, counts: Rows) -> tuple[int, ...]:
        require(
            allow_fewer or counts.min() >= num_train,
            f"Too few images: person {faces.name_of(people[counts.argmin()])!r} has {counts.min()} "
            f"distinct ones. {remedy}, or pass --allow-fewer (allow_fewer=True).",
        )
        require(
            counts.max() > num_train,
            f"Too few images: no one has more than {counts.max()} distinct ones, which leaves no "
            f"probes. {remedy}, or use --train-people.",
        )
        return np.minimum(counts, num_train).sum(), np.maximum(counts - num_train, 0).sum()

    def draw(random: np.random.Generator, rows: Rows, person: Rows) -> tuple[Rows, ...]:
        trains = ranks_within(person, random.random(len(rows))) < num_train
        return rows[trains], rows[~trains]

    most = min(faces.num_people * num_train, len(faces))
    exact = not allow_fewer and faces.num_people * num_train < len(faces)
    bounds = (most, len(faces) - most * exact)
    train, probe = _drawn(key, labels, num_splits, draw, sizes, bounds)
    return _splits_of(faces, (train, None, probe), faces.num_people, keep_duplicates)


def people_splits(
    key: PRNGKeyArray,
    faces: Faces,
    num_train_people: int,
    num_splits: int = 10,
    *,
    gallery: Literal["random", "first"] = "random",
    keep_duplicates: bool = False,
) -> Splits:
    """Train on some people. Of each other person, one image is the gallery and the rest are probes.

    Args:
        gallery: `"first"` takes each person's first image, such as FERET's frontal one.

    >>> jf.people_splits(jax.random.key(0), faces, num_train_people=2, num_splits=4).gallery.shape
    (4, 4)
    """
    labels, trained = _usable_labels(faces, keep_duplicates), num_train_people
    require(gallery in ("random", "first"), 'gallery must be "random" or "first".')

    def sizes(people: Rows, counts: Rows) -> tuple[int, ...]:
        require(
            2 <= trained <= len(people) - 2,
            f"Cannot train on {trained} of {len(people)} people. Choose --train-people so that at "
            "least 2 train and 2 are left to recognise.",
        )
        require(counts.max() > 1, NO_PROBES)
        largest, others = np.sort(counts)[::-1], len(people) - trained
        return largest[:trained].sum(), others, (largest[:others] - 1).sum()

    def draw(random: np.random.Generator, rows: Rows, person: Rows) -> tuple[Rows, ...]:
        trains = random.permutation(person.max() + 1)[person] < trained
        first = ranks_within(person, random.random(len(rows)) if gallery == "random" else rows) == 0
        return rows[trains], rows[~trains & first], rows[~trains & ~first]

    bounds = (len(faces), max(faces.num_people - trained, 1), len(faces))
    train, known, probe = _drawn(key, labels, num_splits, draw, sizes, bounds)
    return _splits_of(faces, (train, known, probe), trained, keep_duplicates)


def leave_one_out_splits(faces: Faces, *, keep_duplicates: bool = False) -> Splits:
    """One split for each image whose person has another: it is the probe, and the rest train."""
    require(not is_traced(faces), "The number of splits depends on the faces. Call it outside jit.")
    labels = _usable_labels(faces, keep_duplicates)
    used = np.flatnonzero(labels != ABSENT)
    _, person, counts = np.unique(labels[used], return_inverse=True, return_counts=True)
    probes = used[counts[person] > 1]
    require(probes.size, NO_PROBES)
    require_memory(BYTES_AN_INDEX * probes.size * used.size, "Use random splits (--train).")
    train = [used[used != probe] for probe in probes]
    return _splits_of(faces, (train, None, probes[:, None]), faces.num_people, keep_duplicates)


def _usable_labels(faces: Faces, keep_duplicates: bool) -> Any:
    check_faces(faces)
    xp = array_module(faces)
    labels = xp.asarray(faces.labels)
    return labels if keep_duplicates else xp.where(duplicates(faces), ABSENT, labels)


def _splits_of(faces: Faces, roles: tuple[Any, ...], people: int, keep_duplicates: bool) -> Splits:
    splits = Splits(
        *roles, num_images=len(faces), num_people=people, keep_duplicates=keep_duplicates
    )
    return splits.belonging_to(fingerprint(faces))


def _drawn(
    key: PRNGKeyArray,
    labels: Any,
    count: int,
    draw: Draw,
    sizes: Callable[[Rows, Rows], tuple[int, ...]],
    bounds: tuple[int, ...],
) -> list[Int[Any, "splits length"]]:
    """A table for each role. `sizes` checks the class counts and gives the tables' widths, for
    which `bounds` stand in while the labels are traced."""
    require(isinstance(key, jax.Array | np.ndarray), "Pass a key first: jax.random.key(0).")
    require(0 < count <= MAX_SPLITS, f"Ask for 1 to {MAX_SPLITS} splits, not {count}.")
    require_memory(BYTES_AN_INDEX * count * len(labels), "Ask for fewer splits.")

    def checked_sizes(labels: Rows) -> tuple[int, ...]:
        return sizes(*np.unique(labels[labels != ABSENT], return_counts=True))

    def tables(seed: np.ndarray, labels: Rows) -> list[np.ndarray]:
        checked_sizes(labels)
        random, rows = np.random.default_rng(seed), np.flatnonzero(labels != ABSENT)
        person = np.unique(labels[rows], return_inverse=True)[1]
        roles = zip(*(draw(random, rows, person) for _ in range(count)), strict=True)
        return [padded_table(role, width) for role, width in zip(roles, widths, strict=True)]

    widths = bounds if is_traced(labels) else checked_sizes(labels)
    shapes = [jax.ShapeDtypeStruct((count, int(width)), np.int32) for width in widths]
    return on_host(tables, shapes, jax.random.key_data(key), labels)


def ranks_within(person: Rows, draws: np.ndarray) -> Rows:
    """Each image's place among its person's images, in the order of the draws."""
    order = np.lexsort((draws, person))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(person[order], person[order])
    return ranks
