"""Scores a classifier over splits, fitting it to each split's training images alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.catalogue.reader import Entry
from graindex.search.classification.classifiers import fit_classifier
from graindex.search.classification.image_set import ImageSet
from graindex.search.evaluation.sample import Sample
from graindex.search.evaluation.splits import Split

FALSE_POSITIVE_RATES = np.append(0, np.geomspace(1e-3, 1, 46))
"""The false positive rates at which ROC curves are sampled."""

_TRAINING_SIZES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_UNTESTED = -1


class Mistake(NamedTuple):
    """A misclassified image. It was most often `taken_for` this class, in `times` of `tests`."""

    image: int
    taken_for: int
    times: int
    tests: int


class Accuracy(NamedTuple):
    """Mean accuracy and its standard deviation over splits, with `train` images per class."""

    train: int
    mean: float
    spread: float


@dataclass(frozen=True, eq=False)
class Classification:
    """The scores of one classifier, from 0 to 1.

    A test image is always given its likeliest class, and never "unknown".

    Attributes:
        sizes: The numbers of training images per class. The last is the full training set.
        predicted: (sizes, splits, images), the predicted class, or -1 for an image not tested.
        confidence: (splits, images), the probability of that class at the full size.
        class_roc: (classes, `FALSE_POSITIVE_RATES`), the true positive rate of each class against
            the rest, averaged over splits; NaN for a class that was never tested.
        class_auc: (classes,), the area under each of those curves.
    """

    name: str
    sample: Sample
    sizes: Sequence[int]
    predicted: Integers
    confidence: Floats
    class_roc: Floats
    class_auc: Floats

    def of(self, classes: Iterable[str]) -> "Classification":
        """Return the scores of the test images in some classes. Any class may still be given."""
        kept = self.sample.among(classes)
        return replace(
            self,
            predicted=np.where(kept[self.sample.targets], self.predicted, _UNTESTED),
            class_roc=np.where(kept[:, None], self.class_roc, np.nan),
            class_auc=np.where(kept, self.class_auc, np.nan),
        )

    @property
    def accuracies(self) -> list[float]:
        """The accuracy in each split that tested anything, at the full training size."""
        return self._accuracies(self.predicted[-1])

    @property
    def accuracy(self) -> float:
        """The mean of `accuracies`."""
        return self.curve[-1].mean

    @property
    def spread(self) -> float:
        """The sample standard deviation of `accuracies`; 0 for a single split."""
        return self.curve[-1].spread

    @property
    def curve(self) -> list[Accuracy]:
        """The learning curve: accuracy at each training size, on the same test images."""
        return [
            Accuracy(size, float(np.mean(each)), float(np.std(each, ddof=min(1, len(each) - 1))))
            for size, each in zip(self.sizes, map(self._accuracies, self.predicted), strict=True)
        ]

    @property
    def class_accuracy(self) -> list[float | None]:
        """The recall of each class over all splits; None for a class that was never tested."""
        images, given = self._tests()
        return self.sample.class_means(images, given == self.sample.targets[images])

    @property
    def confusion(self) -> Integers:
        """The confusion matrix, (true class, predicted class), as counts over all splits."""
        images, given = self._tests()
        counts = np.zeros((len(self.sample.classes),) * 2, np.int64)
        np.add.at(counts, (self.sample.targets[images], given), 1)
        return counts

    def cell(self, true: str, given: str) -> list[Entry]:
        """Return the entries of class `true` that were classified as `given`, most often first."""
        sample, predicted = self.sample, self.predicted[-1]
        times = (predicted == sample.among(given).argmax()).sum(axis=0)
        times *= sample.among(true)[sample.targets]
        return [sample.entries[at] for at in np.argsort(-times, kind="stable") if times[at]]

    @property
    def roc(self) -> Floats:
        """The true positive rate at `FALSE_POSITIVE_RATES`, as the mean over classes."""
        return np.asarray(np.nanmean(self.class_roc, axis=0))

    @property
    def auc(self) -> float | None:
        """The mean area under the classes' ROC curves; None if no split tested two classes."""
        return None if np.isnan(self.class_auc).all() else float(np.nanmean(self.class_auc))

    def worst(self, count: int) -> list[Mistake]:
        """Return the images that were misclassified most often and most confidently."""
        predicted = self.predicted[-1]
        tested = predicted != _UNTESTED
        wrong = tested & (predicted != self.sample.targets)
        harm = (wrong * self.confidence).sum(axis=0) / np.maximum(tested.sum(axis=0), 1)
        mistakes = []
        for image in np.argsort(-harm, kind="stable")[:count].tolist():
            if (given := np.bincount(predicted[wrong[:, image], image])).any():
                tests = int(tested[:, image].sum())
                mistakes.append(Mistake(image, int(given.argmax()), int(given.max()), tests))
        return mistakes

    def _accuracies(self, predicted: Integers) -> list[float]:
        right, tested = predicted == self.sample.targets, predicted != _UNTESTED
        return [float(a.sum() / b.sum()) for a, b in zip(right, tested, strict=True) if b.any()]

    def _tests(self) -> tuple[Integers, Integers]:
        """The image and the predicted class of every test in every split, each (tests,)."""
        splits, images = np.nonzero(self.predicted[-1] != _UNTESTED)
        return images, self.predicted[-1][splits, images]


def score_classification(
    name: str,
    classifier: str,
    sample: Sample,
    images: ImageSet,
    splits: Sequence[Split],
    *,
    curve: bool,
    progress: OnProgress,
) -> Classification:
    """Fit and test a classifier on each split, and with `curve` on smaller training sets too.

    Args:
        name: The title of the result.
        classifier: One of `CLASSIFIERS`.
        images: The sample's images, in its order.
    """
    largest = max(int(np.bincount(sample.targets[split.train]).max()) for split in splits)
    sizes = [*(size for size in _TRAINING_SIZES if curve and size < largest), largest]
    predicted = np.full((len(sizes), len(splits), len(images)), _UNTESTED, np.int16)
    confidence = np.zeros(predicted.shape[1:], np.float32)
    rocs = []
    for number, split in enumerate(splits):
        for at, size in enumerate(sizes):
            progress(
                Progress(f"classifying by {name}", number * len(sizes) + at, predicted[..., 0].size)
            )
            train = split.thinned(sample, size)
            model = fit_classifier(classifier, images.take(train), list(map(sample.label, train)))
            # Every class has a training image, so the columns are the sample's classes.
            probabilities = model.probabilities(images.take(split.test))
            predicted[at, number, split.test] = probabilities.argmax(axis=1)
        confidence[number, split.test] = probabilities.max(axis=1)
        rocs.append(_one_against_rest(sample.targets[split.test], probabilities))
    means = np.ma.masked_invalid(rocs).mean(axis=0).filled(np.nan)
    return Classification(name, sample, sizes, predicted, confidence, means[:, :-1], means[:, -1])


def _one_against_rest(targets: Integers, probabilities: Floats) -> Floats:
    """Each class's ROC curve against the rest, (classes, `FALSE_POSITIVE_RATES` + 1).

    The last column is the area under the curve. A row is NaN if its class or the rest is absent.
    """
    from sklearn.metrics import roc_curve

    rows = np.full((probabilities.shape[1], len(FALSE_POSITIVE_RATES) + 1), np.nan)
    for target in np.unique(targets) if np.ptp(targets) else ():
        false, true, _ = roc_curve(targets == target, probabilities[:, target])
        rows[target] = [*np.interp(FALSE_POSITIVE_RATES, false, true), np.trapezoid(true, false)]
    return rows
