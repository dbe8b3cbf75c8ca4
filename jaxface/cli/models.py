"""`jaxface fit` and `jaxface enroll`."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import jaxface as jf
from jaxface.cli.options import Settings
from jaxface.cli.reading import Reading, check_outputs, is_model, shared_numbers
from jaxface.data.faces import Faces, join, kind_of
from jaxface.io.atomic import locked
from jaxface.recognition.model import Model
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.terminal import note, progress_bar


def fit(
    *paths: str,
    method: str = "fused-nlda",
    tune: bool = False,
    gallery: list[str] | None = None,
    strangers: str | None = None,
    overwrite: bool = False,
    settings: Settings = Settings(),
    reading: Reading = Reading(),
) -> None:
    """Fit a model and save it.

    Args:
        paths: One or more sets of training faces, and last the model file to write.
        method: A method's name.
        tune: Tune the method's weights on the training faces first.
        gallery: The people to recognise, if they are not the training people; may be repeated.
        strangers: Faces of other people, to set the thresholds with.
        overwrite: Replace the file if it exists.
    """
    require(paths[1:], "Name the data and then the file to write: jaxface fit DATA MODEL.")
    model, chosen = Path(paths[-1]).expanduser(), settings.build([method])[method]
    taken = f"{model} exists. Pass --overwrite, or end with another name for the model."
    require(overwrite or not model.exists(), taken)
    check_outputs([model], paths[:-1])
    # With the model's name forgotten, the last data set would be taken for it.
    if paths[2:] or model.suffix.lower() in (".mat", ".zip", ".csv") or zipfile.is_zipfile(model):
        require(is_model(model) or not model.exists(), f"{model} is no model. End with a new name.")
    faces = reading.load(*paths[:-1], outputs=[model]).faces
    known, unknown = (
        reading.load(*sources, like=faces, outputs=[model]).faces if sources else None
        for sources in (gallery, strangers and [strangers])
    )
    with progress_bar("Fitting"):
        chosen = jf.tune(chosen, faces)[0] if tune else chosen
        fitted = jf.fit(chosen, faces, gallery=known, calibrate=unknown is None)
        fitted = fitted if unknown is None else jf.calibrate(fitted, unknown)
    with locked(model):
        require(overwrite or not model.exists(), taken)
        jf.save_model(model, fitted)
    data = f"{len(faces)} {kind_of(faces.images.shape[1:])}, {faces.num_people} people"
    note(f"Fitted {method} to {data}. Saved {model}, which holds {len(fitted.people)} people.")


def enroll(
    model: Path,
    /,
    *data: str,
    name: str | None = None,
    prefix: str = "",
    remove: list[str] | None = None,
    reading: Reading = Reading(),
) -> None:
    """Add people to a saved model, or remove them, with no refit.

    Args:
        model: The model file, which is changed in place.
        data: The faces to add; with --name, they may be image files.
        name: The person that all of the images show.
        prefix: Text to put before the new names, to keep numbered people apart.
        remove: A person to remove first; may be repeated.
    """
    require(data or remove, "There is nothing to do. Pass faces to add, or --remove NAME.")
    require(
        name is None or (data and name.strip()), "--name needs a name, and images to go with it."
    )
    require(model.is_file(), f"There is no model at {model}. Make one with jaxface fit.")
    # Another writer could otherwise save a model between this reading and this writing.
    with locked(model):
        changed = jf.load_model(model)
        if remove:
            changed = jf.remove(changed, remove)
        if data:
            faces = _newcomers(changed, data, name, reading)
            faces = join(faces, prefixes=[prefix]) if prefix else faces
            shared = shared_numbers(faces, changed.names_of(changed.people))
            require(
                not shared or reading.merge or name is not None,
                f"{len(shared)} of these people have numbers that the model already uses, such as "
                f"{', '.join(shared[:3])}. Pass --merge if they are the same people, or keep them "
                "apart with --prefix TEXT.",
            )
            changed = jf.enroll(changed, faces, merge=True)
        jf.save_model(model, changed)
    note(f"{model} now holds {len(changed.people)} people.")


def _newcomers(model: Model, sources: Sequence[str], name: str | None, reading: Reading) -> Faces:
    if name is not None:
        faces = reading.load(*sources, like=model, labelled=False).faces
        return Faces(faces.images, [name] * len(faces), pixel_range=faces.pixel_range)
    try:
        return reading.load(*sources, like=model).faces
    except InputError as error:
        reading.load(*sources, like=model, labelled=False)  # raises unless only names are lacking
        raise InputError(f"{error} If the images all show one person, pass --name NAME.") from None
