"""Choose between classifying by a collection's labelled images and classifying by words."""

from collections.abc import Callable
from functools import partial

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.search.classification.labeller import Labeller
from graindex.search.classification.predictions import Prediction
from graindex.search.classification.zero_shot import WordClassifier


def classifying(
    catalogue: Catalogue,
    labeller: Labeller,
    labels: Names | None,
    classifier: str | None,
    by: Names | None,
    *,
    neighbours: bool = True,
    progress: OnProgress | None = None,
) -> Callable[..., Prediction]:
    """The function that classifies an image and a `box`. See `Collection.classify_all`."""
    if labels is None:
        names = descriptor_names(by)
        return partial(labeller.classify, name=classifier, by=names, neighbours=neighbours)
    if classifier or by:
        raise QueryError("labels are matched by words alone, with no `classifier` or `by`")
    return WordClassifier(labels, progress=progress, catalogue=catalogue).classify
