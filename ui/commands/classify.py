"""The commands that label new images, and describe them in words."""

from collections.abc import Sequence
from itertools import starmap
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.batches import answered
from graindex.ui.commands.output import print_json, print_table, progress_bar

_KINDS = ("material", "pattern", "finish", "colour")


def classify(
    images: options.Images,
    labels: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="Choose among these words, with commas, instead."),
    ] = None,
    classifier: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ridge (the default), nearest, svm, or a subspace such as pca.",
        ),
    ] = None,
    by: options.By = None,
    box: options.Box = None,
    csv: options.Csv = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Label images, by the collection's classes or by words.

    \b
      graindex classify new-samples/ --csv predictions.csv
      graindex classify photo.jpg --labels wood,stone,fabric
    """
    words, part = ",".join(labels) if labels else None, options.parse_box(box)
    if labels and (classifier or by):
        raise BadParameter("it takes no --classifier or --by", param_hint="--labels")
    with progress_bar() as progress:
        if words is not None and collection is None:
            by_words = graindex.WordClassifier(words, progress=progress)
            found = by_words.classify_all(images, box=part, progress=progress)
        else:
            with options.open_collection(collection) as library:
                found = library.classify_all(
                    images,
                    labels=words,
                    classifier=classifier,
                    by=by,
                    box=part,
                    neighbours=as_json,
                    progress=progress,
                )
    with answered(images, found) as predictions:
        if csv:
            graindex.save_bytes(csv, graindex.predictions_csv(found))
        if as_json:
            print_json([graindex.prediction_record(*pair) for pair in predictions.items()])
        elif predictions:
            header = ("label", "confidence", "entropy", "path")
            print_table(header, starmap(_row, predictions.items()))


def concepts(
    images: options.Images,
    box: options.Box = None,
    csv: options.Csv = None,
    collection: options.Collection = None,
    as_json: options.Json = False,
) -> None:
    """Name each image's material, pattern, finish and colour.

    Where no word is likely enough, it prints a dash.
    """
    with options.open_collection(collection) as library, progress_bar() as progress:
        found = library.concepts_of_all(images, box=options.parse_box(box), progress=progress)
    with answered(images, found) as described:
        words = {path: {one.kind: one.word for one in some} for path, some in described.items()}
        header = (*_KINDS, "path")
        rows = [(*map(by_kind.get, _KINDS), path) for path, by_kind in words.items()]
        if csv:
            graindex.save_bytes(csv, graindex.csv_bytes([header, *rows]))
        if as_json:
            print_json([{"path": path, "concepts": some} for path, some in described.items()])
        elif rows:
            print_table(header, rows)


def _row(path: Path, found: "graindex.Prediction") -> Sequence[object]:
    if found.is_unknown:
        return f"unknown (nearest: {found.best_guess})", None, None, path
    return found.label, f"{found.confidence:.3f}", f"{found.entropy:.2f}", path
