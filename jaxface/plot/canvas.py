"""The look that all plots share, and saving them for print."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxface.io.atomic import PathLike, replacing
from jaxface.runtime.checks import require
from jaxface.runtime.text import plot_label

INCHES = (5.2, 3.6)  # ten-point text stays legible when this shrinks to one column of two
TILE_INCHES = 1.3
# Okabe and Ito's colours, which colour-blind readers can tell apart. In grey, the markers and
# dashes still tell the lines apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS, DASHES = "os^vDPX*", ("-", "--", "-.", ":")
MOST_MARKERS = 20  # on one line
MOST_NAMES_INSIDE = 4  # a longer legend stands beside the axes, where it hides nothing
TITLE_LETTERS, NAME_LETTERS, TILE_LETTERS = 48, 24, 18  # that fit on a line
# Publishers refuse Matplotlib's default Type 3 fonts. With no date or random names in it, a file
# changes only when its plot does.
PRINT_SETTINGS: Any = {"pdf.fonttype": 42, "svg.hashsalt": "jaxface"}
UNDATED = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
PRINT_DPI = 300


class Line(NamedTuple):
    """Points, and the lower and upper edges of a band around them if there is one."""

    x: Any
    y: Any
    band: tuple[Any, Any] | None = None


def save(figure: Figure, path: PathLike) -> None:
    """Write a figure as .pdf, .svg or .png, with embedded fonts and at print resolution.

    >>> jf.plot.save(jf.plot.cmc({"a method": np.array([0.8, 0.95, 1.0])}), "cmc.pdf")
    """
    kind = figure_kind(path)
    with matplotlib.rc_context(PRINT_SETTINGS), replacing(path) as stream:
        figure.savefig(stream, format=kind, dpi=PRINT_DPI, metadata=UNDATED[kind])


def figure_kind(path: PathLike) -> str:
    kind = Path(path).suffix.lower().lstrip(".")
    require(kind in UNDATED, f"Cannot draw in {path}. End it in .png, .pdf or .svg.")
    return kind


def titled_axes(title: str, ax: Axes | None) -> Axes:
    ax = ax or pyplot.subplots(figsize=INCHES, layout="constrained")[1]
    ax.set_title(wrapped(title, TITLE_LETTERS), fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure_of(ax: Axes) -> Figure:
    return ax.get_figure(root=True)  # pyright: ignore[reportReturnType]


def wrapped(text: object, letters: int) -> str:
    return "\n".join(map(plot_label, textwrap.wrap(str(text), letters)))


def draw_lines(
    lines: Mapping[str, Line], x_label: str, y_label: str, title: str, ax: Axes | None
) -> Axes:
    require(lines, 'There is nothing to draw. Pass results by name: {"a": result, ...}.')
    beside = ax is None and len(lines) > MOST_NAMES_INSIDE
    ax, drawn = titled_axes(title, ax), []
    for number, (x, y, band) in enumerate(lines.values()):
        colour = COLOURS[number % len(COLOURS)]
        drawn += ax.plot(
            x,
            y,
            color=colour,
            linestyle=DASHES[number % len(DASHES)],
            linewidth=1.4,
            marker=MARKERS[number % len(MARKERS)],
            markersize=4,
            markevery=math.ceil(len(x) / MOST_MARKERS),
        )
        if band is not None and len(x) == 1:
            ax.vlines(x, *band, color=colour, alpha=0.4)
        elif band is not None:
            ax.fill_between(x, *band, color=colour, alpha=0.15, linewidth=0)
    ax.set(xlabel=wrapped(x_label, TITLE_LETTERS), ylabel=y_label)
    ax.grid(alpha=0.25)
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if beside else {}
    names = [wrapped(name, NAME_LETTERS) for name in lines]
    ax.legend(drawn, names, fontsize="small", frameon=not beside, edgecolor="none", **place)
    if beside:
        figure_of(ax).set_figwidth(1.3 * INCHES[0])
    return ax


def draw_tiles(images: np.ndarray, names: Sequence[str], columns: int, *, signed: bool) -> Figure:
    titles = [wrapped(name, TILE_LETTERS) for name in names]
    title_inches = 0.1 + 0.15 * max(title.count("\n") + 1 for title in titles)
    rows, aspect = math.ceil(len(images) / columns), images.shape[1] / images.shape[2]
    size = (TILE_INCHES * columns, (TILE_INCHES * aspect + title_inches) * rows)
    figure, grid = pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for ax in grid.flat:
        ax.set_axis_off()
    for ax, image, title in zip(grid.flat, images, titles, strict=False):
        peak = np.abs(image).max() if signed else 1
        ax.imshow(image, cmap="gray", vmin=-peak if signed else 0, vmax=peak)
        ax.set_title(title, fontsize=8)
    return figure
