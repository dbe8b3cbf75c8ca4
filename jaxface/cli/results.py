"""Printing, saving and drawing a study."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from jaxface.data.faces import Faces, kind_of
from jaxface.evaluation.study import Study, format_of
from jaxface.evaluation.tables import scores_table, setting_name
from jaxface.io.atomic import replacing
from jaxface.runtime.checks import require
from jaxface.runtime.text import printable

Paths = Annotated[tuple[Path, ...], Parameter(consume_multiple=False)]
SHOWN_RANKS = 20  # beyond this a CMC is flat, and would squeeze the part that differs
MEANING = "An interval is for the result on new people like these. SD is over the splits."
SCORES_MEANING = """\
A claim is accepted when its score, which is higher the more alike the faces, reaches a threshold.
FAR is the share of false claims accepted, and TAR of true ones. EER is where both errors are equal.
Open set is the share named rightly and accepted, when FAR is the share of strangers let in."""


@Parameter(name="*", group="Results")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Output:
    format: Literal["text", "markdown", "csv", "latex"] = "text"
    """How to print the table."""
    json: bool = False
    """Print JSON in place of a table, with a record of how to run it again."""
    table: Paths = ()
    """Also save the results as .tex, .md, .csv, .txt or .json; may be repeated."""
    plot: Paths = ()
    """Draw the results as .pdf, .svg or .png; may be repeated."""
    draw: Literal["accuracy", "features", "cmc", "roc", "open-set"] | None = None
    """What --plot shows. The default is accuracy by setting or, at one setting, by features."""
    scores: bool = False
    """Also measure the CMC, the ROC and the equal error rate."""
    curve: bool = False
    """Add accuracy by number of features to the JSON."""

    def drawing(self, settings: int) -> str | None:
        return self.draw or (("accuracy" if settings > 1 else "features") if self.plot else None)

    def check(self, settings: int) -> None:
        """Refuse now what would otherwise fail after a long run."""
        require(not self.json or self.format == "text", "Choose only one of --json and --format.")
        require(self.plot or not self.draw, "--draw needs a file to draw in. Add --plot FILE.")
        require(
            settings == 1 or self.draw in (None, "accuracy"),
            f"--draw {self.draw} shows one setting. Run each setting on its own, or drop --draw.",
        )
        for path in self.table:
            format_of(path)
        for path in self.plot:
            from jaxface.plot.canvas import figure_kind

            figure_kind(path)

    def show(self, study: Study, heading: str, title: str, origin: dict[str, Any]) -> None:
        """`origin` holds what only the command knows: the data's source, and its own options."""

        def as_json() -> str:
            record = study.record()
            record["data"] |= origin["data"]
            record["record"]["command"] = origin["command"]
            return json.dumps(record)

        if self.json:
            print(as_json())
        elif self.format == "text":
            print(printable(heading), _text(study), sep="\n\n")
        else:
            print(study.table(self.format))
        for path in self.table:
            if format_of(path) == "json":
                save_text(path, as_json())
            else:
                study.save(path)
        if self.plot:
            self._draw(study, title)

    def _draw(self, study: Study, title: str) -> None:
        from jaxface import plot

        reports = next(iter(study.comparisons.values())).reports
        figure = {
            "accuracy": lambda: plot.study(study, title=title),
            "features": lambda: plot.accuracy_curves(reports, title=title),
            "cmc": lambda: plot.cmc(reports, ranks=SHOWN_RANKS, title=title),
            "roc": lambda: plot.roc(reports, title=title),
            "open-set": lambda: plot.open_set(reports, title=title),
        }[self.drawing(len(study.comparisons)) or "accuracy"]()
        for path in self.plot:
            plot.save(figure, path)


def _text(study: Study) -> str:
    first, *others = study.comparisons.values()
    parts = [study.table()] if others else [str(first), MEANING]
    if next(iter(first.reports.values())).scores is not None:
        for setting, comparison in study.comparisons.items() if others else ():
            heading = printable(f"{study.label}: {setting_name(setting)}")
            parts += [heading, scores_table(comparison.rows())]
        parts.append(SCORES_MEANING)
    return "\n\n".join(parts)


def data_line(faces: Faces) -> str:
    return f"{len(faces)} {kind_of(faces.images.shape[1:])}, {faces.num_people} people"


def short_name(source: str) -> str:
    """A name for the data in a plot's title, where a path does not belong."""
    path = Path(source).expanduser().resolve()
    return path.stem if path.is_file() else path.name


def save_text(path: Path, text: str) -> None:
    with replacing(path, text=True) as stream:
        stream.write(text + "\n")
