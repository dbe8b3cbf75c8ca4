"""The codes of known faces."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Inexact, Int

from jaxface.data.classes import ABSENT, Classes, classes_of, padded
from jaxface.runtime.blocks import host_zeros
from jaxface.runtime.checks import array_module, is_traced

LEAST_CAPACITY = 64
LARGE_ROWS = 2**14  # from here on, spare rows cost real memory
COPY_ROWS = 4096  # at a time, so that no second whole copy is made


class Gallery(eqx.Module):
    """Known faces as codes. Spare rows, labelled -1, let it grow without changing shape.

    Attributes:
        codes: In a very large gallery that is matched by cosine, half precision and length one.
        enrolled: Whether a row was added after fitting. Training images lie closer to each other
            than new ones do, so the two kinds have thresholds of their own.
        people: The distinct labels in rising order, and then -1s.
        index: The place of each row's label in `people`.
    """

    codes: Inexact[Array, "*models capacity features"]
    labels: Int[Array, "*models capacity"]
    enrolled: Bool[Array, "*models capacity"]
    people: Int[Array, "*models people"]
    index: Int[Array, "*models capacity"]

    @property
    def classes(self) -> Classes:
        return Classes(self.index, len(self.people))

    @property
    def num_people(self) -> Any:
        return (array_module(self).asarray(self.people) != ABSENT).sum(-1)

    @property
    def rows(self) -> tuple[Any, Any, Any]:
        return self.codes, self.labels, self.enrolled

    @classmethod
    def of(cls, *parts: Sequence[Any], dtype: Any = None) -> "Gallery":
        """Pack some (codes, labels, enrolled) rows. Known values stay on the host: no compiling."""
        if is_traced(parts):
            codes, labels, enrolled = (jnp.concatenate(own) for own in zip(*parts, strict=True))
            size = _capacity(len(labels))
            codes = jnp.pad(codes, ((0, size - len(codes)), (0, 0)))
            labels, enrolled = padded(labels, size), jnp.pad(enrolled, (0, size - len(enrolled)))
            index = classes_of(labels, size).index
            people = jnp.maximum(jax.ops.segment_max(labels, index, size), ABSENT)
            return cls(codes, labels, enrolled, people, index)
        kept = [np.flatnonzero(np.asarray(labels) != ABSENT) for _, labels, _ in parts]
        size, start = _capacity(sum(map(len, kept))), 0
        codes = host_zeros((size, parts[0][0].shape[1]), dtype or parts[0][0].dtype)
        labels, enrolled = np.full(size, ABSENT, np.int32), np.zeros(size, bool)
        for part, rows in zip(parts, kept, strict=True):
            for chunk in np.split(rows, range(COPY_ROWS, len(rows), COPY_ROWS)):
                place, start = slice(start, start + len(chunk)), start + len(chunk)
                own, labels[place], enrolled[place] = (np.asarray(array)[chunk] for array in part)
                codes[place] = own if own.dtype == codes.dtype else _unit(own)
        people = np.unique(labels[:start])
        people, index = padded(people, _capacity(len(people))), classes_of(labels, size).index
        return cls(*jax.device_put((codes, labels, enrolled, people, index)))


def _unit(codes: np.ndarray) -> np.ndarray:
    codes = codes.astype(np.float32)
    return codes / np.linalg.norm(codes, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)


def _capacity(rows: int) -> int:
    """The next of 64, 128, 192, 256, 384, 512, 768, ... above `rows`; in sixteenths once large."""
    step = max(LEAST_CAPACITY, 2 ** (rows.bit_length() - (2 if rows < LARGE_ROWS else 5)))
    return (rows // step + 1) * step
