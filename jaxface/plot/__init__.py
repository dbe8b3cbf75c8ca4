"""Plots. Each returns a Matplotlib figure, to show in a notebook or to `save` for print."""

from jaxface.plot.canvas import save
from jaxface.plot.curves import accuracy_curves, cmc, loss_history, open_set, roc, study
from jaxface.plot.pictures import basis_faces, gabor, misidentified, weights

__all__ = [
    "accuracy_curves",
    "basis_faces",
    "cmc",
    "gabor",
    "loss_history",
    "misidentified",
    "open_set",
    "roc",
    "save",
    "study",
    "weights",
]
