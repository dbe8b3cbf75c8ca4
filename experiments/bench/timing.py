"""Timing a job beside its peer."""

import statistics
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import psutil
from threadpoolctl import threadpool_limits

Job = Callable[[], Any]
HEADER = ["Job", "jaxface", "Compile", "Memory", "Peer", "Peer's time", "Ratio", "At its best"]


class Timing(NamedTuple):
    seconds: float  # the median, once warm
    compile: float  # what the first call took on top
    memory: float  # the most that the process grew by, in bytes


class PeerTiming(NamedTuple):
    """NumPy and SciPy each bring a pool of BLAS threads, and on few cores these can contend."""

    default: float
    one_thread: float


def once(job: Job) -> float:
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start


def measure(job: Job, budget: float = 1.0, least: int = 3) -> Timing:
    """Repeat for `budget` seconds, after a first call whose memory is watched."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        first = once(job)
    finally:
        done.set()
    time.sleep(0.2)  # lets another library's idle threads stop spinning
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        times.append(once(job))
    seconds = statistics.median(times)
    return Timing(seconds, max(first - seconds, 0), max(sizes) - sizes[0])


def peer_time(job: Job) -> PeerTiming:
    """The median of three runs or more, or the better of two if they are slow."""

    def seconds(threads: int | None) -> float:
        with threadpool_limits(threads, "blas"):
            first = once(job)
            return min(first, once(job)) if first > 2 else measure(job, 0.3).seconds

    return PeerTiming(seconds(None), seconds(1))


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def row(name: str, ours: Timing, peers: dict[str, PeerTiming]) -> list[str]:
    cells = [
        name,
        duration(ours.seconds),
        f"{ours.compile:.1f} s",
        f"{ours.memory / 2**20:.0f} MiB",
    ]
    return [*cells, *peer_cells(ours.seconds, peers)]


def peer_cells(seconds: float, peers: dict[str, PeerTiming]) -> list[str]:
    """The fastest of `peers` as installed, and then the ratio to the fastest in either setting."""
    name = min(peers, key=lambda name: peers[name].default)
    default, best = peers[name].default, min(map(min, peers.values()))
    return [name, duration(default), f"{default / seconds:.1f}", f"{best / seconds:.1f}"]
