"""A labelled set of face images, as a pytree."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Num
from natsort import natsorted

from jaxface.runtime.checks import Faults, InputError, is_traced, require

NOT_FINITE = "The images hold NaN or infinite values. Remove those images or fill in the values."
MAX_LABEL = np.iinfo(np.int32).max


class Faces(eqx.Module):
    """Grey images of one size, or feature vectors, with the person that each one shows.

    Args:
        images: `(images, height, width)` in 0-255 or 0-1, or `(images, features)`.
        labels: One string or integer an image. Integers from 0 to 2³¹-1 are kept as they are;
            anything else is numbered in natural order, and kept in `names`.
        names: The name of each integer label, if they have names.
        num_people: An upper bound on the number of people. It is only read when the labels are
            traced, where it saves working with one class an image.
    """

    images: Num[Array, "images ..."]
    labels: Int[Array, " images"]
    names: tuple[str | int, ...] | None = eqx.field(static=True)
    num_people: int = eqx.field(static=True)

    def __init__(
        self,
        images: Any,
        labels: Any,
        names: Sequence[str | int] | None = None,
        *,
        num_people: int | None = None,
    ):
        images = as_batch(images)
        require(
            images.ndim in (2, 3) and images.size,
            f"Images have shape {images.shape}. Pass a non-empty (images, height, width) array "
            "of grey images, or (images, features); average colour channels first.",
        )
        if not is_traced(images) and images.dtype.kind in "fc":
            bad = np.flatnonzero(~np.isfinite(np.asarray(images)).reshape(len(images), -1).all(1))
            require(not bad.size, f"{NOT_FINITE} The first is image {bad[:1].sum()}.")
        require(
            np.shape(labels) == images.shape[:1],
            f"There are {len(images)} images but the labels have shape {np.shape(labels)}. "
            "Pass one label for each image.",
        )
        if is_traced(labels):
            num_people = min(num_people or len(images), len(images))
        else:
            labels, names = _numbered(np.asarray(labels), names)
            num_people = len(np.unique(labels))
        # Known values stay known when this is called inside `jit`, and so do the counts.
        with jax.ensure_compile_time_eval():
            self.images = jax.device_put(images)
            self.labels = jax.device_put(labels)
        self.names = None if names is None else tuple(names)
        self.num_people = num_people

    def __len__(self) -> int:
        return self.labels.shape[-1]

    def __getitem__(self, rows: Any) -> "Faces":
        """The images at some indices, mask or slice, with their labels and names unchanged."""
        xp = jnp if is_traced((self, rows)) else np
        rows = rows if isinstance(rows, slice) else xp.atleast_1d(xp.asarray(rows))
        images, labels = (
            (jnp if is_traced((leaf, rows)) else np).asarray(leaf)[rows]
            for leaf in (self.images, self.labels)
        )
        return Faces(images, labels, self.names, num_people=self.num_people)

    def name_of(self, label: Any) -> str | int:
        """The user's own name for a label."""
        return int(label) if self.names is None else self.names[int(label)]


def check_faces(faces: Any) -> None:
    require(
        isinstance(faces, Faces),
        f"Expected Faces, not {type(faces).__name__}. Use jf.Faces(images, labels).",
    )


def as_batch(images: Any) -> np.ndarray | Array:
    """Stack a list of images; arrays pass through."""
    if isinstance(images, jax.Array):
        return images
    try:
        stacked = (jnp if is_traced(images) else np).asarray(images)
    except (ValueError, TypeError):
        raise InputError(
            "The images differ in shape. Bring them to one size with jf.preprocess.resize."
        ) from None
    require(stacked.dtype.kind in "biufc", "Images must be numbers. Read files with load_faces.")
    return stacked


def pixel_faults(images: Array) -> Faults:
    """For images that were traced, and so could not be checked on arrival."""
    return {NOT_FINITE: ~jnp.isfinite(images).all()} if images.dtype.kind in "fc" else {}


def _numbered(
    labels: np.ndarray, names: Sequence[str | int] | None
) -> tuple[Int[np.ndarray, " images"], Sequence[str | int] | None]:
    if labels.dtype.kind in "fb":
        require(
            np.isfinite(labels).all() and (labels % 1 == 0).all(),
            "Some labels are missing or fractional. Give each image a name or a whole number.",
        )
        labels = labels.astype(np.int64)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() <= MAX_LABEL:
        require(
            names is None or labels.max() < len(names),
            f"Label {labels.max()} has no name. Pass a name for every label from 0 up.",
        )
        return labels.astype(np.int32), names
    require(names is None, "Names go with labels from 0 up. Pass the names as the labels instead.")
    given = labels.astype(str).tolist() if labels.dtype.kind == "S" else labels.tolist()
    require(
        all(isinstance(name, str | int) for name in given),
        "Some labels are missing or of an unknown type. Give each image a name or a whole number.",
    )
    number_of = {name: number for number, name in enumerate(natsorted(dict.fromkeys(given)))}
    return np.array([number_of[name] for name in given], np.int32), tuple(number_of)
