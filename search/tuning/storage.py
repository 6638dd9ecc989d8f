"""Keeps a tuning in the catalogue, where it outlives every cache and every new fit of the index."""

import base64
import hashlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.search.index.cache import IndexCache
from graindex.search.index.embedder import TUNED, UNTUNED, Tuning, basis_of
from graindex.search.ranking.ranker import Ranker
from graindex.search.tuning.class_embedding import ClassEmbedding

_SETTING = "tuning"


def open_ranker(catalogue: Catalogue) -> Ranker:
    """The ranker of a collection, which applies whatever tuning the catalogue holds."""
    return Ranker(IndexCache(catalogue, read_tuning))


def write_tuning(catalogue: Catalogue, descriptors: Sequence[Descriptor], tuning: Tuning) -> None:
    """Store a tuning with the basis of the descriptors that it was learnt on."""
    arrays: dict[str, Any] = {
        f"{name}{TUNED}.{part}": getattr(embedding, part)
        for name, embedding in tuning.maps.items()
        for part in ClassEmbedding._fields
    }
    np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
    text = base64.b64encode(packed.getvalue()).decode()
    stored = {"basis": basis_of(descriptors), "weights": tuning.weights, "arrays": text}
    catalogue.set_setting(_SETTING, stored | {"region": _region_digest(catalogue)})


def read_tuning(catalogue: Catalogue, descriptors: Sequence[Descriptor]) -> Tuning:
    """The stored tuning, or `UNTUNED` if there is none for these descriptors and this region."""
    stored = catalogue.setting(_SETTING)
    if not stored or stored["basis"] != basis_of(descriptors):
        return UNTUNED
    if stored.get("region") != _region_digest(catalogue):
        return UNTUNED
    with np.load(io.BytesIO(base64.b64decode(stored["arrays"]))) as arrays:
        maps = {
            name.removesuffix(TUNED): ClassEmbedding._make(
                arrays[f"{name}.{part}"] for part in ClassEmbedding._fields
            )
            for name in stored["weights"]
            if name.endswith(TUNED)
        }
    return Tuning(maps, stored["weights"], hashlib.sha256(stored["arrays"].encode()).hexdigest())


def remove_tuning(catalogue: Catalogue) -> None:
    catalogue.set_setting(_SETTING, None)


def is_tuned(catalogue: Catalogue) -> bool:
    """Whether a stored tuning applies to the descriptors that the collection holds now."""
    return bool(read_tuning(catalogue, held_descriptors(catalogue)).maps)


def has_lapsed(catalogue: Catalogue) -> bool:
    """Whether a tuning is stored that no longer applies."""
    return bool(catalogue.setting(_SETTING)) and not is_tuned(catalogue)


def _region_digest(catalogue: Catalogue) -> str | None:
    region = catalogue.region_name()
    return region.digest if region else None
