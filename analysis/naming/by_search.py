"""A second opinion on parts of a photograph, from the collection's default ranking.

Cells compare how a surface looks, which differs too much between a library's swatches and a real
room. The ranking also compares what kind of material it is, at the cost of describing each part.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graindex.analysis.naming.material_map import UNKNOWN
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import densest
from graindex.indexer.descriptors.base.described import Described
from graindex.search.classification.labeller import Labeller
from graindex.search.classification.predictions import Prediction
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
    """Names parts of one image by their best matches in a collection, and by its classifier.

    Args:
        pixels: of that image.
    """

    def __init__(
        self, ranker: Ranker, labeller: Labeller, classes: Sequence[str], pixels: int
    ) -> None:
        self._ranker, self._labeller, self._classes = ranker, labeller, classes
        self._pixels = pixels

    def name_parts(self, picture: Picture, masks: Sequence[Flags], *, unknown: bool) -> list[int]:
        """The class of the best match for the pixels under each (height, width) mask.

        Args:
            unknown: whether a part is `UNKNOWN` if its match is not close, or if the classifier
                calls it unknown. Without that veto, a quarter of a room's surfaces are misnamed.
        """
        descriptors = self._ranker.descriptors()

        def name(mask: Flags) -> int:
            part = described(self._ranker.catalogue, picture.pixels, descriptors, mask=mask)
            best = self._best_match(part, CLOSE if unknown else 0)
            may_veto = unknown and best != UNKNOWN and self._labelled is not None
            return UNKNOWN if may_veto and self._predicted(part).is_unknown else best

        return in_threads(name, masks, threads=FILES_AT_ONCE)

    def classify(self, picture: Picture, mask: Flags) -> Floats | None:
        """A `PartClassifier`: the collection's classifier.

        Without labels there is no classifier, and the best match decides.
        """
        if self._labelled is None:
            [best] = self.name_parts(picture, [mask], unknown=True)
            return None if best == UNKNOWN else np.eye(1, len(self._classes), best)[0]
        descriptors = self._ranker.descriptors()
        if self._pixels > _THOROUGH_PIXELS:
            descriptors = [densest(descriptors)]
        example = described(self._ranker.catalogue, picture.pixels, descriptors, mask=mask)
        found = self._predicted(example, [one.name for one in descriptors])
        if found.is_unknown and found.familiarity < _LEAST_FAMILIARITY:
            return None
        return np.array([found.probabilities.get(name, 0) for name in self._classes])

    def _best_match(self, part: Described, least_score: float) -> int:
        """The class of a part's best match, or `UNKNOWN` if that scores less or has none."""
        ranking = self._ranker.rank(Query(like=[part], among=self._labelled), 1)
        for match in matches_of(self._ranker.catalogue, ranking):
            name = match.entry.material if self._labelled is None else match.label
            if name in self._classes and match.score >= least_score:
                return self._classes.index(name)
        return UNKNOWN

    def _predicted(self, part: Described, by: Sequence[str] = ()) -> Prediction:
        return self._labeller.classify(part, None, by, None, neighbours=False)

    @cached_property
    def _labelled(self) -> Integers | None:
        """The ids of the labelled images; None if the classes are the names of PBR materials."""
        image_ids = self._ranker.catalogue.image_ids(Filter(labels=self._classes))
        return image_ids if len(image_ids) else None
