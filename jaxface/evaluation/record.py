"""Results as plain values for JSON, with what it takes to run them again."""

import dataclasses
import functools
import platform
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxface.data.faces import Faces
from jaxface.data.identity import fingerprint
from jaxface.evaluation.compare import Comparison
from jaxface.evaluation.scores import FALSE_ACCEPT_RATES
from jaxface.pipeline.method import Method

PACKAGES = ("jaxface", "jax", "jaxlib", "numpy")  # those that can change a result
DIGITS = 6  # about what float32 holds


def data_facts(faces: Faces) -> dict[str, Any]:
    shape = faces.images.shape[1:]
    keys = ("height", "width") if len(shape) == 2 else ("features",)
    sizes = {
        "images": len(faces),
        "people": faces.num_people,
        **dict(zip(keys, shape, strict=True)),
    }
    return sizes | {"fingerprint": "-".join(fingerprint(faces) or ())}


def results_of(comparison: Comparison) -> list[dict[str, Any]]:
    results = []
    for row, report in zip(comparison.rows(), comparison.reports.values(), strict=True):
        result = {
            "method": row["method"],
            "accuracy": _rounded(report.accuracy),
            "mean": _rounded(row["mean"]),
            "std": row["std"],
            "interval": [row["low"], row["high"]],
            "tuned": row["tuned"],
            "seconds": row["seconds"],
            "num_features": list(report.counts),
            "curve": _rounded(np.asarray(report.curve, float).mean(0)),
        }
        if row["baseline"] is not None:
            gap = comparison.difference(row["method"], row["baseline"])
            result["difference"] = {"from": row["baseline"]} | gap._asdict()
        if report.scores is not None:
            curves = {k: _rounded(v) for k, v in vars(report.scores).items() if v is not None}
            result["scores"] = {"false_accept_rates": FALSE_ACCEPT_RATES.tolist()} | curves
        results.append(result)
    return results


def run_record(methods: Mapping[str, Method], settings: Mapping[str, Any]) -> dict[str, Any]:
    from importlib.metadata import version  # slow to import

    return {
        "versions": {"python": platform.python_version()} | {n: version(n) for n in PACKAGES},
        "backend": jax.default_backend(),
        "precision": jax.dtypes.canonicalize_dtype(float).name,
        "settings": _plain(settings),
        "methods": _plain(methods),
    }


def _rounded(values: Any) -> Any:
    values = np.asarray(values)
    return (values.astype(float).round(DIGITS) if values.dtype.kind == "f" else values).tolist()


def _plain(value: Any) -> Any:
    """Methods, splits and settings field by field, and functions by name."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Faces):
        return data_facts(value)
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        values = np.asarray(value)
        return (values.astype(str) if values.dtype.kind == "c" else values).tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    if isinstance(value, functools.partial):
        return _plain({"function": value.func, "arguments": value.args} | value.keywords)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__} | _plain(fields)
    return getattr(value, "__qualname__", type(value).__name__)
