"""The segmentation methods by name, and the refinement of borders that follows each of them."""

from collections.abc import Callable

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.segmentation import k_means, mean_shift, merging, normalised_cuts
from graindex.analysis.segmentation.borders import (
    refine_by_texture,
    restore_lost_regions,
    snap_to_edges,
)
from graindex.analysis.segmentation.features import Features
from graindex.analysis.segmentation.statistics import renumbered
from graindex.core.arrays import Integers

METHODS: dict[str, Callable[[Features, int | None], Integers]] = {
    "merge": merging.segment,
    "ncut": normalised_cuts.segment,
    "kmeans": k_means.segment,
    "meanshift": mean_shift.segment,
}
"""Each takes the number of regions, or None, and labels the cells from 0. The first is the best."""


def partition(features: Features, method: str, regions: int | None) -> Integers:
    """Segment by one method and refine the borders.

    Returns:
        uint8 labels of the original's size: 1 for the largest region, 2 for the next, and so on.
    """
    found = METHODS[method](features, regions)
    moved = refine_by_texture(features, found)
    if regions:
        kept = restore_lost_regions(moved, found)
    else:
        kept = merging.without_faint_borders(features, renumbered(moved))
    labels = snap_to_edges(features, kept)
    sizes = np.bincount(labels[features.picture.mask_at(labels.shape)], minlength=labels.max() + 1)
    ranks = np.argsort(-sizes, kind="stable").argsort().astype(np.uint8)
    return enlarged(ranks[labels] + 1, features.picture.size)
