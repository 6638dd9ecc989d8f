"""The command that scores retrieval, classification and the detection of defects."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import graindex
from graindex.ui.commands.defects import FalseAlarmsOption, evaluate_defects
from graindex.ui.commands.options import (
    CollectionOption,
    DescriptorsOption,
    JsonOption,
    MetricOption,
    SeedOption,
    WorkersOption,
    open_collection,
    writable_as,
)
from graindex.ui.commands.output import note, print_json, print_table, progress_bar, say


def evaluate(
    folder: Annotated[
        Path | None,
        Argument(help="Labelled images, to index on their own. By default the collection."),
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="brodatz, uiuc, kth-tips, fmd or coil20.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="default, spin, texton,spin, texton:chi2 or mine.py. Repeat it to compare.",
        ),
    ] = None,
    metric: MetricOption = None,
    classifier: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Repeat it to compare; none for no classifier."),
    ] = None,
    train: Annotated[
        float | None,
        Option(
            metavar="N", help="Images per class, or a share. By default the protocol's, or 0.5."
        ),
    ] = None,
    splits: Annotated[int, Option(metavar="N", help="How many random splits.")] = 10,
    seed: SeedOption = 0,
    groups: Annotated[
        str | None,
        Option(metavar="subfolder|FIELD|REGEX", help="Images to keep together, as a specimen's."),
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
    curve: Annotated[bool, Option(help="Whether to train on fewer images too.")] = True,
    per_class: Annotated[bool, Option("--per-class", help="Print each class's scores.")] = False,
    halves: Annotated[bool, Option("--halves", help="Score each half of the classes.")] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", callback=writable_as(".html"), help="Save a full report."),
    ] = None,
    false_alarms: FalseAlarmsOption = None,
    descriptors: DescriptorsOption = None,
    work: Annotated[
        Path | None, Option(metavar="DIR", help="Keep FOLDER's index here, for the next run.")
    ] = None,
    workers: WorkersOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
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
    options: dict[str, Any] = {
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
    with progress_bar() as options["progress"]:
        if folder:
            evaluation = graindex.evaluate_folder(
                folder, descriptors=descriptors, work=work, workers=workers, **options
            )
        else:
            with open_collection(collection) as library:
                evaluation = library.evaluate(**options)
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
