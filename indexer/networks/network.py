"""A pretrained network: its weights, converted once to ONNX graphs, and the sessions to run."""

import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.core.files import replacing
from graindex.indexer.networks.weights import Tensors, Weights

Parts: TypeAlias = dict[str, NDArray[Any]]
"""A converted network by name: tensors, and serialised ONNX graphs as arrays of bytes."""

_CONVERSION_VERSION = 1
"""Raise it when the same weights are converted differently."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(ABC):
    """Converts weights once, keeps the result in the user's cache, and runs it.

    Nothing is loaded before it is needed. Threads may share a network.

    Attributes:
        name: unique among networks. It names the file in the cache.
        attachments: other published files that it needs. `tensor` gives the bytes of each by name.
    """

    name: str
    weights: Weights
    attachments: tuple[Weights, ...] = ()
    _parts: Parts = field(default_factory=dict, init=False, repr=False)
    _sessions: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _loading: threading.RLock = field(default_factory=threading.RLock, init=False, repr=False)

    @abstractmethod
    def convert(self, tensors: Tensors) -> Parts:
        """The graphs for `run` and the tensors for `tensor`, from the published weights."""

    @property
    def file(self) -> Path:
        """The `.npz` file that holds what `convert` gave."""
        stem = f"{self.name}-{self.weights.sha256[:8]}-{_CONVERSION_VERSION}"
        return user_cache_path("graindex") / f"{stem}.npz"

    def prepare(self) -> None:
        """Make sure that `file` is intact, downloading the weights if need be.

        Raises:
            DescriptorError: The weights are not to be had, or the cache cannot be written.
        """
        self._converted(download=True)

    def is_ready(self) -> bool:
        """Whether the network can run without a download."""
        try:
            self._converted(download=False)
        except DescriptorError:
            return False
        return True

    def tensor(self, name: str) -> NDArray[Any]:
        """One of the arrays that `convert` gave."""
        with self._loading:
            if not self._parts:
                self._parts.update(self._converted(download=False))
            return self._parts[name]

    def module(self, name: str) -> tuple[Floats, Floats]:
        """The weight and the bias of a layer that `convert` gave."""
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def run(self, graph: str, batch: Floats) -> Floats:
        """Apply a graph with one input and one output to each item of a (batch, ...) array.

        Items run one at a time. Dynamic quantisation takes its scale from the whole input tensor,
        so in a joint run an item's result would depend on the rest of the batch.
        """
        session = self._session(graph)
        [source] = session.get_inputs()
        return np.concatenate([session.run(None, {source.name: item[None]})[0] for item in batch])

    def _session(self, graph: str) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        with self._loading:
            if graph not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1  # Images are described in parallel, one per core.
                self._sessions[graph] = onnxruntime.InferenceSession(
                    self.tensor(graph).tobytes(), options, providers=["CPUExecutionProvider"]
                )
                del self._parts[graph]  # The session has its own copy.
            return self._sessions[graph]

    def _converted(self, *, download: bool) -> Parts:
        """The content of `file`, which is written anew if it is missing or damaged."""
        file = self.file
        if parts := _read_parts(file):
            return parts
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not (parts := _read_parts(file)):  # Another process may have been first.
                    parts = self.convert(self.weights.load(download=download))
                    for attached in self.attachments:
                        parts[attached.file] = np.fromfile(
                            attached.find(download=download), np.uint8
                        )
                    with replacing(file, locked=True) as stream:
                        np.savez(stream, allow_pickle=False, **parts)
        except OSError as error:
            raise DescriptorError(f"{error.filename or file}: {error.strerror or error}") from error
        return parts


def _read_parts(file: Path) -> Parts:
    """The arrays of an `.npz` file; none if it is missing or fails its checksums."""
    try:
        with file.open("rb") as stream, np.load(stream) as stored:
            return dict(stored)
    except Exception:  # Damage can surface as almost any error.
        return {}
