"""The commands that label new images, and describe them in words."""

from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

from typer import Argument, BadParameter, Exit, Option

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

Answer = TypeVar("Answer")
ImagesArgument: TypeAlias = Annotated[
    list[Path], Argument(metavar="IMAGE", help="Images, or folders of them.")
]

_KINDS = ("material", "pattern", "finish", "colour")


def classify(
    images: ImagesArgument,
    labels: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="With commas: choose among these. It needs no collection."),
    ] = None,
    classifier: Annotated[
        str | None, Option(metavar="NAME", help="ridge (the default), nearest, svm or a subspace.")
    ] = None,
    by: ByOption = None,
    box: BoxOption = None,
    csv: CsvOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict the label of each image, from the collection's labelled images or from words."""
    words, part = ",".join(labels) if labels else None, parse_box(box)
    if labels and (classifier or by):
        raise BadParameter("it takes no --classifier or --by", param_hint="--labels")
    with progress_bar() as progress:
        if words is not None and collection is None:
            by_words = graindex.WordClassifier(words, progress=progress)
            found = by_words.classify_all(images, box=part, progress=progress)
        else:
            with open_collection(collection) as library:
                found = library.classify_all(
                    images,
                    labels=words,
                    classifier=classifier,
                    by=by,
                    box=part,
                    neighbours=as_json,
                    progress=progress,
                )
    predictions = answered(images, found)
    if csv:
        graindex.save_bytes(csv, graindex.predictions_csv(found))
    if as_json:
        print_json([graindex.prediction_record(*pair) for pair in predictions.items()])
    elif predictions:
        print_table(("label", "confidence", "entropy", "path"), starmap(_row, predictions.items()))
    if len(predictions) < len(found):
        raise Exit(1)


def concepts(
    images: ImagesArgument,
    box: BoxOption = None,
    csv: CsvOption = None,
    collection: CollectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say each image's material, pattern, finish and colour, where a word is sure."""
    with open_collection(collection) as library, progress_bar() as progress:
        found = library.concepts_of_all(images, box=parse_box(box), progress=progress)
    described = answered(images, found)
    words = {path: {one.kind: one.word for one in some} for path, some in described.items()}
    header = (*_KINDS, "path")
    rows = [(*map(by_kind.get, _KINDS), path) for path, by_kind in words.items()]
    if csv:
        graindex.save_bytes(csv, graindex.csv_bytes([header, *rows]))
    if as_json:
        print_json([{"path": path, "concepts": some} for path, some in described.items()])
    elif rows:
        print_table(header, rows)
    if len(described) < len(found):
        raise Exit(1)


def answered(
    images: Sequence[Path], found: "Mapping[Path, Answer | graindex.ImageError]"
) -> dict[Path, Answer]:
    """The files that got an answer. The others, and files of other kinds, get a note."""
    for folder in filter(Path.is_dir, images):
        for line in passed_over(graindex.other_files(folder)):
            note(f"{folder}: {line}")
    answers = {}
    for path, one in found.items():
        if isinstance(one, graindex.ImageError):
            note(f"error: {one}")
        else:
            answers[path] = one
    return answers


def _row(path: Path, found: "graindex.Prediction") -> Sequence[object]:
    if found.is_unknown:
        return f"unknown (nearest: {found.best_guess})", None, None, path
    return found.label, f"{found.confidence:.3f}", f"{found.entropy:.2f}", path
