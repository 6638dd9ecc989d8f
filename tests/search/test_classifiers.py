from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import additive_chi2_kernel

from graindex import Descriptor, GraindexError, Vector, load
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.facets import Facet, normalised
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.search.classification import kernel_classifiers, ridge, subspaces
from graindex.search.classification.calibration import Calibration, Scores
from graindex.search.classification.classifiers import CLASSIFIERS, fit_classifier
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.screening import Screen
from graindex.search.classification.targets import balanced_sample, halves
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.copies import are_copies
from graindex.search.tuning.fitting import learn_tuning

POINT = Descriptor("point", np.ravel, Vector(12))


def clusters(classes, each, seed=0, spread=0.4):
    """Points around fixed centres, as images with one descriptor of a user's."""
    targets = np.repeat(np.arange(classes), each)
    noise = np.random.default_rng([seed, 1]).normal(0, spread, (len(targets), 12))
    points = np.random.default_rng(0).normal(size=(classes, 12))[targets] + noise
    return ImageSet.of([POINT], [Described({"point": one}, (9, 9)) for one in points]), targets


@pytest.fixture(scope="module")
def indexed(library):
    entries = library.entries()
    images = ImageSet.of(
        [find_descriptor(name) for name in library.info().descriptors],
        [library.example(entry) for entry in entries],
        picture=lambda row: load(entries[row].path),
    )
    return images, np.array([entry.label for entry in entries]), np.arange(len(entries)) % 8


def gaussian_process(model, vectors, targets, queries):
    [width] = model._kernel.widths
    process = GaussianProcessRegressor(RBF((width / 2) ** 0.5), alpha=ridge.RIDGE, optimizer=None)
    means, deviations = process.fit(vectors, np.eye(4)[targets]).predict(queries, return_std=True)
    return means, means.max(axis=1).clip(0, 1) * (1 - deviations[:, 0] ** 2)


def test_ridge_is_the_gaussian_process():
    (training, targets), (queries, _) = clusters(4, 10), clusters(4, 3, seed=1)
    model, embedder = ridge.Ridge(training, targets), training.embedder
    expected = gaussian_process(
        model, training.vectors(embedder), targets, queries.vectors(embedder)
    )
    for found, wanted in zip(model.scores(queries), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.015)


def test_leaving_out_in_closed_form_equals_a_fit_without_every_copy(monkeypatch):
    monkeypatch.setattr(ridge, "_LEVELLING", 0)
    images, targets = clusters(4, 10)
    rows = np.r_[0, 0, :40]
    training, targets = images.take(rows), np.r_[0, 3, targets]  # The copies' labels disagree.
    model, vectors = ridge.Ridge(training, targets), training.own_vectors
    found = model.scores(training, training.copies_of(training))
    for row in (0, 7, 41):
        others = rows != rows[row]
        expected = gaussian_process(model, vectors[others], targets[others], vectors[[row]])
        np.testing.assert_allclose(found.by_class[row], expected[0][0], atol=0.02)
        assert found.familiarity[row] == pytest.approx(expected[1][0], abs=0.02)


def test_the_quick_best_guess_is_that_of_the_verdicts():
    images, targets = clusters(6, 12, spread=1.5)
    labels = list(map(str, targets))
    classifier = fit_classifier(None, images.take(np.arange(0, 72, 2)), labels[::2])
    copies = classifier.training.copies_of(images)
    expected = classifier.verdicts(images, copies).probabilities.argmax(axis=1) != targets
    assert expected[::2].any()
    assert classifier.disputes(images, labels, copies).tolist() == expected.tolist()


def test_copies_are_those_that_a_comparison_of_all_pairs_finds():
    random = np.random.default_rng(0)
    others = random.normal(size=(500, 40)).astype(np.float32)
    others[:50, 3:] = others[50:100, 3:]
    vectors = others[random.integers(500, size=300)]
    vectors += random.choice([0, 1e-3, 3e-3, 1], (300, 1)) * random.normal(size=(300, 40))
    expected = cdist(vectors, others, "sqeuclidean") < 3e-6 * np.square(vectors).sum(1)[:, None]
    assert 100 < expected.sum() < 200
    np.testing.assert_array_equal(are_copies(vectors, others), expected)


