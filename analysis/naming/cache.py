"""Caches the material model of a collection's labels, in memory and in the collection's folder.

If the file is missing, damaged or cannot be written, the model is trained once in each process.
Writing it changes nothing in the catalogue, so readers may do so too.
"""

import hashlib
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graindex.analysis.naming import by_ellipses
from graindex.analysis.naming.by_search import SearchOpinion
from graindex.analysis.naming.material_map import MaterialMap
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.models import MaterialModel, open_textured, train
from graindex.analysis.naming.training_images import (
    TrainingImage,
    check_method,
    classes_of,
    labelled_images,
)
from graindex.core.caches import load_cache, save_cache
from graindex.core.errors import CollectionError
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import DenseFeatures, densest
from graindex.search.classification.labeller import Labeller
from graindex.search.ranking.examples import Example
from graindex.search.ranking.ranker import Ranker

_VERSION = 3
"""Raise it when training changes, so that saved models are trained again."""


class _Cached(NamedTuple):
    """A model, and two digests that tell whether it is still valid.

    Attributes:
        revision: of the collection's revision. While it matches, no entry need be read.
        training: of the training images and their labels. While it matches, the model stands.
    """

    revision: str
    training: str
    model: MaterialModel


class ModelCache:
    """Names materials by a collection's labels. Threads may share one; only one of them trains."""

    def __init__(self, ranker: Ranker, labeller: Labeller) -> None:
        self._ranker, self._labeller = ranker, labeller
        self._catalogue, self._lock = ranker.catalogue, threading.Lock()
        self._cached: dict[str, _Cached] = {}

    def name_materials(
        self, image: Example, *, method: str, relax: bool, unknown: bool
    ) -> MaterialMap:
        """Label every part of an image, after training the model if none is cached."""
        # The image comes first, so that a mistake in it is not reported only after the training.
        opened = open_textured(self._catalogue, image)
        model = self._model(method)
        pixels = math.prod(opened.picture.size)
        opinion = SearchOpinion(self._ranker, self._labeller, model.classes, pixels)
        return model.name_opened(opened, relax=relax, unknown=unknown, opinion=opinion)

    def _model(self, method: str) -> MaterialModel:
        """The model of the present labels: from memory, from the file, or newly trained."""
        check_method(method)
        catalogue, path = self._catalogue, self._catalogue.folder / f"naming-{method}.npz"
        descriptor, dense = by_ellipses.DESCRIPTOR, None
        if method == "cells":
            descriptor = densest(held_descriptors(catalogue))
            dense = descriptor.dense
        key = _digest(_VERSION, catalogue.identity, descriptor.fingerprint)
        with self._lock:
            cached = self._cached.get(method) or _read(path, key, dense)
            revision = _digest(key, catalogue.revision())
            if not cached or cached.revision != revision:
                images = labelled_images(catalogue, method)
                if cached and cached.training == _training_digest(key, images):
                    cached = cached._replace(revision=revision)
                else:
                    images = _online(images)
                    cached = _Cached(revision, _training_digest(key, images), train(images, dense))
                _write(path, key, cached, descriptor.name)
            self._cached[method] = cached
            return cached.model


def _online(images: Sequence[TrainingImage]) -> list[TrainingImage]:
    """The images whose files exist. Raises `CollectionError` if a class is left with none."""
    present = [image for image in images if image.path.is_file()]
    if lost := set(classes_of(images)).difference(classes_of(present)):
        raise CollectionError(f"the files labelled {min(lost)} are offline, and are needed once")
    return present


def _training_digest(key: str, images: Sequence[TrainingImage]) -> str:
    return _digest(key, sorted((image.image_id, image.tags) for image in images))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _read(path: Path, key: str, dense: DenseFeatures | None) -> _Cached | None:
    """The cached model in a file; None if that is missing, damaged or for another `key`."""
    if not (saved := load_cache(path, key)):
        return None
    revision, training, _descriptor, *classes = saved["words"].tolist()
    mixtures = Mixtures._make(saved[name] for name in Mixtures._fields)
    least_cosine = float(saved["least_cosine"])
    model = MaterialModel(tuple(classes), dense, mixtures, saved["compatible"], least_cosine)
    return _Cached(revision, training, model)


def _write(path: Path, key: str, cached: _Cached, descriptor: str) -> None:
    revision, training, model = cached
    words = [revision, training, descriptor, *model.classes]
    arrays = {"words": words, "compatible": model.compatibilities, **model.mixtures._asdict()}
    arrays["least_cosine"] = model.least_cosine
    save_cache(path, key, arrays)
