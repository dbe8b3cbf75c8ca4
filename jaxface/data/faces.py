"""A labelled set of face images, as a pytree."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Num

from jaxface.data.classes import ABSENT
from jaxface.data.names import Name, name_key, numbered, remember_names
from jaxface.data.pixel_range import WHITE_8, standard_pixels, white_level
from jaxface.runtime.checks import InputError, array_module, checked, is_traced, require

NOT_FINITE = "The images hold NaN or infinite values. Remove those images or fill in the values."
Framing = tuple[tuple[str, Any], ...]


class Faces(eqx.Module):
    """Grey images of one size, or feature vectors, with the person that each one shows.

    Args:
        images: `(images, height, width)`, or `(images, features)`. They are copied.
        labels: One string or integer an image. Integers from 0 to 2³¹-1 are kept as they are;
            anything else is numbered in natural order, and kept in `names`.
        names: The name of each integer label, if they have names.
        pixel_range: The value of white. By default it is the lowest of 1, 255 and 65535 that
            fits the whole array.
        extras: Named arrays with a row for each image, such as a network's embeddings. A method
            reads them with `jf.Extra(name)`.
        framing: How a loader cropped or aligned the images. A model repeats it on probes.
        num_people: An upper bound on the number of people. It is only read when the labels are
            traced, where it saves working with one class an image.

    >>> jf.Faces(np.zeros((3, 8, 6), np.uint8), ["Bo", "Ada", "Bo"])
    Faces(3 images of 8x6, 2 people)
    """

    images: Num[Array, "images ..."]
    labels: Int[Array, " images"]
    extras: dict[str, Num[Array, "images ..."]]
    names: tuple[Name, ...] | None = eqx.field(static=True)
    num_people: int = eqx.field(static=True)
    pixel_range: float = eqx.field(static=True)
    framing: Framing = eqx.field(static=True)

    def __init__(
        self,
        images: Any,
        labels: Any,
        names: Sequence[Name] | None = None,
        *,
        pixel_range: float | None = None,
        extras: Mapping[str, Any] | None = None,
        framing: Framing = (),
        num_people: int | None = None,
    ):
        images = as_batch(images)
        require(
            images.ndim in (2, 3) and images.size,
            f"Images have shape {images.shape}. Pass a non-empty (images, height, width) array "
            "of grey images, or (images, features); for colour, use jf.preprocess.to_grey.",
        )
        arrays = {name: as_batch(own) for name, own in (extras or {}).items()}
        require(
            np.shape(labels) == images.shape[:1],
            f"There are {len(images)} images but the labels have shape {np.shape(labels)}. "
            "Pass one label for each image.",
        )
        for name, own in arrays.items():
            require(own.shape[:1] == images.shape[:1], f"Give {name!r} one row for each image.")
        images, arrays = jax.tree.map(finite, (images, arrays))
        white = white_level(images, pixel_range) if images.ndim == 3 else 1.0
        if is_traced(white):
            images, white = standard_pixels(images, white), 1.0
        if is_traced(labels):
            num_people = min(num_people or len(images), len(images))
        else:
            labels, names = numbered(labels, names)
            num_people = len(np.unique(labels))
        # Known values stay known when this is called inside `jit`, and so do the counts.
        with jax.ensure_compile_time_eval():
            self.images, self.labels, self.extras = jax.tree.map(
                _own_copy, (images, labels, arrays)
            )
        self.names = None if names is None else tuple(names)
        self.num_people, self.pixel_range, self.framing = num_people, white, framing
        remember_names(self.labels, self.names)

    def __len__(self) -> int:
        return self.labels.shape[-1]

    def __repr__(self) -> str:
        return f"Faces({len(self)} {kind_of(self.images.shape[1:])}, {self.num_people} people)"

    def __getitem__(self, rows: Any) -> "Faces":
        """The images at some indices, mask or slice, with their labels and names unchanged.

        In an array of indices, -1 is the padding of a split. It is dropped or, where the indices
        are traced, gives a row with the label -1, which every verb and metric ignores.
        """
        padding = False
        if is_traced(rows):
            rows = jnp.atleast_1d(jnp.asarray(rows))
            padding = rows == ABSENT
            rows = jnp.where(padding, rows[0], rows)
        elif not isinstance(rows, slice):
            may_be_padded = isinstance(rows, np.ndarray | jax.Array) and rows.ndim == 1
            rows = np.atleast_1d(np.asarray(rows))
            rows = rows[rows != ABSENT] if may_be_padded and rows.dtype.kind == "i" else rows
        images, labels, extras = jax.tree.map(
            lambda leaf: array_module(leaf, rows).asarray(leaf)[rows],
            (self.images, self.labels, self.extras),
        )
        return Faces(
            images,
            labels if padding is False else jnp.where(padding, ABSENT, labels),
            self.names,
            pixel_range=self.pixel_range,
            extras=extras,
            framing=self.framing,
            num_people=self.num_people,
        )

    @property
    def pixels(self) -> Any:
        """The images as `uint8` in 0-255, or as floats with white as one. Vectors are unchanged."""
        if self.images.ndim == 2:
            return self.images
        return standard_pixels(self.images, self.pixel_range)

    @property
    def unit_pixels(self) -> Any:
        """`pixels` as floats, whatever their type."""
        pixels = self.pixels if is_traced(self) else np.asarray(self.pixels)
        is_bytes = pixels.ndim == 3 and pixels.dtype == np.uint8
        return pixels / np.asarray(WHITE_8, jnp.result_type(float)) if is_bytes else pixels

    @property
    def present(self) -> Bool[Any, " images"]:
        """False for the rows that only pad a traced split."""
        return self.labels != ABSENT

    def name_of(self, label: Any) -> Name:
        """The user's own name for a label."""
        return int(label) if self.names is None else self.names[int(label)]

    def names_in_use(self) -> dict[int, Name]:
        """The names of the people who have images here, by label. Empty if they have no names."""
        if self.names is None or is_traced(self.labels):
            return dict(enumerate(self.names or ()))
        return {label: self.names[label] for label in np.unique(self.labels).tolist()}

    def image_names(self) -> list[Name]:
        """The name of each image's person."""
        return [self.name_of(label) for label in np.asarray(self.labels).tolist()]


