"""Gets DINOv2-small's weights, once, and keeps the network made from them in the user's cache."""

import hashlib
import logging
import os
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from graindex.core.errors import DescriptorError
from graindex.core.files import replacing

MODEL = "facebook/dinov2-small"
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
WEIGHTS_VARIABLE = "GRAINDEX_WEIGHTS"
"""Names a folder that holds the model's `model.safetensors`, in place of the download."""

DEPTHS = (4, 7, 12)
"""The network is cut into stages that end after these blocks, so that tiles can stop early."""

_WEIGHTS_FILE = "model.safetensors"
_HUB_PATIENCE_SECONDS = 5


def network_file(*, download: bool) -> Path:
    """An `.npz` file with the ONNX stages, the patch embedding and the last normalisation.

    Raises:
        DescriptorError: The weights cannot be had.
    """
    path = user_cache_path("graindex") / f"dinov2-small-{WEIGHTS_SHA256[:8]}-1.npz"
    if not path.exists():
        try:
            weights = _weights_file(download=download)
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    _convert(weights, path)
        except OSError as error:
            raise DescriptorError(f"{error.filename}: {error.strerror or error}") from error
    return path


def _weights_file(*, download: bool) -> Path:
    if folder := os.environ.get(WEIGHTS_VARIABLE):
        return Path(folder).expanduser() / _WEIGHTS_FILE
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(MODEL, _WEIGHTS_FILE), str):
        return Path(cached)
    if not download:
        raise DescriptorError(f"the weights of {MODEL} are not on this machine; run `index` again")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # The download retries for minutes; this one request tells at once if there is no network.
        url = hub.hf_hub_url(MODEL, _WEIGHTS_FILE)
        hub.get_hf_file_metadata(url, token=False, timeout=_HUB_PATIENCE_SECONDS)
        return Path(hub.hf_hub_download(MODEL, _WEIGHTS_FILE, token=False))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        raise DescriptorError(
            f"{MODEL} could not be downloaded ({type(error).__name__}); "
            f"index again when online, or set {WEIGHTS_VARIABLE} to a folder with {_WEIGHTS_FILE}"
        ) from error


def _convert(source: Path, target: Path) -> None:
    import safetensors.numpy

    from graindex.indexer.networks.vit_graph import build_graph

    content = source.read_bytes()
    # Other weights would give values that look comparable with the stored ones and are not.
    if hashlib.sha256(content).hexdigest() != WEIGHTS_SHA256:
        raise DescriptorError(f"{source}: these are not the published weights of {MODEL}")
    weights = safetensors.numpy.load(content)
    parts = {name: array for name, array in weights.items() if not name.startswith("encoder.")}
    for start, stop in zip((0, *DEPTHS), DEPTHS, strict=False):
        graph = build_graph(weights, range(start, stop)).SerializeToString()
        parts[f"stage{stop}"] = np.frombuffer(graph, np.uint8)
    with replacing(target, locked=True) as file:
        np.savez(file, allow_pickle=False, **parts)
