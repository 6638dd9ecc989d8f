"""Labels as words, concepts and group names, with a descriptor whose language is known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from graindex import Concept, Descriptor, Vector
from graindex.core.errors import DescriptorError
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.language import ConceptScores, Language
from graindex.search.browsing.group_names import distinctive_names
from graindex.search.classification import classifiers, ridge
from graindex.search.classification.classifiers import fit_classifier
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.words import Hints, as_words

NAMES = ["brick", "cork", "denim", "felt", "grass", "hide"]


def label_logits(embeddings, labels):
    """An image's first coordinates say how well each of `NAMES` fits it."""
    return np.pad(16 * embeddings[:, [NAMES.index(one) for one in labels]], [(0, 0), (0, 1)])


SPEAKING = Descriptor("point", np.ravel, Vector(30), language=Language(*[None] * 3, label_logits))


def images(each, seed, descriptor=SPEAKING):
    """Classes that words tell apart, and whose looks are mostly noise."""
    targets = np.repeat(np.arange(len(NAMES)), each)
    noise = np.random.default_rng(seed).normal(size=(len(targets), 30))
    points = np.eye(30)[targets] + noise * np.repeat([0.1, 0.5], [6, 24])
    return ImageSet.of([descriptor], [Described({"point": p}, (9, 9)) for p in points]), targets


def guesses(names, each=1, descriptor=SPEAKING):
    """Whether each of 120 new images gets its class, when the classes have these names."""
    (training, targets), (queries, truth) = images(each, 0, descriptor), images(20, 1, descriptor)
    classifier = fit_classifier(None, training, [names[target] for target in targets])
    found = classifier.probabilities(queries).argmax(axis=1)
    return np.array(classifier.classes)[found] == np.array(names)[truth]


CODES = [f"T0{number}" for number in range(6)]


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("WoodFloor", "wood floor"),
        ("rolled-in_scale", "rolled in scale"),
        ("T01_bark1", "bark"),
        ("PVCSheet/sample_a", "pvc sheet sample"),
        ("Bouclé", "bouclé"),
        ("木", "木"),
        *((code, "") for code in ("T07", "D94", "AB-12", "12", "_", "")),
    ],
)
def test_labels_are_read_as_words(label, words):
    assert as_words(label) == words


@pytest.mark.parametrize("each", [1, 2, 5])
def test_right_words_help_and_misleading_ones_cost_nothing(each):
    by_examples = guesses(CODES, each)
    assert 1 - guesses(NAMES, each).mean() < (1 - by_examples.mean()) / 3
    np.testing.assert_array_equal(guesses(NAMES[1:] + NAMES[:1], each), by_examples)


def test_words_for_some_classes_do_not_crowd_out_the_others():
    mixed, by_examples = guesses(NAMES[:3] + CODES[3:]), guesses(CODES)
    assert mixed[:60].mean() > by_examples[:60].mean() + 0.2
    assert mixed[60:].mean() >= by_examples[60:].mean()


def test_large_classes_and_a_missing_model_leave_it_to_the_examples():
    def missing(*_):
        raise DescriptorError("no weights")

    mute = replace(SPEAKING, language=replace(SPEAKING.language, label_logits=missing))
    np.testing.assert_array_equal(guesses(NAMES, descriptor=mute), guesses(CODES))
    np.testing.assert_array_equal(guesses(NAMES, 6), guesses(CODES, 6))


def test_hints_are_the_prior_mean_also_when_an_example_is_left_out():
    training, targets = images(3, 0)
    hints = Hints.of(training, NAMES, np.bincount(targets))
    model = ridge.Ridge(training, targets, hints)
    assert model.solution.trust.min() > 0.3
    means = model.solution.trust * hints.probabilities(training)
    kernel = model._kernel(training.own_vectors)
    solved = np.linalg.solve(kernel[1:, 1:] + ridge.RIDGE * np.eye(17), kernel[1:, 0])
    expected = means[0] + solved @ (np.eye(6)[targets] - means)[1:]
    first = training.take(np.array([0]))
    [found] = model.scores(first, training.copies_of(first)).by_class
    np.testing.assert_allclose(found[1:], expected[1:], atol=0.01)  # The first class is levelled.


def test_a_cached_fit_follows_the_words(tmp_path, monkeypatch):
    monkeypatch.setattr(classifiers, "_UNCACHED_UP_TO", 0)
    (training, targets), (queries, _) = images(2, 0), images(5, 1)
    for names in (NAMES, NAMES, CODES):
        labels = [names[target] for target in targets]
        cached = fit_classifier(None, training, labels, cache=tmp_path / "fit.npz")
        expected = fit_classifier(None, training, labels).probabilities(queries)
        np.testing.assert_allclose(cached.probabilities(queries), expected, atol=1e-5)


def materials(*rows):
    words = ["wood", "oak", "teak", "stone", "slate", "flint"]
    return ConceptScores("material", words, [0, 3], np.array(rows))


def test_a_concept_is_a_sure_word_or_else_a_sure_family():
    scores = materials(
        [0.1, 0.6, 0.1, 0.2, 0, 0], [0.1, 0.1, 0.05, 0.25, 0.25, 0.25], [0.4, 0.2, 0.2, 0.2, 0, 0]
    )
    assert scores.surest() == [
        Concept("oak", "material", pytest.approx(0.6)),
        Concept("stone", "material", pytest.approx(0.75)),
        Concept("wood", "material", pytest.approx(0.8)),
    ]
    vague = ConceptScores("colour", list("abcd"), range(4), softmax(np.zeros((1, 4)), axis=1))
    assert vague.surest() == [None]


def test_groups_are_named_by_what_sets_them_apart():
    kinds = materials([0.1, 0.8, 0.1, 0, 0, 0], [0.1, 0.1, 0.8, 0, 0, 0], [0.1, 0.1, 0.8, 0, 0, 0])
    shades = np.array([[0.34, 0.33, 0.33], [0.9, 0.1, 0], [0, 0.1, 0.9]])
    colours = ConceptScores("colour", ["red", "grey", "tan"], range(3), shades)
    assert distinctive_names([kinds, colours]) == ["oak", "teak, red", "teak, tan"]
    assert distinctive_names([materials([0.3, 0.3, 0.3, 0.1, 0, 0])]) == ["wood"]
