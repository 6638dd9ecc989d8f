"""Chooses and reads the labelled tiles of the examples that a model learns from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import coverage
from graindex.analysis.regions.examples import Example
from graindex.analysis.regions.features import CellFeatures
from graindex.analysis.regions.folds import LabelledTile
from graindex.analysis.regions.tiles import (
    Scale,
    Tile,
    framing_scale,
    open_image,
    read_tiles,
    tiling,
)
from graindex.core.arrays import Integers
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Picture

MAX_TILES = 64
"""The most windows that are learnt from, which bounds time and memory."""


class TileReader(NamedTuple):
    """Reads the examples' labelled tiles, and computes their features."""

    examples: Sequence[Example]
    classes: int
    features: CellFeatures
    bit_depth: int
    progress: OnProgress | None

    def read(self, scale: Scale) -> list[LabelledTile]:
        """Up to `MAX_TILES` tiles at a scale."""
        places, counts = [], []
        for index, example in enumerate(self.examples):
            labels = example.labels()
            pixels = framing_scale(example.size) if scale.framed else scale.pixels
            for tile in tiling(example.size, pixels):
                places.append((index, tile))
                counts.append(np.bincount(labels[tile.place].ravel(), minlength=self.classes + 1))
        by_example: dict[int, list[Tile]] = {}
        for index, tile in (places[one] for one in _most_informative(np.array(counts)[:, 1:])):
            by_example.setdefault(index, []).append(tile)
        stage, jobs = "reading examples", list(by_example.items())
        found = in_threads(self._of_example, jobs, stage, self.progress, threads=FILES_AT_ONCE)
        if not (tiles := [tile for each in found for tile in each if tile.labels.any()]):
            raise QueryError("every label lies on a transparent part of its image")
        return tiles

    def _of_example(self, job: tuple[int, list[Tile]]) -> list[LabelledTile]:
        index, tiles = job
        example = self.examples[index]
        labels, image = example.labels(), open_image(example.image, self.bit_depth or None)
        return [
            LabelledTile(
                index,
                tile,
                picture,
                self.features.compute(picture, tile.grid).astype(np.float16),
                self._labels_under(tile, picture, labels),
            )
            for tile, picture in read_tiles(image, tiles)
        ]

    def _labels_under(self, tile: Tile, picture: Picture, labels: Integers) -> Integers:
        """The labels of a tile's core at its picture's size. No stroke is lost by shrinking."""
        under = np.zeros(picture.size[::-1], np.uint8)
        under[tile.core] = labels[tile.place]
        if under.shape != picture.grey.shape:
            shares = coverage(under, self.classes, picture.grey.shape)
            under = ((shares.argmax(axis=0) + 1) * shares.any(axis=0)).astype(np.uint8)
        return under if picture.mask is None else under * picture.mask


def _most_informative(counts: Integers) -> list[int]:
    """Choose up to `MAX_TILES` tiles, in order, by their (tiles, classes) labelled pixels.

    Each is the one that adds most to the sum over classes of the root of the share covered, so
    that a rare class is not missed.
    """
    shares, chosen = counts / counts.sum(axis=0), list[int]()
    for _ in range(min(MAX_TILES, int(np.count_nonzero(counts.any(axis=1))))):
        gains = np.sqrt(shares + shares[chosen].sum(axis=0)).sum(axis=1)
        gains[chosen] = 0
        chosen.append(int(gains.argmax()))
    return sorted(chosen)
