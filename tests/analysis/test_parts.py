import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.cluster import MeanShift

from graindex import Box, load
from graindex.analysis.label_maps import enlarged
from graindex.analysis.overlays import heat_overlay, label_colours, label_overlay
from graindex.analysis.segmentation.agglomeration import Hotelling, Ward, agglomerate
from graindex.analysis.segmentation.cues import local_radii, measure, window_histograms
from graindex.analysis.segmentation.features import extract
from graindex.analysis.segmentation.mean_shift import modes
from graindex.analysis.segmentation.normalised_cuts import best_cut, recursive_cuts
from graindex.analysis.segmentation.statistics import blocks, means, renumbered, whitened


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_whitening_evens_the_variance_within_regions(rng):
    labels = blocks((40, 40), 20)
    vectors = rng.normal(size=(40, 40, 2)) @ [[3, 1], [0, 2]] + 50 * labels[..., None]
    white = whitened(vectors, labels)
    residuals = (white - means(white, labels)[labels]).reshape(-1, 2)
    assert np.cov(residuals.T) == pytest.approx(np.eye(2), abs=0.05)


def test_agglomeration_equals_a_greedy_search_from_scratch(rng):
    vectors, start = rng.normal(size=(8, 10, 3)), blocks((8, 10), 2)

    def error(inside):
        return vectors[inside].var(axis=0).sum() * inside.sum()

    def cost(pair):
        a, b = (labels == label for label in pair)
        border = sum((p[1:] & q[:-1]).sum() for p, q in ((a, b), (b, a), (a.T, b.T), (b.T, a.T)))
        return (error(a | b) - error(a) - error(b)) / np.sqrt(border) if border else np.inf

    labels = start
    while len(left := np.unique(labels)) > 4:
        kept, gone = min(((a, b) for a in left for b in left if a < b), key=cost)
        labels = np.where(labels == gone, kept, labels)
    assert (agglomerate(start, Ward(vectors, start), count=4) == renumbered(labels)).all()


def test_hotelling_loss_after_a_join_is_that_of_the_pooled_cells(rng):
    labels = blocks((4, 12), 4)
    vectors = rng.normal(size=(4, 12, 3)) + labels[..., None]
    model = Hotelling(vectors, labels)
    model.join(0, 1)
    a, b = vectors[labels < 2], vectors[labels == 2]
    pooled = (31 * np.cov(a.T) + 15 * np.cov(b.T)) / 48 + 0.3 * np.eye(3)
    expected = 32 * 16 / 48 * mahalanobis(a.mean(0), b.mean(0), np.linalg.inv(pooled)) ** 2
    assert model.losses(np.array([0]), np.array([2])) == pytest.approx([expected], rel=1e-4)


def test_mean_shift_finds_the_modes_that_scikit_learn_does(rng):
    points = rng.normal(size=(300, 2)) + np.repeat([[0, 0], [12, 0], [0, 12]], [150, 100, 50], 0)
    expected = MeanShift(bandwidth=4, seeds=points[::10]).fit(points).cluster_centers_
    assert modes(points, points[::10], 4) == pytest.approx(expected, abs=0.01)


def test_normalised_cuts_part_weakly_linked_groups(rng):
    groups = rng.permutation(np.arange(9) // 3)
    weights = rng.random((9, 9)) * np.where(groups[:, None] == groups, 1, 0.001)
    weights += weights.T

    def value(side):
        severed = weights[side][:, ~side].sum()
        return severed / weights[side].sum() + severed / weights[~side].sum()

    sides = np.array(list(np.ndindex((2,) * 9)), bool)[1:-1]
    assert best_cut(weights).value == pytest.approx(min(map(value, sides)), rel=1e-3)
    labels = recursive_cuts(weights, limit=0.015)
    assert ((labels[:, None] == labels) == (groups[:, None] == groups)).all()
    assert len(set(recursive_cuts(weights, count=5))) == 5


def test_window_histograms_count_each_cells_own_window(rng):
    counts, radii = rng.integers(1, 9, (7, 9, 4)).astype(np.float32), rng.integers(0, 4, (7, 9))
    histograms = window_histograms(counts, radii)
    for (y, x), r in np.ndenumerate(radii):
        sums = counts[max(0, y - r) : y + r + 1, max(0, x - r) : x + r + 1].sum(axis=(0, 1))
        assert histograms[y, x] == pytest.approx(sums / sums.sum())


def test_a_coarser_texture_gets_wider_windows():
    fine, coarse = (
        np.tile(np.kron([[0, 1], [2, 3]], np.ones((n, n), int)), (32 // n,) * 2) for n in (2, 8)
    )
    radii = local_radii(np.hstack([fine, coarse]), (32, 64))
    assert radii[:, :28].max() < radii[:, 36:].min()


def test_only_an_edge_outside_a_texture_is_a_contour():
    image = np.full((256, 384), 50, np.uint8)
    image[:, 84:] = 200
    image[:, 192:] = np.where(np.arange(192) // 6 % 2, 200, 50)
    contours = measure(extract(load(image))).contours
    assert contours[:, 10].min() > 0.5
    assert contours[:, 32:42].max() < 0.05


def test_enlarging_straightens_stairs_and_keeps_lone_cells():
    stairs = np.tri(16, dtype=np.uint8)
    y, x = np.indices((160, 160))
    wrong = enlarged(stairs, (160, 160)) != (y - x > -5)
    assert not (wrong & (abs(y - x + 5) > 1))[20:-20, 20:-20].any()
    distinct = np.arange(12, dtype=np.uint16).reshape(3, 4)
    assert (enlarged(distinct, (36, 15))[2::5, 4::9] == distinct).all()


def test_overlays_tint_and_outline():
    black = load(np.zeros((20, 40), np.uint8))
    overlay = label_overlay(black, blocks((40, 80), 40) + 1)
    assert overlay[5, [5, 75]] == pytest.approx(0.4 * label_colours()[1:3], abs=1)
    assert (overlay[:, 40] == 255).all()
    heat = heat_overlay(black, np.array([[0.1, 0.9]]), box=Box(20, 5, 10, 10))
    assert (heat[0, 0].argmax(), heat[0, -1].argmax()) == (2, 0)
    assert (heat[5, 20:30] == 255).all()
