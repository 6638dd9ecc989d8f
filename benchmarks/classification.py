"""Figures for classification beyond accuracy. Each function takes collections that are indexed.

Scores run from 0 to 1 and are means over seeded splits. No collection is changed.
"""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Bench, table
from benchmarks.inputs import indexed
from graindex import Collection, Entry, Filter, Prediction, WordClassifier, csv_bytes, load
from graindex.core.arrays import Flags, Floats
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.concepts.labels import LABEL_PROMPTS, label_logits
from graindex.indexer.descriptors.concepts.word_list import text_vectors
from graindex.search.classification.classifiers import Classifier, Unlabelled, fit_classifier
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.subspaces import SUBSPACES
from graindex.search.classification.words import as_words
from graindex.search.evaluation.measures import average_precision

SPLITS = 10

_WORDED = {
    "fmd": "FMD",
    "dtd": "DTD",
    "steel": "Steel",
    "kth": "KTH-TIPS",
    "ambientcg": "ambientCG",
}
_PEER = 'SigLIP, "a photo of …"'


def calibration_error(confidences: Floats, correct: Flags) -> float:
    """The expected gap between confidence and accuracy, over ten bins of equal width."""
    bins = np.minimum(confidences * 10, 9).astype(np.int64)
    return float(np.abs(np.bincount(bins, confidences - correct)).sum() / len(correct))


def quality(bench: Bench) -> str:
    uiuc, fmd = indexed(bench, "uiuc"), indexed(bench, "fmd")
    tuned, unlabelled = tuning_gain(fmd), tuning_gain(fmd, unlabelled=slice(1, None, 3))
    by_size = calibration(uiuc).values()
    one_shot = [calibration(fmd, sizes=[1], unlabelled=rest)[1] for rest in (False, True)]
    coded = [calibration(fmd, sizes=[1], unlabelled=rest, coded=True)[1] for rest in (False, True)]

    def listed(runs: Iterable[dict[str, float]], figure: str, scale: int, digits: int) -> str:
        return " / ".join(f"{scale * one[figure]:.{digits}f}" for one in runs)

    per_size, of_fmd = partial(listed, by_size), partial(listed, one_shot)

    rows = [
        [
            "Unknown, with five UIUC classes withheld: AUROC",
            f"{unknown_detection(uiuc)['auroc']:.3f}",
            "≥ 0.97",
        ],
        ["Accuracy from 1 / 5 / 20 examples per UIUC class, %", per_size("accuracy", 100, 1), ""],
        ["Calibration error of the same", per_size("calibration_error", 1, 3), "≤ 0.05"],
        ["Known classes called unknown, %", per_size("false_unknown", 100, 1), "≤ 5 from five up"],
        [
            "Accuracy from one example per FMD class, alone / with the rest unlabelled, %",
            of_fmd("accuracy", 100, 1),
            "",
        ],
        ["Mean confidence of the same, %", of_fmd("confidence", 100, 1), "the accuracy ± 5"],
        ["Its calibration error", of_fmd("calibration_error", 1, 3), "≤ 0.1"],
        ["Its known classes called unknown, %", of_fmd("false_unknown", 100, 1), "≤ 10"],
        ["The same accuracy with codes for labels, %", listed(coded, "accuracy", 100, 1), ""],
        ["Its mean confidence, %", listed(coded, "confidence", 100, 1), "the accuracy ± 5"],
        ["Its calibration error", listed(coded, "calibration_error", 1, 3), "≤ 0.1"],
        ["Its known classes called unknown, %", listed(coded, "false_unknown", 100, 1), "≤ 10"],
        [
            "mAP among one half of FMD, before and after `tune` on the other, %",
            f"{100 * tuned['before']:.1f}, {100 * tuned['after']:.1f}",
            "≥ 85",
        ],
        [
            "The same for three classes that `tune` was given no label of, %",
            f"{100 * unlabelled['before']:.1f}, {100 * unlabelled['after']:.1f}",
            "no loss",
        ],
    ]
    return table(("", "Result", "Target"), rows)


def words(bench: Bench) -> str:
    """Accuracy by the labels' words alone, and by words beside a few examples."""
    sets = {title: indexed(bench, name) for name, title in _WORDED.items()}
    alone = [by_words_alone(one) for one in sets.values()]
    rows = [[title, *(one[title] for one in alone)] for title in alone[0]]
    few = {title: few_examples(one) for title, one in sets.items() if title != "ambientCG"}
    few_rows = [
        [names, *(" / ".join(f"{score:.1f}" for score in one[names]) for one in few.values())]
        for names in few["FMD"]
    ]
    peer = [one[_PEER] for title, one in zip(sets, alone, strict=True) if title in few]
    return "\n\n".join(
        [
            table(("No examples, %", *sets), rows),
            table(
                ("Accuracy from 1 / 2 / 5 examples, %", *few),
                [*few_rows, [f"No examples: {_PEER}", *peer]],
            ),
        ]
    )


