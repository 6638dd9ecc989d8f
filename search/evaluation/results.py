"""`Evaluation`, the result of evaluating: the scores, and how they were obtained."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from graindex.indexer.catalogue.reader import Entry
from graindex.search.evaluation.classification import Classification
from graindex.search.evaluation.plan import Plan
from graindex.search.evaluation.records import classification_record, retrieval_record
from graindex.search.evaluation.retrieval import Retrieval
from graindex.search.evaluation.sample import Sample
from graindex.search.evaluation.splits import Split
from graindex.search.evaluation.tables import (
    Table,
    class_table,
    classification_table,
    retrieval_table,
    training_table,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """The scores of some rankings and classifiers on one set of labelled images.

    Attributes:
        plan: The options that were given.
        sample: The images that were scored. Other attributes refer to them by their index in it.
        labelled: The number of labelled images that `sample` was drawn from.
        sampling: A plain sentence that says so if those were not all scored, and else None.
        roots: The folders that the images came from.
        descriptors: The names of the descriptors that any ranking used.
        retrieval: The scores of each ranking.
        classification: The scores of each pair of a classifier and descriptors.
        splits: The training and test images of each split.
        duplicates: The groups of files that show the same picture.
        notes: What was left out, and anything else that affects how to read the scores.
        thumbnails: WebP files of the images in the worst mistakes, by index.
        lookalikes: For (misclassified image, predicted class), the nearest image of that class.
    """

    plan: Plan
    sample: Sample
    labelled: int
    sampling: str | None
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
        """The class names, sorted. Per-class scores and confusion matrices are in this order."""
        return self.sample.classes

    @property
    def class_counts(self) -> dict[str, int]:
        """The number of images in each class."""
        return dict(zip(self.classes, self.sample.counts.tolist(), strict=True))

    @property
    def halves(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The first and the second half of the classes, to pass to a result's `of`."""
        return self.sample.halves

    def summary(self) -> list[str]:
        """Return a few lines that say what was scored and how, to show beside the scores."""
        sizes = Counter(self.class_counts.values())
        each = f"{min(sizes)} to {max(sizes)}" if len(sizes) > 1 else str(min(sizes))
        lines = [
            f"{len(self.sample.entries):,} images in {len(self.classes):,} classes of {each}, "
            f"from {', '.join(map(str, self.roots))}",
            *filter(None, [self.sampling]),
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
        """Return the scores, from 0 to 1, and the options as plain values for `json.dumps`."""
        return {
            "version": version("graindex"),
            "roots": list(map(os.fspath, self.roots)),
            "protocol": self.plan.protocol,
            "descriptors": list(self.descriptors),
            "images": len(self.sample.entries),
            "labelled": self.labelled,
            "sampling": self.sampling,
            "classes": self.class_counts,
            "train": self.plan.training,
            "splits": len(self.splits),
            "seed": self.plan.seed,
            "groups": self.plan.groups,
            "notes": list(self.notes),
            "duplicates": [[os.fspath(one.path) for one in copies] for copies in self.duplicates],
            "duplicates_across_splits": [
                list(map(self.sample.path, one.leaked)) for one in self.splits
            ],
            "retrieval": list(map(retrieval_record, self.retrieval)),
            "classification": list(map(classification_record, self.classification)),
        }

    def tables(self, *, halves: bool = False, per_class: bool = False) -> list[Table]:
        """Return the scores as tables of text, in percent. A table's first row is its header.

        Args:
            halves: Whether to add rows for each half of the classes.
            per_class: Whether to add a table of each class's scores.
        """
        found = [
            retrieval_table(self.retrieval, halves=halves),
            classification_table(self.classification, halves=halves),
            training_table(self.classification),
            class_table(self.sample, self.retrieval, self.classification) if per_class else [],
        ]
        return [table for table in found if len(table) > 1]

    def html(self, *, halves: bool = False) -> str:
        """Return a self-contained HTML page of tables, plots and the worst mistakes."""
        # Imported here because it loads matplotlib, which is slow and needed for nothing else.
        from graindex.search.evaluation.report import render_report

        title = self.plan.protocol or self.roots[0].name
        return render_report(title=title, summary=self.summary(), halves=halves, **vars(self))
