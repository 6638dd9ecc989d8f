"""Read descriptor values from the catalogue and decode or embed them."""

import threading
from collections.abc import Sequence

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import DescriptorError
from graindex.indexer.catalogue.reader import Catalogue, Crops, Ids
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.registry import find_recorded

_FETCHING = threading.Lock()
"""sqlite3 gives up the GIL for every cell, so threads that fetch at once mostly pass it around."""


def held_descriptors(catalogue: Catalogue) -> list[Descriptor]:
    """The collection's descriptors that have stored values of their current version.

    One that can no longer be loaded, such as a user's file that is gone, is left out.
    """
    held = []
    for source in catalogue.descriptor_sources():
        try:
            descriptor = find_recorded(source)
        except DescriptorError:
            continue
        if has_values(catalogue, descriptor):
            held.append(descriptor)
    return held


def has_values(catalogue: Catalogue, descriptor: Descriptor, *, whole: bool = True) -> bool:
    """Whether any whole image, or else any tile, has a value of this version of a descriptor."""
    return any(catalogue.all_values(descriptor.fingerprint, whole=whole))


def stored_images(
    catalogue: Catalogue, descriptors: Sequence[Descriptor], image_ids: Ids
) -> dict[int, Described]:
    """The decoded values of whole images, by image id. Images without an entry are left out."""
    wholes = catalogue.crops(image_ids=image_ids, tiles=False)
    described = stored_crops(catalogue, descriptors, wholes)
    return dict(zip(wholes.image_id.tolist(), described, strict=True))


def stored_embeddings(
    catalogue: Catalogue, descriptor: Descriptor, image_ids: Ids
) -> tuple[list[int], Floats]:
    """The ids of those of some images that have a descriptor, and their embeddings as rows."""
    wholes = catalogue.crops(image_ids=image_ids, tiles=False)
    present, embeddings = crop_embeddings(catalogue, descriptor, wholes.id)
    return wholes.image_id[present].tolist(), embeddings


def whole_crop_ids(catalogue: Catalogue, image_ids: Integers) -> Integers:
    """The id of the crop that is the whole of each image, or 0 for an image without an entry."""
    wholes = catalogue.crops(image_ids=image_ids.tolist(), tiles=False)
    by_image = np.zeros(image_ids.max(initial=0) + 1, np.int64)
    by_image[wholes.image_id] = wholes.id
    return by_image[image_ids]


def crop_embeddings(
    catalogue: Catalogue, descriptor: Descriptor, crop_ids: Integers
) -> tuple[Flags, Floats]:
    """Which of some crops have a descriptor, and their embeddings as rows, in the crops' order.

    No value is decoded by itself, so this is the way to read many: about a thousand at a time.
    """
    ids = crop_ids.tolist()
    with _FETCHING:
        found = catalogue.values(descriptor.fingerprint, ids)
    if not found:
        return np.zeros(len(ids), np.bool_), np.empty((0, 0), np.float32)
    stored = [found[id_] for id_ in ids if id_ in found]
    return np.isin(crop_ids, list(found)), descriptor.form.embed_stored(stored)


def stored_crops(
    catalogue: Catalogue, descriptors: Sequence[Descriptor], crops: Crops
) -> list[Described]:
    """The decoded values of each crop, in order. A crop may lack some of the descriptors."""
    stored = [(one, catalogue.values(one.fingerprint, crops.id)) for one in descriptors]
    return [
        Described(
            {one.name: one.form.decode(found[crop]) for one, found in stored if crop in found},
            (width, height),
            image_id,
        )
        for crop, image_id, (_, _, width, height) in zip(
            crops.id.tolist(), crops.image_id.tolist(), crops.box.tolist(), strict=True
        )
    ]
