"""A person is their name. Labels are only the numbers that arrays hold in place of names."""

import unicodedata
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxface.data.classes import ABSENT
from jaxface.runtime.checks import is_traced, require

Name = str | int
MAX_LABEL = np.iinfo(np.int32).max
MISSING = "Some labels are missing or fractional. Give each image a name or a whole number."
_names_by_array: dict[int, Mapping[int, Name] | Sequence[Name]] = {}


def clean_name(name: Any) -> Name:
    """One spelling for a name: no spaces around it, composed accents, and whole numbers as such."""
    name = name.item() if isinstance(name, np.generic | np.ndarray) else name
    name = name.decode() if isinstance(name, bytes) else name
    if isinstance(name, str):
        require(name.strip(), MISSING)
        return unicodedata.normalize("NFC", name.strip())
    require(isinstance(name, int) or (isinstance(name, float) and name.is_integer()), MISSING)
    return int(name)


def name_key(name: Any) -> str:
    """What decides whether two names are one person: 7 and "7" are."""
    return str(clean_name(name))


def numbered(
    labels: Any, names: Sequence[Name] | None
) -> tuple[Int[np.ndarray, " images"], tuple[Name, ...] | None]:
    """Labels that fit an array, and the name of each unless they are their own names."""
    numbers = np.asarray(labels)
    if names is None and isinstance(known := _names_by_array.get(id(labels)), tuple):
        names = known  # these are another set's labels, so they mean the same people
    if numbers.dtype.kind in "fb":
        require(np.isfinite(numbers).all() and (numbers % 1 == 0).all(), MISSING)
    if numbers.dtype.kind in "iufb" and numbers.min() >= 0 and numbers.max() <= MAX_LABEL:
        numbers = numbers.astype(np.int32)
        if names is None:
            return numbers, None
        require(
            numbers.max() < len(names),
            f"Label {numbers.max()} has no name. Pass a name for every label from 0 up.",
        )
        # Labels that share a name are one person.
        names, first = tuple(map(clean_name, names)), {}
        merged = [first.setdefault(str(name), label) for label, name in enumerate(names)]
        return np.array(merged, np.int32)[numbers], names
    from natsort import natsorted

    require(names is None, "Names go with labels from 0 up. Pass the names as the labels instead.")
    # As objects, since NumPy would turn a NaN among strings into "nan".
    given = [clean_name(name) for name in np.asarray(labels, object)]
    distinct = tuple(natsorted({str(name): name for name in given}.values()))
    number_of = {str(name): number for number, name in enumerate(distinct)}
    return np.array([number_of[str(name)] for name in given], np.int32), distinct


def remember_names(labels: Any, names: Mapping[int, Name] | Sequence[Name] | None) -> None:
    """Note whose labels an array holds, for as long as it lives.

    Each load numbers its people afresh. This lets a function that is handed `faces.labels` and
    `model.people`, which are plain arrays, still compare them by name.
    """
    if not is_traced(labels) and id(labels) not in _names_by_array:
        _names_by_array[id(labels)] = names or {}
        weakref.finalize(labels, _names_by_array.pop, id(labels), None)


def remembered_names(labels: Any) -> list[Name | None] | None:
    """The name of each label of `faces.labels` or `model.people`; `None` for any other array."""
    if (names := _names_by_array.get(id(labels))) is None:
        return None
    table = {ABSENT: None} | dict(names if isinstance(names, Mapping) else enumerate(names))
    return [table.get(label, label) for label in np.asarray(labels).tolist()]


def comparable(labels: Any, people: Any) -> tuple[Any, Any]:
    """Two arrays of labels or names, renumbered so that equal numbers mean equal names."""
    if is_traced((labels, people)):
        return labels, people
    found = [remembered_names(own) for own in (labels, people)]
    spelt = [np.asarray(own).dtype.kind in "OSU" for own in (labels, people)]
    if not any(spelt) and None in found:
        return labels, people
    numbers: dict[str, int] = {}

    def number(name: Any) -> int:
        return ABSENT if name is None else numbers.setdefault(name_key(name), len(numbers))

    first, second = (
        np.array([number(name) for name in names or np.asarray(own, object)], np.int32)
        for names, own in zip(found, (labels, people), strict=True)
    )
    return first, second
