"""Pairs of images, each of which shows one person or two."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Int

from jaxface.runtime.checks import require


class Pairs(eqx.Module):
    """A list of pairs, as indices into a set of faces. The arrays stay on the host.

    Args:
        first: One image of each pair.
        second: The other.
        same: Whether they show one person.
        fold: The fold of each pair, counted from 0; by default all are in one.

    >>> pairs = jf.Pairs([0, 0, 7], [1, 5, 8], [True, False, True], fold=[0, 0, 1])
    >>> len(pairs), pairs.num_folds, pairs[pairs.fold == 0].second.tolist()
    (3, 2, [1, 5])
    """

    first: Int[np.ndarray, " pairs"]
    second: Int[np.ndarray, " pairs"]
    same: Bool[np.ndarray, " pairs"]
    fold: Int[np.ndarray, " pairs"]

    def __init__(self, first: Any, second: Any, same: Any, fold: Any = None):
        fold = np.zeros(np.shape(first), int) if fold is None else fold
        first, second, same, fold = columns = list(map(np.asarray, (first, second, same, fold)))
        require(
            first.size and all(column.shape == (first.size,) for column in columns),
            f"The pairs have shapes {[column.shape for column in columns]}. Pass one or more "
            "pairs, as vectors of one length.",
        )
        require(
            all(own.dtype.kind in "iu" and own.min() >= 0 for own in (first, second, fold)),
            "Pairs hold indices of images and folds. Pass whole numbers from 0 up.",
        )
        require(np.isin(same, (0, 1)).all(), "same must be True or False for each pair.")
        self.first, self.second = first.astype(np.int32), second.astype(np.int32)
        self.same, self.fold = same.astype(bool), fold.astype(np.int32)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> "Pairs":
        """The pairs at some indices, mask or slice."""
        columns = (self.first, self.second, self.same, self.fold)
        return Pairs(*(np.atleast_1d(column[rows]) for column in columns))

    @property
    def num_folds(self) -> int:
        return len(np.unique(self.fold))
