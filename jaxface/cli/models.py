"""`jaxface fit` and `jaxface enroll`."""

from pathlib import Path

import filelock
import numpy as np

from jaxface.cli.options import Reading, Settings
from jaxface.cli.results import data_line
from jaxface.data.faces import Faces
from jaxface.io.load import Collection
from jaxface.io.models import load_model, save_model
from jaxface.recognition import enroll as enrollment, fit as fitting
from jaxface.recognition.calibrate import calibrate
from jaxface.recognition.model import Model
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar
from jaxface.tuning import tune as tuning


def fit(
    data: str,
    model: Path,
    *,
    method: str = "fused-nlda",
    tune: bool = False,
    strangers: str | None = None,
    overwrite: bool = False,
    settings: Settings = Settings(),
    reading: Reading = Reading(),
) -> None:
    """Fit a model and save it.

    Args:
        data: The training faces, which also become the gallery.
        model: The file to write.
        method: A method's name.
        tune: Tune the method's weights on the training faces first.
        strangers: Faces of other people, to set the thresholds with.
        overwrite: Replace the file if it exists.
    """
    require(overwrite or not model.exists(), f"{model} exists. Pass --overwrite, or another name.")
    require(model.resolve().parent.is_dir(), f"There is no folder {model.parent}. Create it first.")
    chosen, faces = settings.build([method])[method], reading.load(data).faces
    with progress_bar("Fitting"):
        chosen = tuning.tune(chosen, faces)[0] if tune else chosen
        fitted = fitting.fit(chosen, faces, calibrate=strangers is None)
    if strangers is not None:
        fitted = calibrate(fitted, _named(load_for(fitted, strangers, reading).faces))
    save_model(model, fitted)
    note(f"Fitted {method} to {data_line(faces)}. Saved {model}.")


def enroll(
    model: Path,
    data: str | None = None,
    /,
    *,
    name: str | None = None,
    remove: list[str] | None = None,
    reading: Reading = Reading(),
) -> None:
    """Add people to a saved model, or remove them, with no refit.

    Args:
        model: The model file, which is changed in place.
        data: The faces to add; with --name, it may be one image.
        name: The person that all of the images show.
        remove: A person to remove first; may be repeated.
    """
    require(data or remove, "There is nothing to do. Pass faces to add, or --remove NAME.")
    require(
        name is None or (data and name.strip()), "--name needs a name, and images to go with it."
    )
    require(model.is_file(), f"There is no model at {model}. Make one with jaxface fit.")
    # Two enrolments at once would otherwise each save a model without the other's people.
    with filelock.FileLock(f"{model.resolve()}.lock"):
        changed = load_model(model)
        if remove:
            changed = enrollment.remove(changed, remove)
        if data:
            faces = load_for(changed, data, reading, labelled=name is None).faces
            faces = _named(faces) if name is None else Faces(faces.images, [name] * len(faces))
            changed = enrollment.enroll(changed, faces)
        save_model(model, changed)
    note(f"{model} now holds {len(changed.people)} people.")


def load_for(model: Model, source: str, reading: Reading, *, labelled: bool = True) -> Collection:
    """Read images at the model's size."""
    shape = model.image_shape
    return reading.load(source, size=(shape[0], shape[1]) if shape[1:] else None, labelled=labelled)


def _named(faces: Faces) -> Faces:
    """On the command line, a folder called 7 is a person's name, and not the model's label 7."""
    return Faces(faces.images, [str(faces.name_of(label)) for label in np.asarray(faces.labels)])
