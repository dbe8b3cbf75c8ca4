"""Evaluating a grid of settings."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from jaxface.data.faces import Faces
from jaxface.data.splits import Splits
from jaxface.evaluation.evaluate import Job, Report, describe_all, plan_job, score_splits
from jaxface.linalg.arrays import map_chunks
from jaxface.pipeline.description import describe
from jaxface.pipeline.method import Method
from jaxface.pipeline.trial import prepare
from jaxface.runtime.checks import Faults, checked, require
from jaxface.runtime.devices import map_devices
from jaxface.runtime.memory import run_if_it_fits
from jaxface.tuning.tune import feature_leaves, leaf_numbers

CHUNK_SETTINGS = 5  # settings in a chunk also share each split's PCA


def sweep(
    build: Callable[[Any], Method],
    values: Any,
    faces: Faces,
    splits: Splits,
    *,
    curve_points: int = 1,
    mesh: Mesh | None = None,
) -> Report:
    """Evaluate `build(value)` for each value, in bounded chunks. The report gains a first axis.

    Features and Gram blocks are computed once, unless the values change the features.

    Args:
        build: Such as `lambda beta: jf.methods.glu_lda(beta=beta)`. It may only vary leaves.
        values: An array, or a dict or tuple of arrays, with one setting a row.
        mesh: Devices to spread the images and the settings over.
    """
    values = jax.tree.map(jnp.asarray, values, is_leaf=lambda node: isinstance(node, list))
    require(all(leaf.ndim and len(leaf) for leaf in jax.tree.leaves(values)), "Pass some values.")
    method = build(jax.tree.map(lambda leaf: leaf[0], values))
    job = plan_job(method, faces, splits, False, curve_points, mesh)
    splits = checked(splits, splits.faults(faces.labels))
    features = leaf_numbers(method, feature_leaves)
    varied = _varied(jax.vmap(build)(values), features)
    reuses = not set(varied) & features
    arguments = (method, varied, faces, jax.tree.map(jnp.atleast_2d, splits))
    return checked(*run_if_it_fits(_sweep, faces.images, *arguments, job=job, reuses=reuses))


def _varied(methods: Method, features: set[int]) -> dict[int, jax.Array]:
    """The stacked leaves by their place, less those of the features that all settings share."""
    stacked = enumerate(jax.tree.leaves(methods))
    varied = {n: leaf for n, leaf in stacked if n not in features or (leaf != leaf[0]).any()}
    require(varied, "The values change no leaf of the method. Use jf.compare for other settings.")
    return varied


@functools.partial(jax.jit, static_argnames=("job", "reuses"))
def _sweep(
    method: Method, varied: dict[int, Any], faces: Faces, splits: Splits, job: Job, reuses: bool
) -> tuple[Report, Faults]:
    leaves, structure = jax.tree.flatten(method)
    copies, anchor = method.symmetry.copies, splits.train[0]
    shared = prepare(method, describe_all(method, faces.images, copies, job.mesh), copies, anchor)

    def score(setting: dict[int, Any]) -> tuple[Report, Faults]:
        own = structure.unflatten(setting.get(n, leaf) for n, leaf in enumerate(leaves))
        data = (
            shared if reuses else prepare(own, describe(own, faces.images, copies), copies, anchor)
        )
        local = job._replace(mesh=None)
        (report,), faults = score_splits(own, (own.symmetry,), data, faces, splits, local)
        return report, faults

    size = CHUNK_SETTINGS if reuses and len(faces) <= 2000 else 1
    return map_devices(lambda share: map_chunks(jax.vmap(score), share, size), varied, job.mesh)
