"""Which variable of a .mat or .npz file is which, and the forms that labels take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from jaxface.runtime.checks import InputError, require

Variables = dict[str, np.ndarray]

IMAGE_NAMES = ("images", "faces", "fea", "x", "data", "features", "a")
LABEL_NAMES = ("labels", "label", "gnd", "y", "target", "targets", "people", "ids", "id")
NAME_NAMES = ("names", "target_names", "class_names", "dirnames")


def find_images(path: Path, variables: Variables, name: str | None) -> np.ndarray:
    """The variable with that name, or else the only one that fits, or else the usual one."""
    fitting = {key: value for key, value in variables.items() if _could_be_images(value)}
    if name is not None:
        require(
            name in fitting,
            f"{path} has no images named '{name}'. Choose from: {_describe(variables)}.",
        )
        return fitting[name]
    fitting = {key: value for key, value in fitting.items() if _short(key) not in LABEL_NAMES}
    require(fitting, f"Found no images in {path}. It holds: {_describe(variables)}.")
    if len(fitting) == 1:
        return next(iter(fitting.values()))
    usual = _with_usual_name(fitting, IMAGE_NAMES)
    require(
        len(usual) == 1,
        f"{path} holds several arrays that could be the images: {_describe(fitting)}. "
        "Choose one with variable= (--variable).",
    )
    return fitting[usual[0]]


def find_labels(
    path: Path, variables: Variables, images: np.ndarray, name: str | None
) -> np.ndarray | None:
    """The variable with that name, or else the usual one, or else the only one that fits."""
    if name is not None:
        require(
            name in variables,
            f"{path} has no labels named '{name}'. Choose from: {_describe(variables)}.",
        )
        return variables[name]
    others = {key: value for key, value in variables.items() if value is not images}
    counts = (images.size,) if images.dtype == object else (images.shape[0], images.shape[-1])
    found = _with_usual_name(others, LABEL_NAMES) or [
        key for key, value in others.items() if _could_be_labels(value, counts)
    ]
    require(
        len(found) < 2,
        f"{path} holds several arrays that could be the labels: {', '.join(found)}. "
        "Choose one with label_variable= (--label-variable).",
    )
    return others[found[0]] if found else None


def find_names(variables: Variables) -> list[str] | None:
    """The list of people's names, if the file has one."""
    found = _with_usual_name(variables, NAME_NAMES)
    names = _flat(variables[found[0]]) if found else np.empty(0)
    return [str(name) for name in names] if names.dtype.kind == "U" else None


def label_vector(
    path: Path, labels: np.ndarray, counts: Sequence[int]
) -> Shaped[np.ndarray, " images"]:
    """Labels as a vector with one of the given lengths. One-hot classes count from 1 in MATLAB."""
    if _is_vector(labels) and labels.size in counts:
        return _flat(labels)
    if labels.ndim == 2 and labels.dtype.kind in "biuf":
        for matrix in (labels, labels.T):
            if len(matrix) in counts and ((matrix > 0).sum(1) == 1).all():
                return matrix.argmax(1) + (path.suffix.lower() == ".mat")
    raise InputError(
        f"The labels in {path} have shape {labels.shape}, which does not fit "
        f"{' or '.join(map(str, dict.fromkeys(counts)))} images. Save one label for each image, "
        "as a vector or a one-hot matrix."
    )


def _short(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _with_usual_name(variables: Variables, usual: Sequence[str]) -> list[str]:
    """The variables that have the earliest of the usual names."""
    groups = ([key for key in variables if _short(key) == name] for name in usual)
    return next(filter(None, groups), [])


def _describe(variables: Variables) -> str:
    return ", ".join(f"{name} {value.shape}" for name, value in variables.items()) or "nothing"


def _is_vector(value: np.ndarray) -> bool:
    return value.size == max(value.shape, default=1)


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1


def _could_be_images(value: np.ndarray) -> bool:
    if value.dtype == object:
        return value.size > 0 and all(map(_is_numeric, value.flat))
    return _is_numeric(value) and 2 <= value.ndim <= 4 and not _is_vector(value)


def _could_be_labels(value: np.ndarray, counts: Sequence[int]) -> bool:
    return _is_vector(value) and value.size in counts and not _could_be_images(value)


def _flat(values: np.ndarray) -> np.ndarray:
    """A vector of numbers or strings, out of cells and without MATLAB's padding."""
    values = values.ravel()
    if values.dtype == object:
        require(
            all(np.size(cell) == 1 for cell in values),
            "Some labels are empty or hold several values. Give each image one name or number.",
        )
        values = np.array([np.asarray(cell).item() for cell in values])
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "backslashreplace")
    return np.strings.rstrip(values) if values.dtype.kind == "U" else values
