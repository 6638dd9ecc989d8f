"""Saves and loads learnt models, as `.npz` files without pickles.

A file holds the model's arrays, and a JSON header under the name "graindex" with the model's kind,
its format version and the features that it was learnt on.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from graindex.core.errors import DescriptorError, ModelError
from graindex.core.files import AnyPath, replacing
from graindex.indexer.networks.dinov2 import DINOV2_SMALL
from graindex.indexer.networks.network import Network

KINDS: dict[str, str] = {
    "regions": "graindex.analysis.regions.model:RegionModel",
    "defects": "graindex.analysis.defects.model:DefectModel",
}
"""The class of each kind of model, as "module:Class". It is imported when a file asks for it.

It has `FORMAT`, the newest version that it reads, and a class method `from_stored(StoredModel)`,
which raises `KeyError` or `ValueError` if the arrays are not what it saves.
"""

_HEADER = "graindex"
_NETWORKS = {DINOV2_SMALL.weights.sha256: DINOV2_SMALL}


class StoredModel(NamedTuple):
    """The content of a model file.

    Attributes:
        kind: a key of `KINDS`.
        format: the kind's own version. Raise it when the arrays or the features change meaning.
        features: the kind's name for the features that the model was learnt on.
        network: what those features need, or None for filter banks alone.
        arrays: numbers, strings and arrays of them. Each is loaded as an array.
    """

    kind: str
    format: int
    features: str
    network: Network | None
    arrays: Mapping[str, Any]


def save_model(path: AnyPath, model: StoredModel) -> None:
    """Write a model atomically. Raises `ModelError` if the file cannot be written."""
    header = {
        "kind": model.kind,
        "format": model.format,
        "features": model.features,
        "weights": model.network and model.network.weights.sha256,
    }
    arrays: dict[str, Any] = {**model.arrays, _HEADER: json.dumps(header)}
    try:
        with replacing(Path(path)) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error


def load_model(path: AnyPath, *, kind: str | None = None) -> Any:
    """Load what a model's `save` wrote, and fetch its network if this machine lacks it.

    Args:
        kind: refuse any other kind than this, "defects" or "regions".

    Raises:
        ModelError: The file is missing, damaged, not a model, of another kind or from a newer
            Graindex, or its network is not to be had.
    """
    stored = _read(path)
    if kind not in (None, stored.kind):
        raise ModelError(f"{path}: is a model of {stored.kind}, not of {kind}")
    model_class = resolve_name(KINDS[stored.kind])
    if stored.format > model_class.FORMAT:
        raise _too_new(path)
    try:
        if stored.network:
            stored.network.prepare()
    except DescriptorError as error:
        raise ModelError(f"{path}: needs a network that is not on this machine: {error}") from error
    try:
        return model_class.from_stored(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(path) from error


def _read(path: AnyPath) -> StoredModel:
    """Read a file whose kind and network this version knows."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115 (its errors are told from those of reading)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    foreign = ModelError(f"{path}: is not a model that `graindex learn` saved")
    with file:
        if file.read(2) != b"PK":  # How every ZIP archive starts.
            raise foreign
        file.seek(0)
        try:
            with np.load(file) as archive:
                if _HEADER not in archive:
                    raise foreign
                arrays = dict(archive)
            header = json.loads(arrays.pop(_HEADER).item())
            if header["kind"] not in KINDS or header["weights"] not in (None, *_NETWORKS):
                raise _too_new(path)
            network = _NETWORKS.get(header["weights"])
            version = int(header["format"])
            return StoredModel(header["kind"], version, header["features"], network, arrays)
        except ModelError:
            raise
        except Exception as error:  # A damaged archive can raise almost any error.
            raise _damaged(path) from error


def _too_new(path: AnyPath) -> ModelError:
    return ModelError(f"{path}: was saved by a newer Graindex; upgrade, or learn the model again")


def _damaged(path: AnyPath) -> ModelError:
    return ModelError(f"{path}: is damaged; restore it, or learn the model again")
