"""Spreading rows of independent work over the devices of a mesh."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

T = TypeVar("T")
AXIS = "rows"


def device_mesh() -> Mesh:
    """Every device, of every process if `jax.distributed` has been started."""
    return Mesh(np.array(jax.devices()), (AXIS,))


def map_devices(function: Callable[[Any], T], rows: Any, mesh: Mesh | None) -> T:
    """Apply a function of a batch to each device's share of the rows. All get the whole result."""
    if mesh is None:
        return function(rows)
    count = len(jax.tree.leaves(rows)[0])
    padded = -(-count // mesh.size) * mesh.size

    def on_device(share: Any) -> T:
        return jax.tree.map(
            lambda leaf: jax.lax.all_gather(leaf, AXIS, tiled=True), function(share)
        )

    sharded = jax.shard_map(
        on_device,
        mesh=Mesh(mesh.devices.ravel(), (AXIS,)),
        in_specs=PartitionSpec(AXIS),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    results = sharded(jax.tree.map(lambda leaf: leaf[np.arange(padded) % count], rows))
    return jax.tree.map(lambda leaf: leaf[: len(leaf) // padded * count], results)
