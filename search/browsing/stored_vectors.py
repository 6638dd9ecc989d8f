"""Reads a small vector of every image at once, for work over a whole collection."""

import threading
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import crop_embeddings
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector


class Rows(NamedTuple):
    """(n,) ids of images, and their (n, length) vectors."""

    image_ids: Integers
    vectors: Floats


class StoredVectors:
    """One descriptor's values in memory. It follows the catalogue, and threads may share it."""

    def __init__(self, catalogue: Catalogue, descriptor: Descriptor) -> None:
        assert isinstance(descriptor.form, Vector)
        self._catalogue, self._descriptor = catalogue, descriptor
        self._lock = threading.Lock()
        self._serial = 0
        self._rows = Rows(np.empty(0, np.int64), np.empty((0, descriptor.form.length), np.float32))

    def of(self, image_ids: Integers) -> Rows:
        """The ids and vectors of those of these images that have a value."""
        with self._lock:
            if (serial := self._catalogue.last_serial()) != self._serial:
                self._rows, self._serial = self._caught_up(), serial
            held = self._rows
        wanted = np.isin(held.image_ids, image_ids)
        return Rows(held.image_ids[wanted], held.vectors[wanted])

    def _caught_up(self) -> Rows:
        catalogue, held = self._catalogue, self._rows
        changed = catalogue.crops_changed_since(self._serial) if self._serial else None
        crops = catalogue.crops(ids=changed, tiles=False)
        crops = crops.some(~np.isin(crops.image_id, held.image_ids))
        present, fresh = crop_embeddings(catalogue, self._descriptor, crops.id)
        vectors = np.vstack([held.vectors, fresh.reshape(-1, held.vectors.shape[1])])
        return Rows(np.append(held.image_ids, crops.image_id[present]), vectors)
