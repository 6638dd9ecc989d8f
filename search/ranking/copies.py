"""Recognises images with the same pixels by their descriptors, whatever files hold them."""

import math
from itertools import compress

import numpy as np

from graindex.core.arrays import Flags, Floats, batches, squared_distances
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.decoding.picture import WORKING_PIXELS
from graindex.indexer.descriptors.base.described import Described
from graindex.search.index.search_index import SearchIndex

_COPY_DISTANCE = 3e-6
"""A squared distance per facet: above storage's rounding, and below any two photographs'."""

_INDEX_ROUNDING = 0.01
"""A facet distance that the index's rounding never reaches, even in 8 bits."""

_PROBED_AXES = 12
_RUN = 64
_SUSPECTS = 8


def are_copies(vectors: Floats, others: Floats) -> Flags:
    """(vectors, others): true where two embedded images have the same pixels, in whatever file."""
    limit = _COPY_DISTANCE * np.square(vectors).sum(axis=1, keepdims=True)
    copies = np.zeros((len(vectors), len(others)), np.bool_)
    if not copies.size:
        return copies
    # The distance on a few axes is a cheap lower bound that rules out nearly every pair. Sorting
    # both sets along one of those axes confines each run of rows to a narrow band of the others.
    ours, theirs = (one[:, :: max(1, one.shape[1] // _PROBED_AXES)] for one in (vectors, others))
    axis, reach = ours.var(axis=0).argmax(), np.sqrt(limit.max())
    our_order, their_order = ours[:, axis].argsort(), theirs[:, axis].argsort()
    theirs = theirs[their_order]
    places = theirs[:, axis].copy()
    for run in batches(len(ours), _RUN):
        rows = our_order[run]
        near = slice(*places.searchsorted(ours[rows[[0, -1]], axis] + [-reach, reach]))
        is_close = squared_distances(ours[rows], theirs[near]) < limit[rows]
        suspects = their_order[near][is_close.any(axis=0)]
        distances = squared_distances(vectors[rows], others[suspects])
        copies[rows[:, None], suspects] = distances < limit[rows]
    return copies


def indexed_copies(
    catalogue: Catalogue, index: SearchIndex, example: Described, *, tolerance: float = 0
) -> list[int]:
    """The ids of all indexed images with an example's pixels, starting with its own if it has one.

    An 8-bit index rounds its vectors too coarsely for `are_copies`, so the images that are nearly
    equal in it are embedded again from their stored values.

    Args:
        tolerance: an image of the example's size, if that is above working size, also counts when
            its median facet's distance is below this. A large JPEG is decoded at reduced size, so
            its values differ a little from those of its pixels.
    """
    embedder, table = index.embedder, index.images
    vectors, present = embedder.embed([example])
    descriptors = [one for one in embedder.descriptors if one.name in example.values]

    def median_distances(others: Floats) -> Floats:
        by_facet = embedder.per_facet(np.square(others - vectors))[:, present[0]] / 2
        return np.asarray(np.median(by_facet, axis=1))

    copies: list[int] = []
    count = 0
    while 2 * len(copies) >= count:  # While most suspects are copies, there may be more.
        count = max(_SUSPECTS, 4 * count)
        nearest = table.search(vectors[0], present[0].astype(np.float32), count)
        nearest = nearest[median_distances(table.vectors(nearest)) < tolerance + _INDEX_ROUNDING]
        if not len(nearest):
            break
        suspects = stored_images(catalogue, descriptors, table.image_ids[nearest])
        others = embedder.embed(list(suspects.values())).vectors
        [is_copy] = are_copies(vectors, others)
        if tolerance and math.prod(example.size) > WORKING_PIXELS:
            has_size = np.array([one.size == example.size for one in suspects.values()], np.bool_)
            is_copy |= has_size & (median_distances(others) < tolerance)
        copies = list(compress(suspects, is_copy))
    if example.image_id and table.holds(np.array([example.image_id])).all():
        return list(dict.fromkeys([example.image_id, *copies]))
    return copies
