"""Telling whether images, and whole data sets, are the same ones."""

import hashlib
import weakref
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxface.data.faces import Faces
from jaxface.runtime.checks import is_traced, on_host

DIGEST_CHARACTERS = 16  # 64 bits, against accidents and not against forgers
_digests_by_array: dict[int, np.ndarray] = {}


class Fingerprint(NamedTuple):
    """Digests of a data set: of its images in order, of them in any order, and of who is who."""

    ordered: str
    unordered: str
    people: str

    def is_reordering_of(self, other: "Fingerprint") -> bool:
        """Whether indices into `other` would pick other images here.

        Resized or altered images of the same people in the same order pass, as do the same images
        under new labels.
        """
        same_people, same_images = self.people == other.people, self.unordered == other.unordered
        return self.ordered != other.ordered and (same_images or not same_people)


def fingerprint(faces: Faces) -> Fingerprint | None:
    """`None` if the faces are traced."""
    if is_traced(faces):
        return None
    digests = _digests(faces.images)
    parts = (digests, np.sort(digests), _first_of_its_kind(np.asarray(faces.labels)).astype("<i4"))
    return Fingerprint(*(hashlib.sha256(own).hexdigest()[:DIGEST_CHARACTERS] for own in parts))


def first_copies(faces: Faces) -> Int[Any, " images"]:
    """For each image, the index of the first that is exactly the same."""
    if not is_traced(faces.images):
        return _first_of_its_kind(_digests(faces.images))
    shape = jax.ShapeDtypeStruct((len(faces),), np.int32)
    return on_host(lambda images: _first_of_its_kind(_digests(images)), shape, faces.images)


def duplicates(faces: Faces) -> Bool[Any, " images"]:
    """Whether each image is an exact copy of an earlier one.

    >>> jf.duplicates(faces[[0, 1, 0]]).tolist()
    [False, False, True]
    """
    return first_copies(faces) != np.arange(len(faces))


def _digests(images: Any) -> np.ndarray:
    """JAX arrays never change, so theirs are kept for as long as they live."""
    if (known := _digests_by_array.get(id(images))) is not None:
        return known
    digests = np.array([hashlib.sha1(image.tobytes()).digest() for image in np.asarray(images)])
    if isinstance(images, jax.Array):
        _digests_by_array[id(images)] = digests
        weakref.finalize(images, _digests_by_array.pop, id(images), None)
    return digests


def _first_of_its_kind(values: np.ndarray) -> Int[np.ndarray, " values"]:
    _, first, kind = np.unique(values, return_index=True, return_inverse=True)
    return first[kind].astype(np.int32)
