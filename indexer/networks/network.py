"""A pretrained network: its weights, converted once to ONNX graphs, and the sessions to run."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.indexer.networks import converted
from graindex.indexer.networks.converted import Parts
from graindex.indexer.networks.weights import Tensors, Weights

_CONVERSION_VERSION = 2
"""Raise it when the same weights are converted differently."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(ABC):
    """Converts weights once, keeps the result in the user's cache, and runs it.

    Nothing is loaded before it is needed. Threads may share a network.

    Attributes:
        name: unique among networks. It names the folder in the cache.
        attachments: other published files that it needs, such as a tokenizer's.
        shared: whether all processes compute from one mapped copy of the weights. That saves
            memory and starts sooner, but runs a tenth slower than a rearranged copy in each.
    """

    name: str
    weights: Weights
    attachments: tuple[Weights, ...] = ()
    shared: bool = False

    @abstractmethod
    def convert(self, tensors: Tensors) -> Parts:
        """The graphs for `run` and the tensors for `tensor`, from the published weights."""

    @property
    def downloads(self) -> tuple[Weights, ...]:
        """The published files that `prepare` needs."""
        return self.weights, *self.attachments

    @property
    def folder(self) -> Path:
        """The folder that holds what `convert` gave."""
        name = f"{self.name}-{self.weights.sha256[:8]}-{_CONVERSION_VERSION}"
        return converted.cache_folder() / name

    def prepare(self) -> None:
        """Make sure that `folder` is intact, downloading the weights if need be.

        Raises:
            DescriptorError: The weights are not to be had, or the cache cannot be written.
        """
        if not converted.is_intact(self.folder):
            for published in self.downloads:
                if published.needs_download():
                    published.fetch()
            self._convert(self.folder)

    def is_ready(self) -> bool:
        """Whether the network can run without a download."""
        try:
            return converted.is_intact(self.folder) or all(one.find() for one in self.downloads)
        except (DescriptorError, OSError):
            return False

    def attachment(self, name: str) -> bytes:
        """The content of one of the `attachments`."""
        return self._reader.get(name, Path.read_bytes)

    def tensor(self, name: str) -> NDArray[Any]:
        """One of the arrays that `convert` gave."""
        return self._reader.get(f"{name}.npy", converted.map_array)

    def module(self, name: str) -> tuple[Floats, Floats]:
        """The weight and the bias of a layer that `convert` gave."""
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def run(self, graph: str, batch: Floats) -> Floats:
        """Apply a graph with one input and one output to each item of a (batch, ...) array.

        Items run one at a time. Dynamic quantisation takes its scale from the whole input tensor,
        so in a joint run an item's result would depend on the rest of the batch.
        """
        session = self._reader.get(f"{graph}.data", self._start_session)
        [source] = session.get_inputs()
        return np.concatenate([session.run(None, {source.name: item[None]})[0] for item in batch])

    def _start_session(self, data: Path) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Images are described in parallel, one per core.
        options.add_session_config_entry("session.disable_prepacking", f"{self.shared:d}")
        return onnxruntime.InferenceSession(
            data.with_suffix(".onnx"), options, providers=["CPUExecutionProvider"]
        )

    @cached_property
    def _reader(self) -> converted.Reader:
        return converted.Reader(self.folder, self._convert)

    def _convert(self, folder: Path) -> None:
        """Write the converted network from the weights on this machine."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "writer.lock"):
                if not converted.is_intact(folder):  # Another process may have been first.
                    copies = {one.file: one.find().read_bytes() for one in self.attachments}
                    converted.save_parts(folder, self.convert(self.weights.load()) | copies)
        except OSError as error:
            raise DescriptorError(
                f"{error.filename or folder}: {error.strerror or error}"
            ) from error
