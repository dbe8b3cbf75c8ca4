"""The options of `jaxface evaluate` that say how the images are split."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter

from jaxface.data.faces import Faces
from jaxface.data.identity import duplicates
from jaxface.data.protocols import leave_one_out_splits
from jaxface.evaluation.study import Design, draw_design, seeded_key
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note

Counts = Annotated[tuple[int, ...], Parameter(consume_multiple=False)]
DEFAULT_TRAIN, DEFAULT_SPLITS = 5, 10  # as in the GLU-LDA paper


@Parameter(name="*", group="Protocol")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    train: Counts = ()
    """Train on this many images of each person; 5 by default. Repeat it for a study."""
    train_people: Counts = ()
    """Train on this many people, and recognise the others from one image each; may be repeated."""
    leave_one_out: bool = False
    """Test each image in turn against all the others."""
    split_file: Path | None = None
    """Use the splits in this file."""
    yale_subsets: Literal["subset-1", "frontal"] | None = None
    """Train on these images of Extended Yale B, and test on each of its lighting subsets."""
    splits: int | None = None
    """How many random splits to draw; 10 by default."""
    seed: int = 0
    """The seed of everything random."""
    gallery: Literal["random", "first"] = "random"
    """Which image is the gallery, with --train-people."""
    strangers: int | None = None
    """Keep this many random people out of every split, and measure open-set rates with them."""
    allow_fewer: bool = False
    """Let people with under --train images train on all that they have."""
    keep_duplicates: bool = False
    """Use exact copies of an image too, though one may then be tested against another."""

    def __post_init__(self) -> None:
        fixed = (self.leave_one_out, self.split_file, self.yale_subsets)
        require(
            sum(map(bool, (self.train, self.train_people, *fixed))) <= 1,
            "Choose only one of --train, --train-people, --leave-one-out, --split-file and "
            "--yale-subsets.",
        )
        for name in ("splits", "strangers"):
            require(
                getattr(self, name) is None or not any(fixed),
                f"--{name} is for random splits. Drop it, or use --train or --train-people.",
            )
        seeded_key(self.seed)

    @property
    def num_settings(self) -> int:
        return max(len({*self.train, *self.train_people}), 1)

    def without_strangers(self, faces: Faces) -> tuple[Faces, Faces | None]:
        """The faces to split, and those of the strangers."""
        if self.strangers is None:
            return faces, None
        require(
            0 < self.strangers <= faces.num_people - 2,
            f"Cannot keep out {self.strangers} of {faces.num_people} people. Choose --strangers so "
            "that there is at least one, and two people are left.",
        )
        people = np.random.default_rng(self.seed).permutation(np.unique(faces.labels))
        is_stranger = np.isin(faces.labels, people[: self.strangers])
        return faces[~is_stranger], faces[is_stranger]

    def design(self, faces: Faces) -> tuple[Design, str]:
        """The splits at each setting, and a few words on them."""
        keep = self.keep_duplicates
        if self.split_file:
            from jaxface.io.splits import load_splits

            splits = load_splits(self.split_file)
            design = Design({"From a file": splits}, "protocol", "Protocol", {"splits": splits})
            return design, f"{len(splits)} splits, from a file"
        if not keep and (count := duplicates(faces).sum()):
            note(f"Left out {count} exact duplicate(s) of other images.")
        if self.leave_one_out:
            splits = leave_one_out_splits(faces, keep_duplicates=keep)
            settings = {"leave_one_out": True, "keep_duplicates": keep}
            design = Design({"Leave one out": splits}, "protocol", "Protocol", settings)
            return design, f"{len(splits)} splits, leaving one out"
        runs = DEFAULT_SPLITS if self.splits is None else self.splits
        if self.train_people:
            kind, sizes, unit = "train_people", self.train_people, "people"
            drawing = {"gallery": self.gallery, "keep_duplicates": keep}
        else:
            kind, sizes, unit = "train", self.train or DEFAULT_TRAIN, "a person"
            drawing = {"allow_fewer": self.allow_fewer, "keep_duplicates": keep}
        design = draw_design(faces, kind, sizes, runs, self.seed, drawing)
        return design, f"{runs} splits, training on {', '.join(map(str, design.splits))} {unit}"
