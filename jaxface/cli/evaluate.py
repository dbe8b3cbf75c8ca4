"""`jaxface evaluate`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from jaxface.cli.options import Settings
from jaxface.cli.pairs import Benchmark
from jaxface.cli.protocol import Protocol
from jaxface.cli.reading import Reading, check_outputs, parse_size
from jaxface.cli.results import Output, data_line, short_name
from jaxface.data.faces import Faces
from jaxface.data.synthetic import synthetic_faces
from jaxface.evaluation.study import Study, run_design
from jaxface.pipeline.method import Method
from jaxface.runtime.checks import require
from jaxface.runtime.terminal import progress_bar

DEMONSTRATION = ("glu-lda", "nlda", "eigenfaces")
CURVE_POINTS = 40
YALE_SUBSETS = 5
Degradation = Literal["occlusion", "noise", "blur", "low-resolution", "misalignment", "lighting"]


@Parameter(name="*", group="Robustness")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Spoiling:
    degrade: Degradation | None = None
    """Spoil the probes in this way."""
    strength: Annotated[tuple[float, ...], Parameter(consume_multiple=False)] = ()
    """How much: the share covered, the SD of noise or blur, a factor, pixels or stops. Repeat it
    for a curve."""


def evaluate(
    *sources: str,
    method: list[str] | None = None,
    tune: bool = False,
    save_splits: Path | None = None,
    protocol: Protocol = Protocol(),
    benchmark: Benchmark = Benchmark(),
    spoiling: Spoiling = Spoiling(),
    output: Output = Output(),
    settings: Settings = Settings(),
    reading: Reading = Reading(),
) -> None:
    """Measure methods' accuracy over random splits. Each is tested against the first.

    Args:
        sources: Folders, archives, .mat, .npz or .csv files, or the names of sets to download,
            such as orl. Without any, synthetic faces are drawn.
        method: A method from the list under Method settings; may be repeated. The default is
            glu-lda, or fused-plda with --pairs and --open-set.
        tune: Tune each method's weights inside each split.
        save_splits: Save the splits in this file.
    """
    if benchmark:
        require(not save_splits, "--save-splits does not go with --pairs or --open-set. Drop it.")
        methods = settings.build(method or ["fused-plda"])
        return benchmark.run(
            sources, methods, reading, tune, output.json, protocol, spoiling, output
        )
    data = " + ".join(sources) or None
    names = list(method or (DEMONSTRATION if data is None else ["glu-lda"]))
    methods = settings.build(names)
    columns = _check(protocol, spoiling, output, save_splits)
    output.check(columns)
    outputs = [*output.table, *output.plot, save_splits]
    check_outputs(outputs, [protocol.split_file])
    if data is None:
        faces, files = synthetic_faces(size=parse_size(reading.size) or (64, 56)), ()
    else:
        collection = reading.load(*sources, outputs=outputs)
        faces, files = collection.faces, collection.files
    drawing = output.drawing(columns)
    options = {
        "tune": tune,
        "scores": output.scores or drawing in ("cmc", "roc"),
        "curve_points": CURVE_POINTS if output.curve or drawing == "features" else 1,
    }
    if protocol.yale_subsets:
        study, words = _by_lighting(methods, faces, files, protocol, tune)
    else:
        study, words = _by_splits(methods, faces, protocol, spoiling, save_splits, options)
    source = data or "synthetic faces"
    name = " + ".join(map(short_name, sources)) or source
    command = ["jaxface", "evaluate", *sources]
    command += _flags({"method": names, "tune": tune})
    command += _flags({"scores": options["scores"], "curve": options["curve_points"] > 1})
    for group in (protocol, spoiling, settings, reading):
        command += _flags(vars(group))
    output.show(
        study,
        heading=f"{source}: {data_line(faces)}; {words}",
        # A study's own axis gives its training sizes.
        title=f"{name}: {words}" if protocol.num_settings == 1 else name,
        origin={"data": {"source": source, "synthetic": data is None}, "command": command},
    )


def _check(protocol: Protocol, spoiling: Spoiling, output: Output, save_splits: Path | None) -> int:
    """Refuse options that do not go together, and count the columns of the table."""
    require(
        bool(spoiling.degrade) == bool(spoiling.strength),
        "--degrade and --strength go together, as in --degrade occlusion --strength 0.2.",
    )
    for option, given in (("--degrade", spoiling.degrade), ("--save-splits", save_splits)):
        require(
            not given or (protocol.num_settings == 1 and not protocol.yale_subsets),
            f"{option} takes one set of splits. Give one --train or --train-people, or drop it.",
        )
    require(
        not (protocol.strangers and (spoiling.degrade or save_splits)),
        "--strangers does not go with --degrade or --save-splits. Drop one.",
    )
    require(
        not (protocol.yale_subsets and (output.scores or output.curve)),
        "--yale-subsets measures accuracy alone. Drop --scores and --curve.",
    )
    require(
        output.draw != "open-set" or protocol.strangers,
        "Open-set rates need people who are not in the gallery. Add --strangers N.",
    )
    return (
        YALE_SUBSETS
        if protocol.yale_subsets
        else len({*spoiling.strength}) or protocol.num_settings
    )


def _by_splits(
    methods: dict[str, Method],
    faces: Faces,
    protocol: Protocol,
    spoiling: Spoiling,
    splits_to: Path | None,
    options: dict[str, Any],
) -> tuple[Study, str]:
    known, strangers = protocol.without_strangers(faces)
    design, words = protocol.design(known)
    setting, splits = next(iter(design.splits.items()))
    if splits_to:
        from jaxface.io.splits import save_splits

        save_splits(splits_to, splits)
    with progress_bar("Evaluating") as progress:
        if spoiling.degrade:
            from jaxface import degrade
            from jaxface.evaluation.robustness import robustness

            spoil, seed = getattr(degrade, spoiling.degrade.replace("-", "_")), protocol.seed
            study = robustness(
                methods,
                faces,
                splits,
                spoil,
                spoiling.strength,
                seed=seed,
                progress=progress,
                **options,
            )
            settings = study.settings | {"splits": design.settings}
            fixed = {design.variable: setting}
            return dataclasses.replace(study, settings=settings, fixed=fixed), words
        study = run_design(methods, known, design, options | {"strangers": strangers}, progress)
    return study, words + (f"; {strangers.num_people} strangers" if strangers else "")


def _by_lighting(
    methods: dict[str, Method], faces: Faces, files: tuple[str, ...], protocol: Protocol, tune: bool
) -> tuple[Study, str]:
    from jaxface.evaluation.lighting import yale_b_subsets
    from jaxface.evaluation.robustness import compare_probes

    train, keep = protocol.yale_subsets or "subset-1", protocol.keep_duplicates
    training, subsets = yale_b_subsets(faces, files, train=train)
    with progress_bar("Evaluating") as progress:
        study = compare_probes(
            methods, training, subsets, keep_duplicates=keep, tune=tune, progress=progress
        )
    return study, f"training on {len(training)} {train} images"


def _flags(options: dict[str, Any]) -> list[str]:
    """The options as they would be typed."""
    flags = []
    for name, given in options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return flags
