"""Every image's vector for comparison with texts, made on the first search by text and cached."""

import threading
from contextlib import suppress

import numpy as np

from graindex.core.arrays import Floats, Integers, batches
from graindex.core.caches import load_cache, save_cache
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_embeddings
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.search.index.embedder import basis_of
from graindex.search.index.faiss_index import FaissIndex
from graindex.search.index.search_index import BATCH

FILE_NAME = "text.faiss.npz"


class TextIndex:
    """Compares texts with a catalogue's images, by a descriptor that has a `language`.

    An image's value never changes, so its row is made once, when it is first asked about. Threads
    may share an index.
    """

    def __init__(self, catalogue: Catalogue, descriptor: Descriptor) -> None:
        assert descriptor.language
        self._catalogue, self._descriptor = catalogue, descriptor
        self._language, self._path = descriptor.language, catalogue.folder / FILE_NAME
        self._key = catalogue.identity + basis_of([descriptor])
        self._lock = threading.Lock()
        self._image_ids: Integers = np.empty(0, np.int64)
        self._vectors: FaissIndex | None = None
        stored = load_cache(self._path, self._key)
        # A later serial than the catalogue's means that a backup of the catalogue was restored.
        if stored and stored["serial"] <= catalogue.last_serial():
            with suppress(RuntimeError):  # A newer FAISS wrote it.
                self._vectors = FaissIndex.from_array(stored["vectors"])
                self._image_ids = stored["image_ids"]

    def log_odds(self, text: str, image_ids: Integers) -> tuple[Integers, Floats]:
        """The images that have a value, best match first, and the text's log odds for each."""
        [phrase] = self._language.embed_texts([text])
        with self._lock:
            self._add(image_ids[~np.isin(image_ids, self._image_ids)])
            if self._vectors is None:
                return self._image_ids, np.empty(0, np.float32)
            allowed = np.isin(self._image_ids, image_ids)
            rows, odds = self._vectors.search(phrase, len(image_ids), allowed)
            return self._image_ids[rows], odds

    def _add(self, image_ids: Integers) -> None:
        """Add a row for each of these images, and save the index if they were many."""
        for batch in batches(len(image_ids), BATCH):
            found, embeddings = stored_embeddings(
                self._catalogue, self._descriptor, image_ids[batch]
            )
            if found:
                vectors = self._language.embed_images(embeddings)
                if self._vectors is None:
                    self._vectors = FaissIndex.trained(vectors, 0)  # Every text meets every image.
                self._vectors.append(vectors)
                self._image_ids = np.append(self._image_ids, found)
        if self._vectors is not None and len(image_ids) > BATCH:
            arrays = {"vectors": self._vectors.to_array(), "image_ids": self._image_ids}
            save_cache(self._path, self._key, {**arrays, "serial": self._catalogue.last_serial()})
