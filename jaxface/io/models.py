"""Model files: an .npz of arrays with a JSON header, and no pickle."""

import json
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxface.io.atomic import PathLike, replacing
from jaxface.io.headers import check_header, header
from jaxface.io.limits import check_bytes, reading
from jaxface.io.npz import read_npz
from jaxface.io.trees import decode, encode
from jaxface.recognition.model import Model, check_model
from jaxface.recognition.verbs import identify
from jaxface.runtime.checks import is_traced, require
from jaxface.runtime.memory import available_bytes

VERSION = 1
MAX_MODEL_BYTES = 8 * 2**30
MAX_HEADER_BYTES = 64 * 2**20


def save_model(path: PathLike, model: Model) -> None:
    """Write the model to exactly `path`. An interruption leaves any old file whole.

    A model is biometric data, so a new file is readable by its owner alone.
    """
    check_model(model)
    require(not is_traced(model) and model.gallery.labels.ndim == 1, "Save one model, outside jit.")
    arrays: dict[str, Any] = {}
    text = json.dumps(header("model", VERSION) | {"model": encode(model, arrays)}).encode()
    size = sum(array.nbytes for array in arrays.values())
    check_bytes("The model", size + len(text) + 2**20, MAX_MODEL_BYTES, "Use fewer features.")
    check_bytes("The model's names", len(text), MAX_HEADER_BYTES, "Use shorter names.")
    with replacing(path, private=True) as stream:
        np.savez(stream, header=np.frombuffer(text, np.uint8), **arrays)


def load_model(path: PathLike, *, own: Iterable[Any] = ()) -> Model:
    """Read a model. No code in the file is run.

    Args:
        own: Any classes and functions of yours that the model's method uses.
    """
    # Each array is held twice for a moment, as it moves to the device.
    arrays = read_npz(path, max_bytes=int(min(MAX_MODEL_BYTES, available_bytes() / 2)))
    with reading(path, "a jaxface model"):
        check_bytes(f"The header of {path}", arrays["header"].nbytes, MAX_HEADER_BYTES, "")
        contents = json.loads(arrays["header"].tobytes())
        check_header(path, contents, "model", VERSION)
        model = decode(contents["model"], arrays, own)
        _check_whole(model, arrays)
    return model


def _check_whole(model: Model, arrays: dict[str, np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it holds NaN or infinite values")
    # Tracing a search shows, at no cost in memory, whether the parts fit together.
    image = jax.ShapeDtypeStruct(model.image_shape, np.float32)
    rate = None if model.thresholds is None else 0.01
    jax.eval_shape(lambda *given: identify(*given, false_accept_rate=rate), model, image)
    dict(model.names)
