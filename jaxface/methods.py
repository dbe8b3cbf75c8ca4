"""The named methods, each a choice of parts.

Every preset also takes any field of `Method`, which replaces its own choice: `metric=`,
`features=`, `preprocess=`, `weighting=`, `symmetry=` and so on.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack

from jaxface.features import pyramid
from jaxface.features.gabor import Gabor
from jaxface.features.jets import JetHistograms
from jaxface.features.lbp import LBP
from jaxface.features.pyramid import ViewPyramid
from jaxface.features.symmetry import Symmetry, Transform
from jaxface.features.views import FaceViews
from jaxface.fusion.branches import Branch, Fusion, FusionMode, as_branches
from jaxface.fusion.weighting import PersonWeights, ScalarWeights, ViewWeights, Weighting
from jaxface.matching.base import Matcher
from jaxface.matching.chi_square import ChiSquare
from jaxface.matching.distances import Metric
from jaxface.matching.levels import BestLevel
from jaxface.matching.plda import PLDA
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require
from jaxface.runtime.leaves import Scale
from jaxface.subspaces.base import Subspace
from jaxface.subspaces.direct import DirectLDA, FractionalLDA
from jaxface.subspaces.fisher import FisherLDA
from jaxface.subspaces.kernels import RBF, Kernel
from jaxface.subspaces.null_space import NullSpaceLDA
from jaxface.subspaces.principal import PCA
from jaxface.subspaces.whole_null_space import WholeNullSpace


class Parts(TypedDict, total=False):
    """What any preset takes besides its own settings."""

    subspace: Subspace | None
    features: Any
    weighting: Weighting | None
    fusion: Fusion | FusionMode | None
    kernel: Kernel | None
    metric: Metric | Matcher
    matcher: Matcher | None
    symmetry: Symmetry
    preprocess: Any
    num_features: int | None  # of the subspace
    stride: int | None  # of the Gabor features


def _placed(features: Any, mode: str) -> list[Branch]:
    """Branches side by side or, for `"complex"`, in the real and the imaginary part by turns."""
    turns = itertools.cycle(("real", "imaginary") if mode == "complex" else ("real",))
    branches: Any = as_branches(features)
    return [dataclasses.replace(branch, part=next(turns)) for branch in branches]


def _method(own: Parts, overrides: Parts) -> Method:
    parts: dict[str, Any] = {**own, **overrides}
    if isinstance(mode := parts.get("fusion"), str):
        fusion = dataclasses.replace(own.get("fusion") or Fusion(), mode=mode)  # pyright: ignore
        parts["fusion"] = fusion
        if "fusion" not in own and isinstance(parts.get("features"), tuple | list):
            parts |= {"fusion": None, "features": _placed(parts["features"], mode)}
    if isinstance(parts.get("metric"), Matcher):
        parts["matcher"] = parts.pop("metric")
    elif "metric" in overrides:
        parts["matcher"] = overrides.get("matcher")
    if (num_features := parts.pop("num_features", None)) is not None:
        require(parts["subspace"] is not None, "This method has no subspace to take num_features.")
        parts["subspace"] = dataclasses.replace(parts["subspace"], num_features=num_features)
    if (stride := parts.pop("stride", None)) is not None:
        require(isinstance(parts.get("features"), Gabor), "Only Gabor features take a stride.")
        parts["features"] = dataclasses.replace(parts["features"], stride=stride)
    unknown = set(parts) - set(Parts.__annotations__)
    require(
        not unknown, f"This method has no setting {min(unknown, default='')!r}. See its help()."
    )
    return Method(**parts)


def fused_nlda(
    *, ridge: Scale | None = None, whiten: float | None = None, **parts: Unpack[Parts]
) -> Method:
    """The most accurate: views at three levels, each in its own `WholeNullSpace`.

    A part that needs one linear subspace, such as a kernel, a metric, `num_features` or other
    features, gives instead null-space LDA of weighted `FaceViews`, matched by cosine.

    >>> jf.methods.fused_nlda().matcher.sizes
    (1620, 2496, 8120)
    """
    linear = ("subspace", "fusion", "kernel", "metric", "num_features")
    in_levels = all(parts.get(name) is None for name in linear) and not isinstance(
        parts.get("weighting"), PersonWeights
    )
    views = parts.get("features", ViewPyramid() if in_levels else FaceViews())
    weights = None
    if isinstance(views, FaceViews):
        bands = (len(views.bank.frequencies),) * 5 + (1,)
        weights = ViewWeights([1, 1.1, 0.7, 0.55, 0.4, 0.35], [1] * sum(bands), bands)
    elif isinstance(views, ViewPyramid):
        each = [[*own.values()] for level in pyramid.WEIGHTS.values() for own in level.values()]
        weights = ViewWeights([1] * len(each), [*itertools.chain(*each)], tuple(map(len, each)))
    settings = {"ridge": ridge, "whiten": whiten}
    given: Any = {name: value for name, value in settings.items() if value is not None}
    own = Parts(features=views, weighting=weights, metric="cosine")
    if in_levels and isinstance(views, ViewPyramid):
        own["subspace"] = WholeNullSpace(**given)
        own["matcher"] = BestLevel(pyramid.SIZES, pyramid.TRUST, pyramid.SHARPNESS)
    else:
        own["subspace"] = NullSpaceLDA(**{"ridge": 0.01, "whiten": 0.6, **given})
    return _method(own, parts)


def fused_plda(**parts: Unpack[Parts]) -> Method:
    """For photographs, with hundreds of people to train on: a PLDA for each region and scale."""
    features = parts.get("features", JetHistograms())
    bands = len(features.regions) if isinstance(features, JetHistograms) else 1
    # The bands tell much the same, so the sum of their log ratios would be far too sure.
    matcher = PLDA([1 / bands] * bands)
    return _method(Parts(subspace=None, features=features, matcher=matcher), parts)


def glu_lda(
    *,
    alpha: Scale = 1.0,
    beta: Scale = 0.5,
    whiten: float = True,
    ridge: Scale | None = None,
    **parts: Unpack[Parts],
) -> Method:
    """GLU-LDA as its abstract reads: null-space LDA of α·|Gabor| + i·β·PCA."""
    weights, subspace = ScalarWeights(alpha, beta), NullSpaceLDA(whiten, ridge)
    own = Parts(subspace=subspace, features=Gabor(), weighting=weights, fusion=Fusion())
    return _method(own, parts)


def glu_lda_literal(
    *,
    alpha: Scale = 1.0,
    beta: Scale = 1.0,
    imaginary: Scale = 1.0,
    whiten: float = True,
    ridge: Scale | None = None,
    **parts: Unpack[Parts],
) -> Method:
    """GLU-LDA as its last paragraph reads: α·Re Gabor + i·(α·imaginary·Im Gabor + β·PCA)."""
    weights, subspace = ScalarWeights(alpha, beta), NullSpaceLDA(whiten, ridge)
    # The PCA part carries this reading. Cutting it short would bias the leave-one-out loss, as a
    # held-out image has helped to choose the axes.
    features, fusion = Gabor(output="complex"), Fusion(components=1000, imaginary=imaginary)
    return _method(
        Parts(subspace=subspace, features=features, weighting=weights, fusion=fusion), parts
    )


def kernel_glu_lda(
    *,
    alpha: Scale = 1.0,
    beta: Scale = 0.5,
    whiten: float = True,
    ridge: Scale | None = None,
    **parts: Unpack[Parts],
) -> Method:
    """`glu_lda` on an RBF kernel of the fused vectors; `kernel=jf.Polynomial()` is the other."""
    parts = Parts(kernel=RBF()) | parts
    return glu_lda(alpha=alpha, beta=beta, whiten=whiten, ridge=ridge, **parts)


def nlda(*, ridge: Scale | None = None, whiten: float = False, **parts: Unpack[Parts]) -> Method:
    """Null-space LDA of the pixels."""
    return _method(Parts(subspace=NullSpaceLDA(whiten, ridge)), parts)


def symm_nlda_1(
    *, transform: Transform = "average", ridge: Scale | None = None, **parts: Unpack[Parts]
) -> Method:
    """`nlda` with virtual images in the training set."""
    return nlda(ridge=ridge, **Parts(symmetry=Symmetry("training", transform)) | parts)


def symm_nlda_2(
    *,
    transform: Transform = "average",
    combine: Literal["mean", "min"] = "mean",
    ridge: Scale | None = None,
    **parts: Unpack[Parts],
) -> Method:
    """`nlda` with a second projector, fitted to virtual images."""
    return nlda(ridge=ridge, **Parts(symmetry=Symmetry("projector", transform, combine)) | parts)


def symm_nlda_3(
    *, transform: Transform = "average", ridge: Scale | None = None, **parts: Unpack[Parts]
) -> Method:
    """`nlda` with virtual images in the gallery."""
    return nlda(ridge=ridge, **Parts(symmetry=Symmetry("gallery", transform)) | parts)


def eigenfaces(**parts: Unpack[Parts]) -> Method:
    """PCA of the pixels."""
    return _method(Parts(subspace=PCA()), parts)


def fisherfaces(
    *,
    classic: bool = False,
    components: int | float = 1.0,
    ridge: Scale | None = 0.1,
    **parts: Unpack[Parts],
) -> Method:
    """PCA to N - C dimensions, then Fisher LDA, with a ridge and cosine matching.

    Args:
        classic: No ridge and L2 matching, with OpenCV's scaling. It is far less accurate.
    """
    if classic:
        return _method(Parts(subspace=FisherLDA(components, None, "schur")), parts)
    return _method(Parts(subspace=FisherLDA(components, ridge), metric="cosine"), parts)


def ridge_lda(*, ridge: Scale = 0.1, **parts: Unpack[Parts]) -> Method:
    """Fisher LDA of the pixels with a ridge and no PCA: for more images than features."""
    return _method(Parts(subspace=FisherLDA(None, ridge), metric="cosine"), parts)


def gabor_pca(*, share: float = 0.5, **parts: Unpack[Parts]) -> Method:
    """PCA of the Gabor magnitudes. It keeps N / 2 axes, as whitening the rest amplifies noise."""
    return _method(Parts(subspace=PCA(share), features=Gabor(), metric="mahalanobis-cosine"), parts)


def gfc(
    *, components: int | float = 0.5, ridge: Scale | None = 0.1, **parts: Unpack[Parts]
) -> Method:
    """The Gabor-Fisher classifier: Gabor magnitudes, PCA to half of N - C, then Fisher LDA."""
    subspace = FisherLDA(components, ridge)
    return _method(Parts(subspace=subspace, features=Gabor(), metric="cosine"), parts)


def pff(
    *,
    theta: Scale = 1.0,
    components: int | float = 0.5,
    ridge: Scale | None = 0.1,
    **parts: Unpack[Parts],
) -> Method:
    """Parallel feature fusion: `gfc`'s complex PCA and Fisher LDA, on |Gabor| + i·θ·PCA."""
    parts = Parts(weighting=ScalarWeights(1.0, theta), fusion=Fusion()) | parts
    return gfc(components=components, ridge=ridge, **parts)


