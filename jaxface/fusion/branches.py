"""The global branch, and how it joins the local features."""

from typing import Literal

import equinox as eqx
from jaxtyping import Array, Float

from jaxface.features.base import Features, Pixels, as_features
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import as_scale

FusionMode = Literal["complex", "concatenate"]


class Fusion(eqx.Module):
    """Joins the local vector a and the principal components b of `features`, both of length one.

    Attributes:
        mode: `"complex"` gives αa + iβb, and `"concatenate"` gives (αa, βb).
        components: How many principal components make up b.
        imaginary: For a complex a, a further weight on its imaginary part.
    """

    mode: FusionMode = eqx.field(static=True, default="complex")
    components: int = eqx.field(static=True, default=100)
    features: Features = eqx.field(converter=as_features, default_factory=Pixels)
    imaginary: Float[Array, ""] | None = eqx.field(converter=as_scale, default=None)

    def __check_init__(self) -> None:
        require(self.mode in ("complex", "concatenate"), 'fusion is "complex" or "concatenate".')
        require(self.components > 0, "components must be positive.")
