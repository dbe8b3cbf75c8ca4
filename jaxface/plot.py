"""Plots. Each returns a Matplotlib figure, to show in a notebook or to `savefig`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxface.data.classes import ABSENT
from jaxface.data.faces import Faces
from jaxface.evaluation.report import Report
from jaxface.features.base import Pixels, require_images
from jaxface.features.views import VIEW_NAMES, FaceViews
from jaxface.features.wavelets import GaborBank, gabor_bank, gabor_kernels
from jaxface.fusion.weighting import ViewWeights
from jaxface.metrics import Roc
from jaxface.pipeline.method import Method
from jaxface.preprocess import unit_range
from jaxface.recognition.model import Model
from jaxface.runtime.checks import require
from jaxface.runtime.text import plot_label
from jaxface.subspaces.base import Projection

Lines = Mapping[str, tuple[Any, Any]]
MARKERS = "os^vDPX*"


def accuracy_curves(
    reports: Mapping[str, Report], *, error: bool = False, title: str = "", ax: Axes | None = None
) -> Figure:
    """Mean accuracy, or `error` rate, against the number of features."""
    lines = {}
    for name, report in reports.items():
        mean = 100 * np.atleast_2d(report.curve).mean(0)
        lines[name] = report.num_features, 100 - mean if error else mean
    ax = _draw(lines, "Number of features", "Error (%)" if error else "Accuracy (%)", title, ax)
    # The first few features are poor for every method, and would hide the differences.
    later = np.concatenate([y[len(y) // 6 :] for _, y in lines.values()])
    margin = 0.15 * np.ptp(later) + 0.5
    ax.set_ylim(max(later.min() - margin, 0), min(later.max() + margin, 100.2))
    return _figure(ax)


def cmc(
    curves: Mapping[str, Float[ArrayLike, " ranks"]], *, title: str = "", ax: Axes | None = None
) -> Figure:
    """Named results of `metrics.cmc`."""
    lines = {n: (np.arange(np.size(y)) + 1, 100 * np.asarray(y)) for n, y in curves.items()}
    return _figure(_draw(lines, "Rank", "Identified (%)", title, ax))


def roc(curves: Mapping[str, Roc], *, title: str = "", ax: Axes | None = None) -> Figure:
    """Named results of `metrics.roc`, with false accepts on a log scale."""
    lines = {n: (c.false_accepts, 100 * np.asarray(c.true_accepts)) for n, c in curves.items()}
    ax = _draw(lines, "False accept rate", "True accepts (%)", title, ax)
    ax.set_xscale("log", nonpositive="mask")
    return _figure(ax)


def loss_history(
    histories: Mapping[str, Float[ArrayLike, "... steps"]],
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Named histories from `tune` or `Report.history`, averaged over any splits."""
    means = {name: np.atleast_2d(history).mean(0) for name, history in histories.items()}
    ax = _draw({n: (np.arange(len(y)), y) for n, y in means.items()}, "Step", "Loss", title, ax)
    return _figure(ax)


def weights(method: Method, *, title: str = "", ax: Axes | None = None) -> Figure:
    """A method's local weights α as bars, with β as a line or, for each person, as points."""
    require(method.weighting is not None, "This method has no weights. Try glu-lda or fused-nlda.")
    alpha, beta = (np.asarray(part) for part in method.weighting())  # pyright: ignore[reportOptionalCall]
    ax = ax or _new()[1]
    groups, names = [alpha.size], [""]
    if isinstance(method.weighting, ViewWeights) and isinstance(method.features, FaceViews):
        groups, names = method.weighting.bands_per_view, VIEW_NAMES
    elif alpha.ndim == 2:
        groups, names = [alpha.shape[1]] * len(alpha), [f"scale {n}" for n in range(len(alpha))]
    group = np.repeat(np.arange(len(groups)), groups)
    places = np.arange(alpha.size) + group
    ax.bar(places, alpha.ravel(), color=[f"C{number}" for number in group], label="α")
    if method.is_personal:
        ax.plot(places, beta, "k.", label="β")
    else:
        ax.set_xticks([places[group == number].mean() for number in range(len(groups))], names)
        if method.fusion is not None:
            ax.axhline(float(beta), color="black", label="β")
    if method.fusion is not None:
        ax.legend()
    ax.set(xlabel="Person" if method.is_personal else "Band", ylabel="Weight")
    ax.set_xlim(-1.5, places[-1] + 1.5)
    ax.set_title(plot_label(title))
    return _figure(ax)