def test_the_screen_passes_clear_labels_and_no_wrong_one():
    images, targets = clusters(4, 100)
    ids, embedder = np.arange(1, 401), replace(images.embedder, all_axes=False)
    index = SearchIndex(embedder, VectorTable.of(ids, embedder.embed(images.images)))
    is_wrong = ids % 50 == 0
    labels = list(map(str, np.where(is_wrong, (targets + 1) % 4, targets)))
    screen = Screen(index, ids[1::2], labels[1::2])
    passes = screen.passes(ids, labels)
    assert not passes[is_wrong].any()
    assert passes[~is_wrong].mean() > 0.5
    assert not screen.passes(ids[:200], ["new"] * 200).any()


def test_a_class_is_out_of_reach_without_its_only_example():
    images, targets = clusters(4, 10)
    classifier = fit_classifier(None, images.take(np.arange(31)), list(map(str, targets[:31])))
    asked = images.take(np.array([30, 0]))
    alone = classifier.verdicts(asked, classifier.training.copies_of(asked))
    assert alone.probabilities[0, 3] == 0
    assert alone.is_unknown[0]


def test_landmarks_keep_accuracy_and_the_false_unknown_rate(monkeypatch):
    monkeypatch.setattr(ridge, "LANDMARKS", 60)
    (training, targets), (queries, truth) = clusters(8, 150), clusters(10, 100, seed=1)
    verdicts = fit_classifier(None, training, list(map(str, targets))).verdicts(queries)
    known = truth < 8
    assert (verdicts.probabilities.argmax(axis=1) == truth)[known].mean() > 0.99
    assert verdicts.is_unknown[known].mean() <= 0.05
    assert verdicts.is_unknown[~known].mean() > 0.9


@pytest.mark.parametrize("labelled", [4, 40])
def test_a_class_embedding_joins_each_class_and_still_tells_unlabelled_ones_apart(labelled):
    (images, targets), (queries, truth) = clusters(labelled + 5, 10), clusters(labelled + 5, 4, 1)
    seen, embedder = targets < labelled, images.embedder
    tuned = replace(embedder, tuning=learn_tuning(embedder, images.take(seen), targets[seen]))
    plain, embedded = (queries.vectors(tuned)[:, block] for block in tuned.blocks)
    assert np.linalg.norm(embedded, axis=1) == pytest.approx(1, abs=1e-4)
    same, known = truth[:, None] == truth, truth < labelled
    assert (embedded @ embedded.T)[known][same[known]].mean() > (plain @ plain.T)[known][
        same[known]
    ].mean()
    nearest = (embedded @ embedded.T - np.eye(len(embedded))).argmax(axis=1)
    assert (truth[nearest] == truth)[~known].mean() >= 0.9


def test_one_example_of_a_new_class_holds_its_own_among_large_ones():
    (training, targets), (queries, truth) = clusters(5, 60), clusters(5, 50, seed=1)
    classifier = fit_classifier(None, training.take(np.arange(241)), list(map(str, targets[:241])))
    verdicts = classifier.verdicts(queries.take(truth == 4))
    assert ((verdicts.probabilities.argmax(axis=1) == 4) & ~verdicts.is_unknown).mean() > 0.85


def test_confidence_is_calibrated_where_classes_overlap():
    training, targets = clusters(5, 60, spread=1.5)
    queries, truth = clusters(5, 400, seed=1, spread=1.5)
    found = fit_classifier(None, training, list(map(str, targets))).probabilities(queries)
    correct = found.argmax(axis=1) == truth
    assert correct.mean() < 0.85
    confidence = found.max(axis=1)
    gaps, _ = np.histogram(confidence, 10, (0, 1), weights=confidence - correct)
    assert np.abs(gaps).sum() / len(correct) < 0.05  # The expected calibration error.


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    scores = rng.random((3000, 4))
    targets = rng.multinomial(1, softmax(5 * scores, axis=1)).argmax(axis=1)
    fitted = Calibration.fit(Scores(scores, rng.random(3000)), targets, np.bincount(targets))
    assert fitted.sharpness == pytest.approx(5, rel=0.1)
    np.testing.assert_allclose(fitted.thresholds, 0.03, atol=0.01)


