import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from graindex.search.ranking.diffusion import (
    diffusion_matrix,
    diffusion_similarity,
    neighbour_graph,
)


def test_diffusion_similarity_follows_a_curved_cluster_where_distance_does_not():
    points, moon = make_moons(200, noise=0.04, shuffle=False, random_state=0)
    distances = cdist(points, points, "sqeuclidean").astype(np.float32)
    assert (moon[distances[0].argsort()[:100]] == 0).mean() < 0.7
    assert (moon[(-diffusion_similarity(distances, 1)[0]).argsort()[:100]] == 0).mean() > 0.95


def test_identical_and_lone_nodes_stay_finite():
    for count in (2, 3, 40):
        assert np.isfinite(diffusion_similarity(np.zeros((count, count), np.float32), 1)).all()


def test_the_diffusion_matrix_is_the_limit_of_passing_scores_along_edges():
    points = np.random.default_rng(0).normal(size=(60, 3))
    edges = neighbour_graph(cdist(points, points), 5, 2)
    assert (edges == edges.T).all()
    assert ((edges > 0).sum(axis=1) >= 5).all()
    step = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    scores = np.eye(60)
    for _ in range(300):
        scores = 0.9 * step @ scores + np.eye(60)
    np.testing.assert_allclose(diffusion_matrix(edges, 0.9), scores, atol=1e-4)


@pytest.mark.parametrize("count", [1, 31, 33, 150])
def test_the_diffusion_matrix_is_the_inverse_at_any_size(count):
    points = np.random.default_rng(count).normal(size=(count, 3))
    edges = neighbour_graph(cdist(points, points), 7, 10)
    scale = 1 / np.sqrt(edges.sum(axis=1, keepdims=True) + 1e-12)
    expected = np.linalg.inv(np.eye(count) - 0.99 * scale * edges * scale.T)
    np.testing.assert_allclose(diffusion_matrix(edges, 0.99), expected, atol=1e-3)
