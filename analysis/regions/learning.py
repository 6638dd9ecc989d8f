"""`learn_regions`: fits each stage of a `RegionModel` to what the stage before it held out."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import coverage, resampled
from graindex.analysis.regions import cues, energy
from graindex.analysis.regions.examples import Example, Sources, read_examples
from graindex.analysis.regions.features import FILTERS, CellFeatures, best_available
from graindex.analysis.regions.folds import LabelledTile
from graindex.analysis.regions.fragments import Fit, fit_fragments, fold_of_pixels
from graindex.analysis.regions.model import RegionClass, RegionModel, Scale
from graindex.analysis.regions.perceptron import Perceptron, train
from graindex.analysis.regions.tiles import (
    COARSEST_SCALE,
    FINEST_SCALE,
    Tile,
    TiledImage,
    framing_scale,
    tiling,
)
from graindex.core.arrays import Floats, Integers
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads, one_blas_thread
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import needed_bit_depth

MAX_TILES = 64
"""The most windows that are learnt from, which bounds time and memory."""

_NATIVE_SCALE = 14.0  # The network's own patch.
_MOST_FINER_SCALES = 3
_SHRINKING_HANDICAP = 0.02  # Of explained variance.
_SAMPLES = 160_000
_PATCHES, _PATCH_SIDE = 20, 128


def learn_regions(
    examples: Sources,
    labels: Sources,
    *,
    background: bool = False,
    scale: float | None = None,
    network: bool = True,
    progress: OnProgress | None = None,
) -> RegionModel:
    """Learn to segment images as some examples are labelled. The same input gives the same model.

    Args:
        examples: a folder, one image or a list of images.
        labels: their label maps, full or only strokes, given in the same way. Files pair by stem,
            and arrays in order. Each grey value, palette index or colour is a class, and 0 is
            unlabelled.
        background: whether 0 is a class like the others, as in a black and white mask.
        scale: the pixels along a cell of the feature grid. By default it is learnt.
        network: whether to use the network's tokens, if its weights are to be had.

    Raises:
        ImageError: A file is unreadable, or a label map has no image of its name and size.
        QueryError: There are too few or too many classes, or the scale is too fine.
    """
    if scale is not None and not FINEST_SCALE <= scale < math.inf:
        raise QueryError(f"the scale must be at least {FINEST_SCALE:g} pixels, not {scale}")
    images, numbers, colours = read_examples(examples, labels, background=background)
    features = best_available() if network else FILTERS
    bit_depth = max(needed_bit_depth(example.image) for example in images)
    reader = _TileReader(images, len(numbers), features, bit_depth, progress)

    def fitted(candidate: Scale) -> tuple[Scale, Fit]:
        return candidate, fit_fragments(reader.read(candidate), len(numbers))

    def merit(tried: tuple[Scale, Fit]) -> float:
        return tried[1].explained - _SHRINKING_HANDICAP * (tried[0].pixels > COARSEST_SCALE)

    with one_blas_thread():
        chosen, fit = max(map(fitted, [Scale(scale)] if scale else _scales(images)), key=merit)
        samples = _sample(fit, len(numbers), progress)
        pixels = _fit_perceptrons(samples, len(numbers))
        smoothness = energy.best_smoothness([pixels.held_out(one) for one in samples.patches])
    ious = np.nan_to_num(pixels.ious).tolist()
    return RegionModel(
        [RegionClass(*row) for row in zip(numbers, colours, ious, strict=True)],
        chosen,
        smoothness,
        bit_depth,
        features,
        fit.fragments,
        pixels.perceptrons,
        pixels.offsets,
    )


def _scales(examples: Sequence[Example]) -> list[Scale]:
    """The scales to try: each image in one window, then fixed ones down to the network's own."""
    framed = [framing_scale(example.size) for example in examples]
    typical = float(np.median(framed))
    finer = int(np.clip(round(math.log2(typical / _NATIVE_SCALE)), 0, _MOST_FINER_SCALES))
    fixed = np.geomspace(_NATIVE_SCALE, typical, finer, endpoint=False).tolist()
    if max(framed) > 2 * min(framed):
        fixed.append(typical)
    return [Scale(typical, (min(framed), max(framed))), *map(Scale, fixed)]


