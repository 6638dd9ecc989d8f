"""An evaluation's scores as rows of text, in percent, for the terminal and the report alike."""

from typing import TypeAlias

from graindex.search.evaluation.results import Evaluation

Table: TypeAlias = list[list[str]]
"""The header, and then the rows."""


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.2f}"


def retrieval_table(evaluation: Evaluation, *, halves: bool = False) -> Table:
    table = [["ranking", "mAP", "R-precision", "first is right"]]
    for result in evaluation.retrieval:
        for name, classes in _parts(evaluation, result.name, halves):
            if (part := result.of(classes)).outcomes:
                scores = part.mean_ap, part.r_precision, part.nearest_neighbour
                table.append([name, *map(percent, scores)])
    return table


def classification_table(evaluation: Evaluation, *, halves: bool = False) -> Table:
    table = [["classifier", "accuracy", "deviation", "ROC area"]]
    for result in evaluation.classification:
        for name, classes in _parts(evaluation, result.name, halves):
            if (part := result.of(classes)).accuracies:
                table.append([name, *map(percent, (part.accuracy, part.spread, part.auc))])
    return table


def training_table(evaluation: Evaluation) -> Table:
    """Accuracy against training size. It has no rows if there was only one size."""
    results = [result for result in evaluation.classification if len(result.sizes) > 1]
    sizes = results[0].sizes if results else []
    return [
        ["accuracy by images per class", *map(str, sizes)],
        *([result.name, *(percent(point.mean) for point in result.curve)] for result in results),
    ]


def class_table(evaluation: Evaluation) -> Table:
    columns = [
        ["class", *evaluation.classes],
        ["images", *map(str, evaluation.class_counts.values())],
        *([f"mAP, {one.name}", *map(percent, one.class_ap)] for one in evaluation.retrieval),
        *(
            [f"accuracy, {one.name}", *map(percent, one.class_accuracy)]
            for one in evaluation.classification
        ),
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def tables(evaluation: Evaluation, *, halves: bool, per_class: bool) -> list[Table]:
    every = [
        retrieval_table(evaluation, halves=halves),
        classification_table(evaluation, halves=halves),
        training_table(evaluation),
        class_table(evaluation) if per_class else [],
    ]
    return [table for table in every if len(table) > 1]


def _parts(evaluation: Evaluation, name: str, halves: bool) -> list[tuple[str, tuple[str, ...]]]:
    first, second = evaluation.halves
    parts = [(f"{name}, first half", first), (f"{name}, second half", second)] if halves else []
    return [(name, evaluation.classes), *parts]
