import numpy as np
import pytest

from graindex.core.arrays import unit_length
from graindex.search.index import faiss_index as vectors
from graindex.search.index.faiss_index import FaissIndex


@pytest.fixture(params=["exhaustive", "inverted"])
def filled(request, monkeypatch):
    if request.param == "inverted":
        monkeypatch.setattr(vectors, "EXHAUSTIVE_LIMIT", 100)
        monkeypatch.setattr(vectors, "_PROBED_ROWS", 100)
        monkeypatch.setattr(vectors, "_PROBED_PER_ROOT", 7)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 24))[rng.integers(40, size=3000)] + rng.normal(0, 0.5, (3000, 24))
    points = unit_length(points).astype(np.float32)
    index = FaissIndex.trained(points, len(points))
    index.append(points)
    return FaissIndex.from_array(index.to_array()), points


@pytest.mark.parametrize("share", [1, 0.5, 0.01])
def test_search_finds_the_best_allowed_rows(filled, share):
    index, points = filled
    allowed = np.random.default_rng(1).random(len(points)) < share
    hits = 0
    for query in points[:20]:
        rows, _ = index.search(query, 10, allowed)
        assert len(rows) == 10
        assert allowed[rows].all()
        hits += np.isin(rows, np.argsort(-np.where(allowed, points @ query, -2))[:10]).sum()
    assert hits >= 0.95 * 200


def test_a_filter_far_from_the_query_still_fills_the_answer(filled):
    index, points = filled
    assert len(index.search(points[0], 50, points @ points[0] < -0.3)[0]) == 50


def test_asking_for_more_than_there_is_gives_each_row_once(filled):
    index, points = filled
    assert sorted(index.search(points[0], 10**6)[0]) == list(range(len(points)))
    assert len(index.search(points[0], 5, np.zeros(len(points), bool))[0]) == 0


def test_a_copy_grows_alone_and_gives_its_vectors_back(filled):
    index, points = filled
    grown = index.copy()
    grown.append(points[:5])
    assert (len(index), len(grown)) == (3000, 3005)
    np.testing.assert_allclose(grown.vectors(np.array([7, 3002])), points[[7, 2]], atol=0.01)
