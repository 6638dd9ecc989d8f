"""Keeps what was learnt from a collection's labels, in memory and in the collection's folder.

The file is only a cache. If it is missing, damaged or cannot be written, the labels are learnt
once in each process. Writing it changes nothing in the catalogue, so readers may do so too.
"""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.models import REGION_DESCRIPTOR, Model, learn
from graindex.analysis.naming.training_images import (
    Lesson,
    check_method,
    classes_of,
    labelled_lessons,
)
from graindex.core.caches import load_cache, save_cache
from graindex.core.errors import CollectionError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import densest
from graindex.indexer.descriptors.base.registry import find_descriptor

_VERSION = 2
"""Raise it when training changes, so that saved models are trained again."""


class _Kept(NamedTuple):
    """
    Attributes:
        state: a digest of the collection's revision. While that holds, no entry need be read.
        taught: a digest of the lessons. While those hold, nothing need be learnt.
    """

    state: str
    taught: str
    model: Model


class ModelCache:
    """Threads may share one, and wait for each other's training."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._lock = catalogue, threading.Lock()
        self._kept: dict[str, _Kept] = {}

    def model(self, method: str) -> Model:
        check_method(method)
        catalogue, path = self._catalogue, self._catalogue.folder / f"naming-{method}.npz"
        held = held_descriptors(catalogue)
        descriptor = REGION_DESCRIPTOR if method == "regions" else densest(held).name
        basis = _digest(_VERSION, catalogue.identity, find_descriptor(descriptor).fingerprint)
        with self._lock:
            kept = self._kept.get(method) or _read(path, basis)
            state = _digest(basis, catalogue.revision())
            if not kept or kept.state != state:
                lessons = labelled_lessons(catalogue, method)
                if kept and kept.taught == _taught(basis, lessons):
                    kept = kept._replace(state=state)
                else:
                    lessons = _at_hand(lessons)
                    kept = _Kept(state, _taught(basis, lessons), learn(lessons, descriptor))
                _write(path, basis, kept)
            self._kept[method] = kept
            return kept.model


def _at_hand(lessons: Sequence[Lesson]) -> list[Lesson]:
    present = [lesson for lesson in lessons if lesson.path.is_file()]
    if lost := set(classes_of(lessons)).difference(classes_of(present)):
        raise CollectionError(f"the files labelled {min(lost)} are offline, and are needed once")
    return present


def _taught(basis: str, lessons: Sequence[Lesson]) -> str:
    return _digest(basis, sorted((lesson.image_id, lesson.tags) for lesson in lessons))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _read(path: Path, key: str) -> _Kept | None:
    if not (saved := load_cache(path, key)):
        return None
    state, taught, descriptor, *classes = saved["words"].tolist()
    mixtures = Mixtures(saved["weights"], saved["offsets"])
    return _Kept(state, taught, Model(tuple(classes), descriptor, mixtures, saved["compatible"]))


def _write(path: Path, key: str, kept: _Kept) -> None:
    state, taught, (classes, descriptor, mixtures, compatible) = kept
    words = [state, taught, descriptor, *classes]
    save_cache(path, key, {"words": words, "compatible": compatible, **mixtures._asdict()})
