"""The classifiers by name, each calibrated. All that one fits, it fits to its training images."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.caches import load_cache, save_cache
from graindex.core.errors import CollectionError, DescriptorError, QueryError
from graindex.indexer.catalogue.labels import HOW_TO_LABEL
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.search.classification.calibration import Calibration, Prior, Scores, Verdicts
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.kernel_classifiers import Nearest, Svm
from graindex.search.classification.ridge import Ridge, Solution
from graindex.search.classification.subspaces import DESCRIPTOR, SUBSPACES, Subspace
from graindex.search.classification.targets import balanced_sample, places_in_class
from graindex.search.classification.words import Hints

Unlabelled: TypeAlias = Callable[[], ImageSet]
"""Gives some images with no label. It is called only when most classes have one example."""


class Scorer(Protocol):
    """A fitted classifier before its calibration."""

    def scores(self, images: ImageSet) -> Scores: ...


_SCORERS: dict[str, Callable[[ImageSet, Integers], Scorer]] = {
    "ridge": Ridge,
    "nearest": Nearest,
    "svm": Svm,
    **{name: partial(Subspace, name=name, pixels=False) for name in SUBSPACES},
    **{f"{name}-pixels": partial(Subspace, name=name, pixels=True) for name in SUBSPACES},
}
CLASSIFIERS = tuple(_SCORERS)
DEFAULT_CLASSIFIER = "ridge"
MOST_CLASSES = 5000

_CACHE_VERSION = 5
"""Raise it when the default classifier or its calibration changes."""

_UNCACHED_UP_TO = 500
"""A fit to more examples is slow enough to be kept in a file."""

_LEFT_OUT, _HELD_OUT = 1500, 60
"""Images to calibrate on: for ridge, by leave-one-out, and for the others, by a second fit."""

_REFITTED_UP_TO = 300
"""Up to this many examples, leaving one out means a new fit: it shifts the kernel's weights."""


class _Fitted(NamedTuple):
    model: Scorer
    calibration: Calibration


