"""A second opinion on a part of a photograph, from the collection's default ranking.

Cells compare how a surface looks, which differs too much between a library's swatches and a real
room. The ranking also compares what kind of material it is, at the cost of describing each part.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graindex.analysis.naming.material_map import UNKNOWN
from graindex.core.arrays import Flags, Floats, Integers
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import densest
from graindex.search.classification.labeller import Labeller
from graindex.search.ranking.examples import described
from graindex.search.ranking.matches import matches_of
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.scores import CLOSE

_LEAST_FAMILIARITY = 0.1
"""The classifier's own threshold is for whole images, and would refuse many parts of known ones."""

_THOROUGH_PIXELS = 8192 * 8192
"""A larger image's parts are classified by one descriptor, which saves time and memory."""


class SearchOpinion:
    """A `SecondOpinion`: the class of the best match, if that is close.

    The collection's classifier, whose "unknown" is calibrated on its own images, has a veto.

    Args:
        pixels: of the image whose parts it is asked about.
    """

    def __init__(
        self, ranker: Ranker, labeller: Labeller, classes: Sequence[str], pixels: int
    ) -> None:
        self._ranker, self._labeller, self._classes = ranker, labeller, classes
        self._pixels = pixels

    def __call__(self, picture: Picture, mask: Flags) -> int:
        catalogue = self._ranker.catalogue
        example = described(catalogue, picture.pixels, self._ranker.descriptors(), mask=mask)
        ranking = self._ranker.rank(Query(like=[example], among=self._labelled), 1)
        for match in matches_of(catalogue, ranking):
            name = match.entry.material if self._labelled is None else match.label
            if name in self._classes and match.score >= CLOSE:
                is_vetoed = (
                    match.label and self._labeller.classify(example, None, (), None).is_unknown
                )
                return UNKNOWN if is_vetoed else self._classes.index(name)
        return UNKNOWN

    def classify(self, picture: Picture, mask: Flags) -> Floats | None:
        """A `PartClassifier`: the collection's classifier.

        Without labels there is no classifier, and the best match decides.
        """
        if self._labelled is None:
            best = self(picture, mask)
            return None if best == UNKNOWN else np.eye(1, len(self._classes), best)[0]
        descriptors = self._ranker.descriptors()
        if self._pixels > _THOROUGH_PIXELS:
            descriptors = [densest(descriptors)]
        example = described(self._ranker.catalogue, picture.pixels, descriptors, mask=mask)
        found = self._labeller.classify(example, None, [one.name for one in descriptors], None)
        if found.is_unknown and found.familiarity < _LEAST_FAMILIARITY:
            return None
        return np.array([found.probabilities.get(name, 0) for name in self._classes])

    @cached_property
    def _labelled(self) -> Integers | None:
        """The ids of the labelled images; None if the classes are the names of PBR materials."""
        image_ids = self._ranker.catalogue.image_ids(Filter(labels=self._classes))
        return image_ids if len(image_ids) else None
