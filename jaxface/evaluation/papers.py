"""The experiments behind the two papers' figures."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import jax

from jaxface import methods
from jaxface.data.faces import Faces
from jaxface.data.protocols import people_splits, per_class_splits
from jaxface.data.splits import Splits
from jaxface.pipeline.method import Method


@dataclasses.dataclass(frozen=True)
class PaperFigure:
    """One figure: its methods, on splits of one data set.

    Attributes:
        data: Which of the user's data sets it runs on.
        methods: By name. The others are tested against the first.
        size: What the images are resized to, if anything.
        error: Whether the paper plots error rather than accuracy.
    """

    title: str
    data: Literal["orl", "umist", "feret1", "feret2"]
    methods: Callable[[], dict[str, Method]]
    split: Callable[[jax.Array, Faces, int], Splits]
    size: tuple[int, int] | None = None
    error: bool = False


def _per_person(count: int) -> Callable[[jax.Array, Faces, int], Splits]:
    return lambda key, faces, runs: per_class_splits(key, faces, count, runs)


def _separate_people(trained: int, total: int) -> Callable[[jax.Array, Faces, int], Splits]:
    """The paper's counts on its own data, and the same share of people on any other."""
    return lambda key, faces, runs: people_splits(
        key, faces, round(faces.num_people * trained / total), runs, gallery="first"
    )


def _factors() -> dict[str, Method]:
    return {f"ρ = {stride**2}": methods.glu_lda(stride=stride) for stride in (8, 2, 4, 16)}


def _named(*names: str, **settings: object) -> Callable[[], dict[str, Method]]:
    return lambda: {name: methods.by_name(name, **settings) for name in names}


def _orl_methods() -> dict[str, Method]:
    names = ("glu-lda", "glu-lda-literal", "pff", "gfc", "fisherfaces")
    # The paper's axis ends at 60 features; the LDA methods stop at C - 1 anyway.
    return _named(*names)() | {"gabor-pca": methods.gabor_pca(num_features=60)}


_umist_methods = _named("glu-lda", "glu-lda-literal", "pff", "gfc", "d-lda", "df-lda")
_symmetric = _named("nlda", "symm-nlda-1", "symm-nlda-2", "symm-nlda-3", preprocess="equalize")

FIGURES = {
    "glu-1": PaperFigure(
        "GLU-LDA Fig. 1: downsampling, 5 a person", "orl", _factors, _per_person(5)
    ),
    "glu-2": PaperFigure("GLU-LDA Fig. 2: 5 a person", "orl", _orl_methods, _per_person(5)),
    "glu-3": PaperFigure(
        "GLU-LDA Fig. 3: 6 a person", "umist", _umist_methods, _per_person(6), error=True
    ),
    "symm-6a": PaperFigure(
        "Symmetric NLDA Fig. 6a: half of the people train",
        *("feret1", _symmetric, _separate_people(100, 200), (80, 80)),
    ),
    "symm-6b": PaperFigure(
        "Symmetric NLDA Fig. 6b: 495 in 1195 people train",
        *("feret2", _symmetric, _separate_people(495, 1195), (80, 80)),
    ),
}