class Classifier:
    """One of `CLASSIFIERS`, fitted. For many splits, read the images once::

        images = ImageSet.of(descriptors, described)
        classifier = fit_classifier("svm", images.take(train), [labels[i] for i in train])
        classifier.probabilities(images.take(test))

    Attributes:
        training: the images that it was fitted to.
        classes: the training labels, sorted. They name the columns of `probabilities`.
    """

    def __init__(
        self,
        name: str,
        training: ImageSet,
        labels: Sequence[str],
        cache: Path | None,
        unlabelled: Unlabelled | None,
    ) -> None:
        self.classes = tuple(sorted(set(labels)))
        if len(self.classes) < 2:
            raise CollectionError(f"classifying needs two classes or more; {HOW_TO_LABEL}")
        if len(self.classes) > MOST_CLASSES:
            raise CollectionError(
                f"classifying takes up to {MOST_CLASSES:,} classes, not {len(self.classes):,}"
            )
        number = {label: target for target, label in enumerate(self.classes)}
        self._targets = np.array([number[label] for label in labels])
        self.training, self._labels, self._name, self._cache = training, labels, name, cache
        self._unlabelled = unlabelled
        self._descriptors = _usable_descriptors(training, self._targets)
        self._fitted: dict[tuple[str, ...], _Fitted] = {}
        self._fit_by(self._descriptors)

    def probabilities(self, images: ImageSet) -> Floats:
        """(images, classes); each row sums to one."""
        return self.verdicts(images).probabilities

    def only_examples(self, copies: Flags) -> Flags:
        """Which of an image's (training,) copies belong to a class that has no other example."""
        others = np.bincount(self._targets, ~copies)
        return np.asarray(copies & (others[self._targets] == 0))

    def verdict(self, image: ImageSet, copies: Flags) -> Verdicts:
        """Judge one image without its (training,) copies, except those that are `only_examples`.

        Such an image defines its class, and always gets it. Half of the probability goes to that
        class outright and half as the model says, so that look-alikes in other classes lower it.
        """
        kept = self.only_examples(copies)
        found = self.verdicts(image, (copies & ~kept)[None])
        if not kept.any():
            return found
        own = np.bincount(self._targets, kept) > 0
        probabilities = (found.probabilities + own) / (1 + own.sum())
        return found._replace(probabilities=probabilities, is_unknown=np.zeros(1, np.bool_))

    def verdicts(self, images: ImageSet, left_out: Flags | None = None) -> Verdicts:
        """Judge images. One that lacks some descriptors is judged by a model of the others.

        Args:
            left_out: what `training.copies_of` gives for the images, to judge each as if its
                copies had not been there. That takes a new fit, except for the default classifier
                when it has many examples or is asked about several images. A class with no example
                left gets a probability of 0.
        """
        if left_out is not None and not left_out.any():
            left_out = None
        if left_out is not None and self._needs_refit(left_out):
            each = (
                self._refitted(images.take(np.array([at])), copies)
                for at, copies in enumerate(left_out)
            )
            return Verdicts._make(map(np.concatenate, zip(*each, strict=True)))

        count, classes = len(images), len(self.classes)
        found = Verdicts(
            np.full((count, classes), 1 / classes), np.zeros(count), np.ones(count, np.bool_)
        )
        for rows, (model, calibration), copies in self._by_model(images, left_out):
            if copies is None:
                scores = model.scores(images.take(rows))
            else:
                assert isinstance(model, Ridge)
                scores = model.scores(images.take(rows), copies)
            for whole, part in zip(found, calibration.verdicts(scores), strict=True):
                whole[rows] = part
        return found

    def disputes(self, images: ImageSet, labels: Sequence[str], left_out: Flags) -> Flags:
        """For which of a batch of images the default classifier's best guess is not their label.

        That is much quicker to find than their `verdicts`.
        """
        guesses = np.zeros(len(images), np.int64)
        for rows, (model, _), copies in self._by_model(images, left_out):
            assert isinstance(model, Ridge)
            guesses[rows] = model.best_classes(images.take(rows), copies)
        return np.asarray(np.array(self.classes, object)[guesses] != np.array(labels, object))

    def _by_model(
        self, images: ImageSet, left_out: Flags | None
    ) -> Iterator[tuple[Flags, _Fitted, Flags | None]]:
        """For each set of descriptors: the images that have it, its model, and their `left_out`."""
        having = np.column_stack([images.has(one) for one in self._descriptors])
        for kind in np.unique(having[having.any(axis=1)], axis=0):
            rows = (having == kind).all(axis=1)
            descriptors = list(compress(self._descriptors, kind))
            copies, examples = left_out, _having(self.training, descriptors)
            if left_out is not None and not (rows.all() and examples.all()):
                copies = left_out[rows].compress(examples, axis=1)
            yield rows, self._fit_by(descriptors), copies

    def _needs_refit(self, left_out: Flags) -> bool:
        """Whether to leave copies out by a new fit, and not by the default's closed form."""
        is_small = len(left_out) == 1 and len(self.training) <= _REFITTED_UP_TO
        return self._name != DEFAULT_CLASSIFIER or (
            is_small and not self.only_examples(left_out[0]).any()
        )

    def _refitted(self, image: ImageSet, copies: Flags) -> Verdicts:
        """The verdict of a classifier fitted without `copies`."""
        labels = list(compress(self._labels, ~copies))
        other = Classifier(self._name, self.training.take(~copies), labels, None, self._unlabelled)
        found, probabilities = other.verdicts(image), np.zeros((1, len(self.classes)))
        probabilities[:, np.isin(self.classes, other.classes)] = found.probabilities
        return found._replace(probabilities=probabilities)

    def _fit_by(self, descriptors: Sequence[Descriptor]) -> _Fitted:
        names = tuple(one.name for one in descriptors)
        if names not in self._fitted:
            complete, training = _having(self.training, descriptors), self.training
            # The same set, where it will do, so that its vectors are computed once.
            if not complete.all() or len(descriptors) < len(training.descriptors):
                training = training.by(descriptors).take(complete)
            targets, fit = self._targets[complete], _SCORERS[self._name]
            self._fitted[names] = (
                _fit_ridge(training, targets, self.classes, self._cache, self._unlabelled)
                if fit is Ridge
                else _fit_holding_out(fit, training, targets)
            )
        return self._fitted[names]


