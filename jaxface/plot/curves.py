"""Results as lines, with bands for their uncertainty."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxface.evaluation.report import Report
from jaxface.evaluation.scores import FALSE_ACCEPT_RATES, ScoreCurves
from jaxface.evaluation.study import Study
from jaxface.evaluation.tables import setting_name
from jaxface.metrics import Roc
from jaxface.plot.canvas import TITLE_LETTERS, Line, draw_lines, figure_of, wrapped
from jaxface.runtime.checks import InputError, require

MOST_TICKS = 10


def study(result: Study, *, title: str = "", ax: Axes | None = None) -> Figure:
    """Each method's accuracy across a study's settings. A band is the 95% interval."""
    settings = list(result.comparisons)
    named = any(isinstance(setting, str) for setting in settings)
    settings = settings if named else sorted(settings)
    places, lines = range(len(settings)) if named else settings, {}
    for name in result.methods:
        found = [result.comparisons[setting].estimate(name) for setting in settings]
        mean, low, high, _ = 100 * np.transpose(found)
        lines[name] = Line(places, mean, (low, high))
    ax = draw_lines(lines, result.label, "Accuracy (%)", title, ax)
    if named or len(settings) <= MOST_TICKS:
        letters = max(TITLE_LETTERS // len(settings), 6)
        ax.set_xticks(places, [wrapped(setting_name(own), letters) for own in settings])
    return figure_of(ax)


def accuracy_curves(
    reports: Mapping[str, Report],
    *,
    error: bool = False,
    start: int = 1,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Mean accuracy, or `error` rate, against the number of features. A band is ± one SD.

    Args:
        start: Leave out smaller numbers of features, where every method is poor.
    """
    lines = {}
    for name, report in reports.items():
        curve, counts = np.atleast_2d(report.curve), report.num_features
        shown = counts >= min(start, counts[-1])
        lines[name] = _over_splits(counts[shown], (1 - curve if error else curve)[:, shown])
    ax = draw_lines(
        lines, "Number of features", "Error (%)" if error else "Accuracy (%)", title, ax
    )
    return _counted(ax)


def cmc(
    curves: Mapping[str, Report | Float[ArrayLike, "... _"]],
    *,
    ranks: int | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """The share of probes identified by each rank, up to `ranks`. A band is ± one SD.

    Args:
        curves: By name, reports with scores, or results of `metrics.cmc`: one, or one a split.
    """
    lines = {}
    for name, curve in curves.items():
        rates = np.atleast_2d(_scores(curve).cmc if isinstance(curve, Report) else curve)[:, :ranks]
        lines[name] = _over_splits(np.arange(rates.shape[1]) + 1, rates)
    ax = draw_lines(lines, "Rank", "Identified (%)", title, ax)
    figure, last = _counted(ax), max(len(line.x) for line in lines.values())
    ax.set_xticks([1, *(tick for tick in ax.get_xticks() if 1 < tick <= last)])
    return figure


def roc(curves: Mapping[str, Report | Roc], *, title: str = "", ax: Axes | None = None) -> Figure:
    """True accepts against false accepts, on a log scale. A band is ± one SD.

    Args:
        curves: By name, reports with scores, or results of `metrics.roc`: one, or one a split.
    """
    lines = {}
    for name, curve in curves.items():
        if isinstance(curve, Report):
            scores = _scores(curve)
            lines[name] = _by_false_accepts(scores.true_accept_rate, 1 / scores.impostor_pairs)
        else:
            false, true = np.atleast_2d(curve.false_accepts, curve.true_accepts)
            rates = [
                hit[np.searchsorted(miss, FALSE_ACCEPT_RATES.astype(miss.dtype), "right") - 1]
                for miss, hit in zip(false, true, strict=True)
            ]
            lines[name] = _by_false_accepts(rates, np.where(false > 0, false, 1).min(1))
    ax = draw_lines(lines, "False accept rate", "True accepts (%)", title, ax)
    ax.set_xscale("log")
    return figure_of(ax)


def open_set(reports: Mapping[str, Report], *, title: str = "", ax: Axes | None = None) -> Figure:
    """Probes named rightly and accepted, against strangers accepted. A band is ± one SD."""
    lines = {}
    for name, report in reports.items():
        scores = _scores(report)
        require(
            scores.open_set_rate is not None, "There are no strangers. Evaluate with strangers=."
        )
        lines[name] = _by_false_accepts(scores.open_set_rate, 1 / scores.strangers)
    ax = draw_lines(lines, "Share of strangers accepted", "Identified and accepted (%)", title, ax)
    ax.set_xscale("log")
    return figure_of(ax)


def loss_history(
    histories: Mapping[str, Float[ArrayLike, "... _"]], *, title: str = "", ax: Axes | None = None
) -> Figure:
    """Named histories from `tune` or `Report.history`, averaged over any splits."""
    means = {name: np.atleast_2d(history).mean(0) for name, history in histories.items()}
    lines = {name: Line(np.arange(len(mean)), mean) for name, mean in means.items()}
    return _counted(draw_lines(lines, "Step", "Loss", title, ax))


def _scores(report: Report) -> ScoreCurves:
    if report.scores is None:
        raise InputError("This report has no scores. Evaluate with scores=True.")
    return report.scores


def _over_splits(x: Any, rates: Any) -> Line:
    percents = 100 * np.atleast_2d(rates)
    require(percents.ndim == 2, "Pass one curve, or a curve for each split. Index a grid first.")
    mean = percents.mean(0)
    if len(percents) == 1:
        return Line(x, mean)
    spread = percents.std(0, ddof=1)
    return Line(x, mean, (np.maximum(mean - spread, 0), np.minimum(mean + spread, 100)))


def _by_false_accepts(rates: Any, least: Any) -> Line:
    """Rates under `least`, which is one false accept, were not measured and are not drawn."""
    shown = np.max(least) * (1 - 1e-6) <= FALSE_ACCEPT_RATES
    return _over_splits(FALSE_ACCEPT_RATES[shown], np.asarray(rates)[..., shown])


def _counted(ax: Axes) -> Figure:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return figure_of(ax)
