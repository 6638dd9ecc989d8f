"""Learns a model of defects from good samples alone.

Samples are taken in rounds. The cells of a round join the banks, and then each of its samples is
scored against the cells of the others. So features are computed once, and few are held at a time.
The first round is spread over all samples, and also gives the whitening and the scales of the cues.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, cycle
from operator import add
from typing import TypeVar

import numpy as np

from graindex.analysis.defects.bank import Bank, GrowingBank, Moments, Whitening, nearest_distances
from graindex.analysis.defects.model import DefectModel, Reference
from graindex.analysis.defects.samples import Sample, read_samples
from graindex.analysis.defects.scoring import (
    DEFAULT_FALSE_ALARMS,
    Scales,
    check_false_alarms,
    threshold_for,
)
from graindex.analysis.defects.views import VIEWS, View
from graindex.analysis.network import why_no_network
from graindex.core.arrays import Floats, batches
from graindex.core.errors import DescriptorError, ImageError, QueryError
from graindex.core.progress import OnProgress, Progress, silently
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import resize
from graindex.indexer.loader import ImageSource
from graindex.search.classification.each_file import files_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROUND_SAMPLES = 64

_KEPT_CELLS = 100_000
"""The features of so many take about 420 MB. Past that, a round computes them for each pass."""

_FOLDS = 5
"""A sample is scored under a whitening that was fitted without its fold, given this many samples.

The principal axes follow what is peculiar to the samples that they were fitted to. Those would
otherwise score unlike new good images, and set the threshold too high or too low.
"""


@dataclass
class _Passes:
    """Runs passes over samples in threads, and reports all their steps as a share of `samples`."""

    steps: int
    samples: int
    report: OnProgress
    done: int = 0

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        for result in each_in_threads(work, items):
            self.done += 1
            self.report(Progress("learning", self.samples * self.done // self.steps, self.samples))
            yield result


def learn_defects(
    good: ImageSource | Iterable[ImageSource],
    *,
    false_alarms: float = DEFAULT_FALSE_ALARMS,
    features: str | None = None,
    progress: OnProgress | None = None,
) -> DefectModel:
    """Learn what a material looks like when nothing is wrong with it.

    Args:
        good: images of any size, or folders of them, at the scale of those to be inspected.
            Each page of a TIFF file is one, and copies count once.
        false_alarms: the share of new good images that may be called defective.
        features: "network" or "filters". By default the network, if its weights can be had.

    Raises:
        ImageError: An image is unreadable, or there is too little to learn from.
        DescriptorError: The network is asked for, and its weights are not to be had.
    """
    check_false_alarms(false_alarms)
    images, report = list(_images(good)), progress or silently
    if not images:
        raise ImageError("learning needs at least one good image")
    features = _available(features, report)
    views = VIEWS[features]
    samples, margins = read_samples(images, views, report)
    first, *later = _rounds(samples)
    passes = _Passes(3 * len(samples) + len(first), len(samples), report)

    first = _in_memory(first, passes)
    whitenings, unseen = _fit_whitenings(views, passes.each(_moments, first), len(first))
    banks = list(map(GrowingBank, whitenings))
    cues = _learn_round(first, banks, unseen, passes)
    del first  # Its features make room for the next round's.
    scales = Scales.of(list(cues.values()))

    def peaks(cues: dict[str, Floats]) -> dict[str, float]:
        return {name: float(scales.scores(one).max()) for name, one in cues.items()}

    scores = peaks(cues)
    for some in later:
        scores |= peaks(_learn_round(_in_memory(some, passes), banks, [whitenings], passes))

    references = [
        Reference(view, bank.whitening, bank.whitening(bank.held().cells))
        for view, bank in zip(views, banks, strict=True)
    ]
    threshold = threshold_for(np.fromiter(scores.values(), float), false_alarms)
    return DefectModel(features, references, scales, margins, scores, false_alarms, threshold)


def _images(good: ImageSource | Iterable[ImageSource]) -> Iterator[ImageSource]:
    """The given images, with each folder replaced by the files below it."""
    is_one = isinstance(good, str | bytes | np.ndarray) or not isinstance(good, Iterable)
    images: Iterable[ImageSource] = [good] if is_one else good  # type: ignore[assignment,list-item]
    for image in images:
        yield from files_of([image]) if isinstance(image, str | os.PathLike) else [image]


def _available(features: str | None, report: OnProgress) -> str:
    """The features to use. The network's weights are downloaded if they are needed."""
    if features not in (None, *VIEWS):
        raise QueryError(f"unknown features {features!r}: choose {' or '.join(VIEWS)}")
    if features == "filters":
        return features
    cause = why_no_network(report)
    if cause and features:
        raise DescriptorError(cause)
    return "filters" if cause else "network"


