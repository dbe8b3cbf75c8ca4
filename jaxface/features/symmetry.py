"""Virtual images from the symmetry of the face, and the three places to use them."""

from typing import Any, Literal

import equinox as eqx
import numpy as np
from jaxtyping import Int

from jaxface.preprocess import mirror, mirror_average
from jaxface.runtime.checks import require

Transform = Literal["mirror", "average"]
Copies = tuple[Transform | None, ...]
"""Versions of each image: `None` is the image itself."""

TRANSFORMS = {"mirror": mirror, "average": mirror_average}


def copy_rows(
    images: Int[Any, "*sets images"], wanted: Copies, copies: Copies
) -> Int[Any, "*sets rows"]:
    """Where the `wanted` copies of some images lie, among rows that hold `copies` of each."""
    offsets = np.array([copies.index(copy) for copy in wanted], np.int32)
    return (images[..., None] * len(copies) + offsets).reshape(*images.shape[:-1], -1)


class Symmetry(eqx.Module):
    """Where the virtual images go: the symmetry paper's strategies I, II and III (section 3.2).

    Attributes:
        use: Into the `"training"` set; into a second `"projector"`, whose distances are combined
            with the plain ones; or into the `"gallery"`. `None` makes no virtual images.
        transform: The `"mirror"` image, or the `"average"` of the image and its mirror.
        combine: How two projectors' min-max scaled distances become one.
    """

    use: Literal["training", "projector", "gallery"] | None = eqx.field(static=True, default=None)
    transform: Transform = eqx.field(static=True, default="average")
    combine: Literal["mean", "min"] = eqx.field(static=True, default="mean")

    def __check_init__(self) -> None:
        uses = (None, "training", "projector", "gallery")
        require(self.use in uses, f"use must be one of {uses}.")
        require(self.transform in TRANSFORMS, 'transform must be "mirror" or "average".')
        require(self.combine in ("mean", "min"), 'combine must be "mean" or "min".')

    @property
    def copies(self) -> Copies:
        return (None, self.transform) if self.use else (None,)

    @property
    def training_sets(self) -> tuple[Copies, ...]:
        """The copies that each projector is fitted to."""
        if self.use == "projector":
            return (None,), (self.transform,)
        return (self.copies if self.use == "training" else (None,),)

    @property
    def gallery_copies(self) -> Copies:
        return self.copies if self.use == "gallery" else (None,)
