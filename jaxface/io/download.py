"""Public files that are fetched by name, once, and checked."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import platformdirs

from jaxface.io.files import read_files
from jaxface.io.gather import Options
from jaxface.io.limits import reading
from jaxface.runtime.checks import InputError, require

TIMEOUT_SECONDS = 30
RETRIES = 2  # at each address; pooch waits one second before the first and two before the second
FIGSHARE = "https://ndownloader.figshare.com/files/"
LFW_CREDIT = "Labeled Faces in the Wild: Huang, Ramesh, Berg and Learned-Miller 2007"


class Download(NamedTuple):
    """Where a file is published, and how to know it."""

    file: str
    urls: tuple[str, ...]
    sha256: str
    credit: str | None = None
    pixels_sha256: str | None = None  # in natural order; it vouches for a copy that was repacked


DATASETS = {
    "orl": Download(
        "att_faces.zip",
        (
            "https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",
            "http://www.idiap.ch/software/bob/data/bob/att_faces.zip",
            "http://datasets.openimaj.org/att_faces.zip",
        ),
        "509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec",
        "ORL faces: Olivetti Research Laboratory / AT&T Laboratories Cambridge; "
        "Samaria and Harter 1994",
        "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431",
    ),
    "umist": Download(
        "umist_cropped.mat",
        (
            "https://cs.nyu.edu/home/people/in_memoriam/roweis/data/umist_cropped.mat",
            FIGSHARE + "67153214",
        ),
        "ddfa985c15c4f5924be47201416abe01416bdf38b19aca6baecf59d039f51361",
        "UMIST faces: Graham and Allinson 1998",
    ),
    "lfw": Download(
        "lfw.tgz",
        (FIGSHARE + "5976018",),
        "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
        LFW_CREDIT,
    ),
    "lfw-funneled": Download(
        "lfw-funneled.tgz",
        (FIGSHARE + "5976015",),
        "b47c8422c8cded889dc5a13418c4bc2abbda121092b3533a83306f90d900100a",
        f"{LFW_CREDIT}; funneling by Huang, Jain and Learned-Miller 2007",
    ),
}
PAIR_LISTS = {
    f"pairs{view}.txt": Download(f"pairs{view}.txt", (f"{FIGSHARE}{number}",), sha256)
    for view, number, sha256 in (
        ("", 5976006, "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592"),
        ("DevTrain", 5976012, "1d454dada7dfeca0e7eab6f65dc4e97a6312d44cf142207be28d688be92aabfa"),
        ("DevTest", 5976009, "7cb06600ea8b2814ac26e946201cdb304296262aad67d046a16a7ec85d0ff87c"),
    )
}
YUNET = Download(
    file := "face_detection_yunet_2023mar.onnx",
    (f"https://huggingface.co/opencv/face_detection_yunet/resolve/main/{file}",),
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)


def fetch(wanted: Download) -> Path:
    """The path of a verified copy, downloaded if there is none."""
    folder = os.environ.get("JAXFACE_DATA") or platformdirs.user_cache_dir("jaxface")
    path = Path(folder).expanduser() / wanted.file
    if path.exists():
        require(
            _is_genuine(path, wanted), f"{path} fails its checksum. Delete it to download anew."
        )
        return path
    import pooch  # Slow to import, and needed only once.

    def download_and_check(url: str, draft: str, source: Any) -> None:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, draft, source)
        require(_is_genuine(Path(draft), wanted), "it does not match its published checksum")

    failures = []
    for url in wanted.urls:
        known: Any = {"registry": {path.name: None}, "urls": {path.name: url}}
        try:
            source = pooch.create(path.parent, "", retry_if_failed=RETRIES, **known)
            return Path(source.fetch(path.name, downloader=cast(Any, download_and_check)))
        except (OSError, ValueError) as error:
            # A refusal gives its status. A failure to connect says more than anyone wants.
            brief = isinstance(error, InputError) or getattr(error, "response", None) is not None
            reason = str(error).split(" for url")[0] if brief else type(error).__name__
            failures.append(f"{url} ({reason})")
    raise InputError(
        f"Could not download {' or '.join(failures)}. Get the file another way and put it at "
        f"{path}, or pass the path of your own copy."
    )


def _is_genuine(path: Path, wanted: Download) -> bool:
    with reading(path, "a file"), path.open("rb") as stream:
        is_exact = hashlib.file_digest(stream, "sha256").hexdigest() == wanted.sha256
    if is_exact or wanted.pixels_sha256 is None:
        return is_exact
    try:
        pixels = read_files(path, Options()).faces.images
    except InputError:
        return False
    return hashlib.sha256(np.asarray(pixels).tobytes()).hexdigest() == wanted.pixels_sha256
