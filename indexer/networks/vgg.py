"""The convolutions of VGG-16 (Simonyan and Zisserman, 2015), with torchvision's weights."""

import hashlib
import json
from pathlib import Path

import numpy as np

from graindex.indexer.networks.weights import Tensors, Weights

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Standardise the red, green and blue of the input."""
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
"""The numbers of the convolutions between one pooling and the next."""


class LeadingWeights(Weights):
    """The float32 tensors in the first `size` bytes of a safetensors file. `sha256` is of those.

    Only they are downloaded, but a copy of the whole file serves too.
    """

    def load(self) -> Tensors:
        """The tensors that lie wholly in the leading part. The library refuses a cut file."""
        content = self._leading(self.find())
        start = 8 + int.from_bytes(content[:8], "little")
        return {
            name: np.frombuffer(content[start + first : start + end], "<f4").reshape(one["shape"])
            for name, one in json.loads(content[8:start]).items()
            for first, end in [one.get("data_offsets", (0, self.size))]
            if start + end <= self.size
        }

    @property
    def _target(self) -> Path:
        """Not under the file's own name, where other programs would take it for the whole."""
        return self._part.with_suffix(".leading")

    def _cached(self) -> Path | None:
        is_there = self._target.exists() and self._is_intact(self._target)
        return self._target if is_there else super()._cached()

    def _is_intact(self, file: Path) -> bool:
        return hashlib.sha256(self._leading(file)).hexdigest() == self.sha256

    def _leading(self, file: Path) -> bytes:
        with file.open("rb") as stream:
            return stream.read(self.size)


VGG16 = LeadingWeights(
    "timm/vgg16.tv_in1k",
    revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    sha256="d7d175e1efcf3c245e9f8f2dd2643071784a0867e18e7ace320ddc2836fae3ff",
    size=58_861_562,  # The other 495 MB are the classifier.
)
