"""Converts scores to dictionaries of plain values, for JSON."""

from typing import Any

from graindex.search.evaluation.classification import FALSE_POSITIVE_RATES, Classification
from graindex.search.evaluation.plan import MISTAKES_SHOWN
from graindex.search.evaluation.retrieval import Retrieval


def retrieval_record(result: Retrieval) -> dict[str, Any]:
    """A ranking's scores, curves and worst queries."""

    def scores(part: Retrieval) -> dict[str, float | None]:
        names = "mean_ap", "r_precision", "nearest_neighbour"
        return {name: getattr(part, name) if part.outcomes else None for name in names}

    sample = result.sample
    return {
        "name": result.name,
        "queries": len(result.outcomes),
        **scores(result),
        "halves": [scores(result.of(half)) for half in sample.halves],
        "retrieved": result.retrieved.tolist(),
        "precision": result.precision.tolist(),
        "recall": result.recall.tolist(),
        "per_class": dict(zip(sample.classes, result.class_ap, strict=True)),
        "worst": [
            {
                "path": sample.path(one.query),
                "average_precision": one.average_precision,
                "results": list(map(sample.path, one.first)),
            }
            for one in result.worst(MISTAKES_SHOWN)
        ],
    }


def classification_record(result: Classification) -> dict[str, Any]:
    """A classifier's scores, curves, confusion matrix and worst mistakes."""

    def scores(part: Classification) -> dict[str, float | None]:
        names = "accuracy", "spread", "auc"
        return {name: getattr(part, name) if part.accuracies else None for name in names}

    sample = result.sample
    return {
        "name": result.name,
        **scores(result),
        "accuracies": result.accuracies,
        "halves": [scores(result.of(half)) for half in sample.halves],
        "training_sizes": [point._asdict() for point in result.curve],
        "per_class": dict(zip(sample.classes, result.class_accuracy, strict=True)),
        "confusion": result.confusion.tolist(),
        "false_positive_rates": FALSE_POSITIVE_RATES.tolist(),
        "true_positive_rates": None if result.auc is None else result.roc.tolist(),
        "worst": [
            {
                "path": sample.path(one.image),
                "label": sample.label(one.image),
                "taken_for": sample.classes[one.taken_for],
                "times": one.times,
                "tests": one.tests,
            }
            for one in result.worst(MISTAKES_SHOWN)
        ],
    }
