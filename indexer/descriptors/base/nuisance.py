"""Nuisance projection: shrinks the directions in which views of one surface differ.

Two photographs of one surface differ mostly along a few directions of a facet's space: those of
rotation, distance, slant, blur and light. Shrinking them is regularised within-class whitening.
The directions are fitted by `graindex.data.fit` to generated and CC0 images, never to a
collection's images or labels.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.pca import principal_axes

FROZEN = Path(__file__).parents[1] / "frozen"
"""The folder of fitted files that ship with Graindex."""

_DIRECTIONS = 256
_SAMPLE_SIZE = 192
_REFERENCE_DIRECTIONS = 64


@dataclass(frozen=True)
class NuisanceProjection:
    """A symmetric linear map that scales each nuisance direction by 1 / √(1 + 64 s v).

    Here v is the direction's share of the variance between views, and s is `strength`.

    Attributes:
        file: an `.npz` file written by `fit`.
        strength: 0 leaves vectors as they are; larger values give more invariance and less detail.
    """

    file: Path
    strength: float

    @property
    def sample(self) -> Floats:
        """(192, length) vectors of unrelated surfaces, to pad a small collection's PCA."""
        return self._arrays["sample"]

    def __call__(self, vectors: Floats) -> Floats:
        """Project (n, length) vectors."""
        directions, variances = self._arrays["directions"], self._arrays["variances"]
        shrinkage = 1 - 1 / np.sqrt(1 + _REFERENCE_DIRECTIONS * self.strength * variances)
        projected: Floats = vectors - (vectors @ directions.T * shrinkage) @ directions
        return projected

    def fit(self, views: Floats, fingerprint: str) -> None:
        """Write `file` from a facet's vectors, (surfaces, views of each, length).

        `fingerprint` is that of the descriptor, by which the tests notice a stale file.
        """
        differences = (views - views.mean(axis=1, keepdims=True)).reshape(-1, views.shape[-1])
        axes, variances = principal_axes(differences)
        np.savez_compressed(
            self.file,
            allow_pickle=False,
            fingerprint=fingerprint,
            directions=axes.T[:_DIRECTIONS].astype(np.float16),
            variances=(variances[:_DIRECTIONS] / variances.sum()).astype(np.float16),
            sample=views[:_SAMPLE_SIZE, 0].astype(np.float16),
        )

    @cached_property
    def _arrays(self) -> dict[str, Floats]:
        with np.load(self.file) as stored:
            return {n: stored[n].astype(np.float32) for n in ("directions", "variances", "sample")}
