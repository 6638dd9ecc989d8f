"""The method "cells" for an image that shows far more than a training image does.

The image is named at the scale of the training images, in overlapping sections, so that memory does
not grow with its features. In each section:

1. Cells take the classes that minimise their costs plus the length of the borders (a Potts model,
   by graph cuts). A border along a step edge is cheap.
2. Borders and edges divide the section into segments, which are reviewed one by one.
3. The borders move from the cells' sides onto the edges.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np

from graindex.analysis.grid import Cutting, FeatureGrid, window_spans
from graindex.analysis.label_maps import resampled
from graindex.analysis.naming import by_cells
from graindex.analysis.naming.material_map import FIRST_CODE
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.review import Reviewer, segments_of
from graindex.analysis.naming.scale import CELL_PIXELS
from graindex.analysis.naming.step_edges import StepEdges
from graindex.analysis.position import without_position
from graindex.analysis.regions.tiles import Tile
from graindex.analysis.segmentation.minimum_cut import expand
from graindex.core.arrays import Flags, Floats, Integers, batches
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Grid, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures

_SECTIONS = Cutting(window=128, overlap=8)
_PIXELS_PER_READ = 7_000_000
_MOST_SCORES = 2**24

_SIGMA = 0.6  # Of the Gaussian that pools features, in cells.
_MOST_CLASSES = 24  # In one section, since a cut costs as much for every class.
_OUTLIER, _SMOOTHNESS = 0.4, 0.45
"""In units of `Mixtures.separation`: where a cell's cost levels off, and a link's weight."""

_REACH, _FINE_SMOOTHNESS = 2, 0.25
"""How many cells a border may move in the second cut, and a link's weight there."""

_FORBIDDEN = 1e3


@dataclass(frozen=True, eq=False)
class SectionNamer:
    """Names an image section by section.

    Attributes:
        reviewer: None if each cell is to take its own best class, with no cut and no review.
    """

    dense: DenseFeatures
    mixtures: Mixtures
    reviewer: Reviewer | None

    def name(self, image: LargeImage, cell_size: float) -> tuple[Floats, Integers]:
        """Name an image on cells of `cell_size` pixels.

        Returns:
            The (rows, columns, classes) log-probabilities of the cells, or of every nth cell if
            those would be too many; and the (height, width) codes that `MaterialMap.coded` takes.
        """
        (width, height), count = image.overview.size, len(self.mixtures.offsets)
        shape = max(1, round(height / cell_size)), max(1, round(width / cell_size))
        step = math.ceil(math.sqrt(math.prod(shape) * count / _MOST_SCORES))
        kept = [np.arange(min(step, cells) // 2, cells, step) for cells in shape]
        scores = np.full((*map(len, kept), count), -math.log(count), np.float32)
        # The codes wait compressed, since a decoder may need the whole image in memory meanwhile.
        dtype, packed = np.min_scalar_type(FIRST_CODE + count), []
        for tile, picture in _sections(image, shape, cell_size):
            own_scores, own_codes = self._name_section(picture, tile.grid)
            core = resampled(own_codes.astype(dtype), picture.size)[tile.core]
            packed.append((tile.place, core.shape, zlib.compress(core.tobytes(), 1)))
            into, out_of = [], []
            for cells, span in zip(kept, tile, strict=True):
                into.append(np.flatnonzero((span.place.start <= cells) & (cells < span.place.stop)))
                out_of.append(cells[into[-1]] - span.place.start + span.core.start)
            scores[np.ix_(*into)] = own_scores[np.ix_(*out_of)]
        codes = np.zeros((height, width), dtype)
        for place, sides, data in packed:
            codes[place] = np.frombuffer(zlib.decompress(data), dtype).reshape(sides)
        return scores, codes

    def _name_section(self, picture: Picture, grid: Grid) -> tuple[Floats, Integers]:
        """The scores of a section's cells, and its codes at `CELL_PIXELS` to a cell."""
        features = FeatureGrid(picture, self.dense, grid).features()
        inside = np.asarray(features.any(axis=2))
        flat = without_position(features.reshape(inside.size, -1), inside.ravel(), self.dense)
        features = flat.reshape(features.shape)
        scores = by_cells.scores(self.dense.normalise(_blurred(features)), self.mixtures)
        edges, classes = StepEdges.of(picture, grid), scores.argmax(axis=2)
        if self.reviewer:
            links = edges.links()
            classes = _cut(scores / self.mixtures.separation(), inside, links)
            segments = segments_of(classes, links) * inside
            classes = self.reviewer.reviewed(picture, features, classes, segments)
        codes = edges.snapped((classes + FIRST_CODE).astype(np.uint16))
        return scores, codes * picture.mask_at(codes.shape)


def _sections(image: LargeImage, shape: Grid, cell_size: float) -> Iterator[tuple[Tile, Picture]]:
    """The sections that are not transparent, with their pixels. One read serves several."""
    tiles = [Tile(*spans) for spans in window_spans(image.overview.size, shape, _SECTIONS)]
    pixels = math.prod(tiles[0].grid) * min(cell_size, CELL_PIXELS) ** 2
    for _, same_row in groupby(tiles, lambda tile: tile.down):
        row = list(same_row)
        for batch in batches(len(row), max(1, int(_PIXELS_PER_READ / pixels))):
            for at, picture in image.row([one.box for one in row[batch]], cell_size / CELL_PIXELS):
                yield row[batch][at], picture


def _blurred(features: Floats) -> Floats:
    """Pool (rows, columns, length) features under a Gaussian of `_SIGMA` cells."""
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(features, (_SIGMA, _SIGMA, 0)))


def _cut(scores: Floats, inside: Flags, links: Floats) -> Integers:
    """The (rows, columns) classes of least energy, among those that are best in most cells."""
    votes = np.bincount(scores.argmax(axis=2)[inside])
    candidates = np.argsort(-votes)[: min(np.count_nonzero(votes), _MOST_CLASSES)]
    scores = scores[..., candidates]
    # The logarithm keeps one odd cell from outvoting its neighbours.
    costs = _OUTLIER * np.log1p((scores.max(axis=2, keepdims=True) - scores) / _OUTLIER)
    costs *= inside[..., None]
    labels = expand(costs.argmin(axis=2), costs, _SMOOTHNESS * links)
    # So stiff a border cuts corners. A second cut lets it move a little, more freely.
    square = np.ones((2 * _REACH + 1,) * 2, np.uint8)
    for label in range(len(candidates)):
        costs[cv2.dilate((labels == label).view(np.uint8), square) == 0, label] = _FORBIDDEN
    labels = expand(labels, costs, _FINE_SMOOTHNESS * links)
    return np.asarray(candidates[labels])
