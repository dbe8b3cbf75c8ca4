"""Dividing a list of pairs so that nothing fitted for a fold sees that fold's people."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxface.data.pairs import Pairs
from jaxface.runtime.checks import require

Labels = Int[np.ndarray, " images"]
GROUPS = 5  # of people; each two of them make a fold, which gives ten folds, as LFW has
THRESHOLD_PARTS = 9  # one part of the pairs outside a fold sets its threshold; in LFW, one fold
TOO_FEW = (
    "Fold {} leaves too few other people to {}. Add pairs of more people. If the list's own folds "
    "share people, drop its fold column, and folds that do not will be made."
)


class Fold(NamedTuple):
    """Three sets that share no people.

    Attributes:
        test: The places in the list of the pairs to judge.
        validation: Those of the pairs that set the threshold.
        training: The images to fit to. An image may come twice, under two `labels`.
    """

    test: Int[np.ndarray, " tested"]
    validation: Int[np.ndarray, " validated"]
    training: Int[np.ndarray, " training"]
    labels: Int[np.ndarray, " training"]


def pair_folds(labels: Labels, pairs: Pairs, restricted: bool) -> list[Fold]:
    """The list's own folds or, if it has none, up to ten that are made from its people."""
    people = _people(labels, pairs)
    owners = people[np.stack([pairs.first, pairs.second], 1)]
    numbers = pairs.fold if pairs.num_folds > 1 else _made_folds(owners)
    folds = []
    for number in np.unique(numbers):
        tested = numbers == number
        outside = np.flatnonzero(~np.isin(owners, owners[tested]).any(1))
        require(len(set(pairs.same[outside])) == 2, TOO_FEW.format(number + 1, "set a threshold"))
        # The folds take turns to set the threshold.
        outside = outside[np.lexsort((numbers[outside], numbers[outside] < number))]
        validation = outside[_of_first_people(owners[outside], pairs.same[outside])]
        unseen = np.union1d(owners[tested], owners[validation])
        if restricted:
            training, classes = _as_classes(pairs, ~np.isin(owners, unseen).any(1))
        else:
            training = np.flatnonzero(~np.isin(people, unseen))
            classes = labels[training]
        require(len(set(people[training])) > 1, TOO_FEW.format(number + 1, "train on"))
        folds.append(Fold(np.flatnonzero(tested), validation, training, classes))
    return folds


def _people(labels: Labels, pairs: Pairs) -> Labels:
    """Each image's person, where labels that a matched pair joins are one person."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    distinct, index = np.unique(labels, return_inverse=True)
    ends = index[pairs.first[pairs.same]], index[pairs.second[pairs.same]]
    links = coo_array((np.ones(len(ends[0])), ends), (len(distinct),) * 2)
    return connected_components(links, directed=False)[1][index]


def _made_folds(owners: Int[np.ndarray, "pairs 2"]) -> Int[np.ndarray, " pairs"]:
    """Deal the people into groups. A pair's fold is named by its two people's groups."""
    first, second = (np.unique(owners, return_inverse=True)[1].reshape(-1, 2) % GROUPS).T
    # A pair within one group may join any of that group's folds, so these are dealt out in turn.
    other = (first + 1 + np.arange(len(first)) % (GROUPS - 1)) % GROUPS
    table = np.zeros((GROUPS, GROUPS), int)
    for number, (low, high) in enumerate(itertools.combinations(range(GROUPS), 2)):
        table[low, high] = table[high, low] = number
    return table[first, np.where(first == second, other, second)]


def _of_first_people(
    owners: Int[np.ndarray, "pairs 2"], same: Bool[np.ndarray, " pairs"]
) -> Bool[np.ndarray, " pairs"]:
    """The pairs among as few of the first people listed as give enough pairs of each kind."""
    _, arrival, index = np.unique(owners, return_index=True, return_inverse=True)
    complete = arrival[index].reshape(-1, 2).max(1)  # when both of a pair's people have appeared
    kinds = (np.sort(complete[same]), np.sort(complete[~same]))
    return complete <= max(own[(len(own) - 1) // THRESHOLD_PARTS] for own in kinds)


def _as_classes(pairs: Pairs, kept: Bool[np.ndarray, " pairs"]) -> tuple[np.ndarray, np.ndarray]:
    """A matched pair is a class of two, and each image of a mismatched pair a class of one.

    Nothing is inferred across pairs, so an image that is listed twice is in two classes.
    """
    images = np.stack([pairs.first, pairs.second], 1)
    classes = 2 * np.arange(len(pairs))[:, None] + [0, 1] * ~pairs.same[:, None]
    return images[kept].ravel(), classes[kept].ravel()
