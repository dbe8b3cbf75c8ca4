"""`jaxface reproduce`."""

from pathlib import Path
from typing import Literal

from jaxface import plot
from jaxface.cli.reading import Reading
from jaxface.cli.results import data_line, save_text, short_name
from jaxface.evaluation.papers import FIGURES
from jaxface.evaluation.study import Design, run_design, seeded_key
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar
from jaxface.runtime.text import printable

Figure = Literal["glu-1", "glu-2", "glu-3", "symm-6a", "symm-6b"]
CURVE_POINTS = 60  # every count on the GLU-LDA paper's axis
SKIPPED_SHARE = 0.2  # the first few features are poor for every method, and would hide the gaps


def reproduce(
    *figures: Figure,
    orl: str | None = None,
    umist: str | None = None,
    feret1: str | None = None,
    feret2: str | None = None,
    out: Path = Path("results"),
    splits: int = 10,
    seed: int = 0,
    reading: Reading = Reading(),
) -> None:
    """Redraw the papers' figures, each with a table.

    Args:
        figures: Which to draw. The default is all whose data is named or, if none is, those on
            ORL and UMIST, which are then downloaded.
        orl: The data for glu-1 and glu-2.
        umist: The data for glu-3.
        feret1: The data for symm-6a: your own FERET subset of 200 people, or any other set.
        feret2: The data for symm-6b: your own fa and fb images, or any other set.
        out: The folder for the tables and plots.
        splits: How many random runs.
        seed: The seed that they are drawn from.
    """
    given = {"orl": orl, "umist": umist, "feret1": feret1, "feret2": feret2}
    given = {name: source for name, source in given.items() if source}
    sources = {"orl": "orl", "umist": "umist"} | given
    chosen = figures or [name for name, own in FIGURES.items() if own.data in (given or sources)]
    for data in (FIGURES[name].data for name in chosen):
        require(data in sources, f"FERET needs a signed agreement. Pass your own copy as --{data}.")
    out.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(chosen, 1):
        note(f"[{number}/{len(chosen)}] {FIGURES[name].title}")
        _draw(name, sources[FIGURES[name].data], reading, splits, seed, out)
    note(f"The tables and plots are in {out}.")


def _draw(name: str, source: str, reading: Reading, runs: int, seed: int, out: Path) -> None:
    paper = FIGURES[name]
    faces = reading.load(source, size=paper.size).faces
    splits = paper.split(seeded_key(seed), faces, runs)
    design = Design({name: splits}, "figure", "Figure", {"num_splits": runs, "seed": seed})
    with progress_bar(name) as progress:
        study = run_design(paper.methods(), faces, design, {"curve_points": CURVE_POINTS}, progress)
    comparison = study.comparisons[name]
    # Naming the data keeps a run on another set from passing for the paper's own.
    data = printable(f"{short_name(source)}: {data_line(faces)}")
    text = f"## {paper.title}\n\n{data}; {runs} splits\n\n{comparison}"
    print(text, end="\n\n", flush=True)
    save_text(out / f"{name}.md", text)
    study.save(out / f"{name}.json")
    shortest = min(report.counts[-1] for report in comparison.reports.values())
    figure = plot.accuracy_curves(
        comparison.reports, error=paper.error, start=round(SKIPPED_SHARE * shortest), title=data
    )
    figure.suptitle(paper.title, fontsize="medium")
    for suffix in (".png", ".pdf"):
        plot.save(figure, out / (name + suffix))
