"""Learns a model of defects from good samples alone.

Three passes fit the whitening, fill the banks, and score each sample against the others' cells.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle
from operator import add
from typing import NamedTuple, Self, TypeVar

import numpy as np

from graindex.analysis.defects.bank import Bank, GrowingBank, Moments, Whitening, nearest_distances
from graindex.analysis.defects.model import DefectModel, Reference
from graindex.analysis.defects.samples import Sample, Samples
from graindex.analysis.defects.scoring import (
    DEFAULT_FALSE_ALARMS,
    Scales,
    check_false_alarms,
    threshold_for,
)
from graindex.analysis.defects.views import VIEWS, View
from graindex.core.arrays import Floats, batches
from graindex.core.errors import DescriptorError, ImageError, QueryError
from graindex.core.progress import OnProgress, Progress, silently
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.learned import DESCRIPTOR as LEARNED
from graindex.indexer.loader import ImageSource
from graindex.indexer.pipeline.preparation import Preparation
from graindex.search.classification.each_file import files_of

Result = TypeVar("Result")

_FITTED_SAMPLES = 64
"""The whitening and the scales of the cues are fitted to at most this many samples."""

_FOLDS = 5
"""A sample is scored under a whitening that was fitted without its fold, given this many samples.

The principal axes follow what is peculiar to the samples that they were fitted to. Those would
otherwise score unlike new good images, and set the threshold too high or too low.
"""


class _Whitened(NamedTuple):
    """For each view, a whitening and the bank under it."""

    whitenings: Sequence[Whitening]
    banks: Sequence[Bank]

    @classmethod
    def of(cls, whitenings: Sequence[Whitening], banks: Sequence[Bank]) -> Self:
        return cls(whitenings, list(map(Bank.whitened, banks, whitenings)))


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
            Copies count once.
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
    samples = Samples(images, VIEWS[features], report)
    fitted = samples.spread(_FITTED_SAMPLES)

    count = _FOLDS if len(fitted) >= _FOLDS else 1
    folds = [[Moments() for _ in samples.views] for _ in range(count)]
    for index, added in enumerate(_each(_moments, fitted, "describing", report)):
        folds[index % count] = list(map(add, folds[index % count], added))
    whitenings = _whitenings(samples.views, folds)

    growing = list(map(GrowingBank, whitenings))
    for parts in _each(partial(_banks, whitenings), samples.all, "learning", report):
        for bank, part in zip(growing, parts, strict=True):
            bank.add(part)
    banks = [bank.finish() for bank in growing]
    if any(len(np.unique(bank.owners)) < 2 for bank in banks):
        raise ImageError("the good images are too small or too plain; add more, or larger ones")

    final = _Whitened.of(whitenings, banks)
    unseen = [
        _Whitened.of(_whitenings(samples.views, folds[:out] + folds[out + 1 :]), banks)
        for out in range(count if count > 1 else 0)
    ]
    by_sample = dict(zip(fitted, cycle(unseen)))

    def cues_of(sample: Sample) -> Floats:
        return _left_out_cues(*by_sample.get(sample, final), sample)

    cues = list(_each(cues_of, fitted, "leaving each out", report))
    scales = Scales.of(cues)
    others = [sample for sample in samples.all if sample not in fitted]
    scores = [float(scales.scores(one).max()) for one in cues]
    scores += (float(scales.scores(one).max()) for one in _each(cues_of, others, "scoring", report))

    references = list(map(Reference, samples.views, whitenings, (one.cells for one in final.banks)))
    by_name = {sample.name: score for sample, score in zip(fitted + others, scores, strict=True)}
    threshold = threshold_for(np.array(scores), false_alarms)
    return DefectModel(features, references, scales, by_name, false_alarms, threshold)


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
    with closing(Preparation({LEARNED.name: LEARNED}, report)) as preparation:
        preparation.start()
    if features and preparation.left_out:
        raise DescriptorError(preparation.left_out[LEARNED.name])
    return "filters" if preparation.left_out else "network"


def _each(
    work: Callable[[Sample], Result], samples: Sequence[Sample], stage: str, report: OnProgress
) -> Iterator[Result]:
    """Apply `work` in threads, a few samples at a time, so that results do not pile up."""
    for some in batches(len(samples), 2 * FILES_AT_ONCE):
        report(Progress(stage, some.start, len(samples)))
        yield from in_threads(work, samples[some], threads=FILES_AT_ONCE)


def _moments(sample: Sample) -> list[Moments]:
    """For each view, the moments of a sample's features."""
    moments = [Moments() for _ in sample.views]
    for section in sample.sections():
        pairs = zip(moments, section.views, strict=True)
        moments = [so_far + Moments.of(cells.features) for so_far, cells in pairs]
    return moments


def _whitenings(views: Sequence[View], folds: Sequence[Sequence[Moments]]) -> list[Whitening]:
    """For each view, the whitening of all these folds' features."""
    by_view = zip(views, zip(*folds, strict=True), strict=True)
    return [sum(moments, Moments()).whitening(view.whitening) for view, moments in by_view]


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
