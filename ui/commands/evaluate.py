"""The command that scores retrieval, classification and the detection of defects."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.defects import evaluate_defects
from graindex.ui.commands.destinations import writable_as
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say


def evaluate(
    folder: Annotated[
        Path | None,
        Argument(help="Labelled images, to index on their own. By default the collection."),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help="A published one: brodatz, uiuc, kth-tips, fmd or coil20."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help='What to rank by, such as "default", "texton,spin", "texton:chi2" or "mine.py". '
            "Repeat it to compare.",
        ),
    ] = None,
    metric: options.Metric = None,
    classifier: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="As for `classify`, or none. Repeat it to compare."),
    ] = None,
    train: Annotated[
        float | None,
        Option(
            metavar="N",
            help="Training images per class, or a share. By default the protocol's, or 0.5.",
        ),
    ] = None,
    splits: Annotated[int, Option(metavar="N", help="How many random splits.")] = 10,
    seed: options.Seed = 0,
    groups: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="Never split these, such as one specimen's images: subfolder, a field, or a "
            "regular expression.",
        ),
    ] = None,
    images: Annotated[
        int | None,
        Option(metavar="N", help="The most images; more are sampled. By default 10,000."),
    ] = None,
    queries: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most queries; 0 for none. By default 5,000, or 1,000 in a sample.",
        ),
    ] = None,
    curve: Annotated[bool, Option(help="Also train on fewer images, for a learning curve.")] = True,
    per_class: Annotated[bool, Option("--per-class", help="Print each class's scores.")] = False,
    halves: Annotated[bool, Option("--halves", help="Score each half of the classes.")] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", callback=writable_as(".html"), help="Save a full report."),
    ] = None,
    false_alarms: options.FalseAlarms = None,
    descriptors: options.Descriptors = None,
    work: Annotated[
        Path | None, Option(metavar="DIR", help="Keep FOLDER's index here, for the next run.")
    ] = None,
    workers: options.Workers = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Score retrieval and classification on labelled images.

    On a FOLDER in MVTec's layout, with train/good and test, score the detection of defects.
    """
    is_of_classes = any(
        (protocol, by, metric, classifier, train, groups, images, descriptors, work)
    )
    if folder and not is_of_classes and graindex.has_mvtec_layout(folder):
        evaluate_defects(folder, false_alarms, report, as_json=as_json)
        return
    if false_alarms:
        raise graindex.GraindexError(
            "--false-alarms needs a FOLDER in MVTec's layout, and no option for classes"
        )
    if not folder and (descriptors or work):
        raise graindex.GraindexError("--descriptors and --work need a FOLDER to index")
    plan: dict[str, Any] = {
        "by": by,
        "metric": metric,
        "classifier": classifier,
        "protocol": protocol,
        "train": train,
        "splits": splits,
        "seed": seed,
        "groups": groups,
        "images": images,
        "queries": queries,
        "curve": curve,
    }
    with progress_bar() as plan["progress"]:
        if folder:
            evaluation = graindex.evaluate_folder(
                folder, descriptors=descriptors, work=work, workers=workers, **plan
            )
        else:
            with options.open_collection(collection) as library:
                evaluation = library.evaluate(**plan)
    if report:
        graindex.save_bytes(report, evaluation.html(halves=halves).encode())
    if as_json:
        for line in filter(None, [evaluation.sampling, *evaluation.notes]):
            note(line)
        print_json(evaluation.to_dict())
        return
    for line in (*evaluation.summary(), *evaluation.notes):
        say(line)
    for header, *rows in evaluation.tables(halves=halves, per_class=per_class):
        say()
        print_table(header, rows)
