"""Extended Yale B's five lighting subsets (Georghiades, Belhumeur and Kriegman 2001)."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float

from jaxface.data.faces import Faces
from jaxface.runtime.checks import InputError, require

# The greatest angle between the light and the camera's axis in subsets 1 to 4. The third is
# usually quoted as 50°, but its twelve lights include two at 51.1°.
SUBSET_DEGREES = (12, 25, 52, 77)
LIGHT = re.compile(r"A([+-]\d{3})E([+-]\d{2})")  # azimuth and elevation


def yale_b_subsets(
    faces: Faces, files: Sequence[str], *, train: Literal["subset-1", "frontal"] = "subset-1"
) -> tuple[Faces, dict[str, Faces]]:
    """The training images, and the other images by subset, for `jf.compare_probes`.

    Args:
        files: Each image's file name, which holds its lighting, as `yaleB01_P00A+035E-20.pgm`
            does. `jf.load_collection` gives them.
        train: Train on all of subset 1, or on each person's one frontally lit image.

    >>> files = ["A+000E+00", "A+005E+10", "A-025E+00", "A+070E+45", "A+130E+20"] * 6
    >>> training, subsets = jf.yale_b_subsets(faces, files)
    >>> len(training), list(subsets)
    (12, ['Subset 2', 'Subset 4', 'Subset 5'])
    """
    require(train in ("subset-1", "frontal"), 'train must be "subset-1" or "frontal".')
    require(len(files) == len(faces), "Pass one file name for each image, from jf.load_collection.")
    angles = _light_angles(files)
    subset = np.searchsorted(SUBSET_DEGREES, angles) + 1
    trains = angles == 0 if train == "frontal" else subset == 1
    require(trains.any(), "No image has the training light, such as A+000E+00. Use the whole set.")
    numbers = np.unique(subset[~trains])
    return faces[trains], {f"Subset {n}": faces[(subset == n) & ~trains] for n in numbers}


def _light_angles(files: Sequence[str]) -> Float[np.ndarray, " images"]:
    """cos(angle) = cos(azimuth) cos(elevation), in whole degrees."""
    lights = []
    for file in files:
        if not (found := LIGHT.findall(file)):
            raise InputError(
                f"The name {file} holds no lighting, such as A+035E-20. Use Extended Yale B's "
                "own files; the .mat copies have lost their names."
            )
        lights.append([float(degrees) for degrees in found[-1]])
    azimuths, elevations = np.radians(lights).T
    return np.array(np.degrees(np.arccos(np.cos(azimuths) * np.cos(elevations)))).round()
