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
from graindex.analysis.segmentation.homogeneity import is_one_material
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
    if regions:
        found = METHODS[method](features, regions)
        kept = restore_lost_regions(refine_by_texture(features, found), found)
    else:
        # Merging decides this for every method. The others may cut a material into small parts,
        # between which even a true border is not prominent.
        kept = _distinct_regions(features, "merge")
        if is_one_material(features.vectors, kept):
            kept = np.zeros_like(kept)
        elif method != "merge":
            kept = _distinct_regions(features, method)
    labels = snap_to_edges(features, kept)
    sizes = np.bincount(labels[features.picture.mask_at(labels.shape)], minlength=labels.max() + 1)
    ranks = np.argsort(-sizes, kind="stable").argsort().astype(np.uint8)
    return enlarged(ranks[labels] + 1, features.picture.size)


def _distinct_regions(features: Features, method: str) -> Integers:
    """Label the cells from 0 with as many regions as a method finds, less the faint borders."""
    moved = refine_by_texture(features, METHODS[method](features, None))
    return merging.without_faint_borders(features, renumbered(moved))
