"""Decode many images on a few threads, which Pillow lets run side by side."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

from jaxface.io.images import decode
from jaxface.io.listing import Entry
from jaxface.io.pixels import Grey, Size, resized

THREADS = min(4, os.cpu_count() or 1)
ROUND_FILES = 512
ROUND_BYTES = 32 * 2**20

File = tuple[str, bytes]


def decode_all(entries: Iterable[Entry], size: Size | None) -> Iterator[tuple[str, Grey]]:
    """Names and images, in order. The caller must stop at an image whose shape is not the first's.

    The first comes before any other is read, so that a set that is too large is refused at once.
    """
    files = ((entry.name, entry.read()) for entry in entries)
    [(name, first)] = _decode_share([next(files)], size, None)
    yield name, first
    decode_share = partial(_decode_share, size=size, shape=first.shape)
    with ThreadPoolExecutor(THREADS) as pool:
        # Reading and decoding take turns: together they only contend for the interpreter.
        while batch := _next_round(files):
            step = -(-len(batch) // THREADS)
            shares = [batch[start : start + step] for start in range(0, len(batch), step)]
            is_netpbm = batch[0][1].startswith(b"P")  # There is nothing to decompress.
            yield from chain.from_iterable((map if is_netpbm else pool.map)(decode_share, shares))


def _next_round(files: Iterator[File]) -> list[File]:
    batch, total = [], 0
    while len(batch) < ROUND_FILES and total < ROUND_BYTES and (file := next(files, None)):
        batch.append(file)
        total += len(file[1])
    return batch


def _decode_share(
    files: list[File], size: Size | None, shape: tuple[int, ...] | None
) -> list[tuple[str, Grey]]:
    images = []
    for name, data in files:
        image = resized(decode(data, name), size)
        images.append((name, image))
        # Only images of the first one's shape were counted against the memory limit.
        if image.shape != shape:
            break
    return images
