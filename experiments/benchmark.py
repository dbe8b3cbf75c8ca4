"""Time jaxface beside the fastest peer for each job, and print Markdown tables.

python experiments/benchmark.py --orl path/to/orl [SECTION]...
"""

import functools
import os
import platform
from collections.abc import Iterable

import cyclopts
import jax
from bench import presets, scale, targets, timing

import jaxface as jf
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, table

TARGETS = ("headline", "process", "baselines", "tuning", "gabor", "probes", "feret", "loading")
SECTIONS = (*TARGETS, "stages", *presets.SIZES, *scale.JOBS)


def main(*sections: str, orl: str | None = None, method: list[str] | None = None) -> None:
    """Run some sections, or all of them.

    Args:
        sections: Any of headline, process, baselines, tuning, gabor, probes, feret, loading,
            stages; small and large (every preset and verb); many_splits, grid, lfw_fit,
            lfw_evaluate, streaming and million.
        orl: The folder of ORL, which the sections up to stages need.
        method: The presets for small and large; may be repeated.
    """
    chosen = sections or SECTIONS
    require(set(chosen) <= set(SECTIONS), f"Choose sections from: {', '.join(SECTIONS)}.")
    require(orl or not set(chosen) & {*TARGETS, "stages"}, "Pass the folder of ORL as --orl.")
    data = functools.cache(lambda: targets.Orl(str(orl)))
    device = jax.devices()[0].device_kind
    versions = f"Python {platform.python_version()}, JAX {jax.__version__}"
    print(f"{versions}, {device}, {os.cpu_count()} cores")
    # These come first, since a new process inherits the peak memory of the one that starts it.
    show(scale.HEADER, scale.scale([name for name in scale.JOBS if name in chosen]))
    show(
        timing.HEADER,
        (row for name in TARGETS if name in chosen for row in getattr(targets, name)(data())),
    )
    if "stages" in chosen:
        show(["Stage", "Time", "GFLOP/s", "Share of the peak"], targets.stages(data()))
    for size in presets.SIZES:
        if size in chosen:
            show(presets.HEADER, presets.presets(size, method or list(jf.methods.PRESETS)))


def show(header: list[str], rows: Iterable[list[str]]) -> None:
    done = []
    for row in rows:
        note("  ".join(row))
        done.append(row)
    if done:
        print("\n" + table(header, done), flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
