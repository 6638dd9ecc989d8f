"""The network peers' vectors for quality tables. They are not timed, so later runs reuse them."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.costs import network_peer
from benchmarks.harness import Bench

PEERS = {"dinov2": "DINOv2-small", "siglip": "SigLIP"}

_AT_ONCE = 500


def peer_vectors(bench: Bench, peer: str, paths: Sequence[Path]) -> np.ndarray:
    """(images, length), of unit length."""
    (bench.work / "peer").mkdir(exist_ok=True)
    parts = []
    for start in range(0, len(paths), _AT_ONCE):
        some = paths[start : start + _AT_ONCE]
        content = hashlib.sha256(b"".join(path.read_bytes() for path in some)).hexdigest()
        file = bench.work / "peer" / f"{peer}-{content[:16]}.npy"
        if not file.exists():
            network_peer(peer, file, stdin=some, one_core="OMP_NUM_THREADS" in os.environ)
        parts.append(np.load(file))
    return np.vstack(parts)