def gabor(bank: GaborBank | None = None, *, size: int = 49) -> Figure:
    """The real part of each wavelet: a scale a row, an orientation a column."""
    kernels = np.asarray(gabor_kernels(bank or gabor_bank(), size)).real
    scales, orientations = kernels.shape[:2]
    names = [
        f"v={v}, {180 * u / orientations:g}°" for v in range(scales) for u in range(orientations)
    ]
    return _tiles(kernels.reshape(-1, size, size), names, orientations, signed=True)


def basis_faces(model: Model, *, count: int = 12) -> Figure:
    """A pixel method's first directions as images; for a fused method, its eigenfaces."""
    method, projector = model.method, model.recognizer.projectors[0]
    source = method.fusion.features if method.fusion else method.features
    fitted = projector.reductions[-1] or projector.head
    require(
        isinstance(source, Pixels)
        and isinstance(fitted, Projection)
        and len(model.image_shape) == 2,
        "This model's directions are not images. Use a method on pixels, such as eigenfaces.",
    )
    images = np.asarray(fitted.basis).real.T[:count].reshape(-1, *model.image_shape)  # pyright: ignore[reportAttributeAccessIssue]
    return _tiles(images, [str(n + 1) for n in range(len(images))], 6, signed=True)


def misidentified(probes: Faces, predictions: Any, gallery: Faces, *, count: int = 6) -> Figure:
    """Wrongly named probes, each above a gallery image of the person it was taken for."""
    require_images(probes.images, "this plot")
    truth, predictions = np.asarray(probes.labels), np.asarray(predictions)
    require(truth.shape == predictions.shape, "Pass one prediction for each probe.")
    wrong = np.flatnonzero((predictions != truth) & (predictions != ABSENT))[:count]
    if not wrong.size:
        figure = pyplot.figure(figsize=(4, 1))
        figure.text(0.5, 0.5, "No probe was misidentified.", ha="center")
        return figure
    require(
        np.isin(predictions[wrong], gallery.labels).all(), "Pass the faces that were matched to."
    )
    taken = (predictions[wrong, None] == np.asarray(gallery.labels)).argmax(1)
    images = [*unit_range(probes[wrong].images), *unit_range(gallery[taken].images)]
    names = [f"{probes.name_of(label)}" for label in truth[wrong]]
    names += [f"taken for {gallery.name_of(label)}" for label in predictions[wrong]]
    return _tiles(np.stack(images), names, len(wrong), signed=False)


def _new() -> tuple[Figure, Axes]:
    return pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")


def _figure(ax: Axes) -> Figure:
    return ax.get_figure(root=True)  # pyright: ignore[reportReturnType]


def _draw(lines: Lines, x_label: str, y_label: str, title: str, ax: Axes | None) -> Axes:
    ax, drawn = ax or _new()[1], []
    for number, (x, y) in enumerate(lines.values()):
        marker = MARKERS[number % len(MARKERS)] if len(x) <= 100 else None
        drawn += ax.plot(x, y, marker=marker, markersize=3.5, linewidth=1.3)
    ax.set(xlabel=x_label, ylabel=y_label, title=plot_label(title))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    ax.legend(drawn, [plot_label(name) for name in lines])
    return ax


def _tiles(images: np.ndarray, names: Sequence[str], columns: int, *, signed: bool) -> Figure:
    rows, aspect = math.ceil(len(images) / columns), images.shape[1] / images.shape[2]
    size = (1.3 * columns, (1.3 * aspect + 0.25) * rows)
    figure, grid = pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for ax in grid.flat:
        ax.set_axis_off()
    for ax, image, name in zip(grid.flat, images, names, strict=False):
        peak = np.abs(image).max() if signed else 1
        ax.imshow(image, cmap="gray", vmin=-peak if signed else 0, vmax=peak)
        ax.set_title(plot_label(name), fontsize=8)
    return figure
