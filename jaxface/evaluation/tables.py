"""Results as text, Markdown, CSV and LaTeX. Users' names stay text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxface.runtime.terminal import table
from jaxface.runtime.text import csv_cell, printable

Row = Mapping[str, Any]
"""One method at one setting, as `Comparison.rows` and `Study.rows` give it."""

Grid = Mapping[Any, Sequence[Row]]
"""The methods' rows, by setting."""

STAR_LEVELS = (0.05, 0.01)  # the customary ones
SCORE_COLUMNS = {
    "rank_5": "Rank 5",
    "equal_error_rate": "EER",
    "true_accept_rate": "TAR at 1% FAR",
    "open_set_rate": "Open set at 1% FAR",
}
LATEX_ESCAPES = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def comparison_table(rows: Sequence[Row]) -> str:
    """One setting in full: a line for each method."""
    baseline = next((row["baseline"] for row in rows if row["baseline"] is not None), None)
    header = ["Method", "Mean %", "SD", "95% interval", "Features", "Seconds"]
    lines = []
    for row in rows:
        line = [_name(row), _mean(row), _spread(row), _interval(row)]
        line += [row["features"], f"{row['seconds']:.1f}"]
        if row["baseline"] is not None:
            gap, low, high = (100 * row[f"difference{end}"] for end in ("", "_low", "_high"))
            p_value = "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"
            line += [f"{gap:+.2f} ({low:+.1f} to {high:+.1f})", p_value]
        elif baseline is not None:
            line += ["", ""]
        lines.append(line)
    return table(header + ([] if baseline is None else [f"Against {baseline}", "p"]), lines)


def scores_table(rows: Sequence[Row]) -> str:
    """The measures that `scores=True` adds, as mean ± SD over the splits, or else nothing."""
    keys = [key for key in SCORE_COLUMNS if key in rows[0]]
    lines = [
        [_name(row), *(_with_spread(row[key], row[f"{key}_std"]) for key in keys)] for row in rows
    ]
    header = ["Method", *(f"{SCORE_COLUMNS[key]} %" for key in keys)]
    return table(header, lines) if keys else ""


def text_table(grid: Grid, label: str, escape: Callable[[object], str] = printable) -> str:
    """Methods by settings, with a note on what the cells hold."""
    lines = [
        [escape(_name(rows[0])), *(f"{_mean(r)}{_stars(r)} ({_interval(r)})" for r in rows)]
        for rows in zip(*grid.values(), strict=True)
    ]
    header = [escape(label), *(escape(setting_name(setting)) for setting in grid)]
    return f"{table(header, lines)}\n\n{escape(_legend(grid))}"


def markdown_table(grid: Grid, label: str) -> str:
    return text_table(grid, label, _markdown)


def latex_table(grid: Grid, label: str) -> str:
    """A `table` that needs no package. Intervals stand under their means, to keep it narrow."""

    def line(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    body = []
    for rows in zip(*grid.values(), strict=True):
        means = (_mean(r) + (rf"\rlap{{$^{{{_stars(r)}}}$}}" if _stars(r) else "") for r in rows)
        # The braces keep a name's first [ or * from being read as part of the line break above.
        body.append(line(f"{{{_latex(_name(rows[0]))}}}", *means) + "[-0.5ex]")
        body.append(line("", *(rf"{{\scriptsize ({_interval(r, '--')})}}" for r in rows)))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(_legend(grid))}}}",
            r"\medskip",
            r"\renewcommand{\arraystretch}{1.15}",
            rf"\begin{{tabular}}{{l{'c' * len(grid)}}}",
            r"\hline",
            line("", rf"\multicolumn{{{len(grid)}}}{{c}}{{{_latex(label)}}}"),
            line("Method", *(_latex(setting_name(setting)) for setting in grid)),
            r"\hline",
            *body,
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def csv_table(rows: Sequence[Row]) -> str:
    stream = io.StringIO()
    lines = [list(rows[0]), *([row[key] for key in rows[0]] for row in rows)]
    csv.writer(stream, lineterminator="\n").writerows(map(csv_cell, line) for line in lines)
    return stream.getvalue().rstrip("\n")


def setting_name(setting: object) -> str:
    return f"{setting:g}" if isinstance(setting, float) else str(setting)


def _name(row: Row) -> str:
    return f"{row['method']} (tuned)" if row["tuned"] else str(row["method"])


def _mean(row: Row) -> str:
    return f"{100 * row['mean']:.2f}"


def _spread(row: Row) -> str:
    return f"{100 * row['std']:.2f}" if row["splits"] > 1 else ""


def _with_spread(mean: float, deviation: float) -> str:
    return f"{100 * mean:.2f}" + (f" ± {100 * deviation:.2f}" if deviation else "")


def _interval(row: Row, joint: str = " to ") -> str:
    return f"{100 * row['low']:.1f}{joint}{100 * row['high']:.1f}"


def _stars(row: Row) -> str:
    return "" if row["p_value"] is None else "*" * sum(row["p_value"] < p for p in STAR_LEVELS)


def _legend(grid: Grid) -> str:
    rows = [row for column in grid.values() for row in column]
    counts = {row["splits"] for row in rows}
    over = f" over {max(counts)} splits" if len(counts) == 1 and max(counts) > 1 else ""
    legend = f"Accuracy in percent{over}, with its 95% interval for new people."
    if tested := [row["baseline"] for row in rows if row["baseline"] is not None]:
        legend += (
            f" A method differs from {tested[0]} at p < {STAR_LEVELS[0]} (*) or"
            f" p < {STAR_LEVELS[1]} (**), by a paired test of each cell on its own."
        )
    return legend


def _markdown(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>&~$]", r"\\\g<0>", printable(text))


def _latex(text: object) -> str:
    def escaped(sign: str) -> str:
        # pdfLaTeX knows accented Latin letters, but has Greek ones only in mathematics.
        if "α" <= sign <= "ω" and sign not in "ος":
            return f"$\\{unicodedata.name(sign).split()[-1].lower().replace('lamda', 'lambda')}$"
        return LATEX_ESCAPES.get(sign, sign)

    return "".join(map(escaped, unicodedata.normalize("NFC", printable(text))))
