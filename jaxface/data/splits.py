"""Which images train, which form the gallery, and which are probes."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces
from jaxface.data.identity import Fingerprint, fingerprint, first_copies
from jaxface.runtime.checks import InputError, array_module, checked, is_traced, on_host, require

ROLES = ("train", "gallery", "probe")
FLAWS = (
    "A split names an image that these faces do not have. Make the splits from these faces.",
    "A split has no probes. Leave some images out of training.",
    "A probe is also a training or gallery image of its split. Keep the lists apart.",
    "A probe's person is not in the gallery, so it cannot be right. Add them to the gallery, or "
    "use jf.identify for strangers.",
    "A probe is an exact copy of a training or gallery image. Leave copies out (jf.duplicates "
    "finds them), or ask for them with keep_duplicates=True (--keep-duplicates).",
)


class Splits(eqx.Module):
    """Image indices for each split, a split a row. Rows of unequal length end in -1.

    Args:
        train: The images that are fitted to: one list of indices, or a list for each split.
        gallery: The images that probes are matched against; `None` for the training images.
        probe: The test images.
        num_images: The size of the data set that the indices are for, if known.
        num_people: An upper bound on the people in one training set, if known. It saves work.
        keep_duplicates: Allow a probe that is an exact copy of a training or gallery image.

    A boolean mask over the images may stand for any list of indices.

    >>> jf.Splits(train=[0, 1, 5, 6], probe=[2, 7]).gallery.tolist()
    [[0, 1, 5, 6]]
    """

    train: Int[Array, "*splits training"]
    gallery: Int[Array, "*splits gallery"]
    probe: Int[Array, "*splits probes"]
    num_images: int | None = eqx.field(static=True)
    num_people: int | None = eqx.field(static=True)
    keep_duplicates: bool = eqx.field(static=True)

    def __init__(
        self,
        train: Any,
        gallery: Any = None,
        probe: Any = None,
        *,
        num_images: int | None = None,
        num_people: int | None = None,
        keep_duplicates: bool = False,
    ):
        require(probe is not None, "Splits need probes. Use Splits(train, probe=...).")
        self.train, self.probe = _padded(train, "train"), _padded(probe, "probe")
        self.gallery = self.train if gallery is None else _padded(gallery, "gallery")
        require(
            len(self.train) == len(self.gallery) == len(self.probe),
            "train, gallery and probe differ in their number of splits. Give each a list a split.",
        )
        self.num_images, self.num_people = num_images, num_people
        self.keep_duplicates = keep_duplicates

    def __len__(self) -> int:
        return len(self.train) if self.train.ndim == 2 else 1

    def __getitem__(self, index: Any) -> "Splits":
        """Some of the splits. An integer gives one split as plain lists, with no padding."""
        if is_traced((self, index)):
            return jax.tree.map(lambda rows: jnp.asarray(rows)[index], self)
        chosen = jax.tree.map(lambda rows: np.asarray(rows)[index], self)
        if chosen.train.ndim == 1:
            chosen = jax.tree.map(lambda rows: rows[rows != ABSENT], chosen)
        return jax.device_put(chosen).belonging_to(self.fingerprint)

    @property
    def fingerprint(self) -> Fingerprint | None:
        """The data set that the indices are for, if known."""
        return vars(self).get("_fingerprint")

    def belonging_to(self, data: Fingerprint | None) -> "Splits":
        """These splits, tied to a data set."""
        tied = jax.tree.map(lambda rows: rows, self)
        # Outside the pytree, so that new data does not compile a user's `jit` again.
        vars(tied)["_fingerprint"] = data
        return tied

    def checked_against(self, faces: Faces) -> "Splits":
        """These splits as tables, unless something would make an accuracy meaningless."""
        require(
            self.num_images in (None, len(faces)),
            f"The splits are for {self.num_images} images, but there are {len(faces)}. "
            "Make the splits from these faces.",
        )
        if self.fingerprint and (data := fingerprint(faces)):
            require(
                not data.is_reordering_of(self.fingerprint),
                "The splits were made for other images, or for these in another order. Load the "
                "data as it was then, or make the splits from these faces.",
            )
        tables = jax.tree.map(lambda rows: array_module(rows).atleast_2d(rows), self)
        copies = np.arange(len(faces)) if self.keep_duplicates else first_copies(faces)
        shapes = [jax.ShapeDtypeStruct((), bool)] * len(FLAWS)
        flags = on_host(_flaws, shapes, faces.labels, copies, *jax.tree.leaves(tables))
        return checked(tables, dict(zip(FLAWS, flags, strict=True)))


def _flaws(labels: np.ndarray, copies: np.ndarray, *tables: np.ndarray) -> list[np.bool]:
    found = np.zeros(len(FLAWS), bool)
    found[0] = any(table.min() < ABSENT or table.max() >= len(labels) for table in tables)
    for split in () if found[0] else zip(*tables, strict=True):
        train, gallery, probe = (rows[rows != ABSENT] for rows in split)
        seen = np.concatenate([train, gallery])
        found[1] |= not probe.size
        found[2] |= np.isin(probe, seen).any()
        found[3] |= not np.isin(labels[probe], labels[gallery]).all()
        found[4] |= np.isin(copies[probe], copies[seen]).any()
    return list(found)


def padded_table(rows: Sequence[np.ndarray], width: int) -> Int[np.ndarray, "splits width"]:
    table = np.full((len(rows), width), ABSENT, np.int32)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table


def _padded(lists: Any, role: str) -> Int[Array, "splits length"]:
    if is_traced(lists):
        table = jnp.atleast_2d(jnp.asarray(lists))
        if table.dtype != bool:
            return table
        return jax.vmap(lambda mask: jnp.flatnonzero(mask, size=len(mask), fill_value=ABSENT))(
            table
        )
    try:
        rows = np.asarray(lists) if isinstance(lists, jax.Array) else lists
        rows = [np.asarray(row) for row in (rows if np.ndim(rows[0]) else [rows])]
        rows = [np.flatnonzero(row) if row.dtype == bool else row for row in rows]
        valid = all(row.ndim == 1 and row.dtype.kind in "iu" and row.size for row in rows)
    except (TypeError, IndexError, KeyError, ValueError):
        rows, valid = [], False
    if not valid:
        raise InputError(f"{role} must be a non-empty list of image indices for each split.")
    in_range = all(row.min() >= ABSENT and row.max() < 2**31 for row in rows)
    require(in_range, f"An index in {role} is out of range. Images count from 0.")
    return jax.device_put(padded_table(rows, max(map(len, rows))))
