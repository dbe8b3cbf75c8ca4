"""The format name and version that open every file of ours."""

from typing import Any

from jaxface.runtime.checks import require


def header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"jaxface-{kind}", "version": version}


def check_header(path: object, contents: dict[str, Any], kind: str, version: int) -> None:
    if contents["format"] != f"jaxface-{kind}" or contents["version"] < 1:
        raise ValueError(f"its format is {contents['format']!r} {contents['version']}")
    require(
        contents["version"] <= version,
        f"{path} has format version {contents['version']}, newer than the {version} that this "
        "jaxface reads. Upgrade jaxface.",
    )
