"""`jaxface inspect`."""

import json
import math
import textwrap
from pathlib import Path
from typing import Annotated, Any

import equinox as eqx
import jax
import numpy as np
from cyclopts import Parameter
from PIL import Image, ImageDraw

import jaxface as jf
from jaxface.cli.reading import Reading, is_model
from jaxface.data.faces import Faces
from jaxface.io.atomic import replacing
from jaxface.io.load import Collection
from jaxface.runtime.checks import InputError, require
from jaxface.runtime.terminal import note
from jaxface.runtime.text import printable

MOST_LISTED = 12  # items of a list on the screen; the JSON has them all
# A contact sheet shows up to this many faces, in tiles whose longer side is this many pixels.
SHEET_FACES, SHEET_COLUMNS, TILE, CAPTION = 120, 12, 112, 14


def inspect(
    *sources: str,
    sheet: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    reading: Reading = Reading(),
) -> None:
    """Show what was understood of some data, or what a model holds.

    Args:
        sources: Any data or image files, or one model file.
        sheet: Draw the faces, as a method would get them, in this .png file.
        as_json: Print JSON, with every list in full.
    """
    require(sheet is None or sheet.suffix.lower() == ".png", "End the sheet's name in .png.")
    if len(sources) == 1 and is_model(sources[0]):
        require(sheet is None, "A model holds no pictures. Drop --sheet.")
        facts = _model_facts(jf.load_model(sources[0]))
    else:
        try:
            found = reading.load(*sources, outputs=[sheet])
            names = list(map(str, found.faces.image_names()))
        except InputError as error:
            found = reading.load(*sources, outputs=[sheet], labelled=False)
            names = None
            note(f"The people are not known. {error}")
        facts = _data_facts(found, names)
        if sheet is not None:
            picture = contact_sheet(found.faces, names or [Path(f).name for f in found.files])
            with replacing(sheet) as stream:
                picture.save(stream, "PNG")
    print(json.dumps(facts) if as_json else "\n".join(map(_line, facts, facts.values())))


def _data_facts(found: Collection, names: list[str] | None) -> dict[str, Any]:
    faces, images = found.faces, np.asarray(found.faces.images)
    facts: dict[str, Any] = {"images": len(faces), "size": "x".join(map(str, images.shape[1:]))}
    if names is not None:
        counts = np.unique(names, return_counts=True)[1]
        spread = {"least": counts.min(), "median": np.median(counts), "most": counts.max()}
        facts["people"] = faces.num_people
        facts["images_a_person"] = {key: int(count) for key, count in spread.items()}
        first_files: dict[str, str] = {}
        for name, file in zip(names, found.files, strict=True):
            first_files.setdefault(name, file)
        facts["first_file_of_each"] = first_files
    low, high = (round(value.item(), 4) for value in (images.min(), images.max()))
    return facts | {
        "values": {"type": str(images.dtype), "least": low, "most": high},
        "framing": dict(faces.framing),
        "duplicates": [found.files[row] for row in np.flatnonzero(jf.duplicates(faces))],
        "skipped": list(found.skipped),
        "no_face": list(found.faceless),
    }


def _model_facts(model: Any) -> dict[str, Any]:
    return {
        "people": len(model.people),
        "names": model.names_of(model.people),
        "size": "x".join(map(str, model.image_shape)),
        "framing": dict(model.framing),
        "thresholds": model.thresholds is not None,
        "method": eqx.tree_pformat(jax.tree.map(_shown, model.method)),
    }


def _shown(setting: Any) -> Any:
    """Short arrays as numbers. Longer ones show only their shape."""
    return np.asarray(setting, float).round(4).tolist() if setting.size <= MOST_LISTED else setting


def _line(key: str, value: Any) -> str:
    title = f"{key.replace('_', ' ').capitalize()}:".ljust(20)
    if key == "first_file_of_each":
        value = "\n".join(printable(f"{n}: {file}") for n, file in [*value.items()][:MOST_LISTED])
    elif isinstance(value, dict):
        value = [f"{name} {own}" for name, own in value.items()]
    if isinstance(value, list):
        # A model's people are what is being asked for, so they are all shown.
        shown = len(value) if key == "names" else MOST_LISTED
        rest = f", and {len(value) - shown} more" if value[shown:] else ""
        text = printable(", ".join(map(str, value[:shown])) or "none") + rest
        lines = textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
    else:
        lines = list(map(printable, str(value).splitlines()))
    return title + ("\n" + " " * len(title)).join(lines)


def contact_sheet(faces: Faces, captions: list[str]) -> Image.Image:
    """Faces from all through the set, each with its caption."""
    require(
        faces.images.ndim == 3, "Vectors cannot be drawn. If they are images, pass --shape HxW."
    )
    rows = np.unique(np.linspace(0, len(faces) - 1, SHEET_FACES).round().astype(int))
    images = np.asarray(faces.images)[rows]
    if images.dtype != np.uint8:
        low, high = min(images.min(), 0), max(images.max(), 1)
        images = (255 * (images - low) / (high - low)).astype(np.uint8)
    height, width = (max(1, side * TILE // max(images.shape[1:])) for side in images.shape[1:])
    columns = min(len(rows), SHEET_COLUMNS)
    sheet = Image.new("L", (columns * width, math.ceil(len(rows) / columns) * (height + CAPTION)))
    for place, (row, image) in enumerate(zip(rows, images, strict=True)):
        tile = Image.new("L", (width, height + CAPTION), "white")
        tile.paste(Image.fromarray(image).resize((width, height)))
        ImageDraw.Draw(tile).text((2, height + 1), printable(captions[row]), "black")
        sheet.paste(tile, (place % columns * width, place // columns * tile.height))
    return sheet
