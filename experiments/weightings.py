"""What each weighting function gains on `glu-lda`, with plots of the weights and the loss.

python experiments/weightings.py path/to/orl --train 5
"""

from pathlib import Path

import cyclopts
import jax
import numpy as np
from matplotlib import pyplot

import jaxface as jf
from jaxface.runtime.terminal import table


def main(
    data: str,
    *,
    train: int = 5,
    splits: int = 10,
    literal: bool = False,
    out: Path = Path("results"),
) -> None:
    """Tune inside each split, and test each result against the untuned method.

    Args:
        literal: Also tune `glu-lda-literal` from a poor weight, beside the best of a grid.
    """
    faces = jf.load_faces(data)
    drawn = jf.per_class_splits(jax.random.key(0), faces, train, splits)
    start = jf.methods.glu_lda()
    beta = float(start.weighting.beta)
    methods = {
        "scalar": start,
        "scale and orientation": jf.methods.glu_lda(weighting=jf.BandWeights(beta=beta)),
        "person": jf.methods.glu_lda(weighting=jf.PersonWeights.equal(faces.num_people, beta=beta)),
    }
    plain = jf.evaluate(start, faces, drawn, curve_points=1).mean
    with jf.progress_bar("Tuning") as progress:
        reports = jf.compare(
            methods, faces, drawn, tune=True, curve_points=1, progress=progress
        ).reports
    rows = [
        [name, f"{100 * r.mean:.2f}", f"{100 * (r.mean - plain):+.2f}"]
        for name, r in reports.items()
    ]
    print(table(["Weights for each", "Tuned %", f"Gain on {100 * plain:.2f}"], rows))
    out.mkdir(exist_ok=True)
    draw(reports).savefig(out / f"weightings-{Path(data).stem}.png", dpi=110)
    if literal:
        recover(faces, drawn)


def draw(reports: dict[str, jf.Report]) -> pyplot.Figure:
    figure, grid = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
    for ax, (name, report) in zip(grid.flat, reports.items(), strict=False):
        mean = jax.tree.map(lambda leaf: leaf.mean(0), report.tuned)
        jf.plot.weights(mean, title=f"Mean learned weights: {name}", ax=ax)
    histories = {name: report.history for name, report in reports.items()}
    jf.plot.loss_history(histories, title="Leave-one-out loss", ax=grid[1, 1])
    return figure


def recover(faces: jf.Faces, drawn: jf.Splits) -> None:
    betas, poor = np.geomspace(0.05, 50, 31), jf.methods.glu_lda_literal(beta=0.15)
    grid = jf.sweep(lambda beta: jf.methods.glu_lda_literal(beta=beta), betas, faces, drawn).mean
    best = betas[grid.argmax()]
    before, after = (
        jf.evaluate(poor, faces, drawn, tune=t, curve_points=1).mean for t in (False, True)
    )
    print(f"\nglu-lda-literal from β = 0.15: {before:.2%}, and {after:.2%} once tuned.")
    print(f"The grid's best, on the test images: {grid.max():.2%} at β = {best:.2g}.")


if __name__ == "__main__":
    cyclopts.run(main)
