"""What an evaluation is asked to do, checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

from graindex.core.errors import QueryError
from graindex.indexer.descriptors.base.forms import Metric
from graindex.search.classification.classifiers import CLASSIFIERS, DEFAULT_CLASSIFIER
from graindex.search.evaluation.protocols import Protocol, find_protocol

DEFAULT_RANKING = "default"
MOST_SPLITS = 100


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `Collection.evaluate` and `evaluate_folder`.

    Attributes:
        by: a ranking, or a list to compare: "default", "spin", "texton,spin", "texton:chi2" or
            "mine.py". A mapping gives them titles.
        metric: for the rankings that name none.
        classifier: one, or a list to compare; "none" leaves classification out.
        protocol: "brodatz", "uiuc", "kth-tips", "fmd" or "coil20", for its classes and splits.
        train: images per class, or below 1 their share. By default the protocol's, or half.
        groups: "subfolder", or a regular expression that finds a group's name in a path.
        queries: the most to rank for, drawn at random; 0 leaves retrieval out.
        curve: whether to train on fewer images too.
    """

    by: str | Sequence[str] | Mapping[str, str] | None = None
    metric: Metric | None = None
    classifier: str | Sequence[str] | None = None
    protocol: str | None = None
    train: float | None = None
    splits: int = 10
    seed: int = 0
    groups: str | None = None
    queries: int = 5000
    curve: bool = True

    def __post_init__(self) -> None:
        train = self.training
        if not (0 < train < 1 or (train >= 1 and train % 1 == 0)):
            raise QueryError(f"train must be a number of images, or a share below 1, not {train:g}")
        if not 1 <= self.splits <= MOST_SPLITS:
            raise QueryError(f"splits must be from 1 to {MOST_SPLITS}, not {self.splits}")
        if self.seed < 0 or self.queries < 0:
            raise QueryError("seed and queries must not be negative")
        for name in self.classifiers:
            if name not in CLASSIFIERS:
                raise QueryError(f"unknown classifier {name!r}: choose {', '.join(CLASSIFIERS)}")
        if not (self.queries or self.classifiers):
            raise QueryError("there is nothing to evaluate without queries or a classifier")

    @property
    def rankings(self) -> dict[str, str]:
        """By title."""
        if isinstance(self.by, Mapping):
            return dict(self.by)
        return {ranking: ranking for ranking in _listed(self.by or DEFAULT_RANKING)}

    @property
    def classifiers(self) -> list[str]:
        names = _listed(DEFAULT_CLASSIFIER if self.classifier is None else self.classifier)
        return [name for name in names if name != "none"]

    @property
    def rules(self) -> Protocol | None:
        return find_protocol(self.protocol) if self.protocol else None

    @property
    def training(self) -> float:
        """`train`, with its default filled in."""
        usual = self.rules.train if self.rules else 0.5
        return usual if self.train is None else self.train


def split_metric(ranking: str) -> tuple[str, Metric | None]:
    """The descriptors and the metric of "texton:chi2". A Windows path has a colon too."""
    sources, _, metric = ranking.rpartition(":")
    return (sources, cast(Metric, metric)) if metric in get_args(Metric) else (ranking, None)


def _listed(names: str | Sequence[str]) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else names))