def one_example_each(spread, offset=0.0, strangers=0):
    """One example of each of five classes, then 59 more of each and of `strangers` other classes.

    The facet is compared as it is, so an `offset` makes all classes resemble each other.
    """
    facet = Facet("point", normalised, aspect="direction")
    descriptor = Descriptor("point", np.ravel, Vector(100), facets=[facet])
    rng, targets = np.random.default_rng(0), np.repeat(np.arange(5 + strangers), 60)
    points = rng.normal(size=(5 + strangers, 100))[targets] + offset
    points += rng.normal(0, spread, points.shape)
    images = ImageSet.of([descriptor], [Described({"point": one}, (9, 9)) for one in points])
    return images.take(np.arange(0, 300, 60)), images.take(np.arange(len(targets)) % 60 > 0)


@pytest.mark.parametrize(("offset", "sharpness"), [(0, 16), (1.7, 16 * 0.71)])
def test_single_examples_that_resemble_each_other_lower_the_confidence(offset, sharpness):
    """Their cosine is offset² / (offset² + 1 + spread²): 0 and 0.29."""
    training, rest = one_example_each(spread=2.5, offset=offset)
    scores = ridge.Ridge(training, np.arange(5)).scores(rest).by_class
    found = fit_classifier(None, training, list("abcde")).probabilities(rest)
    np.testing.assert_allclose(found, softmax(sharpness * scores, axis=1), atol=0.04)


def test_unlabelled_images_tell_broad_classes_from_tight_ones():
    def verdicts(spread, strangers):
        training, rest = one_example_each(spread, strangers=strangers)
        return fit_classifier(None, training, list("abcde"), unlabelled=lambda: rest).verdicts(rest)

    assert verdicts(spread=2.5, strangers=0).is_unknown.mean() < 0.05
    tight = verdicts(spread=0.5, strangers=15)
    assert tight.probabilities[:295].max(axis=1).mean() > 0.95
    assert not tight.is_unknown[:295].any()
    assert tight.is_unknown[295:].mean() > 0.9


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_learns_from_its_training_images_alone(indexed, name):
    images, labels, turn = indexed
    trains, entries = turn < 4, np.flatnonzero(turn < 4)
    classifier = fit_classifier(name, images.take(trains), list(labels[trains]))
    found = classifier.probabilities(images.take(~trains))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    apart = ImageSet.of(
        images.descriptors,
        images.take(trains).images,
        picture=lambda row: images.read_picture(entries[row]),
    )
    isolated = fit_classifier(name, apart, list(labels[trains]))
    np.testing.assert_allclose(isolated.probabilities(images.take(~trains)), found, atol=1e-3)


def accuracy_of(name, images, labels, trains):
    classifier = fit_classifier(name, images.take(trains), list(labels[trains]))
    guesses = classifier.probabilities(images.take(~trains)).argmax(axis=1)
    return (np.array(classifier.classes)[guesses] == labels[~trains]).mean()


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if not name.endswith("pixels")])
def test_classifiers_on_descriptors_tell_materials_apart(indexed, name):
    images, labels, turn = indexed
    least = 0.7 if name in subspaces.SUBSPACES else 0.95
    assert accuracy_of(name, images, labels, turn < 4) >= least


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name.endswith("pixels")])
def test_classifiers_on_pixels_tell_aligned_shapes_apart(name):
    """Pixels suit aligned objects and not textures, so each class is one shape under noise."""
    rng, labels = np.random.default_rng(0), np.repeat(list("abcd"), 30)
    shapes = rng.uniform(0.3, 0.7, (4, 8, 8)).repeat(4, axis=1).repeat(4, axis=2)
    pixels = (shapes.repeat(30, axis=0) + rng.normal(0, 0.04, (120, 32, 32))).clip(0, 1)
    # Their one descriptor says nothing, so only the pixels can tell them apart.
    blank = [Described({"point": np.zeros(12)}, (32, 32))] * 120
    images = ImageSet.of([POINT], blank, picture=lambda row: load(pixels[row]))
    assert accuracy_of(name, images, labels, np.arange(120) % 30 < 20) >= 0.9


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_takes_one_example_of_two_classes(indexed, name):
    pair = indexed[0].take(np.array([0, 8]))
    assert fit_classifier(name, pair, ["a", "b"]).probabilities(pair).argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["ridge", "nearest", "svm", *subspaces.SUBSPACES])
def test_identical_images_under_two_labels_are_a_toss_up(indexed, name):
    same = indexed[0].take(np.zeros(2, int))
    found = fit_classifier(name, same, ["a", "b"]).probabilities(same)
    np.testing.assert_allclose(found, 0.5, atol=0.01)


