"""From codes to the nearest people, for one projector or two."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int

from jaxface.data.classes import ABSENT, Classes
from jaxface.matching.distances import Table, ranking_table, true_distances
from jaxface.pipeline.method import Method

Codes = Inexact[Array, "rows features"]
Labels = Int[Array, " gallery"]
BLOCK_ROWS = 512


def num_projectors(method: Method) -> int:
    return len(method.symmetry.training_sets)


def interleave(codes: list[Codes]) -> Codes:
    """Join several projectors' codes so that the most useful features still come first."""
    return jnp.stack(codes, -1).reshape(len(codes[0]), -1)


def separate(method: Method, codes: Codes) -> list[Codes]:
    count = num_projectors(method)
    return [codes[:, first::count] for first in range(count)]


def combine(method: Method, tables: list[Table], labels: Int[Array, "*probes gallery"]) -> Table:
    """One table to rank by, from each projector's. Absent gallery rows are infinitely far."""
    present = labels != ABSENT
    if len(tables) == 1:
        return jnp.where(present, tables[0], jnp.inf)
    tables = [true_distances(table, method.metric) for table in tables]
    lows = [jnp.where(present, table, jnp.inf).min(1, keepdims=True) for table in tables]
    highs = [jnp.where(present, table, 0).max(1, keepdims=True) for table in tables]
    first, second = (
        (table - low) / jnp.where(high > low, high - low, 1)
        for table, low, high in zip(tables, lows, highs, strict=True)
    )
    merged = (
        (first + second) / 2 if method.symmetry.combine == "mean" else jnp.minimum(first, second)
    )
    # Min-max scaling makes every probe's best match perfect. Going back to the mean range keeps
    # the order, and gives distances that a threshold can judge.
    low, high = sum(lows) / 2, sum(highs) / 2
    return jnp.where(present, low + merged * (high - low), jnp.inf)


def match_table(method: Method, probes: Codes, gallery: Codes, labels: Labels) -> Table:
    """Values in the order of the distances; `as_distances` turns them into distances."""
    pairs = zip(separate(method, probes), separate(method, gallery), strict=True)
    # The cosine of a single feature, which is all that two people give, is only its sign.
    metric = (
        "l2"
        if "cosine" in method.metric and probes.shape[1] == num_projectors(method)
        else method.metric
    )
    return combine(method, [ranking_table(*pair, metric) for pair in pairs], labels)


def as_distances(method: Method, values: Float[Array, "..."]) -> Float[Array, "..."]:
    return values if num_projectors(method) > 1 else true_distances(values, method.metric)


def nearest_people(
    table: Table, labels: Labels, count: int
) -> tuple[Float[Array, "probes count"], Int[Array, "probes count"]]:
    """The `count` nearest different people: their values in the table, and their gallery rows.

    Once the people run out, the values are infinite. The table is read once, for the least value
    of each block of rows. That stays a lower bound as people are found and ruled out, so only the
    most promising block is looked at again.
    """
    width = math.gcd(len(labels), BLOCK_ROWS)
    owners = labels.reshape(-1, width)

    def search(blocks: Float[Array, "blocks width"]) -> tuple[Array, ...]:
        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            done, bounds, rows, people = state
            block = bounds.argmin()
            left = jnp.where((owners[block, :, None] == people).any(1), jnp.inf, blocks[block])
            row, least = block * width + left.argmin(), left.min()
            found = ~(least > bounds[block])  # a NaN must end the loop too
            person = jnp.where(found & (least < jnp.inf), labels[row], ABSENT)
            bounds, rows = bounds.at[block].set(least), rows.at[done].set(row)
            return done + found, bounds, rows, people.at[done].set(person)

        start = (jnp.zeros((), int), blocks.min(1), jnp.zeros(count, int))
        people = jnp.full(count, ABSENT, labels.dtype)
        return jax.lax.while_loop(lambda state: state[0] < count, step, (*start, people))[2:]

    rows, people = jax.vmap(search)(jax.lax.stop_gradient(table).reshape(len(table), -1, width))
    return jnp.where(people == ABSENT, jnp.inf, jnp.take_along_axis(table, rows, 1)), rows


def person_table(table: Table, classes: Classes) -> Float[Array, "probes people"]:
    """The value of each person's nearest gallery row."""
    return jax.ops.segment_min(table.T, classes.index, len(classes)).T
