"""Keeps a collection's search index in step with its catalogue, in memory and in a file.

The file only saves time. If it is missing, damaged or out of date, the catalogue rebuilds it.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Integers
from graindex.core.caches import load_cache, save_cache
from graindex.core.errors import CollectionError, DescriptorError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import Descriptor, facets_of
from graindex.indexer.descriptors.base.registry import find_recorded
from graindex.indexer.descriptors.base.tiles import tile_descriptors
from graindex.search.index.embedder import Embedder, Tuning, basis_of
from graindex.search.index.projection import Projection
from graindex.search.index.search_index import BATCH, FITTING_SAMPLE, SearchIndex, has_tiles
from graindex.search.index.vector_table import VectorTable

FILE_NAME = "vectors.faiss.npz"

ReadTuning: TypeAlias = Callable[[Catalogue, Sequence[Descriptor]], Tuning]

_VERSION = 9
"""Raise it when a projection's fit or the file's layout changes, so that old files are rebuilt."""

_FEWEST_FITTED = 32

_MOST_PENDING = 200
"""Images that a writer leaves outside FAISS. Every new process embeds these again."""


class IndexState(NamedTuple):
    """An index, and the state of the catalogue that it reflects.

    Attributes:
        key: a digest of the catalogue's identity, its descriptors and its tuning.
        serial: of the last stored value that is in the index.
        fitted: how many images there were when the embedder was fitted.
        newest_fitted: the highest of their ids.
        incomplete: how many of them lacked a facet, as they do until a later pass reaches them.
    """

    search_index: SearchIndex
    key: str
    serial: int
    fitted: int
    newest_fitted: int
    incomplete: int

    def is_outgrown(self, image_ids: Integers) -> bool:
        """Whether more than a quarter of these images have come or gone since the fit.

        Projections fitted to very few images suit no others, so then any change counts.
        """
        arrived = np.count_nonzero(image_ids > self.newest_fitted)
        gone = self.fitted - (len(image_ids) - arrived)
        return bool(
            arrived + abs(gone) > (self.fitted // 4 if self.fitted >= _FEWEST_FITTED else 0)
        )

    def is_completed(self, unchanged: Integers) -> bool:
        """Whether values added since the fit have made a quarter more of the images complete."""
        if not self.incomplete:
            return False
        completed = self.incomplete - _count_incomplete(self.search_index, unchanged)
        return completed > (self.fitted - self.incomplete) // 4


class IndexCache:
    """Gives the current index of a catalogue. Threads may share one."""

    def __init__(self, catalogue: Catalogue, read_tuning: ReadTuning) -> None:
        self.catalogue, self._read_tuning = catalogue, read_tuning
        self._path = catalogue.folder / FILE_NAME
        self._lock = threading.Lock()
        self._revision = -1
        self._state: IndexState | None = None

    def current(self) -> IndexState:
        """The index of the collection as it is now; `CollectionError` if it would be empty."""
        with self._lock:
            revision = self.catalogue.revision()
            if self._state is None or revision != self._revision:
                self._state, self._revision = self._caught_up(self._state, writer=False), revision
            return self._state

    def compact(self, known: IndexState | None = None) -> None:
        """Bring the index and its file up to date. The caller holds the writer's lock.

        Args:
            known: an earlier state to start from, instead of the file's.
        """
        if held_descriptors(self.catalogue):
            state = self._caught_up(known, writer=True)
            with self._lock:
                self._state, self._revision = state, -1

    def retune(self, before: IndexState) -> None:
        """Apply a new tuning to the index, keeping its projections and tiles, and `compact`."""
        index = before.search_index
        tuning = self._read_tuning(self.catalogue, index.embedder.descriptors)
        if (key := _key(self.catalogue, index.embedder.descriptors, tuning)) != before.key:
            index = index.retuned(self.catalogue, tuning)
            before = self._save(before._replace(search_index=index, key=key))
        self.compact(before)

    def _caught_up(self, known: IndexState | None, *, writer: bool) -> IndexState:
        """Update the newer of the known and the saved index, or else build a new one."""
        catalogue = self.catalogue
        # The serial is read first: what is stored meanwhile is then seen again, not missed.
        serial, descriptors = catalogue.last_serial(), searchable_descriptors(catalogue)
        tuning = self._read_tuning(catalogue, descriptors)
        key = _key(catalogue, descriptors, tuning)
        state = known if known and known.key == key else None
        if state is None or serial - state.serial > BATCH:
            candidates = filter(None, [state, self._load(key, descriptors, tuning)])
            state = max(candidates, key=lambda one: one.serial, default=None)
        # A later serial than the catalogue's means that a backup of the catalogue was restored.
        is_usable = state and state.serial <= serial
        if state and is_usable and (updated := self._updated(state, serial, writer=writer)):
            return updated
        index = SearchIndex.build(catalogue, descriptors, tuning)
        image_ids = index.images.image_ids
        counts = len(image_ids), int(image_ids.max()), _count_incomplete(index, image_ids)
        return self._save(IndexState(index, key, serial, *counts))

    def _updated(self, state: IndexState, serial: int, *, writer: bool) -> IndexState | None:
        """The index with the changes since its serial, or None if it has to be fitted anew.

        Only a writer compacts, and only a writer fits a large collection anew.
        """
        catalogue = self.catalogue
        crops = catalogue.crops(ids=catalogue.crops_changed_since(state.serial))
        changed = np.unique(crops.image_id)
        unchanged = np.setdiff1d(catalogue.image_ids(), changed, assume_unique=True)
        may_refit = writer or state.fitted < FITTING_SAMPLE
        is_stale = state.is_outgrown(np.append(unchanged, changed)) or state.is_completed(unchanged)
        if may_refit and is_stale:
            return None
        index = state.search_index.updated(catalogue, unchanged, changed)
        if writer and index.pending > _MOST_PENDING:
            return self._save(state._replace(search_index=index.compacted(), serial=serial))
        return state._replace(search_index=index, serial=serial)

    def _save(self, state: IndexState) -> IndexState:
        index, key, *counts = state
        arrays: dict[str, Any] = {"counts": counts, "facets": list(index.embedder.projections)}
        for name, projection in index.embedder.projections.items():
            arrays |= {f"{part}.{name}": array for part, array in projection._asdict().items()}
        arrays |= index.images.to_arrays("images")
        arrays |= index.tiles.to_arrays("tiles") if index.tiles else {}
        save_cache(self._path, key, arrays)
        return state

    def _load(
        self, key: str, descriptors: Sequence[Descriptor], tuning: Tuning
    ) -> IndexState | None:
        if not (stored := load_cache(self._path, key)):
            return None
        projections = {
            name: Projection(
                stored[f"matrix.{name}"], stored[f"offset.{name}"], int(stored[f"searched.{name}"])
            )
            for name in stored["facets"].tolist()
        }
        try:
            images = VectorTable.from_arrays(stored, "images")
            tiles = VectorTable.from_arrays(stored, "tiles") if "tiles.base" in stored else None
        except RuntimeError:  # A newer FAISS wrote it.
            return None
        index = SearchIndex(Embedder(descriptors, projections, tuning), images, tiles)
        return IndexState(index, key, *stored["counts"].tolist())


def searchable_descriptors(catalogue: Catalogue) -> list[Descriptor]:
    """The descriptors that have stored values. If none has, a `CollectionError` says why."""
    if descriptors := held_descriptors(catalogue):
        return descriptors
    if not catalogue.count():
        raise CollectionError(f"{catalogue.folder} has no images yet: run `graindex index FOLDER`")
    cause = "run `graindex index` to describe them"
    try:
        for source in catalogue.descriptor_sources():
            cause = failure_of(catalogue, find_recorded(source).name) or cause
    except DescriptorError as error:
        cause = str(error)
    raise CollectionError(f"no indexed image has a usable descriptor; {cause}")


def failure_of(catalogue: Catalogue, descriptor: str) -> str | None:
    """The first file on which a descriptor failed during indexing, and the cause."""
    named = re.compile(rf"descriptor {re.escape(descriptor)}[: ]")
    return next((f"{path}: {why}" for path, why in catalogue.skipped() if named.search(why)), None)


def _count_incomplete(index: SearchIndex, image_ids: Integers) -> int:
    """How many of these images are in the index, and lack one of its facets."""
    incomplete = index.images.image_ids[~index.images.present.all(axis=1)]
    return int(np.isin(incomplete, image_ids).sum())


def _key(catalogue: Catalogue, descriptors: Sequence[Descriptor], tuning: Tuning) -> str:
    """A digest of everything that an index depends on, apart from which images there are."""
    tiled = tile_descriptors(descriptors) if has_tiles(catalogue, descriptors) else []
    facets = [(name, one.aspect, one.broad) for name, (one, _) in facets_of(descriptors).items()]
    parts = _VERSION, catalogue.identity, basis_of([*descriptors, *tiled]), facets, tuning.digest
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
