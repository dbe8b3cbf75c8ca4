"""Refusing a job that cannot fit, before it starts."""

import os
from pathlib import Path
from typing import Any

import jax

from jaxface.runtime.checks import is_traced, require

GIB = 2**30
SMALL_IMAGES, SMALL_VALUES = 1000, 10**7  # jobs under both are not worth asking about
LIBRARY_SHARE = 1.15  # LAPACK's workspaces are not in XLA's count
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> float:
    """What a job may use: `JAXFACE_MEMORY_GIB`, or else what the device or the machine has free."""
    if chosen := os.environ.get("JAXFACE_MEMORY_GIB"):
        require(chosen.replace(".", "", 1).isdecimal(), "Set JAXFACE_MEMORY_GIB to a number.")
        return float(chosen) * GIB
    if (device := jax.local_devices()[0].memory_stats()) and "bytes_limit" in device:
        return device["bytes_limit"] - device["bytes_in_use"]
    import psutil

    process = psutil.Process()
    used, limits = process.memory_info(), [psutil.virtual_memory().available]
    if CGROUP_LIMIT.exists() and (limit := CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(limit) - used.rss)
    if psutil.LINUX and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:  # pyright: ignore
        limits.append(limit - used.vms)
    return min(limits)


def require_memory(needed: float, remedy: str) -> None:
    available = available_bytes()
    require(
        needed <= available,
        f"This job needs about {needed / GIB:.1f} GiB of memory, and {available / GIB:.1f} GiB is "
        f"available. {remedy}",
    )


def run_if_it_fits(program: Any, images: Any, *arguments: Any, **static: Any) -> Any:
    """Call a jitted program on a job over `images`, once the compiler's own estimate allows."""
    if len(images) > SMALL_IMAGES or images.size > SMALL_VALUES:
        shapes = jax.tree.map(_abstract, arguments)
        plan = program.lower(*shapes, **static).compile().memory_analysis()
        require_memory(
            LIBRARY_SHARE * (plan.temp_size_in_bytes + plan.output_size_in_bytes),
            "Use smaller images (--size), fewer images, a larger Gabor stride, or the ridge-lda "
            "method, whose memory does not grow with the square of the number of images.",
        )
    return program(*arguments, **static)


def _abstract(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if is_traced(leaf) else leaf
