"""Formats scores as tables of text, in percent, for both the terminal and the report."""

from collections.abc import Sequence
from typing import TypeAlias

from graindex.search.evaluation.classification import Classification
from graindex.search.evaluation.retrieval import Retrieval
from graindex.search.evaluation.sample import Sample

Table: TypeAlias = list[list[str]]
"""The header, and then the rows."""


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.2f}"


def retrieval_table(results: Sequence[Retrieval], *, halves: bool) -> Table:
    """A row of scores for each ranking, and with `halves` one more for each half of the classes."""
    table = [["ranking", "mAP", "R-precision", "first is right"]]
    for result in results:
        for name, classes in _rows_of(result, halves):
            if (part := result.of(classes)).outcomes:
                scores = part.mean_ap, part.r_precision, part.nearest_neighbour
                table.append([name, *map(percent, scores)])
    return table


def classification_table(results: Sequence[Classification], *, halves: bool) -> Table:
    """As `retrieval_table`, for classifiers."""
    table = [["classifier", "accuracy", "deviation", "ROC area"]]
    for result in results:
        for name, classes in _rows_of(result, halves):
            if (part := result.of(classes)).accuracies:
                table.append([name, *map(percent, (part.accuracy, part.spread, part.auc))])
    return table


def training_table(results: Sequence[Classification]) -> Table:
    """Accuracy against training size. It has no rows if there was only one size."""
    results = [result for result in results if len(result.sizes) > 1]
    sizes = results[0].sizes if results else []
    return [
        ["accuracy by images per class", *map(str, sizes)],
        *([result.name, *(percent(point.mean) for point in result.curve)] for result in results),
    ]


def class_table(
    sample: Sample, retrieval: Sequence[Retrieval], classification: Sequence[Classification]
) -> Table:
    """A row for each class: its size, its mAP by each ranking and accuracy by each classifier."""
    columns = [
        ["class", *sample.classes],
        ["images", *map(str, sample.counts)],
        *([f"mAP, {one.name}", *map(percent, one.class_ap)] for one in retrieval),
        *([f"accuracy, {one.name}", *map(percent, one.class_accuracy)] for one in classification),
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _rows_of(result: Retrieval | Classification, halves: bool) -> list[tuple[str, Sequence[str]]]:
    """The title of each of a result's rows, and the classes that the row covers."""
    name, (first, second) = result.name, result.sample.halves
    parts = [(f"{name}, first half", first), (f"{name}, second half", second)] if halves else []
    return [(name, result.sample.classes), *parts]