def by_words_alone(collection: Collection) -> dict[str, float | str]:
    """The figures of `classify(labels=...)` in %, beside plain zero-shot classification."""
    entries, semantic = collection.entries(), find_descriptor("semantic")
    examples = [collection.example(entry) for entry in entries]
    classes, targets = np.unique(_labels(entries), return_inverse=True)

    def predictions(labels: Sequence[str]) -> list[Prediction]:
        return list(map(WordClassifier(labels).classify, examples))

    found = predictions(classes.tolist())
    right = np.array([one.best_guess for one in found]) == classes[targets]
    offered = np.random.default_rng(0).permutation(classes)[: len(classes) // 2].tolist()
    is_offered = np.isin(classes[targets], offered)
    unknown = np.array([one.is_unknown for one in predictions(offered)])

    vectors = ImageSet.of([semantic], examples).embeddings(semantic)
    phrases = list(map(as_words, classes))

    def accuracy(scores: Floats) -> float:
        return 100 * float(np.mean(scores.argmax(axis=1) == targets))

    # With a full stop, which the tokenizer drops, a label names no family.
    unlisted = label_logits(vectors, [f"{one}." for one in phrases])[:, :-1]
    second_half = right[targets >= len(classes) // 2]
    return {
        "**Graindex**, accuracy (target on FMD: ≥ 96.5)": (
            f"{100 * right.mean():.1f} ({100 * second_half.mean():.1f})"
        ),
        "Without the word list's families": accuracy(unlisted),
        _PEER: accuracy(vectors @ text_vectors(phrases, ["a photo of {}"]).T),
        "SigLIP, our four prompts": accuracy(vectors @ text_vectors(phrases, LABEL_PROMPTS).T),
        "Graindex, mean confidence": 100 * float(np.mean([one.confidence for one in found])),
        "Called unknown, label offered / not offered": (
            f"{100 * unknown[is_offered].mean():.0f} / {100 * unknown[~is_offered].mean():.0f}"
        ),
    }


def few_examples(collection: Collection) -> dict[str, list[float]]:
    """Accuracy in % from 1, 2 and 5 examples per class, by what the classes are called."""
    images, labels = _images(collection), _labels(collection.entries())
    classes, targets = np.unique(labels, return_inverse=True)
    codes = np.array([f"T{number:02}" for number in range(len(classes))])
    namings: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
        "**Labels as they are**": lambda _: classes,
        "Codes in place of labels": lambda _: codes,
        "Labels shuffled among the classes": lambda rng: rng.permutation(classes),
    }

    def accuracy(naming: str, size: int, seed: int) -> float:
        rng = np.random.default_rng(seed)
        trains = _drawn(labels, size, rng)
        names = namings[naming](rng)[targets]
        classifier = _fitted(None, images, names.tolist(), trains)
        guesses = classifier.probabilities(images.take(~trains)).argmax(axis=1)
        return 100 * float(np.mean(np.array(classifier.classes)[guesses] == names[~trains]))

    return {
        naming: [float(np.mean([accuracy(naming, n, s) for s in range(SPLITS)])) for n in (1, 2, 5)]
        for naming in namings
    }


def unknown_detection(
    collection: Collection, *, withheld: int = 5, train: int = 20, splits: int = SPLITS
) -> dict[str, float]:
    """How well the test images of known classes are told from those of withheld ones."""
    entries = collection.entries()
    images, labels = _images(collection), _labels(entries)
    figures = []
    for rng in map(np.random.default_rng, range(splits)):
        known = ~np.isin(labels, rng.permutation(sorted(set(labels)))[:withheld])
        trains = _drawn(labels, train, rng)
        verdicts = _fitted(None, images, labels, trains & known).verdicts(images.take(~trains))
        known, flagged = known[~trains], verdicts.is_unknown
        auroc = roc_auc_score(known, verdicts.familiarity)
        figures.append([auroc, flagged[~known].mean(), flagged[known].mean()])
    return _means(["auroc", "unknown_caught", "false_unknown"], figures)


def calibration(
    collection: Collection,
    *,
    sizes: Sequence[int] = (1, 5, 20),
    unlabelled: bool = False,
    coded: bool = False,
    splits: int = SPLITS,
) -> dict[int, dict[str, float]]:
    """By examples per class. Accuracy and calibration are those of every image's best guess.

    Args:
        unlabelled: whether the test images are in the collection, without their labels.
        coded: whether to replace the labels by numbers, so that their words cannot help.
    """
    images, labels = _images(collection), _labels(collection.entries())
    if coded:
        labels = [f"{number:04}" for number in np.unique(labels, return_inverse=True)[1]]
    if unlabelled:  # As in a collection, the projections are then fitted to all images.
        images = replace(images, embedded=(images.embedder, images.embedder.embed(images.images)))

    def measure(size: int, seed: int) -> list[float]:
        trains = _drawn(labels, size, np.random.default_rng(seed))
        tests = images.take(~trains)
        classifier = _fitted(None, images, labels, trains, (lambda: tests) if unlabelled else None)
        verdicts = classifier.verdicts(tests)
        guesses = np.array(classifier.classes)[verdicts.probabilities.argmax(axis=1)]
        correct = guesses == np.array(labels)[~trains]
        confidences = verdicts.probabilities.max(axis=1)
        error = calibration_error(confidences, correct)
        return [correct.mean(), confidences.mean(), error, float(verdicts.is_unknown.mean())]

    names = ["accuracy", "confidence", "calibration_error", "false_unknown"]
    return {size: _means(names, [measure(size, seed) for seed in range(splits)]) for size in sizes}


def tuning_gain(collection: Collection, *, unlabelled: slice | None = None) -> dict[str, float]:
    """The mAP of searches among one half of each class, before and after `tune` on the other.

    If some classes are `unlabelled`, `tune` sees nothing of them, and they alone are the queries.
    """
    entries = collection.entries()
    labels = _labels(entries)
    trains = _drawn(labels, min(map(labels.count, set(labels))) // 2, np.random.default_rng(0))
    held_out = list(compress(entries, ~trains))
    truth = {entry.id: entry.label for entry in held_out}
    hidden = sorted(set(labels))[unlabelled] if unlabelled else []
    asked = [entry for entry in held_out if not hidden or entry.label in hidden]
    # As classes of one, the held-out images are out of `tune`'s sight, and a filter finds them.
    unseen = compress(entries, ~trains | np.isin(labels, hidden))
    disguises = {entry.path: f"held out {entry.id}" for entry in unseen}
    where = Filter(labels=[disguises[entry.path] for entry in held_out])
    with _copied(collection) as copy:
        sheet = copy.folder.with_name("labels.csv")
        sheet.write_bytes(csv_bytes([("path", "label"), *disguises.items()]))
        assert not copy.import_labels(sheet).unmatched

        def precision(query: Entry) -> float:
            matches = copy.search(query, len(held_out), where=where)
            found = [truth[one.entry.id] for one in matches if one.entry.id != query.id]
            return average_precision(np.equal(found, query.label))

        copy.untune()
        before = float(np.mean([precision(query) for query in asked]))
        copy.tune()
        after = float(np.mean([precision(query) for query in asked]))
    return {"before": before, "after": after}


def subspace_comparison(
    coil: Collection, others: Mapping[Collection, int], *, splits: int = 9
) -> dict[str, dict[str, float]]:
    """For each subspace's classifiers: accuracy, and the posterior's mean entropy in bits.

    Four evenly spaced views of each object train, and so many of each class of the `others`.
    """
    images = _images(coil, *others)
    labels = _labels([entry for one in (coil, *others) for entry in one.entries()])
    views = np.array([int(re.findall(r"\d+", entry.path.stem)[-1]) for entry in coil.entries()])
    angles, turn = np.unique(views, return_inverse=True)
    step = len(angles) // 4

    def training(split: int) -> Flags:
        rng = np.random.default_rng(split)
        drawn = (_drawn(_labels(one.entries()), count, rng) for one, count in others.items())
        return np.concatenate([turn % step == split, *drawn])

    def measure(name: str, trains: Flags) -> list[float]:
        classifier = _fitted(name, images, labels, trains)
        posteriors = classifier.probabilities(images.take(~trains))
        guesses = np.array(classifier.classes)[posteriors.argmax(axis=1)]
        accuracy = np.mean(guesses == np.array(labels)[~trains])
        return [accuracy, entropy(posteriors, base=2, axis=1).mean()]

    trainings = list(map(training, range(min(splits, step))))
    return {
        name: _means(["accuracy", "entropy"], [measure(name, one) for one in trainings])
        for subspace in SUBSPACES
        for name in (subspace, f"{subspace}-pixels")
    }


def _images(*collections: Collection) -> ImageSet:
    """By the descriptors that all of the collections hold."""
    held = [one.info().descriptors for one in collections]
    descriptors = [find_descriptor(name) for name in held[0] if all(name in one for one in held)]
    entries = [(one, entry) for one in collections for entry in one.entries()]
    described = [one.example(entry) for one, entry in entries]
    return ImageSet.of(descriptors, described, picture=lambda row: load(entries[row][1].path))


def _labels(entries: Sequence[Entry]) -> list[str]:
    return [str(entry.label) for entry in entries]


def _drawn(labels: Sequence[str], per_class: int, rng: np.random.Generator) -> Flags:
    trains = np.zeros(len(labels), np.bool_)
    for label in sorted(set(labels)):
        trains[rng.permutation(np.flatnonzero(np.array(labels) == label))[:per_class]] = True
    return trains


def _fitted(
    name: str | None,
    images: ImageSet,
    labels: Sequence[str],
    trains: Flags,
    unlabelled: Unlabelled | None = None,
) -> Classifier:
    known = list(compress(labels, trains))
    return fit_classifier(name, images.take(trains), known, unlabelled=unlabelled)


def _means(names: Sequence[str], rows: Sequence[Sequence[float]]) -> dict[str, float]:
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True))


@contextmanager
def _copied(collection: Collection) -> Iterator[Collection]:
    with (
        tempfile.TemporaryDirectory() as work,
        Collection(shutil.copytree(collection.folder, Path(work, "copy"))) as copy,
    ):
        yield copy