def test_images_that_lack_descriptors_train_and_are_classified(indexed):
    images, labels, turn = indexed

    def without(image, *names):
        return replace(image, values={k: v for k, v in image.values.items() if k not in names})

    # One whole class lacks spin, and one image of each lacks textons, in training and in testing.
    thinned = [
        without(image, *["spin"] * (label == "knit"), *["texton"] * (place in (0, 7)))
        for image, label, place in zip(images.images, labels.tolist(), turn.tolist(), strict=True)
    ]
    patchy = ImageSet.of(images.descriptors, thinned)
    classifier = fit_classifier(None, patchy.take(turn < 5), list(labels[turn < 5]))
    guesses = classifier.probabilities(patchy.take(turn >= 5)).argmax(axis=1)
    assert (np.array(classifier.classes)[guesses] == labels[turn >= 5]).mean() > 0.85
    blank = ImageSet.of(images.descriptors, [Described({}, (9, 9))])
    assert classifier.verdicts(blank).is_unknown.all()


def test_exact_distances_are_kept_between_splits(indexed, monkeypatch):
    images, _, turn = indexed
    texton = find_descriptor("texton")
    first, second = images.take(turn < 3), images.take(turn > 4)
    histograms = [[one.values["texton"] for one in part.images] for part in (first, second)]
    expected = -additive_chi2_kernel(*map(np.array, histograms)) / 2
    np.testing.assert_allclose(first.distances(second, texton, "chi2"), expected, rtol=1e-4)
    monkeypatch.setattr(images._shared["packed", "texton", "chi2"], "distances", None)
    np.testing.assert_allclose(second.distances(first, texton, "chi2"), expected.T, rtol=1e-4)


def test_subspaces_find_the_one_faint_direction_that_separates(monkeypatch):
    monkeypatch.setattr(subspaces, "COMPONENTS", 1)
    monkeypatch.setattr(subspaces, "_SHRINKAGE", 1e-9)
    targets = np.arange(200) % 2
    points = np.random.default_rng(0).normal(size=(200, 3)) * [2, 1, 0.2] + np.outer(
        targets, [0, 0, 2]
    )
    points -= points.mean(axis=0)

    def axis(name):
        basis = subspaces.SUBSPACES[name](points, targets)[:, 0]
        return basis / np.linalg.norm(basis)

    oracle = LinearDiscriminantAnalysis().fit(points, targets).coef_[0]
    assert abs(axis("fisher") @ oracle) == pytest.approx(np.linalg.norm(oracle))
    assert abs(axis("optimal")[2]) > 0.95
    assert abs(axis("pca")[0]) > 0.95


def test_samples_and_folds_are_fair_to_classes():
    targets = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [2, 30, 101]))
    assert np.bincount(targets[balanced_sample(targets, 22)]).tolist() == [2, 10, 10]
    for seen, unseen in halves(targets):
        assert sorted([*seen, *unseen]) == list(range(len(targets)))
        assert np.abs(np.bincount(targets[seen]) - np.bincount(targets[unseen])).max() <= 1


def test_refusals(monkeypatch):
    monkeypatch.setattr(kernel_classifiers, "LARGEST_SVM", 3)
    images, two = clusters(2, 2)[0], list("aabb")
    for name, labels, message in [
        ("forest", two, "choose ridge"),
        (None, list("aaaa"), "two classes"),
        ("pca", two, "spectral"),
        ("pca-pixels", two, "image files"),
        ("svm", two, "at most 3"),
    ]:
        with pytest.raises(GraindexError, match=message):
            fit_classifier(name, images, labels)


@pytest.mark.parametrize("size", [1, 127, 301])
def test_the_inverse_root_at_any_size(size):
    points = np.random.default_rng(0).normal(size=(size, 2 * size))
    root = ridge._inverse_root(matrix := points @ points.T)
    np.testing.assert_allclose(root.T @ matrix @ root, np.eye(size), atol=1e-5)


@pytest.mark.parametrize("size", [1, 256, 600])
def test_a_product_with_a_triangle_is_the_plain_product(size):
    rng = np.random.default_rng(0)
    rows, upper = rng.random((7, size), "f4"), np.triu(rng.random((size, size), "f4"))
    np.testing.assert_allclose(ridge._times_triangle(rows, upper), rows @ upper, rtol=1e-5)
