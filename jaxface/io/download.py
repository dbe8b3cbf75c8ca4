"""Public face sets that are fetched by name, once, and checked."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import platformdirs

from jaxface.io.files import read_files
from jaxface.io.limits import reading
from jaxface.runtime.checks import InputError, require

logger = logging.getLogger("jaxface")

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Dataset:
    """Where a set is published, and how to know it."""

    file: str
    urls: tuple[str, ...]
    sha256: str
    credit: str
    pixels_sha256: str | None = None
    """Of the pixels in natural order, which vouches for a copy that was packed again."""


DATASETS = {
    "orl": Dataset(
        file="att_faces.zip",
        urls=("https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",),
        sha256="509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec",
        pixels_sha256="2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431",
        credit="ORL faces: Olivetti Research Laboratory / AT&T Laboratories Cambridge; "
        "Samaria and Harter 1994",
    ),
    "umist": Dataset(
        file="umist_cropped.mat",
        urls=(
            "https://cs.nyu.edu/home/people/in_memoriam/roweis/data/umist_cropped.mat",
            "https://ndownloader.figshare.com/files/67153214",
        ),
        sha256="ddfa985c15c4f5924be47201416abe01416bdf38b19aca6baecf59d039f51361",
        credit="UMIST faces: Graham and Allinson 1998",
    ),
}


def data_folder() -> Path:
    """Where downloads are kept."""
    return Path(os.environ.get("JAXFACE_DATA") or platformdirs.user_cache_dir("jaxface"))


def fetch(dataset: Dataset) -> Path:
    """The path of a verified copy, downloaded if there is none."""
    path = data_folder() / dataset.file
    if path.exists():
        require(
            _is_genuine(path, dataset),
            f"{path} does not match its published checksum. Delete it to download it again, or "
            "pass its path to load it as it is.",
        )
        return path
    failures = []
    for url in dataset.urls:
        try:
            _download(url, path, dataset)
            return path
        except (OSError, ValueError) as error:
            reason = error if isinstance(error, InputError) else type(error).__name__
            failures.append(f"{url} ({reason})")
    raise InputError(
        f"Could not download {' or '.join(failures)}. Get the file another way and put it at "
        f"{path}, or pass the path of your own copy."
    )


def _download(url: str, path: Path, dataset: Dataset) -> None:
    import pooch  # Slow to import, and needed only once.

    def download_and_check(url: str, output: str, pup: Any) -> None:
        # pooch gives the file its name only once this returns.
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, output, pup)
        require(_is_genuine(Path(output), dataset), "it does not match its published checksum")

    logger.info("Downloading %s to %s.", url, path)
    level = pooch.get_logger().level
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=cast(Any, download_and_check))
    finally:
        pooch.get_logger().setLevel(level)


def _is_genuine(path: Path, dataset: Dataset) -> bool:
    with reading(path, "a file"), path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() == dataset.sha256:
            return True
    if dataset.pixels_sha256 is None:
        return False
    try:
        images = read_files(path, size=None, pattern=None, labelled=True, progress=None).images
    except InputError:
        return False
    return hashlib.sha256(images.tobytes()).hexdigest() == dataset.pixels_sha256
