"""Images to features: all the work that needs no label."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact, Int, Num

from jaxface.features.base import Features, require_images
from jaxface.features.symmetry import TRANSFORMS, Copies
from jaxface.linalg.arrays import as_inexact, safe_power, squared
from jaxface.pipeline.method import Method
from jaxface.preprocess import unit_range

Views = tuple[Num[Array, "rows bands points"], ...]


class Description(eqx.Module):
    """The features of some images: local views, and the input of the global branch if any."""

    local: Views
    global_: Num[Array, "rows pixels"] | None

    def __len__(self) -> int:
        return len(self.local[0])

    def __getitem__(self, rows: Any) -> "Description":
        return jax.tree.map(lambda leaf: leaf[rows], self)

    @property
    def band_sizes(self) -> tuple[int, ...]:
        return tuple(view.shape[2] for view in self.local for _ in range(view.shape[1]))


def describe(
    method: Method, images: Num[Array, "images ..."], copies: Copies = (None,)
) -> Description:
    """Describe each of `copies` of each image. An image's copies are neighbouring rows."""
    views = [extract(own, method.preprocess, images, copies) for own in extractors(method)]
    return assembled(method, views)


def extractors(method: Method) -> tuple[Features, ...]:
    return (
        (method.features,) if method.fusion is None else (method.features, method.fusion.features)
    )


def extract(
    features: Features,
    preprocess: tuple[Any, ...],
    images: Num[Array, "images ..."],
    copies: Copies,
) -> Views:
    if altered := preprocess or any(copies):
        require_images(images, "preprocessing and symmetry")
    raw = features.takes_integers and images.dtype.kind in "iu" and images.ndim == 3 and not altered
    if not raw:
        images = unit_range(images) if images.ndim == 3 else as_inexact(images)
    for step in preprocess:
        images = step(images)
    if copies != (None,):
        versions = [TRANSFORMS[copy](images) if copy else images for copy in copies]
        images = jnp.stack(versions, 1).reshape(-1, *images.shape[1:])
    views = [view if raw else as_inexact(view) for view in jax.tree.leaves(features(images))]
    return tuple(view.reshape(len(view), math.prod(view.shape[1:-1]), -1) for view in views)


def assembled(method: Method, views: list[Views]) -> Description:
    """Join the results of `extract`. Local features that are to be fused get length one."""
    local = views[0]
    if method.fusion is None:
        return Description(local, None)
    if not method.features.has_unit_length:
        local = tuple(map(as_floats, local))
        sizes = jnp.stack([squared(view).sum((1, 2), keepdims=True) for view in local])
        local = tuple(view * safe_power(sizes.sum(0), -0.5) for view in local)
    return Description(local, side_by_side(views[1]))


def as_floats(view: Num[Array, "..."]) -> Inexact[Array, "..."]:
    """A view of integers is raw pixels, which stay compact until they are used."""
    return unit_range(view) if view.dtype.kind in "iu" else view


def side_by_side(views: Any) -> Num[Array, "rows dimension"]:
    return jnp.concatenate([view.reshape(len(view), -1) for view in views], 1)


def copy_rows(images: Int[Array, " images"], wanted: Copies, copies: Copies) -> Int[Array, " rows"]:
    """Where the `wanted` copies of some images lie, in a description that holds `copies`."""
    offsets = jnp.array([copies.index(copy) for copy in wanted])
    return (images[:, None] * len(copies) + offsets).ravel()
