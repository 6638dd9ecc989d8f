"""The options of an evaluation, which are checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

from graindex.core.errors import QueryError
from graindex.indexer.descriptors.base.forms import Metric
from graindex.search.classification.classifiers import CLASSIFIERS, DEFAULT_CLASSIFIER
from graindex.search.evaluation.protocols import Protocol, find_protocol

DEFAULT_RANKING = "default"
MOST_SPLITS = 100
USUAL_QUERIES, USUAL_SAMPLED_QUERIES = 5000, 1000
USUAL_IMAGES, MOST_IMAGES = 10_000, 100_000
MISTAKES_SHOWN = 8
"""How many of the worst queries and classifications a report lists."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `Collection.evaluate` and `evaluate_folder`.

    Attributes:
        by: A ranking, or a list of rankings to compare, or a mapping from titles to rankings. A
            ranking is written as "default", "spin", "texton,spin", "texton:chi2" or "mine.py".
        metric: The metric of the rankings that name none.
        classifier: A classifier, or a list to compare. "none" leaves classification out.
        protocol: "brodatz", "uiuc", "kth-tips", "fmd" or "coil20", to use the published classes
            and training size of that set.
        train: Training images per class or, if below 1, their share of each class. By default the
            protocol's, or half.
        splits: The number of random splits into training and test images.
        seed: Seeds the sample, the splits and the choice of queries.
        groups: Keeps related images, such as views of one specimen, on one side of a split.
            "subfolder", "item", a field, or a regular expression that finds a group in a path.
        images: The most labelled images to score, 10,000 by default. More are sampled by class. A
            protocol is scored whole.
        queries: The most queries, drawn at random: by default 5,000, or 1,000 if the images are
            sampled. 0 leaves retrieval out.
        curve: Whether to also train on fewer images per class, for a learning curve.
    """

    by: str | Sequence[str] | Mapping[str, str] | None = None
    metric: Metric | None = None
    classifier: str | Sequence[str] | None = None
    protocol: str | None = None
    train: float | None = None
    splits: int = 10
    seed: int = 0
    groups: str | None = None
    images: int | None = None
    queries: int | None = None
    curve: bool = True

    def __post_init__(self) -> None:
        train = self.training
        if not (0 < train < 1 or (train >= 1 and train % 1 == 0)):
            raise QueryError(f"train must be a number of images, or a share below 1, not {train:g}")
        if not 1 <= self.splits <= MOST_SPLITS:
            raise QueryError(f"splits must be from 1 to {MOST_SPLITS}, not {self.splits}")
        if self.seed < 0 or (self.queries or 0) < 0:
            raise QueryError("seed and queries must not be negative")
        if self.images is not None and not 1 <= self.images <= MOST_IMAGES:
            raise QueryError(f"images must be from 1 to {MOST_IMAGES:,}, not {self.images:,}")
        if self.images is not None and self.protocol:
            raise QueryError("a protocol is scored on all its images: leave images out")
        for name in self.classifiers:
            if name not in CLASSIFIERS:
                raise QueryError(f"unknown classifier {name!r}: choose {', '.join(CLASSIFIERS)}")
        if self.queries == 0 and not self.classifiers:
            raise QueryError("there is nothing to evaluate without queries or a classifier")

    @property
    def rankings(self) -> dict[str, str]:
        """The rankings by title. Unless `by` is a mapping, each is its own title."""
        if isinstance(self.by, Mapping):
            return dict(self.by)
        return {ranking: ranking for ranking in _listed(self.by or DEFAULT_RANKING)}

    @property
    def classifiers(self) -> list[str]:
        """The names of the classifiers to score."""
        names = _listed(DEFAULT_CLASSIFIER if self.classifier is None else self.classifier)
        return [name for name in names if name != "none"]

    @property
    def rules(self) -> Protocol | None:
        """The `Protocol` that `protocol` names."""
        return find_protocol(self.protocol) if self.protocol else None

    @property
    def most_images(self) -> int:
        """`images`, with its default filled in."""
        return self.images or (MOST_IMAGES if self.protocol else USUAL_IMAGES)

    def most_queries(self, *, sampled: bool) -> int:
        """`queries`, with its default filled in. A sample's scores are estimates in any case."""
        usual = USUAL_SAMPLED_QUERIES if sampled else USUAL_QUERIES
        return usual if self.queries is None else self.queries

    @property
    def training(self) -> float:
        """`train`, with its default filled in."""
        usual = self.rules.train if self.rules else 0.5
        return usual if self.train is None else self.train


def split_metric(ranking: str) -> tuple[str, Metric | None]:
    """Split "texton:chi2" into its descriptors and its metric, which is None if none is named.

    Only a known metric counts, because a Windows path has a colon too.
    """
    sources, _, metric = ranking.rpartition(":")
    return (sources, cast(Metric, metric)) if metric in get_args(Metric) else (ranking, None)


def _listed(names: str | Sequence[str]) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else names))
