"""Recognises images with the same pixels, so that a query's copies do not vote for it."""

import numpy as np

from graindex.core.arrays import Flags, Floats, squared_distances
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.described import Described
from graindex.search.index.search_index import SearchIndex

_COPY_DISTANCE = 3e-6
"""Squared, per facet. Storage rounds a vector by less, and no two photographs come this close."""

_PROBED_AXES = 12
_SUSPECTS = 5


def are_copies(vectors: Floats, others: Floats) -> Flags:
    """(vectors, others): true where two embedded images have the same pixels, in whatever file."""
    limit = _COPY_DISTANCE * np.square(vectors).sum(axis=1, keepdims=True)
    # No pair is nearer on all axes than on a few, which rule out nearly all at little cost.
    probed = np.s_[:, :: max(1, vectors.shape[1] // _PROBED_AXES)]
    copies: Flags = squared_distances(vectors[probed], others[probed]) < limit
    suspects = np.flatnonzero(copies.any(axis=0))
    copies[:, suspects] = squared_distances(vectors, others[suspects]) < limit
    return copies


def indexed_copy(catalogue: Catalogue, index: SearchIndex, example: Described) -> int | None:
    """The id of an indexed image with an example's pixels, if there is one.

    A large index rounds its vectors too coarsely for `are_copies` to match them with a fresh one,
    so the nearest few are embedded again from their stored values.
    """
    embedder, table = index.embedder, index.images
    if example.image_id and table.holds(np.array([example.image_id])).all():
        return example.image_id
    vectors, present = embedder.embed([example])
    nearest = table.search(vectors[0], present[0].astype(np.float32), _SUSPECTS)
    descriptors = [one for one in embedder.descriptors if one.name in example.values]
    suspects = stored_images(catalogue, descriptors, table.image_ids[nearest])
    [is_copy] = are_copies(vectors, embedder.embed(list(suspects.values())).vectors)
    return next((id_ for id_, found in zip(suspects, is_copy, strict=True) if found), None)