def d_lda(*, ridge: Scale | None = 0.1, **parts: Unpack[Parts]) -> Method:
    """Direct LDA of the pixels."""
    return _method(Parts(subspace=DirectLDA(ridge)), parts)


def df_lda(*, exponent: float = 8.0, steps: int = 20, **parts: Unpack[Parts]) -> Method:
    """Direct fractional-step LDA of the pixels."""
    return _method(Parts(subspace=FractionalLDA(exponent, steps)), parts)


def lbph(**parts: Unpack[Parts]) -> Method:
    """Histograms of local binary patterns, matched by chi-square, as in OpenCV."""
    return _method(Parts(subspace=None, features=LBP(), matcher=ChiSquare()), parts)


PRESETS: dict[str, Callable[..., Method]] = {
    preset.__name__.replace("_", "-"): preset
    for preset in (
        *(fused_nlda, fused_plda, glu_lda, glu_lda_literal, kernel_glu_lda),
        *(nlda, symm_nlda_1, symm_nlda_2, symm_nlda_3),
        *(eigenfaces, fisherfaces, ridge_lda, gabor_pca, gfc, pff, d_lda, df_lda, lbph),
    )
}


def by_name(name: str, **settings: Any) -> Method:
    """A preset by its command-line name, such as `"glu-lda"`."""
    key = name.lower().replace("_", "-")
    require(key in PRESETS, f"There is no method {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[key](**settings)
