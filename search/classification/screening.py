"""A quick first look at a large collection's labels, which spares the classifier most of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, batches
from graindex.core.threads import each_in_threads
from graindex.search.classification.targets import class_sums
from graindex.search.index.embedder import UNTUNED
from graindex.search.index.search_index import BATCH, SearchIndex

_SHRINKAGE = 0.03
"""The share of the mean variance that is added in every direction."""

_SURE_LOG_ODDS = 10
_FEWEST_EXAMPLES = 20
"""No image of a smaller class passes, since a wrong example would sway it too much."""


class Screen:
    """Linear discriminant analysis with equal priors, on the vectors that a search index holds."""

    def __init__(self, index: SearchIndex, image_ids: Integers, labels: Sequence[str]) -> None:
        """Fit it to some labelled images."""
        # A tuning's blocks come last, and are left out because they have seen the labels.
        self._table, self._width = index.images, replace(index.embedder, tuning=UNTUNED).dimensions
        classes, targets = np.unique(labels, return_inverse=True)
        self._targets = {label: target for target, label in enumerate(classes.tolist())}
        vectors, sizes = self._vectors(image_ids), np.bincount(targets).astype(np.float32)
        centres = class_sums(vectors, targets, len(classes)) / sizes[:, None]
        vectors -= centres[targets]
        within = vectors.T @ vectors / len(vectors)
        within += (_SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(self._width)
        self._weights = np.linalg.solve(within, centres.T)
        self._offsets = -np.vecdot(centres, self._weights.T) / 2
        # An example draws its class's centre towards itself, by about this much in log odds.
        self._margins = _SURE_LOG_ODDS + self._width / sizes
        self._margins[sizes < _FEWEST_EXAMPLES] = np.inf

    def passes(self, image_ids: Integers, labels: Sequence[str]) -> Flags:
        """For which images their own label is far likelier than any other."""
        targets = np.array([self._targets.get(label, -1) for label in labels], np.int64)
        leads = np.empty(len(targets))

        def measure(batch: slice) -> None:
            scores = self._vectors(image_ids[batch]) @ self._weights + self._offsets
            places = np.arange(len(scores)), targets[batch]
            own, scores[places] = scores[places], -np.inf
            leads[batch] = own - scores.max(axis=1)

        list(each_in_threads(measure, batches(len(targets), BATCH)))
        is_complete = self._table.present[self._table.rows_of(image_ids)].all(axis=1)
        return np.asarray((leads > self._margins[targets]) & (targets >= 0) & is_complete)

    def _vectors(self, image_ids: Integers) -> Floats:
        return self._table.vectors(self._table.rows_of(image_ids))[:, : self._width]
