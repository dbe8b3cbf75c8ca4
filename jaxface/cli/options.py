"""The options that several commands share."""

import dataclasses
import re
from typing import Annotated, Any, Literal

import jax
from cyclopts import Parameter

from jaxface import methods
from jaxface.features.gabor import Gabor
from jaxface.io.load import Collection, load_collection
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.terminal import note, progress_bar

Size = tuple[int, int]
Step = Literal["equalize", "tan-triggs", "oval-mask"]


@Parameter(name="*", group="Reading data")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    size: str | None = None
    """Resize every image to HxW, such as 112x92."""
    crop: str | None = None
    """Keep only the central HxW of every image, before --size."""
    detect: Annotated[bool | None, Parameter(negative="--no-detect")] = None
    """Find and align the face in each photograph. A model remembers this."""
    detector: str | None = None
    """Detect with this copy of YuNet's .onnx file, in place of a download."""
    pixel_range: float | None = None
    """The value of white, such as 4095, where the pixels leave it in doubt."""
    pattern: str | None = None
    """A regular expression whose first group finds the person in a file's name."""
    variable: str | None = None
    """The name of the images in a .mat or .npz file."""
    label_variable: str | None = None
    """The name of their labels."""
    axis: int | None = None
    """The axis of that array which counts the images: 0 or -1."""
    shape: str | None = None
    """The HxW of images that are stored as vectors."""
    order: Literal["columns", "rows"] | None = None
    """How those vectors run."""

    def load(self, source: str, *, size: Size | None = None, labelled: bool = True) -> Collection:
        """`size` applies unless the user gave one."""
        sizes = {"size": parse_size(self.size) or size, "shape": parse_size(self.shape)}
        options: dict[str, Any] = vars(self) | sizes | {"crop": parse_size(self.crop)}
        options["detect"] = options.pop("detector") or self.detect
        with progress_bar(f"Reading {source}") as progress:
            found = load_collection(source, **options, labelled=labelled, progress=progress)
        if found.credit:
            note(found.credit)
        if found.skipped:
            note(f"Skipped {len(found.skipped)} file(s), such as {found.skipped[0]}: not faces.")
        return found


@Parameter(name="*", group="Method settings")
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


def parse_size(text: str | None) -> Size | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})\s*[xX×]\s*(\d{1,6})", text.strip())):
        raise InputError(f"Cannot read the size {text!r}. Write height x width, such as 112x92.")
    return int(match[1]), int(match[2])


def random_key(seed: int) -> jax.Array:
    require(0 <= seed < 2**31, f"The seed is {seed}. Choose one from 0 to {2**31 - 1}.")
    return jax.random.key(seed)
