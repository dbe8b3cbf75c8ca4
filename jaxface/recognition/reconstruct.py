"""Turning codes back into faces."""

from typing import Any

from jaxtyping import Array, Float

from jaxface.features.base import Pixels
from jaxface.matching.combined import separate
from jaxface.recognition.model import Model, check_model
from jaxface.runtime.checks import require
from jaxface.subspaces.base import Projection


def reconstruct(model: Model, codes: Any) -> Float[Array, "..."]:
    """The face with each code that is nearest to the mean face, in 0-1 and after any preprocessing.

    >>> model = jf.fit(jf.methods.eigenfaces(), faces, calibrate=False)
    >>> again = jf.reconstruct(model, jf.embed(model, faces.images[0]))
    >>> bool(np.allclose(again, faces.images[0] / 255, atol=1e-3))
    True
    """
    check_model(model)
    method, projectors = model.method, model.recognizer.projectors
    head, width = projectors[0].head, model.gallery.codes.shape[1]
    unmixed = method.weighting is None and method.fusion is None and method.matcher is None
    require(
        type(method.features) is Pixels and unmixed and isinstance(head, Projection),
        "Only a linear method's codes can be turned back into faces. Use one on pixels, such as "
        "eigenfaces, fisherfaces or nlda.",
    )
    require(codes.shape[-1:] == (width,), f"Pass codes of {width} features, as jf.embed gives.")
    first = separate(codes.reshape(-1, width), len(projectors))[0]
    return head.inverse(first).reshape(*codes.shape[:-1], *model.image_shape)  # pyright: ignore
