"""Refusing a job that cannot fit, before it starts."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from pathlib import Path

import jax

from jaxface.runtime.checks import require

GIB = 2**30
SMALL_BYTES = 2**26  # less than importing JAX takes, so not worth asking about
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_remedy = contextvars.ContextVar("remedy", default="Use fewer images.")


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
    limits += [limit - used.rss for limit in _cgroup_limits()]
    if psutil.LINUX and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:  # pyright: ignore
        limits.append(limit - used.vms)
    return min(limits)


def _cgroup_limits() -> Iterator[int]:
    """The limits on this process's control group and on each above it, in version 1 or 2."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            file = CGROUPS / controllers / folder / name
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


@contextlib.contextmanager
def advising(remedy: str) -> Iterator[None]:
    """Set what a refusal advises, since only the job knows what would make it smaller."""
    token = _remedy.set(remedy)
    try:
        yield
    finally:
        _remedy.reset(token)


def require_memory(needed: float, remedy: str | None = None) -> None:
    if needed > SMALL_BYTES:
        available = available_bytes()
        require(
            needed <= available,
            f"This job needs about {needed / GIB:.1f} GiB of memory, and {available / GIB:.1f} GiB "
            f"is available. {remedy or _remedy.get()}",
        )
