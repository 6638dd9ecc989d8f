"""The commands that learn from good samples and inspect images for defects."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, BadParameter, Exit, Option

import graindex
from graindex.ui.commands.classify import ImagesArgument, answered
from graindex.ui.commands.options import CsvOption, JsonOption, make_folder, writable_as
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted

FalseAlarmsOption: TypeAlias = Annotated[
    str | None,
    Option(metavar="SHARE", help="Of good images, such as 0.01 or 1%. A model starts with 5%."),
]

_MISTAKES_PRINTED = 10


def learn_defects(
    good: Annotated[list[Path], Argument(metavar="GOOD", help="Good images, or folders of them.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="MODEL.npz",
            callback=writable_as(".npz"),
            help="Save it here.",
        ),
    ],
    false_alarms: FalseAlarmsOption = None,
    features: Annotated[
        str | None,
        Option(
            metavar="NAME", help="network or filters. By default the network, if it can be had."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Learn what a material looks like from good samples alone, for `inspect`."""
    rate = _parse_share(false_alarms)
    with progress_bar() as progress:
        model = graindex.learn_defects(good, **rate, features=features, progress=progress)
    model.save(output)
    if not features:
        _note_features(model)
    scores = model.good_scores
    if as_json:
        shown = ("features", "false_alarms", "threshold", "good_scores")
        print_json({"model": output, **{name: getattr(model, name) for name in shown}})
        return
    oddest = max(scores, key=scores.__getitem__)
    say(f"learnt from {counted(len(scores), 'good image')}, and saved in {output}")
    say(f"threshold {model.threshold:.2f}, for {100 * model.false_alarms:g}% false alarms")
    say(f"the most unusual scores {scores[oddest]:.2f}: {oddest}")


def inspect(
    images: ImagesArgument,
    model: Annotated[
        Path | None,
        Option(
            metavar="MODEL.npz", help="From `learn defects`. By default an image's own texture."
        ),
    ] = None,
    false_alarms: FalseAlarmsOption = None,
    overlays: Annotated[
        Path | None, Option(metavar="DIR", help="Save each heat map here, as NAME-defects.jpg.")
    ] = None,
    csv: CsvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score images for defects, and give each defect's box and area."""
    rate, inspect_all = _parse_share(false_alarms), graindex.inspect_all
    if model:
        learnt = graindex.load_model(model, kind="defects")
        inspect_all = (learnt.with_false_alarms(**rate) if rate else learnt).inspect_all
    elif rate:
        raise BadParameter("it needs a --model", param_hint="--false-alarms")
    if overlays:
        make_folder(overlays)
    with progress_bar() as progress:
        found = inspect_all(images, progress=progress)
    inspected = answered(images, found)
    if csv:
        graindex.save_bytes(csv, graindex.inspections_csv(found.items()))
    if overlays and inspected:
        _save_overlays(overlays, inspected)
    if as_json:
        print_json([{"path": path, **one.to_dict()} for path, one in inspected.items()])
    elif inspected:
        header = ("verdict", "score", "defects", "worst box", "its area", "path")
        print_table(header, [_row(*pair) for pair in inspected.items()])
        defective = sum(one.defective for one in inspected.values())
        threshold = next(iter(inspected.values())).threshold
        note(f"{defective:,} of {len(inspected):,} defective, with a score above {threshold:.2f}")
    if len(inspected) < len(found):
        raise Exit(1)


def evaluate_defects(
    folder: Path, false_alarms: str | None, report: Path | None, *, as_json: bool
) -> None:
    """What `evaluate` does with a folder in MVTec's layout."""
    rate = _parse_share(false_alarms)
    with progress_bar() as progress:
        evaluation = graindex.evaluate_defects(folder, **rate, features=None, progress=progress)
    _note_features(evaluation.model)
    if report:
        graindex.save_bytes(report, graindex.defects_report(evaluation).encode())
    if as_json:
        print_json(evaluation.to_dict())
        return
    for line in (*evaluation.summary(), ""):
        say(line)
    header, *rows = evaluation.table()
    print_table(header, rows)
    if worst := evaluation.mistakes()[:_MISTAKES_PRINTED]:
        say()
        mistakes = [(what, f"{one.inspection.score:.2f}", one.path) for what, one in worst]
        print_table(("worst mistakes", "score", "path"), mistakes)


def _parse_share(text: str | None) -> dict[str, float]:
    """Parse "0.05" or "5%" to the keyword argument `false_alarms`, if it was given."""
    if text is None:
        return {}
    try:
        return {"false_alarms": float(text.removesuffix("%")) / (100 if "%" in text else 1)}
    except ValueError:
        raise BadParameter("give a share, as 0.05 or 5%", param_hint="--false-alarms") from None


def _note_features(model: "graindex.DefectModel") -> None:
    if model.features == "filters":
        note("the network's weights are not to be had, so filter banks were used; they find less")


def _row(path: Path, found: "graindex.Inspection") -> Sequence[object]:
    if not found.regions:
        return "good", f"{found.score:.2f}", 0, None, None, path
    box, area, _ = found.regions[0]
    return (
        "defective",
        f"{found.score:.2f}",
        len(found.regions),
        ",".join(map(str, box)),
        area,
        path,
    )


def _save_overlays(folder: Path, inspected: "Mapping[Path, graindex.Inspection]") -> None:
    """Save each as NAME-defects.jpg, and number those whose names would clash."""
    taken, inputs = set(), {os.path.realpath(path) for path in inspected}
    for path, found in inspected.items():
        target, number = folder / f"{path.stem}-defects.jpg", 1
        while target.name.casefold() in taken or os.path.realpath(target) in inputs:
            number += 1
            target = folder / f"{path.stem}-{number}-defects.jpg"
        taken.add(target.name.casefold())
        graindex.save_image(target, found.overlay())
    note(f"{counted(len(inspected), 'overlay')} saved in {folder}")
