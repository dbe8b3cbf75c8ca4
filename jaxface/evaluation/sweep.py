"""Evaluating a grid of settings."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxface.data.faces import Faces
from jaxface.data.splits import Splits
from jaxface.evaluation.evaluate import report_of
from jaxface.evaluation.extended import ExtendedExperiment
from jaxface.evaluation.report import Report
from jaxface.pipeline.method import Method
from jaxface.runtime.blocks import each
from jaxface.runtime.checks import is_staged, require
from jaxface.runtime.devices import on_every_device, under_any_mesh


@under_any_mesh
def sweep(
    build: Callable[[Any], Method],
    values: Any,
    faces: Faces,
    splits: Splits,
    *,
    curve_points: int = 1,
    mesh: Mesh | None = None,
) -> Report:
    """Evaluate `build(value)` for each value. The report gains a first axis.

    Features and Gram matrices are computed once, unless the values change them.

    Args:
        build: Such as `lambda beta: jf.methods.glu_lda(beta=beta)`. It may only vary leaves.
        values: An array, or a dict or tuple of arrays, with one setting a row.
        mesh: Devices to spread the images and the splits over.

    >>> splits = jf.per_class_splits(jax.random.key(0), faces, num_train=3, num_splits=4)
    >>> jf.sweep(lambda ridge: jf.methods.nlda(ridge=ridge), [0.1, 1.0], faces, splits).mean.shape
    (2,)
    """
    require(not is_staged((values, faces, splits)), "Inside jit or vmap, use jf.evaluate.")
    values = jax.tree.map(np.asarray, values, is_leaf=lambda node: isinstance(node, list))
    require(all(leaf.ndim and len(leaf) for leaf in jax.tree.leaves(values)), "Pass some values.")
    experiment, structures = ExtendedExperiment(faces, mesh), set()
    tables = experiment.checked(splits)

    def report(value: Any) -> Report:
        method = build(value)
        structures.add(jax.tree.structure(method))
        require(
            len(structures) == 1,
            "These values change a static setting, such as num_features or stride, and sweep can "
            'only vary leaves. Use jf.compare({"name": method, ...}) for those.',
        )
        return report_of(experiment, method, tables, False, curve_points)

    return on_every_device(each(report, values), mesh)
