"""Running a compiled program over any number of images, without compiling for each number."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxface.data.faces import Faces, as_batch
from jaxface.linalg.arrays import map_chunks
from jaxface.recognition.model import Model
from jaxface.runtime.checks import InputError, checked, is_traced
from jaxface.runtime.devices import map_devices

T = TypeVar("T")
Program = Callable[..., tuple[T, Any]]
BATCH_SIZES = (8, 64, 256)  # with one, the only sizes that plain calls compile
TABLE_VALUES = 2**25
BAD_PROBE = "An image holds NaN, infinite or extreme values. Remove it or fill in the values."


def over_images(
    program: Program[T], model: Model, images: Any, *per_image: Any, mesh: Mesh | None = None
) -> T:
    """Call `program(images, *per_image)` in batches.

    The program is a `jax.tree_util.Partial` of a jitted function, which returns its results and
    which rows are bad. One image with no batch axis gives results with none.
    """
    images = images.images if isinstance(images, Faces) else as_batch(images)
    if images.shape == model.image_shape:
        result, bad = _single(program, images, *per_image)
        return checked(result, {BAD_PROBE: bad})
    if images.shape[1:] != model.image_shape or not len(images):
        raise InputError(
            f"The model was fitted to images of shape {model.image_shape}, but these have shape "
            f"{images.shape}. Pass one or more of that shape; jf.preprocess.resize changes it."
        )
    rows, largest = (images, *per_image), max(1, TABLE_VALUES // len(model.gallery.labels))
    sizes = [min(size, largest) for size in BATCH_SIZES]
    if len(images) == 1:
        results, bad = program(*rows)
    elif mesh is not None or is_traced((program, rows)):
        results, bad = _in_chunks(program, rows, sizes[-1], mesh)
    else:
        results, bad = _in_fixed_batches(program, [np.asarray(a) for a in rows], sizes)
    return checked(results, {BAD_PROBE: bad})


@jax.jit
def _single(program: Program[T], *row: Any) -> tuple[T, Any]:
    return jax.tree.map(lambda leaf: leaf[0], program(*(a[None] for a in row)))


@functools.partial(jax.jit, static_argnames=("size", "mesh"))
def _in_chunks(program: Program[T], rows: Any, size: int, mesh: Mesh | None) -> tuple[T, Any]:
    return map_devices(lambda share: map_chunks(lambda c: program(*c), share, size), rows, mesh)


def _in_fixed_batches(
    program: Program[T], rows: list[np.ndarray], sizes: list[int]
) -> tuple[T, Any]:
    count, start, batches = len(rows[0]), 0, []
    while start < count:
        # The largest size that is at least two thirds full; repeated images fill the rest.
        size = max((size for size in sizes if 2 * size <= 3 * (count - start)), default=sizes[0])
        end = start + size
        chosen = slice(start, end) if end <= count else np.arange(start, end) % count
        batches.append(program(*(a[chosen] for a in rows)))
        start = end
    xp = jnp if is_traced(batches[0]) else np  # a caller's `jit` stages calls on known values too
    results, bad = jax.tree.map(lambda *parts: xp.concatenate(parts)[:count], *batches)
    return jax.device_put(results), bad