def fit_classifier(
    name: str | None,
    training: ImageSet,
    labels: Sequence[str],
    *,
    cache: Path | None = None,
    unlabelled: Unlabelled | None = None,
) -> Classifier:
    """Fit one of `CLASSIFIERS`, or the default.

    Args:
        cache: a file in which the default classifier keeps a slow fit.
        unlabelled: they help to calibrate the default classifier, and change no best guess.
    """
    name = name or DEFAULT_CLASSIFIER
    if name not in CLASSIFIERS:
        raise QueryError(f"unknown classifier {name!r}: choose {', '.join(CLASSIFIERS)}")
    if name in SUBSPACES:
        if DESCRIPTOR.name not in [one.name for one in training.descriptors]:
            raise DescriptorError(f"the {name} classifier needs the {DESCRIPTOR.name} descriptor")
        training = training.by([DESCRIPTOR])
    return Classifier(name, training, labels, cache, unlabelled)


def _having(images: ImageSet, descriptors: Sequence[Descriptor]) -> Flags:
    """Which images have all of these descriptors."""
    return np.asarray(np.all([images.has(one) for one in descriptors], axis=0))


def _usable_descriptors(training: ImageSet, targets: Integers) -> list[Descriptor]:
    """The descriptors to fit by, commonest first, as long as half of every class has them all.

    A few images that lack a descriptor thus do not rule it out, and no class is lost.
    """
    has = {one.name: training.has(one) for one in training.descriptors}
    sizes, usable = np.bincount(targets), set()
    kept: Flags = np.ones(len(targets), np.bool_)
    for name in sorted(has, key=lambda name: -has[name].sum()):
        if (2 * np.bincount(targets, kept & has[name]) >= sizes).all():
            kept &= has[name]
            usable.add(name)
    if not usable:
        raise CollectionError(f"some classes lack {', '.join(has)} so far: run `index` again")
    return [one for one in training.descriptors if one.name in usable]


def _fit_ridge(
    training: ImageSet,
    targets: Integers,
    classes: Sequence[str],
    cache: Path | None,
    unlabelled: Unlabelled | None,
) -> _Fitted:
    """Fit and calibrate the default classifier, or read a large fit from `cache`."""
    model = Ridge(training, targets, Hints.of(training, classes, np.bincount(targets)))
    if cache is None or len(targets) <= _UNCACHED_UP_TO:
        return _Fitted(model, _calibration_leaving_out(model, training, targets, unlabelled))
    key = f"{_CACHE_VERSION} {model.digest}"
    if kept := load_cache(cache, key):
        model.solution = Solution(*(kept[part] for part in Solution._fields))
        return _Fitted(model, Calibration(float(kept["sharpness"]), kept["thresholds"]))
    calibration = _calibration_leaving_out(model, training, targets, unlabelled)
    save_cache(cache, key, model.solution._asdict() | vars(calibration))
    return _Fitted(model, calibration)


def _calibration_leaving_out(
    model: Ridge, training: ImageSet, targets: Integers, unlabelled: Unlabelled | None
) -> Calibration:
    """Calibrate on leave-one-out scores, and on unlabelled images if most classes have one."""
    sizes, prior = np.bincount(targets), Prior().given_separation(model.separation)
    if unlabelled and np.median(sizes) < 2:
        images = unlabelled()
        images = images.take(_having(images, training.descriptors))
        if len(images):  # An example's copies say nothing about its class's tightness.
            images = images.take(np.flatnonzero(~training.copies_of(images).any(axis=1)))
        if len(images):
            prior = prior.given_unlabelled(model.scores(images))
    rows = np.random.default_rng(0).permutation(len(targets))[:_LEFT_OUT]
    sample = training.take(rows)
    scores = model.scores(sample, training.copies_of(sample))
    return Calibration.fit(scores, targets[rows], sizes, prior)


def _fit_holding_out(
    fit: Callable[[ImageSet, Integers], Scorer], training: ImageSet, targets: Integers
) -> _Fitted:
    """Fit a classifier, and calibrate it on a second fit that has a few images held out."""
    model, sizes = fit(training, targets), np.bincount(targets)
    spare = np.flatnonzero(places_in_class(targets) < (sizes[targets] + 1) // 3)
    rows = spare[balanced_sample(targets[spare], _HELD_OUT)]
    rest = np.delete(np.arange(len(targets)), rows)
    scores = Scores(np.empty((0, len(sizes))), np.empty(0))
    if len(rows):
        scores = fit(training.take(rest), targets[rest]).scores(training.take(rows))
    return _Fitted(model, Calibration.fit(scores, targets[rows], sizes))