def _rounds(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Divide the samples into rounds. Those of the first are evenly spaced among all."""
    places = np.linspace(0, len(samples) - 1, min(_ROUND_SAMPLES, len(samples)))
    first = [samples[round(place)] for place in places]
    others = [sample for sample in samples if sample not in first]
    return [first, *(others[some] for some in batches(len(others), _ROUND_SAMPLES))]


def _in_memory(samples: Sequence[Sample], passes: _Passes) -> list[Sample]:
    """The samples, with the features kept of those within the first `_KEPT_CELLS`."""
    totals = dict(zip(samples, accumulate(one.cells for one in samples), strict=True))
    return list(
        passes.each(lambda one: one.in_memory() if totals[one] <= _KEPT_CELLS else one, samples)
    )


def _learn_round(
    samples: Sequence[Sample],
    growing: Sequence[GrowingBank],
    by_fold: Sequence[Sequence[Whitening]],
    passes: _Passes,
) -> dict[str, Floats]:
    """Add the samples' cells to each view's bank, and give their `_left_out_cues` by name.

    Args:
        by_fold: each view's whitening to score under, for the samples in turn.
    """
    for parts in passes.each(partial(_banks, [bank.whitening for bank in growing]), samples):
        for bank, part in zip(growing, parts, strict=True):
            bank.add(part)
    banks = list(each_in_threads(GrowingBank.reduce, growing))
    if any(len(np.unique(bank.owners)) < 2 for bank in banks):
        raise ImageError("the good images are too small or too plain; add more, or larger ones")
    folds = [(whitenings, list(map(Bank.whitened, banks, whitenings))) for whitenings in by_fold]
    fold_of = dict(zip(samples, cycle(folds)))
    cues = passes.each(lambda sample: _left_out_cues(*fold_of[sample], sample), samples)
    return dict(zip((sample.name for sample in samples), cues, strict=True))


def _moments(sample: Sample) -> list[Moments]:
    """For each view, the moments of a sample's features."""
    moments = [Moments() for _ in sample.views]
    for section in sample.sections():
        pairs = zip(moments, section.views, strict=True)
        moments = [so_far + Moments.of(cells.features) for so_far, cells in pairs]
    return moments


def _fit_whitenings(
    views: Sequence[View], moments: Iterable[list[Moments]], samples: int
) -> tuple[list[Whitening], list[list[Whitening]]]:
    """Each view's whitening from all samples' `_moments`, and those without each fold in turn.

    Sample i is in fold i modulo `_FOLDS`. Fewer samples than that are one fold, and not left out.
    """
    folds = [[Moments() for _ in views] for _ in range(_FOLDS)]
    for fold, added in zip(cycle(folds), moments):
        fold[:] = map(add, fold, added)

    def of(chosen: list[list[Moments]]) -> list[Whitening]:
        by_view = zip(views, zip(*chosen, strict=True), strict=True)
        return [sum(parts, Moments()).whitening(view.whitening) for view, parts in by_view]

    if samples < _FOLDS:
        return (whole := of(folds)), [whole]
    without = [folds[:out] + folds[out + 1 :] for out in range(_FOLDS)]
    whole, *unseen = each_in_threads(of, [folds, *without])
    return whole, unseen


def _banks(whitenings: Sequence[Whitening], sample: Sample) -> list[Bank]:
    """For each view, a sample's cells; of a very large sample, a coreset of them."""
    growing = [GrowingBank(one, slack=3) for one in whitenings]  # Several are in memory at once.
    for section in sample.sections():
        for bank, cells in zip(growing, section.views, strict=True):
            bank.add(Bank(cells.features, cells.owners))
    return [bank.held() for bank in growing]


def _left_out_cues(
    whitenings: Sequence[Whitening], banks: Sequence[Bank], sample: Sample
) -> Floats:
    """A sample's (cells, cues) as `inspect` would find them, had it not been learnt from."""
    found = []
    for section in sample.sections():
        maps = []
        for whitening, bank, cells in zip(whitenings, banks, section.views, strict=True):
            whitened, nearest = whitening(cells.features), np.zeros(len(cells.owners), np.float32)
            for owner in np.unique(cells.owners):
                own, others = cells.owners == owner, bank.cells[bank.owners != owner]
                nearest[own] = nearest_distances(whitened[own], others)
            distances = np.zeros(cells.inside.shape, np.float32)
            distances[cells.inside] = nearest
            maps.append(resize(distances, section.spots.shape[1], section.spots.shape[0]))
        found.append(np.stack([*maps, section.spots], axis=-1)[section.scored])
    return np.concatenate(found)
