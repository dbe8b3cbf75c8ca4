"""Branches: the sets of features that are fused, and where each goes."""

from typing import Any, Literal, NamedTuple

import equinox as eqx
from jaxtyping import Array, Float

from jaxface.features.base import Features, Pixels
from jaxface.features.custom import as_features
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import as_number, as_scale

FusionMode = Literal["complex", "concatenate"]
Part = Literal["real", "imaginary"]


class Branch(eqx.Module):
    """One of several sets of features. Each image's are scaled to length one, then weighted.

    Attributes:
        components: Replace the features by this many of their principal components first.
        part: The `"real"` branches lie side by side in the real part of the fused vector, and
            the `"imaginary"` ones in its imaginary part.

    >>> branches = (jf.Gabor(), jf.Branch(jf.Pixels(), 0.5, components=20, part="imaginary"))
    >>> float(jf.methods.nlda(features=branches).features[1].weight)
    0.5
    """

    features: Features = eqx.field(converter=as_features)
    weight: Float[Array, ""] = eqx.field(converter=as_number, default=1.0)
    components: int | None = eqx.field(static=True, default=None)
    part: Part = eqx.field(static=True, default="real")

    def __check_init__(self) -> None:
        require(self.part in ("real", "imaginary"), 'part is "real" or "imaginary".')
        require(self.components is None or self.components > 0, "components must be positive.")


class Fusion(eqx.Module):
    """GLU-LDA's global branch b, which joins the local features a with the weights α and β.

    Attributes:
        mode: `"complex"` gives αa + iβb, and `"concatenate"` gives (αa, βb).
        components: How many principal components of `features` make up b; `None` for no PCA.
        imaginary: For a complex a, a further weight on its imaginary part.
    """

    mode: FusionMode = eqx.field(static=True, default="complex")
    components: int | None = eqx.field(static=True, default=100)
    features: Features = eqx.field(converter=as_features, default_factory=Pixels)
    imaginary: Float[Array, ""] | None = eqx.field(converter=as_scale, default=None)

    def __check_init__(self) -> None:
        require(self.mode in ("complex", "concatenate"), 'fusion is "complex" or "concatenate".')
        require(self.components is None or self.components > 0, "components must be positive.")


class Term(NamedTuple):
    """A branch with its weights worked out: one term of X = Σ wₖ · place(Aₖ).

    Attributes:
        weights: One for each band, or one for all.
        imaginary: A further weight on the imaginary part of complex features.
    """

    features: Features
    weights: Any
    components: int | None = None
    part: Part = "real"
    imaginary: Any = 1.0


def as_branches(features: Any) -> Features | tuple[Branch, ...]:
    """The converter for a method's `features`: one extractor, or several branches."""
    features = (features,) if isinstance(features, Branch) else features
    if not isinstance(features, tuple | list):
        return as_features(features)
    require(features, "features is empty. Pass at least one extractor, such as jf.Pixels().")
    return tuple(own if isinstance(own, Branch) else Branch(own) for own in features)
