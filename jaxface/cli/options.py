"""The options that choose and set a method."""

import dataclasses
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from jaxface import methods
from jaxface.cli.reading import Reading as Reading, parse_size as parse_size
from jaxface.features.gabor import Gabor
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require

Step = Literal["equalize", "tan-triggs", "oval-mask"]
METHODS = f"The methods are {', '.join(methods.PRESETS)}."


@Parameter(name="*", group=Group("Method settings", help=METHODS))
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    features: int | None = None
    """Keep only this many features."""
    metric: Literal["l2", "l1", "cosine", "mahalanobis-cosine"] | None = None
    """The distance to match by."""
    ridge: float | None = None
    """The LDA ridge, in units of the mean eigenvalue."""
    stride: int | None = None
    """The step between Gabor samples."""
    fusion: Literal["complex", "concatenate"] | None = None
    """How local and global features are joined."""
    transform: Literal["mirror", "average"] | None = None
    """The virtual images of the symmetric methods."""
    preprocess: Annotated[tuple[Step, ...], Parameter(consume_multiple=False)] = ()
    """A step to apply first; may be repeated."""

    def build(self, names: list[str]) -> dict[str, Method]:
        """The named presets, each with the settings that apply to it."""
        given = {key: value for key, value in vars(self).items() if value not in (None, ())}
        built, unused = {}, set(given)
        for name in names:
            own = {key: value for key, value in given.items() if _applies(key, name)}
            unused -= set(own)
            own["num_features"] = own.pop("features", None)
            built[name] = methods.by_name(name, **own)
        require(
            not unused, f"--{min(unused, default='')} applies to none of these methods. Drop it."
        )
        return built


def _applies(setting: str, name: str) -> bool:
    method = methods.by_name(name)
    return {
        "ridge": hasattr(method.subspace, "ridge"),
        "stride": isinstance(method.features, Gabor),
        "fusion": method.fusion is not None,
        "transform": method.symmetry.use is not None,
    }.get(setting, True)
