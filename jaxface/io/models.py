"""Model files: an .npz of arrays with a JSON header, and no pickle."""

import json
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxface.data.classes import ABSENT
from jaxface.io.atomic import PathLike, replacing
from jaxface.io.limits import check_bytes, reading
from jaxface.io.npz import read_npz
from jaxface.io.trees import decode, encode
from jaxface.io.versions import header, migrate
from jaxface.pipeline.method import checked_method
from jaxface.recognition.model import Model, check_model
from jaxface.runtime.checks import is_traced, require
from jaxface.runtime.memory import available_bytes

MAX_MODEL_BYTES = 8 * 2**30
MAX_HEADER_BYTES = 64 * 2**20


def save_model(path: PathLike, model: Model) -> None:
    """Write the model to exactly `path`. An interruption leaves any old file whole.

    A model is biometric data, so a new file is readable by its owner alone.
    """
    check_model(model)
    require(not is_traced(model) and model.gallery.labels.ndim == 1, "Save one model, outside jit.")
    checked_method(model.method)
    arrays: dict[str, Any] = {}
    text = json.dumps(header("model") | {"model": encode(model, arrays)}).encode()
    size = sum(array.nbytes for array in arrays.values())
    check_bytes("The model", size + len(text) + 2**20, MAX_MODEL_BYTES, "Use fewer features.")
    check_bytes("The model's names", len(text), MAX_HEADER_BYTES, "Use shorter names.")
    with replacing(path, private=True) as stream:
        np.savez(stream, header=np.frombuffer(text, np.uint8), **arrays)


def load_model(path: PathLike, *, own: Iterable[Any] = ()) -> Model:
    """Read a model. No code in the file is run.

    Args:
        own: Any classes and functions of yours that the method uses, or modules made of them.
    """
    # Each array is held twice for a moment, as it moves to the device.
    arrays = read_npz(path, max_bytes=int(min(MAX_MODEL_BYTES, available_bytes() / 2)))
    with reading(path, "a jaxface model"):
        check_bytes(f"The header of {path}", arrays["header"].nbytes, MAX_HEADER_BYTES, "")
        contents = json.loads(arrays["header"].tobytes())
        migrate(path, "model", contents, arrays)
        model = decode(contents["model"], arrays, own)
        _check_whole(model, arrays)
    return model


def _check_whole(model: Model, arrays: dict[str, np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it holds NaN or infinite values")
    gallery = jax.device_get(model.gallery)
    known = gallery.labels != ABSENT
    rows = (gallery.codes, gallery.labels, gallery.enrolled, gallery.index)
    if (
        len(set(map(len, rows))) > 1
        or (gallery.people[gallery.index] != gallery.labels)[known].any()
    ):
        raise ValueError("the parts of its gallery do not fit together")
    dict(model.names)
