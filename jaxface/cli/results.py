"""A comparison as JSON, a table and a plot file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from jaxface.data.faces import Faces
from jaxface.evaluation.compare import Comparison
from jaxface.evaluation.significance import Estimate
from jaxface.io.atomic import replacing
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import table


def data_facts(faces: Faces) -> dict[str, Any]:
    shape = faces.images.shape[1:]
    keys = ("height", "width") if len(shape) == 2 else ("features",)
    return {"images": len(faces), "people": faces.num_people, **dict(zip(keys, shape, strict=True))}


def data_line(faces: Faces) -> str:
    shape = "x".join(map(str, faces.images.shape[1:]))
    kind = f"images of {shape}" if faces.images.ndim == 3 else f"vectors of {shape} features"
    return f"{len(faces)} {kind}, {faces.num_people} people"


def records(comparison: Comparison, baseline: str) -> list[dict[str, Any]]:
    found = []
    for name, report in comparison.reports.items():
        accuracy, estimate = np.asarray(report.accuracy, float), comparison.estimate(name)
        record = {
            "method": name,
            "accuracy": accuracy.round(6).tolist(),
            "mean": round(estimate.mean, 6),
            "std": float(accuracy.std(ddof=1)) if len(accuracy) > 1 else 0.0,
            "interval": [estimate.low, estimate.high],
            "tuned": report.tuned is not None,
            "seconds": comparison.seconds[name],
            "num_features": list(report.counts),
            "curve": np.asarray(report.curve, float).mean(0).round(6).tolist(),
        }
        if name != baseline:
            record["difference"] = {"from": baseline} | _finite(
                comparison.difference(name, baseline)
            )
        found.append(record)
    return found


def _finite(estimate: Estimate) -> dict[str, float | None]:
    """JSON has no infinity."""
    return {key: v if math.isfinite(v) else None for key, v in estimate._asdict().items()}


def results_table(comparison: Comparison, baseline: str) -> str:
    header = ["Method", "Mean %", "SD", "95% interval", "Features", "Seconds"]
    rows = []
    for record in records(comparison, baseline):
        name, (low, high) = record["method"], record["interval"]
        row = [name + " (tuned)" * record["tuned"], f"{100 * record['mean']:.2f}"]
        row += [f"{100 * record['std']:.2f}", f"{100 * low:.1f} to {100 * high:.1f}"]
        row += [record["num_features"][-1], f"{record['seconds']:.1f}"]
        gap = comparison.difference(name, baseline)
        against = f"{100 * gap.mean:+.2f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"
        rows.append(row + (["", ""] if name == baseline else [against, f"{gap.p_value:.3f}"]))
    header += [f"Against {baseline}", "p"]
    columns = slice(None if len(rows) > 1 else -2)
    return table(header[columns], [row[columns] for row in rows])


def save_figure(path: Path, figure: Any) -> None:
    kind = path.suffix.lower().lstrip(".")
    require(kind in ("png", "pdf", "svg"), f"Cannot draw in {path}. End it in .png, .pdf or .svg.")
    with replacing(path) as stream:
        figure.savefig(stream, format=kind, dpi=130)
