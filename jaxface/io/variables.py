"""Which variable of a .mat or .npz file is which, and the forms that labels take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped

from jaxface.runtime.checks import InputError, require

Variables = dict[str, np.ndarray]

IMAGE_NAMES = ("images", "image", "faces", "fea", "x", "data", "features", "a")
LABEL_NAMES = ("labels", "label", "gnd", "y", "target", "targets", "people", "ids", "id")
NAME_NAMES = ("names", "target_names", "class_names", "dirnames")


def find_images(path: Path, variables: Variables, name: str | None) -> np.ndarray:
    """The variable with that name, or else the usual one, or else the only one that fits."""
    fitting = [key for key, value in variables.items() if _could_be_images(value)]
    if name is None:
        fitting = [key for key in fitting if _short(key) not in LABEL_NAMES]
        found = _with_usual_name(fitting, IMAGE_NAMES) or fitting
    else:
        found = [name] if name in fitting else []
    return _only(path, variables, found, "images", "variable")


def find_labels(
    path: Path, variables: Variables, images: np.ndarray, name: str | None
) -> np.ndarray | None:
    """Chosen as the images are."""
    others = [key for key, value in variables.items() if value is not images]
    counts = (images.size,) if images.dtype == object else (images.shape[0], images.shape[-1])
    fitting = [key for key in others if _could_be_labels(variables[key], counts)]
    found = {name} & set(others) if name else _with_usual_name(others, LABEL_NAMES) or fitting
    return _only(path, variables, [*found], "labels", "label-variable") if found or name else None


def find_names(variables: Variables) -> np.ndarray | None:
    """The people's names, if the file lists them."""
    found = _with_usual_name(list(variables), NAME_NAMES)
    names = _flat(variables[found[0]]) if found else np.empty(0)
    return names if names.dtype.kind == "U" else None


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


def _with_usual_name(keys: list[str], usual: Sequence[str]) -> list[str]:
    """The variables that have the earliest of the usual names."""
    groups = ([key for key in keys if _short(key) == name] for name in usual)
    return next(filter(None, groups), [])


def _only(path: Path, variables: Variables, found: list[str], what: str, option: str) -> np.ndarray:
    listed = ", ".join(f"{key} {variables[key].shape}" for key in found or variables) or "nothing"
    require(
        len(found) == 1,
        f"Found {'several arrays that could be the' if found else 'no'} {what} in {path}, among "
        f"{listed}. Choose one with --{option} ({option.replace('-', '_')}=).",
    )
    return variables[found[0]]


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