def join(*sets: Faces, merge: bool = False, prefixes: Sequence[str] | None = None) -> Faces:
    """Several sets of faces as one.

    Args:
        merge: Take people who share a name across sets to be the same. Without this or `prefixes`
            a shared name is an error, as most sets number their people from one.
        prefixes: Text to put before each set's names, which keeps their people apart.

    >>> jf.join(faces, faces, prefixes=["left/", "right/"]).names[:2]
    ('left/0', 'left/1')
    """
    require(sets and all(isinstance(own, Faces) for own in sets), "Pass jf.join some Faces.")
    require(not is_traced(sets), "Join faces outside jit and vmap.")
    require(prefixes is None or len(prefixes) == len(sets), "Pass one prefix for each set.")
    shapes = [jax.tree.map(lambda a: a.shape[1:], (own.images, own.extras)) for own in sets]
    require(
        all(shape == shapes[0] for shape in shapes),
        f"The sets differ in their shapes or extras: {shapes}. Load them with one size (--size).",
    )
    names: list[Name] = []
    for number, own in enumerate(sets):
        added = own.image_names()
        added = [f"{prefixes[number]}{name}" for name in added] if prefixes else added
        shared = set(map(name_key, set(added))) & set(map(name_key, set(names)))
        require(
            merge or not shared,
            f"Two sets have a person called {min(shared, default='')!r}. Pass merge=True if that "
            'is one person, or keep them apart with prefixes=["a/", "b/"].',
        )
        names += added
    alike = len({own.pixels.dtype for own in sets}) == 1
    parts = [own.pixels if alike else own.unit_pixels for own in sets]
    return Faces(
        np.concatenate(parts),
        names,
        pixel_range=WHITE_8 if parts[0].dtype == np.uint8 else 1.0,
        extras=jax.tree.map(lambda *own: np.concatenate(own), *(own.extras for own in sets)),
        framing=sets[0].framing,
    )


def kind_of(shape: tuple[int, ...]) -> str:
    size = "x".join(map(str, shape))
    return f"images of {size}" if len(shape) == 2 else f"vectors of {size} features"


def check_faces(faces: Any) -> None:
    require(
        isinstance(faces, Faces),
        f"Expected Faces, not {type(faces).__name__}. Use jf.Faces(images, labels).",
    )


def as_batch(images: Any) -> Any:
    """Stack a list of images; arrays pass through, in the machine's byte order."""
    if isinstance(images, jax.Array):
        return images
    try:
        stacked = array_module(images).asarray(images)
    except (ValueError, TypeError):
        raise InputError(
            "The images differ in shape. Bring them to one size with jf.preprocess.resize."
        ) from None
    require(stacked.dtype.kind in "biufc", "Images must be numbers. Read files with load_faces.")
    return stacked if stacked.dtype.isnative else stacked.astype(stacked.dtype.newbyteorder("="))


def finite(images: Any) -> Any:
    """The images, once it is known that they hold no NaN."""
    if images.dtype.kind not in "fc":
        return images
    if is_traced(images):
        return checked(images, {NOT_FINITE: ~jnp.isfinite(images)})
    bad = np.flatnonzero(~np.isfinite(np.asarray(images)).reshape(len(images), -1).all(1))
    require(not bad.size, f"{NOT_FINITE} The first is image {bad[:1].sum()}.")
    return images


def _own_copy(array: Any) -> Array:
    # JAX may use a NumPy array in place, and the caller may then write to it.
    return jax.device_put(array.copy() if isinstance(array, np.ndarray) else array)
