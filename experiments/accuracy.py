"""A method's accuracy before and after tuning, on several sets.

python experiments/accuracy.py path/to/orl:1,2,3,5 path/to/YaleB_32x32.mat:5,15
"""

import warnings
from pathlib import Path

import cyclopts
import jax

import jaxface as jf
from jaxface.runtime.terminal import note, table


def main(
    *jobs: str,
    method: str = "fused-nlda",
    people: int | None = None,
    splits: int = 20,
    seed: int = 0,
) -> None:
    """Print a row for each set and number of training images.

    Args:
        jobs: Each is DATA:K,K,... with K the training images a person.
        people: Use only the first so many people.
    """
    warnings.filterwarnings("ignore", "The starting weights stay")
    chosen, rows = jf.methods.by_name(method), []
    for source, counts in (job.rsplit(":", 1) for job in jobs):
        faces = jf.load_faces(source)
        faces = faces[faces.labels <= sorted(set(faces.labels.tolist()))[:people][-1]]
        for count in map(int, counts.split(",")):
            drawn = jf.per_class_splits(jax.random.key(seed), faces, count, splits)
            reports = [
                jf.evaluate(chosen, faces, drawn, tune=t, curve_points=1) for t in (False, True)
            ]
            cells = [f"{100 * r.mean:.2f} ± {100 * r.accuracy.std(ddof=1):.2f}" for r in reports]
            rows.append([Path(source).name, faces.num_people, count, *cells])
            note(rows[-1])
    print(table(["Set", "People", "Images a person", "Starting weights", "Tuned"], rows))


if __name__ == "__main__":
    cyclopts.run(main)