class _TileReader(NamedTuple):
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
        labels, tiled = example.labels(), TiledImage.open(example.image, self.bit_depth or None)
        return [
            LabelledTile(
                index,
                tile,
                picture,
                self.features.compute(picture, tile.grid).astype(np.float16),
                self._labels_under(tile, picture, labels),
            )
            for row in tiled.rows(tiles)
            for tile, picture in row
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


class _CuePatch(NamedTuple):
    """A square of a tile: as `energy.Patch`, with cues and each pixel's half in place of logits."""

    cues: Floats
    halves: Integers
    colours: Floats
    labels: Integers


class _Samples(NamedTuple):
    """Labelled pixels, with cues from held-out scores.

    Attributes:
        cues: (samples, cues).
        truth: (samples,), classes from 0.
        halves: (samples,), 0 or 1.
        weights: (classes,), how many pixels a sample of each class stands for.
        patches: squares around some of the samples, of each class in turn.
    """

    cues: Floats
    truth: Integers
    halves: Integers
    weights: Floats
    patches: list[_CuePatch]


def _sample(fit: Fit, classes: int, progress: OnProgress | None) -> _Samples:
    """Draw about `_SAMPLES` pixels, from each class in proportion to the root of its area."""
    counts = np.array([np.bincount(t.labels.ravel(), minlength=classes + 1) for t in fit.tiles])
    labelled = counts[:, 1:].sum(axis=0).clip(1)
    areas = labelled + _unlabelled_areas(fit)
    quotas = _SAMPLES * np.sqrt(areas) / np.sqrt(areas).sum()
    rates, weights = quotas / labelled, areas / quotas
    patched = np.linspace(0, len(fit.tiles), _PATCHES, endpoint=False).astype(int)

    def of_tile(index: int) -> _Samples:
        tile, rng = fit.tiles[index], np.random.default_rng(index)
        colours = cues.lab_colours(tile.picture)
        planes = cues.pixel_cues(colours, fit.held_out[index], filters=True)
        halves = fold_of_pixels(fit.folds[index] % 2, tile.labels)
        drawn = [
            rng.choice(np.flatnonzero(tile.labels == label), math.ceil(count * rates[label - 1]))
            for label, count in enumerate(counts[index])
            if label and count
        ]
        patches = []
        for turn in np.flatnonzero(patched == index):
            centre = np.unravel_index(rng.choice(drawn[turn % len(drawn)]), halves.shape)
            top, left = (max(0, int(middle) - _PATCH_SIDE // 2) for middle in centre)
            square = np.s_[top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
            copied = planes[:, *square].copy()  # A view would keep all the planes in memory.
            patches.append(_CuePatch(copied, halves[square], colours[square], tile.labels[square]))
        at = np.sort(np.concatenate(drawn))
        sampled = planes.reshape(len(planes), -1)[:, at].T
        return _Samples(sampled, tile.labels.take(at) - 1, halves.take(at), weights, patches)

    each = in_threads(of_tile, range(len(counts)), "learning", progress, threads=FILES_AT_ONCE)
    return _Samples(
        np.vstack([one.cues for one in each]),
        np.concatenate([one.truth for one in each]),
        np.concatenate([one.halves for one in each]),
        weights,
        [patch for one in each for patch in one.patches],
    )


def _unlabelled_areas(fit: Fit) -> Floats:
    """How many unlabelled pixels the scores give each class. Strokes do not tell a class's area."""
    areas = np.zeros(len(fit.held_out[0]))
    for (_, tile, picture, _, labels), scores in zip(fit.tiles, fit.held_out, strict=True):
        size = labels.shape[1], labels.shape[0]
        zoom = 1 / picture.reduction
        core = tuple(slice(round(s.start * zoom), round(s.stop * zoom)) for s in tile.core)
        found = resampled(scores.argmax(axis=0), size)[core]
        areas += np.bincount(found[labels[core] == 0], minlength=len(areas))
    return areas


class _PixelClassifier(NamedTuple):
    """A perceptron for each half of the samples, and their held-out offsets and IoUs."""

    perceptrons: list[Perceptron]
    offsets: Floats
    ious: Floats

    def held_out(self, patch: _CuePatch) -> energy.Patch:
        logits = _held_out_logits(self.perceptrons, patch.cues, patch.halves)
        return energy.Patch(logits + self.offsets[:, None, None], patch.colours, patch.labels)


def _held_out_logits(perceptrons: list[Perceptron], planes: Floats, halves: Integers) -> Floats:
    """For (cues, ...), the logits of the perceptron that did not learn from each pixel's half."""
    even, odd = (perceptron.logits(planes) for perceptron in perceptrons)
    return np.where(halves, even, odd)


def _fit_perceptrons(samples: _Samples, classes: int) -> _PixelClassifier:
    """Train with the filter responses and without, and keep whichever does better held out."""
    varied = cues.with_varied_light(samples.cues, np.random.default_rng(0))

    def of_half(inputs: int, half: int) -> Perceptron:
        own = samples.halves == half
        chosen = own if own.any() else ~own  # All the labels may lie in one cell.
        return train(varied[chosen, :inputs], samples.truth[chosen], classes)

    def with_first(inputs: int) -> _PixelClassifier:
        perceptrons = in_threads(partial(of_half, inputs), (0, 1))
        logits = _held_out_logits(perceptrons, samples.cues.T, samples.halves)
        tuned = energy.best_offsets(logits, samples.truth, samples.weights)
        return _PixelClassifier(perceptrons, *tuned)

    tried = map(with_first, (cues.CUES_PER_CLASS * classes, varied.shape[1]))
    return max(tried, key=lambda one: float(np.nanmean(one.ious)))
