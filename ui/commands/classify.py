"""The command that labels new images."""

from collections.abc import Sequence
from itertools import starmap
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import graindex
from graindex.ui.commands.options import (
    BoxOption,
    ByOption,
    CollectionOption,
    CsvOption,
    JsonOption,
    open_collection,
    parse_box,
)
from graindex.ui.commands.output import note, print_json, print_table, progress_bar
from graindex.ui.wording import passed_over


def classify(
    images: Annotated[list[Path], Argument(metavar="IMAGE", help="Images, or folders of them.")],
    classifier: Annotated[
        str | None, Option(metavar="NAME", help="ridge (the default), nearest, svm or a subspace.")
    ] = None,
    by: ByOption = None,
    box: BoxOption = None,
    csv: CsvOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict the label of each image, from the collection's labelled images."""
    with open_collection(collection) as library, progress_bar() as progress:
        found = library.classify_all(
            images, classifier=classifier, by=by, box=parse_box(box), progress=progress
        )
    for folder in filter(Path.is_dir, images):
        for line in passed_over(graindex.other_files(folder)):
            note(f"{folder}: {line}")
    predictions = {}
    for path, one in found.items():
        if isinstance(one, graindex.ImageError):
            note(f"error: {one}")
        else:
            predictions[path] = one
    if csv:
        graindex.save_bytes(csv, graindex.predictions_csv(found))
    if as_json:
        print_json([graindex.prediction_record(*pair) for pair in predictions.items()])
    elif predictions:
        print_table(("label", "confidence", "entropy", "path"), starmap(_row, predictions.items()))
    if len(predictions) < len(found):
        raise Exit(1)


def _row(path: Path, found: "graindex.Prediction") -> Sequence[object]:
    if found.is_unknown:
        return f"unknown (nearest: {found.best_guess})", None, None, path
    return found.label, f"{found.confidence:.3f}", f"{found.entropy:.2f}", path
