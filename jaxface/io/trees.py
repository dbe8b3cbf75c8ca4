"""A model's tree as JSON and named arrays, and back. Only listed classes are ever built."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxface.features.base import EachImage, Gabor, Pixels, StaticFunction
from jaxface.features.symmetry import Symmetry
from jaxface.features.views import FaceViews
from jaxface.features.wavelets import GaborBank
from jaxface.fusion.branches import Fusion
from jaxface.fusion.weighting import BandWeights, PersonWeights, ScalarWeights, ViewWeights
from jaxface.pipeline.head import Centring, GramHead
from jaxface.pipeline.method import Method, NamedStep
from jaxface.pipeline.projector import KernelHead, Projector
from jaxface.recognition.model import Gallery, Model, Recognizer
from jaxface.runtime.checks import InputError, require
from jaxface.subspaces.base import Projection
from jaxface.subspaces.direct import DirectLDA, FractionalLDA
from jaxface.subspaces.fisher import FisherLDA
from jaxface.subspaces.kernels import RBF, Polynomial
from jaxface.subspaces.null_space import NullSpaceLDA
from jaxface.subspaces.principal import PCA

# These classes' names and fields are the file format: changing one needs a migration.
CLASSES = (
    *(Model, Recognizer, Gallery, Projector, Projection, KernelHead, GramHead, Centring),
    *(Method, NamedStep, Symmetry, Fusion, RBF, Polynomial),
    *(Pixels, Gabor, GaborBank, FaceViews, EachImage, StaticFunction),
    *(ScalarWeights, BandWeights, PersonWeights, ViewWeights),
    *(PCA, FisherLDA, NullSpaceLDA, DirectLDA, FractionalLDA),
)


def encode(node: Any, arrays: dict[str, np.ndarray], path: str = "model") -> Any:
    """The JSON for a node. Its arrays are put in `arrays`, each under its path."""
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, np.generic):
        return node.item()
    if isinstance(node, jax.Array | np.ndarray):
        arrays[path] = np.asarray(node)
        return {"array": path}
    if isinstance(node, tuple | list):
        items = [encode(item, arrays, f"{path}.{number}") for number, item in enumerate(node)]
        return items if isinstance(node, tuple) else {"list": items}
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        names = [field.name for field in dataclasses.fields(node)]
        fields = {name: encode(getattr(node, name), arrays, f"{path}.{name}") for name in names}
        return {"class": _name(type(node)), "fields": fields}
    require(
        hasattr(node, "__qualname__"),
        f"Cannot save the {type(node).__name__} at {path}. Use an eqx.Module or a plain function.",
    )
    return {"function": _name(node)}


def decode(tree: Any, arrays: dict[str, np.ndarray], own: Iterable[Any]) -> Any:
    """Build what `encode` described. `own` holds the user's classes and functions."""
    known = {_name(item): item for item in (*CLASSES, *own)}

    def find(name: str) -> Any:
        if name not in known:
            raise InputError(
                f"The model uses {name!r}, which is not part of jaxface. Load it from Python, "
                "passing that class or function: jf.load_model(path, own=[...])."
            )
        return known[name]

    def build(node: Any) -> Any:
        match node:
            case list():
                return tuple(map(build, node))
            case {"list": items}:
                return list(map(build, items))
            case {"array": name}:
                return jax.device_put(arrays[name])
            case {"function": name}:
                return find(name)
            case {"class": name, "fields": fields}:
                # Constructors fit and convert, so go round them as unflattening does.
                built = object.__new__(find(name))
                for field in dataclasses.fields(built):
                    object.__setattr__(built, field.name, build(fields[field.name]))
                return built
        return node

    return build(tree)


def _name(item: Any) -> str:
    return item.__name__ if item in CLASSES else f"own:{item.__name__}"
