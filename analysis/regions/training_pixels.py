"""Samples labelled pixels with their held-out cues, and fits the perceptrons to them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import resampled
from graindex.analysis.regions import cues, energy
from graindex.analysis.regions.fragments import Fit
from graindex.analysis.regions.perceptron import Perceptron, train
from graindex.core.arrays import Floats, Integers
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads

_SAMPLES = 160_000
_PATCHES, _PATCH_SIDE = 20, 128


class CuePatch(NamedTuple):
    """A square of a tile: as `energy.Patch`, with cues and each pixel's half in place of logits."""

    cues: Floats
    halves: Integers
    colours: Floats
    labels: Integers


class PixelSamples(NamedTuple):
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
    patches: list[CuePatch]


def draw_samples(fit: Fit, classes: int, progress: OnProgress | None) -> PixelSamples:
    """Draw about `_SAMPLES` pixels, from each class in proportion to the root of its area."""
    counts = np.array([np.bincount(t.labels.ravel(), minlength=classes + 1) for t in fit.tiles])
    labelled = counts[:, 1:].sum(axis=0).clip(1)
    areas = labelled + _unlabelled_areas(fit)
    quotas = _SAMPLES * np.sqrt(areas) / np.sqrt(areas).sum()
    rates, weights = quotas / labelled, areas / quotas
    patched = np.linspace(0, len(fit.tiles), _PATCHES, endpoint=False).astype(int)

    def of_tile(index: int) -> PixelSamples:
        tile, rng = fit.tiles[index], np.random.default_rng(index)
        colours = cues.lab_colours(tile.picture)
        planes = cues.pixel_cues(colours, fit.held_out[index], filters=True)
        halves = resampled(fit.folds[index] % 2, tile.labels.shape[::-1])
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
            patches.append(CuePatch(copied, halves[square], colours[square], tile.labels[square]))
        at = np.sort(np.concatenate(drawn))
        sampled = planes.reshape(len(planes), -1)[:, at].T
        return PixelSamples(sampled, tile.labels.take(at) - 1, halves.take(at), weights, patches)

    each = in_threads(of_tile, range(len(counts)), "learning", progress, threads=FILES_AT_ONCE)
    return PixelSamples(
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


class PixelClassifier(NamedTuple):
    """A perceptron for each half of the samples, and their held-out offsets and IoUs."""

    perceptrons: list[Perceptron]
    offsets: Floats
    ious: Floats

    def held_out(self, patch: CuePatch) -> energy.Patch:
        """A patch with the logits of the perceptron that did not learn from it."""
        logits = _held_out_logits(self.perceptrons, patch.cues, patch.halves)
        return energy.Patch(logits + self.offsets[:, None, None], patch.colours, patch.labels)


def _held_out_logits(perceptrons: list[Perceptron], planes: Floats, halves: Integers) -> Floats:
    """For (cues, ...), the logits of the perceptron that did not learn from each pixel's half."""
    even, odd = (perceptron.logits(planes) for perceptron in perceptrons)
    return np.where(halves, even, odd)


def fit_perceptrons(samples: PixelSamples, classes: int) -> PixelClassifier:
    """Train with the filter responses and without, and keep whichever does better held out."""
    varied = cues.with_varied_light(samples.cues, np.random.default_rng(0))

    def of_half(inputs: int, half: int) -> Perceptron:
        own = samples.halves == half
        chosen = own if own.any() else ~own  # All the labels may lie in one cell.
        return train(varied[chosen, :inputs], samples.truth[chosen], classes)

    def with_first(inputs: int) -> PixelClassifier:
        perceptrons = in_threads(partial(of_half, inputs), (0, 1))
        logits = _held_out_logits(perceptrons, samples.cues.T, samples.halves)
        tuned = energy.best_offsets(logits, samples.truth, samples.weights)
        return PixelClassifier(perceptrons, *tuned)

    tried = map(with_first, (cues.CUES_PER_CLASS * classes, varied.shape[1]))
    return max(tried, key=lambda one: float(np.nanmean(one.ious)))
