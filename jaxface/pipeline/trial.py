"""Fitting to some images of a data set and embedding all of them, as often as needed."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxface.data.classes import ABSENT, Classes
from jaxface.features.symmetry import Copies
from jaxface.pipeline.blocks import Blocks, codes_from_blocks, gram_blocks
from jaxface.pipeline.description import Description, copy_rows
from jaxface.pipeline.held_out import HeldOut
from jaxface.pipeline.matching import Codes, interleave
from jaxface.pipeline.method import Method
from jaxface.pipeline.projector import fit_projector
from jaxface.pipeline.weights import weighs_bands
from jaxface.runtime.checks import Faults, merged

Images = Int[Array, " images"]
BLOCK_VALUES = 2**28  # a gibibyte of float32
ANCHOR_IMAGES = 16
Fits = dict[Copies, tuple[Codes, Faults]]


class Prepared(eqx.Module):
    """A data set with the work that all its splits share already done."""

    rows: Blocks | Description
    copies: Copies = eqx.field(static=True)

    def codes(
        self, method: Method, training: Images, classes: Classes, fits: Fits | None = None
    ) -> tuple[Codes, Faults]:
        """Fit to `training` and embed every row. `fits` is shared by variants of one method."""
        fits = {} if fits is None else fits
        for copies in method.symmetry.training_sets:
            if copies not in fits:
                rows = copy_rows(training, copies, self.copies)
                fits[copies] = self._fit(method, rows, classes.repeated(len(copies)))
        codes, faults = zip(
            *(fits[copies] for copies in method.symmetry.training_sets), strict=True
        )
        return interleave(list(codes)), merged(*faults)

    def _fit(self, method: Method, rows: Array, classes: Classes) -> tuple[Codes, Faults]:
        if isinstance(self.rows, Blocks):
            return codes_from_blocks(method, self.rows, rows, classes)
        projector, faults = fit_projector(method, self.rows[rows], classes)
        return projector(method, self.rows), faults

    def held_out(self, method: Method, training: Images, classes: Classes) -> HeldOut:
        copies = method.symmetry.training_sets[0]
        own = self.rows[copy_rows(training, copies, self.copies)]
        if isinstance(own, Description):
            anchor = _few(jnp.arange(len(training)), classes.present) * len(copies)
            own = gram_blocks(method, own, anchor)
        return HeldOut(method, own, classes)


def prepare(method: Method, rows: Description, copies: Copies, anchor: Images) -> Prepared:
    """Reduce features to Gram blocks, unless they would be too large or wasted.

    Args:
        anchor: The training images of one split.
    """
    num_training = len(anchor) * len(method.symmetry.training_sets[0])
    dimension = math.inf if method.kernel else sum(rows.band_sizes)
    num_blocks = len(rows.band_sizes) if weighs_bands(method) else 1
    num_blocks = num_blocks * (3 if jnp.iscomplexobj(rows.local[0]) else 1) + bool(method.fusion)
    mostly_unused = len(rows) > max(4096, 8 * num_training)
    if num_training > dimension or mostly_unused or num_blocks * len(rows) ** 2 > BLOCK_VALUES:
        return Prepared(rows, copies)
    return Prepared(gram_blocks(method, rows, _few(anchor, anchor != ABSENT) * len(copies)), copies)


def _few(images: Images, present: Array) -> Images:
    """Enough of the images to tell roughly where their mean is."""
    step = -(-len(images) // ANCHOR_IMAGES)
    return jnp.where(present[::step], images[::step], images[0])
