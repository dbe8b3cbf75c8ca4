"""The standard ways to split a data set.

By default only the first of several identical images is used, so that no probe is a copy of a
training image.
"""

import functools
import hashlib
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxface.checks import Faults, checked, is_traced, require
from jaxface.core.classes import ABSENT, Classes, classes_of
from jaxface.faces import Faces, check_faces
from jaxface.memory import require_memory
from jaxface.splits import Splits

MAX_SPLITS = 100_000


def duplicates(faces: Faces) -> Bool[Array | np.ndarray, " images"]:
    """Whether each image is an exact copy of an earlier one."""

    def find(images: Any) -> np.ndarray:
        digests = [hashlib.sha1(image.tobytes()).digest() for image in np.asarray(images)]
        first = np.unique(np.array(digests), return_index=True)[1]
        return ~np.isin(np.arange(len(digests)), first)

    if not is_traced(faces.images):
        return find(faces.images)
    shape, images = jax.ShapeDtypeStruct((len(faces),), bool), jax.lax.stop_gradient(faces.images)
    return jax.pure_callback(find, shape, images, vmap_method="sequential")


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
    """
    labels = _usable_labels(faces, keep_duplicates, num_splits)
    require(num_train > 0, f"Cannot train on {num_train} images a person. Use at least 1.")
    most = min(faces.num_people * num_train, len(faces))
    sizes = (most, max(len(faces) - (0 if allow_fewer else most), 1))
    remedy = f"Lower --train (num_train) from {num_train}"
    if not is_traced(labels):
        people, counts = np.unique(labels[labels != ABSENT], return_counts=True)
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
        sizes = (int(np.minimum(counts, num_train).sum()), int((counts - num_train).clip(0).sum()))
    (train, probe), fewest = _per_class(key, labels, faces.num_people, num_train, num_splits, sizes)
    faults: Faults = {} if allow_fewer else {f"Too few images. {remedy}.": fewest < num_train}
    splits = Splits(train, None, probe, num_images=len(faces), num_people=faces.num_people)
    return checked(splits, faults if is_traced(labels) else {})


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _per_class(
    key: Array, labels: Array, people: int, num_train: int, count: int, sizes: tuple[int, int]
) -> tuple[tuple[Array, Array], Array]:
    classes = classes_of(labels, people)

    def split(draws: Array) -> tuple[Array, Array]:
        order, rank = _ranked(classes, draws)
        return _take(order, (rank >= 0) & (rank < num_train), sizes[0]), _take(
            order, rank >= num_train, sizes[1]
        )

    fewest = jnp.where(classes.counts > 0, classes.counts, jnp.inf).min()
    return jax.vmap(split)(jax.random.bits(key, (count, len(labels)))), fewest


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
    """
    labels = _usable_labels(faces, keep_duplicates, num_splits)
    others = faces.num_people - num_train_people
    require(gallery in ("random", "first"), 'gallery must be "random" or "first".')
    require(
        num_train_people >= 2 and others >= 2,
        f"Cannot train on {num_train_people} of {faces.num_people} people. Choose --train-people "
        "so that at least 2 train and 2 are left to recognise.",
    )
    sizes = (len(faces), others, len(faces))
    if not is_traced(labels):
        counts = np.sort(np.unique(labels[labels != ABSENT], return_counts=True)[1])[::-1]
        require(counts[0] > 1, "Everyone has one image, which leaves no probes. Add more images.")
        sizes = (int(counts[:num_train_people].sum()), others, int((counts[:others] - 1).sum()))
    roles = _by_people(key, labels, faces.num_people, num_train_people, num_splits, sizes, gallery)
    return Splits(*roles, num_images=len(faces), num_people=num_train_people)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5, 6))
def _by_people(
    key: Array, labels: Array, people: int, trained: int, count: int, sizes: tuple, gallery: str
) -> tuple[Array, ...]:
    classes = classes_of(labels, people)

    def split(draws: Array) -> tuple[Array, ...]:
        order, rank = _ranked(classes, draws[people:] * (gallery == "random"))
        lottery = jnp.lexsort((draws[:people], classes.counts == 0))
        trains = jnp.zeros(people, bool).at[lottery[:trained]].set(True)[classes.index[order]]
        roles = (trains & (rank >= 0), ~trains & (rank == 0), ~trains & (rank > 0))
        return tuple(_take(order, role, size) for role, size in zip(roles, sizes, strict=True))

    return jax.vmap(split)(jax.random.bits(key, (count, people + len(labels))))


def leave_one_out_splits(faces: Faces, *, keep_duplicates: bool = False) -> Splits:
    """One split for each image whose person has another: it is the probe, and the rest train."""
    require(
        not is_traced(faces), "The number of splits depends on the faces: call this outside jit."
    )
    labels = _usable_labels(faces, keep_duplicates, 1)
    used = np.flatnonzero(labels != ABSENT)
    _, person, counts = np.unique(labels[used], return_inverse=True, return_counts=True)
    probes = used[counts[person] > 1]
    require(probes.size, "Everyone has one image, which leaves no probes. Add more images.")
    require_memory(16 * probes.size * used.size, "Use random splits (--train).")
    train = [used[used != probe] for probe in probes]
    return Splits(train, None, probes[:, None], num_images=len(faces), num_people=faces.num_people)


def _usable_labels(faces: Faces, keep_duplicates: bool, num_splits: int) -> Any:
    check_faces(faces)
    require(0 < num_splits <= MAX_SPLITS, f"Ask for 1 to {MAX_SPLITS} splits, not {num_splits}.")
    if num_splits * len(faces) > 10**7:
        require_memory(48 * num_splits * len(faces), "Ask for fewer splits.")
    copies = False if keep_duplicates else duplicates(faces)
    return (jnp if is_traced((faces.labels, copies)) else np).where(copies, ABSENT, faces.labels)


def _ranked(classes: Classes, draws: Array) -> tuple[Int[Array, " images"], Int[Array, " images"]]:
    """The images by person, then by their draws; and each one's place among its person's."""
    order = jnp.lexsort((draws, classes.index))
    index = classes.index[order]
    starts = len(index) - jnp.cumsum(classes.counts[::-1].astype(int))[::-1]
    return order, jnp.where(index == ABSENT, ABSENT, jnp.arange(len(index)) - starts[index])


def _take(order: Array, chosen: Bool[Array, " images"], size: int) -> Int[Array, " size"]:
    places = jnp.where(chosen, jnp.cumsum(chosen) - 1, size)
    return jnp.full(size, ABSENT, jnp.int32).at[places].set(order.astype(jnp.int32), mode="drop")
