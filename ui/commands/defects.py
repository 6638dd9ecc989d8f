"""The commands that learn from good samples and inspect images for defects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, BadParameter, Exit, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.batches import answered, note_omissions
from graindex.ui.commands.destinations import make_folder
from graindex.ui.commands.output import box_text, note, print_json, print_table, progress_bar, say
from graindex.ui.wording import counted, distinct_names

_MISTAKES_PRINTED = 10

_Pages: TypeAlias = "Sequence[tuple[Path, graindex.Inspection]]"


def learn_defects(
    good: Annotated[list[Path], Argument(metavar="GOOD", help="Good images, or folders of them.")],
    output: options.ModelOutput,
    false_alarms: options.FalseAlarms = None,
    features: Annotated[
        str | None,
        Option(
            metavar="NAME", help="network or filters. By default the network, if its weights load."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Learn a material from good samples alone, for `inspect`.

    By default its threshold allows 5% false alarms.
    """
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
    images: options.Images,
    model: Annotated[
        Path | None,
        Option(
            metavar="MODEL.npz",
            help="From `learn defects`. Without one, each image is compared with itself.",
        ),
    ] = None,
    false_alarms: options.FalseAlarms = None,
    overlays: Annotated[
        Path | None, Option(metavar="DIR", help="Save each heat map here, as NAME-defects.jpg.")
    ] = None,
    csv: options.Csv = None,
    as_json: options.Json = False,
) -> None:
    """Find defects in images of a material.

    \b
      graindex learn defects good/ -o cloth.npz
      graindex inspect new/ --model cloth.npz --csv verdicts.csv
    """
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
    with answered(images, found) as inspected:
        pages = [(path, page) for path, one in inspected.items() for page in one.pages]
        unread = [error for one in inspected.values() for error in one.errors]
        note_omissions([], unread)
        if csv:
            graindex.save_bytes(csv, graindex.inspections_csv(found.items()))
        if overlays and pages:
            _save_overlays(overlays, pages)
        if as_json:
            print_json([{"path": path, **one.to_dict()} for path, one in pages])
        elif pages:
            _print_verdicts(pages)
    if unread:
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
        note("the network's weights are unavailable, so filter banks were used; they find less")


def _print_verdicts(pages: _Pages) -> None:
    rows, has_pages = [], any(one.page is not None for _, one in pages)
    for path, found in pages:
        verdict, score = "defective" if found.regions else "good", f"{found.score:.2f}"
        worst = found.regions[0] if found.regions else None
        place = (box_text(worst.box), worst.area) if worst else (None, None)
        rows.append((verdict, score, len(found.regions), *place, *[found.page] * has_pages, path))
    header = ("verdict", "score", "defects", "worst box", "its area", *["page"] * has_pages, "path")
    print_table(header, rows)
    defective, threshold = sum(one.defective for _, one in pages), pages[0][1].threshold
    note(f"{defective:,} of {len(pages):,} defective, with a score above {threshold:.2f}")


def _save_overlays(folder: Path, pages: _Pages) -> None:
    """Save each as NAME-defects.jpg, numbered if another overlay or an input has that name."""
    files = {path.resolve() for path, _ in pages}
    inputs = [one.name for one in files if one.parent == folder.resolve()]
    stems = [path.stem + ("" if one.page is None else f"-page-{one.page}") for path, one in pages]
    names = distinct_names(stems, "-defects.jpg", taken=inputs)
    for name, (_, found) in zip(names, pages, strict=True):
        graindex.save_image(folder / name, found.overlay())
    note(f"{counted(len(pages), 'overlay')} saved in {folder}")
