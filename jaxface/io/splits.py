"""Split files: JSON that lists each split's image indices, a split a line."""

import json
from pathlib import Path

import numpy as np

from jaxface.data.classes import ABSENT
from jaxface.data.identity import Fingerprint
from jaxface.data.splits import ROLES, Splits
from jaxface.io.atomic import PathLike, replacing
from jaxface.io.limits import check_bytes, reading
from jaxface.io.versions import header, migrate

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
    facts |= {"keep_duplicates": splits.keep_duplicates}
    facts |= {"data": splits.fingerprint and splits.fingerprint._asdict()}
    opening = json.dumps(header("splits") | facts).removesuffix("}")
    text = opening + ', "splits": [\n' + ",\n".join(lines) + "\n]}\n"
    check_bytes("The split file", len(text), MAX_SPLIT_BYTES, "Save fewer splits.")
    with replacing(path, text=True) as stream:
        stream.write(text)


def load_splits(path: PathLike) -> Splits:
    """Read a split file. One written by hand needs only `{"splits": [{"train", "probe"}, ...]}`."""
    with reading(path, "a split file"):
        check_bytes(path, Path(path).stat().st_size, MAX_SPLIT_BYTES, "Use fewer splits.")
        contents = header("splits") | json.loads(Path(path).read_bytes())
        migrate(path, "splits", contents, {})
        rows = [{"gallery": split["train"]} | split for split in contents["splits"]]
        if unknown := {role for split in rows for role in split} - set(ROLES):
            raise ValueError(f"a split has {unknown}, which is not among {ROLES}")
        facts = {
            key: contents.get(key) and int(contents[key]) for key in ("num_images", "num_people")
        }
        tables = ([split[role] for split in rows] for role in ROLES)
        splits = Splits(*tables, **facts, keep_duplicates=bool(contents.get("keep_duplicates")))
        return splits.belonging_to(contents.get("data") and Fingerprint(**contents["data"]))
