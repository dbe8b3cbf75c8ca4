"""Split files: JSON that lists each split's image indices, a split a line."""

import json
from pathlib import Path

import numpy as np

from jaxface.data.classes import ABSENT
from jaxface.data.splits import ROLES, Splits
from jaxface.io.atomic import PathLike, replacing
from jaxface.io.headers import check_header, header
from jaxface.io.limits import check_bytes, reading

VERSION = 1
MAX_SPLIT_BYTES = 256 * 2**20


def save_splits(path: PathLike, splits: Splits) -> None:
    """Write splits, so that anyone with the same data can repeat an experiment."""
    tables = [np.atleast_2d(getattr(splits, role)) for role in ROLES]
    lines = (
        json.dumps(
            {role: row[row != ABSENT].tolist() for role, row in zip(ROLES, rows, strict=True)}
        )
        for rows in zip(*tables, strict=True)
    )
    facts = {"num_images": splits.num_images, "num_people": splits.num_people}
    opening = json.dumps(header("splits", VERSION) | facts).removesuffix("}")
    text = opening + ', "splits": [\n' + ",\n".join(lines) + "\n]}\n"
    check_bytes("The split file", len(text), MAX_SPLIT_BYTES, "Save fewer splits.")
    with replacing(path, text=True) as stream:
        stream.write(text)


def load_splits(path: PathLike) -> Splits:
    """Read a split file. One written by hand needs only `{"splits": [{"train", "probe"}, ...]}`."""
    with reading(path, "a split file"):
        check_bytes(path, Path(path).stat().st_size, MAX_SPLIT_BYTES, "Use fewer splits.")
        contents = header("splits", VERSION) | json.loads(Path(path).read_bytes())
        check_header(path, contents, "splits", VERSION)
        rows = [{"gallery": split["train"]} | split for split in contents["splits"]]
        if unknown := {role for split in rows for role in split} - set(ROLES):
            raise ValueError(f"a split has {unknown}, which is not among {ROLES}")
        facts = {
            key: contents.get(key) and int(contents[key]) for key in ("num_images", "num_people")
        }
        return Splits(*([split[role] for split in rows] for role in ROLES), **facts)
