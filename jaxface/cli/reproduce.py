"""`jaxface reproduce`."""

import json
from pathlib import Path
from typing import Literal

from jaxface.cli.options import Reading, random_key
from jaxface.cli.results import data_facts, data_line, records, results_table, save_figure
from jaxface.evaluation.compare import compare
from jaxface.evaluation.papers import EXPERIMENTS
from jaxface.io.atomic import replacing
from jaxface.plot import accuracy_curves
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import note, progress_bar
from jaxface.runtime.text import printable

Figure = Literal["glu-1", "glu-2", "glu-3", "symm-6a", "symm-6b"]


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
    chosen = figures or [
        name for name, own in EXPERIMENTS.items() if own.data in (given or sources)
    ]
    for data in (EXPERIMENTS[name].data for name in chosen):
        require(data in sources, f"FERET needs a signed agreement. Pass your own copy as --{data}.")
    out.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(chosen, 1):
        note(f"[{number}/{len(chosen)}] {EXPERIMENTS[name].title}")
        _draw(name, sources[EXPERIMENTS[name].data], reading, splits, seed, out)
    note(f"The tables and plots are in {out}.")


def _draw(name: str, source: str, reading: Reading, runs: int, seed: int, out: Path) -> None:
    experiment = EXPERIMENTS[name]
    faces = reading.load(source, size=experiment.size).faces
    splits = experiment.split(random_key(seed), faces, runs)
    with progress_bar(name) as progress:
        comparison = compare(
            experiment.methods(), faces, splits, curve_points=60, progress=progress
        )
    # Naming the data keeps a run on another set from passing for the paper's own.
    data = printable(f"{Path(source).name}: {data_line(faces)}")
    text = f"## {experiment.title}\n\n{data}; {runs} splits\n\n"
    text += results_table(comparison, experiment.baseline) + "\n"
    print(text, flush=True)
    results = {"data": data_facts(faces), "results": records(comparison, experiment.baseline)}
    for suffix, contents in ((".md", text), (".json", json.dumps(results))):
        with replacing(out / (name + suffix), text=True) as stream:
            stream.write(contents)
    figure = accuracy_curves(comparison.reports, error=experiment.error, title=data)
    figure.suptitle(experiment.title)
    save_figure(out / f"{name}.png", figure)
