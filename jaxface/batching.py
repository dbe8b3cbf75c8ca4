"""Running a compiled program over any number of images, without compiling for each number."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxface.checks import InputError, checked, is_traced
from jaxface.core.arrays import map_chunks
from jaxface.devices import map_devices
from jaxface.faces import Faces, as_batch
from jaxface.model import Model

T = TypeVar("T")
Program = Callable[..., tuple[T, Any]]
BATCH_SIZES = {"cpu": (1, 8, 64)}  # the only sizes that are ever compiled
ACCELERATOR_SIZES = (1, 32, 1024)
TABLE_VALUES = 2**26
BAD_PROBE = "An image holds NaN, infinite or extreme values. Remove it or fill in the values."


def over_images(
    program: Program[T], model: Model, images: Any, *per_image: Any, mesh: Mesh | None = None
) -> T:
    """Call `program(images, *per_image)` in batches.

    The program is a `jax.tree_util.Partial` of a jitted function, which returns its results and
    which rows are bad. One image with no batch axis gives results with none.
    """
    images = images.images if isinstance(images, Faces) else as_batch(images)
    single = images.shape == model.image_shape
    if not single and (images.shape[1:] != model.image_shape or not len(images)):
        raise InputError(
            f"The model was fitted to images of shape {model.image_shape}, but these have shape "
            f"{images.shape}. Pass one or more of that shape; jf.preprocess.resize changes it."
        )
    sizes = BATCH_SIZES.get(jax.default_backend(), ACCELERATOR_SIZES)
    largest = max(1, min(sizes[-1], TABLE_VALUES // len(model.gallery.labels)))
    rows = (images, *per_image)
    if mesh is not None or is_traced((program, rows)):
        rows = tuple(a[None] for a in rows) if single else rows
        results, bad = _in_chunks(program, rows, largest, mesh)
        results = checked(results, {BAD_PROBE: bad})
        return jax.tree.map(lambda leaf: leaf[0], results) if single else results
    rows = tuple(np.asarray(a)[None] if single else np.asarray(a) for a in rows)
    return _on_host(program, rows, [min(size, largest) for size in sizes], single)


@functools.partial(jax.jit, static_argnames=("size", "mesh"))
def _in_chunks(program: Program[T], rows: Any, size: int, mesh: Mesh | None) -> tuple[T, Any]:
    return map_devices(lambda share: map_chunks(lambda c: program(*c), share, size), rows, mesh)


def _on_host(
    program: Program[T], rows: tuple[np.ndarray, ...], sizes: list[int], single: bool
) -> T:
    count, batches = len(rows[0]), []
    for start in range(0, count, sizes[-1]):
        left = min(count - start, sizes[-1])
        size = next(size for size in sizes if size >= left)
        chosen = slice(start, start + size) if size == left else (start + np.arange(size)) % count
        batches.append(program(*(a[chosen] for a in rows)))
    if count == 1 and not single:
        return checked(batches[0][0], {BAD_PROBE: batches[0][1]})
    xp = jnp if is_traced(batches[0]) else np  # a caller's `jit` stages calls on known values too
    results, bad = jax.tree.map(lambda *parts: xp.concatenate(parts)[:count], *batches)
    results = jax.tree.map(lambda leaf: leaf[0], results) if single else results
    return jax.device_put(checked(results, {BAD_PROBE: bad}))
