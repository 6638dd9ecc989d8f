import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from graindex.analysis.naming.mixtures import fit_mixtures
from graindex.analysis.naming.relaxation import MARGIN, compatibilities, neighbours, relaxed
from graindex.core.arrays import softmax
from graindex.indexer.descriptors.affine.patches import Ellipses


def blobs(centres, spread):
    classes = np.arange(900) % len(centres)
    noise = np.random.default_rng(0).normal(0, spread, (900, 2))
    return (np.array(centres)[classes] + noise).astype(np.float32), classes


def test_one_subclass_with_known_classes_is_linear_discriminant_analysis():
    points, classes = blobs([(0, 0), (2, 0), (0, 2)], 1)
    mixtures = fit_mixtures(points, np.eye(3, dtype=bool)[classes], subclasses=1, shrinkage=0)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(points, classes).predict_proba(points)
    np.testing.assert_allclose(softmax(mixtures.scores(points)), expected, atol=5e-3)


def test_sets_of_classes_are_enough():
    points, classes = blobs([(0, 0), (4, 0), (0, 4)], 0.6)
    others = (classes + np.random.default_rng(1).integers(1, 3, len(classes))) % 3
    allowed = np.eye(3, dtype=bool)[classes] | np.eye(3, dtype=bool)[others]
    mixtures = fit_mixtures(points, allowed, subclasses=1, shrinkage=0)
    assert np.mean(mixtures.scores(points).argmax(axis=1) == classes) > 0.99


def test_a_tag_does_not_take_the_ground_that_only_its_own_images_have():
    points, blob = blobs([(0, 0), (6, 0), (9, 6)], 0.8)  # Streets, grass and horses.
    order = np.argsort(blob > 0, kind="stable")
    points, blob = points[order], blob[order]
    allowed = np.column_stack([blob >= 0, blob > 0])
    for sizes, horses in ((), blob > 0), ([100] * 9, blob == 2):
        mixtures = fit_mixtures(points, allowed, subclasses=1, shrinkage=0, sizes=sizes)
        assert np.mean(mixtures.scores(points).argmax(axis=1) == horses) > 0.95


def test_subclasses_separate_what_no_line_can():
    points, blob = blobs([(0, 0), (4, 0), (4, 4), (0, 4)], 0.4)
    mixtures = fit_mixtures(points, np.eye(2, dtype=bool)[blob % 2], subclasses=6, shrinkage=0)
    assert np.mean(mixtures.scores(points).argmax(axis=1) // 6 == blob % 2) > 0.99


def test_a_neighbourhood_follows_its_ellipse():
    reach = MARGIN + 15
    centres = np.array([(0, 0), (reach, 0), (0, reach)])
    axes = np.array([np.diag([20, 4]), np.eye(2), np.eye(2)])
    expected = [[0, 1, 0], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_array_equal(neighbours(Ellipses(centres, axes)).toarray(), expected)


def test_compatibility_is_the_correlation_over_neighbouring_pairs():
    labels = np.random.default_rng(0).integers(0, 4, (200, 2))
    shares, near = np.eye(4)[labels.ravel()], np.kron(np.eye(200), [[0, 1], [1, 0]])
    expected = np.corrcoef(shares.T, (near @ shares).T)[:4, 4:]
    expected *= np.kron(np.eye(2), np.ones((2, 2)))
    np.testing.assert_allclose(compatibilities([(shares, near)], 2), expected, atol=1e-6)


def test_relaxation_corrects_a_lone_label_and_keeps_a_border():
    centres = np.column_stack([np.arange(30) * 10.0, np.zeros(30)])
    near = neighbours(Ellipses(centres, np.tile(np.eye(2), (30, 1, 1))))
    truth = np.arange(30) // 15
    shares = 0.2 + 0.6 * np.eye(2)[truth]
    shares[5] = shares[5, ::-1]
    result = relaxed(shares, near, np.eye(2))
    np.testing.assert_array_equal(result.argmax(axis=1), truth)
    np.testing.assert_allclose(result.sum(axis=1), 1)
