"""Fitting to explicit fused vectors, which gives a projector for new images."""

import equinox as eqx
from jaxtyping import Array, Inexact

from jaxface.data.classes import Classes
from jaxface.fusion.equations import complex_fusion, concatenated_fusion
from jaxface.linalg.arrays import gram, matmul, squared, unit_length
from jaxface.pipeline.description import Description, as_floats, side_by_side
from jaxface.pipeline.head import GramHead, Inner, fit_gram_head, for_metric
from jaxface.pipeline.method import Method
from jaxface.pipeline.weights import each_weighting, join_people, weighted, weights_of
from jaxface.runtime.checks import Faults
from jaxface.subspaces.base import Projection, fit_vectors
from jaxface.subspaces.principal import PCA

Vectors = Inexact[Array, "rows dimension"]


class KernelHead(eqx.Module):
    """A kernel method must keep its training vectors."""

    mean: Inexact[Array, " dimension"]
    references: Inexact[Array, "training dimension"]
    head: GramHead

    def __call__(self, method: Method, vectors: Vectors) -> Inexact[Array, "rows features"]:
        centred = vectors - self.mean
        products = matmul(centred.conj(), self.references.T).conj()  # copies no references
        return self.head(method, Inner(products, squared(centred).sum(1)))


class Projector(eqx.Module):
    """All that is fitted between features and codes."""

    branch: Projection | None  # the global PCA
    head: Projection | KernelHead  # stacked over people under `PersonWeights`

    def __call__(self, method: Method, rows: Description) -> Inexact[Array, "rows features"]:
        scores = _scores(self.branch, rows)

        def project(method: Method, head: Projection | KernelHead) -> Array:
            vectors = fused_vectors(method, rows, scores)
            return head(vectors) if isinstance(head, Projection) else head(method, vectors)

        return join_people(method, each_weighting(project, method, self.head))


def fit_projector(method: Method, rows: Description, classes: Classes) -> tuple[Projector, Faults]:
    branch = None
    if method.fusion is not None and rows.global_ is not None:
        branch, _ = fit_vectors(
            PCA(num_features=method.fusion.components), as_floats(rows.global_), classes
        )
    scores = _scores(branch, rows)

    def fit_head(method: Method) -> tuple[Projection | KernelHead, Faults]:
        vectors = fused_vectors(method, rows, scores)
        if method.kernel is None:
            projection, faults = fit_vectors(method.subspace, vectors, classes)
            return for_metric(method, projection, vectors, classes), faults
        mean = classes.mean(vectors)
        references = vectors - mean
        inner = Inner(gram(references), squared(references).sum(1))
        head, faults = fit_gram_head(method, inner, classes, vectors.shape[1], signed=True)
        return KernelHead(mean, references, head), faults

    head, faults = each_weighting(fit_head, method)
    return Projector(branch, head), faults


def _scores(branch: Projection | None, rows: Description) -> Inexact[Array, "rows m"] | None:
    return (
        None
        if branch is None or rows.global_ is None
        else unit_length(branch(as_floats(rows.global_)))
    )


def fused_vectors(method: Method, rows: Description, scores: Array | None) -> Vectors:
    local = weighted(method, as_floats(side_by_side(rows.local)), rows.band_sizes)
    if method.fusion is None or scores is None:
        return local
    fuse = complex_fusion if method.fusion.mode == "complex" else concatenated_fusion
    return fuse(local, scores, 1.0, weights_of(method)[1])
