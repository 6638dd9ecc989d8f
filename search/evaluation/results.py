"""The outcome of an evaluation, with everything that a reader needs to judge its scores."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from graindex.indexer.catalogue.reader import Entry
from graindex.search.evaluation.classification import FALSE_POSITIVE_RATES, Classification
from graindex.search.evaluation.plan import Plan
from graindex.search.evaluation.retrieval import Retrieval
from graindex.search.evaluation.sample import Sample
from graindex.search.evaluation.splits import Split

MISTAKES_SHOWN = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """
    Attributes:
        roots: the folders that the images came from.
        descriptors: those that any of the rankings used.
        retrieval: one for each ranking that was asked for.
        classification: one for each choice of descriptors and classifier.
        duplicates: the sets of files that show the same picture.
        notes: whatever was left out, or bears on how to read the scores.
        thumbnails: WebP files of the images in the worst mistakes, by place in `sample`.
        lookalikes: for a misclassified image and the class that it got, its nearest image there.
    """

    plan: Plan
    sample: Sample
    roots: Sequence[Path]
    descriptors: Sequence[str]
    retrieval: Sequence[Retrieval]
    classification: Sequence[Classification]
    splits: Sequence[Split]
    duplicates: Sequence[Sequence[Entry]]
    notes: Sequence[str]
    thumbnails: Mapping[int, bytes]
    lookalikes: Mapping[tuple[int, int], int]

    @property
    def classes(self) -> tuple[str, ...]:
        """In name order, as are the per-class results and the confusion matrix."""
        return self.sample.classes

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, self.sample.counts.tolist(), strict=True))

    @property
    def halves(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The first and the second half of the classes, to pass to a result's `of`."""
        middle = len(self.classes) // 2
        return self.classes[:middle], self.classes[middle:]

    def summary(self) -> list[str]:
        """What was scored and how, in a few lines that belong beside any score."""
        sizes = Counter(self.class_counts.values())
        each = f"{min(sizes)} to {max(sizes)}" if len(sizes) > 1 else str(min(sizes))
        lines = [
            f"{len(self.sample.entries):,} images in {len(self.classes):,} classes of {each}, "
            f"from {', '.join(map(str, self.roots))}",
            f"Descriptors: {', '.join(self.descriptors)}",
        ]
        if self.plan.protocol:
            lines.append(f"Protocol: {self.plan.protocol}")
        if self.retrieval:
            apart = " outside its group" if self.plan.groups else ""
            queries = len(self.retrieval[0].outcomes)
            lines.append(
                f"Retrieval: {queries:,} of the images as queries, each against all others{apart}"
            )
        if self.classification:
            train = self.plan.training
            amount = f"{train:.0%} of" if train < 1 else f"{train:g} images of"
            grouped = f", in whole groups by {self.plan.groups}" if self.plan.groups else ""
            lines.append(
                f"Classification: training on {amount} each class{grouped}; "
                f"splits: {len(self.splits)}; seed: {self.plan.seed}"
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for `json.dumps`. Scores run from 0 to 1."""
        return {
            "version": version("graindex"),
            "roots": list(map(os.fspath, self.roots)),
            "protocol": self.plan.protocol,
            "descriptors": list(self.descriptors),
            "images": len(self.sample.entries),
            "classes": self.class_counts,
            "train": self.plan.training,
            "splits": len(self.splits),
            "seed": self.plan.seed,
            "groups": self.plan.groups,
            "notes": list(self.notes),
            "duplicates": [[os.fspath(one.path) for one in copies] for copies in self.duplicates],
            "duplicates_across_splits": [list(map(self._path, one.leaked)) for one in self.splits],
            "retrieval": list(map(self._retrieval_record, self.retrieval)),
            "classification": list(map(self._classification_record, self.classification)),
        }

    def tables(self, *, halves: bool = False, per_class: bool = False) -> list[list[list[str]]]:
        """The scores as text, in percent: for each table its header, and then its rows."""
        from graindex.search.evaluation.tables import tables

        return tables(self, halves=halves, per_class=per_class)

    def html(self, *, halves: bool = False) -> str:
        """One page with tables, plots and the worst mistakes, which loads nothing else."""
        from graindex.search.evaluation.report import render

        return render(self, halves=halves)

    def _retrieval_record(self, result: Retrieval) -> dict[str, Any]:
        def scores(part: Retrieval) -> dict[str, float | None]:
            names = "mean_ap", "r_precision", "nearest_neighbour"
            return {name: getattr(part, name) if part.outcomes else None for name in names}

        return {
            "name": result.name,
            "queries": len(result.outcomes),
            **scores(result),
            "halves": [scores(result.of(half)) for half in self.halves],
            "retrieved": result.retrieved.tolist(),
            "precision": result.precision.tolist(),
            "recall": result.recall.tolist(),
            "per_class": dict(zip(self.classes, result.class_ap, strict=True)),
            "worst": [
                {
                    "path": self._path(one.query),
                    "average_precision": one.average_precision,
                    "results": list(map(self._path, one.first)),
                }
                for one in result.worst(MISTAKES_SHOWN)
            ],
        }

    def _classification_record(self, result: Classification) -> dict[str, Any]:
        def scores(part: Classification) -> dict[str, float | None]:
            names = "accuracy", "spread", "auc"
            return {name: getattr(part, name) if part.accuracies else None for name in names}

        return {
            "name": result.name,
            **scores(result),
            "accuracies": result.accuracies,
            "halves": [scores(result.of(half)) for half in self.halves],
            "training_sizes": [point._asdict() for point in result.curve],
            "per_class": dict(zip(self.classes, result.class_accuracy, strict=True)),
            "confusion": result.confusion.tolist(),
            "false_positive_rates": FALSE_POSITIVE_RATES.tolist(),
            "true_positive_rates": None if result.auc is None else result.roc.tolist(),
            "worst": [
                {
                    "path": self._path(one.image),
                    "label": self.sample.label(one.image),
                    "taken_for": self.classes[one.taken_for],
                    "times": one.times,
                    "tests": one.tests,
                }
                for one in result.worst(MISTAKES_SHOWN)
            ],
        }

    def _path(self, image: int) -> str:
        return os.fspath(self.sample.entries[image].path)
