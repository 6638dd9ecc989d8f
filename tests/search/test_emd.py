from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist

from graindex.indexer.descriptors.base.forms import Signature, Signatures
from graindex.search.distances import emd as emd_module
from graindex.search.distances.emd import SignatureSet, _Channel
from graindex.search.distances.emd_bounds import dual_bounds


def emd(first, second):
    return SignatureSet([second]).distances(first)[0]


def signature(rng, dimensions, *, offset=0.0, spread=1.0):
    count = rng.integers(1, 20)
    centres = offset + spread * (rng.normal(size=(count, dimensions)) + rng.integers(3))
    return Signature(rng.dirichlet(np.full(count, 0.5)), centres.astype(np.float32))


def values(count, dimensions=(16, 5), seed=0, **options):
    rng = np.random.default_rng(seed)
    return [[signature(rng, d, **options) for d in dimensions] for _ in range(count)]


def oracle(first, second):
    return sum(
        ot.emd2(a.weights, b.weights, cdist(a.centres, b.centres))
        for a, b in zip(first, second, strict=True)
    )


def test_a_shift_costs_its_length():
    [[one]] = values(1, (2,))
    assert emd([one], [Signature(one.weights, one.centres + np.array([3, 4]))]) == pytest.approx(5)


def test_far_from_the_origin_small_distances_survive():
    first, second = values(2, offset=1000, spread=0.01)
    assert emd(first, first) < 1e-12
    assert emd(first, second) == pytest.approx(oracle(first, second), rel=1e-6)


@pytest.mark.parametrize("dimensions", [1, 3, 32])
@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (1000, 0.01), (0, 1e6), (0, 1e-6), (5, 0)])
def test_every_bound_is_below_the_distance(dimensions, offset, spread):
    signatures = [one for [one] in values(60, (dimensions,), offset=offset, spread=spread)]
    channel, rows = _Channel.of(signatures), np.arange(60)
    for query in signatures[:4]:
        truth = spread * np.array(
            [
                ot.emd2(query.weights, weights, cdist(query.centres, centres) / (spread or 1))
                for weights, centres in signatures
            ]
        )
        assert (channel.centroid_bounds(query, rows) <= truth).all()
        for iterations in (0, 1, 8, 50):
            bounds = dual_bounds(channel.relaxed_problems(query, rows), iterations=iterations)
            assert (bounds <= truth).all()


@pytest.mark.parametrize("dimensions", [(3,), (16, 5)])
def test_nearest_is_the_top_of_an_exhaustive_pot_loop(dimensions):
    stored = values(300, dimensions)
    packed = SignatureSet(stored)
    for query in [stored[7], *values(2, dimensions, seed=1)]:
        truth = np.array([oracle(query, value) for value in stored])
        np.testing.assert_allclose(packed.distances(query), truth, rtol=1e-6, atol=1e-12)
        for k in (1, 10, 299, 500):
            rows, distances = packed.nearest(query, k)
            np.testing.assert_array_equal(rows, truth.argsort()[:k])
            np.testing.assert_array_equal(distances, packed.distances(query, rows))


def test_ties_go_by_row_among_the_given_rows():
    stored = values(5) * 80
    rows, _ = SignatureSet(stored).nearest(stored[2], 4, np.arange(399, 100, -1))
    assert rows.tolist() == [102, 107, 112, 117]


def test_most_candidates_are_never_solved(monkeypatch):
    solved, solve = [], emd_module.transport_costs
    monkeypatch.setattr(
        emd_module, "transport_costs", lambda p: solved.extend(p.starts[1:]) or solve(p)
    )
    query, *stored = values(1001, (16,))
    SignatureSet(stored).nearest(query, 5)
    assert 5 <= len(solved) < 100


def test_threads_share_a_set():
    stored = values(200)
    packed = SignatureSet(stored)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda query: packed.nearest(query, 5), stored[:20]))
    np.testing.assert_array_equal(together, [packed.nearest(query, 5) for query in stored[:20]])


def test_nothing_to_search():
    [query] = values(1)
    assert len(SignatureSet([]).nearest(query, 3)[0]) == 0
    assert len(SignatureSet([]).distances(query)) == 0
    assert len(SignatureSet([query]).nearest(query, 3, np.array([]))[0]) == 0


def test_refuses_values_that_do_not_match():
    [one] = values(1, (3,))
    with pytest.raises(ValueError, match="differ in dimension"):
        emd(one, values(1, (4,))[0])
    with pytest.raises(ValueError, match="finite centre"):
        emd(one, [Signature(np.ones(1), np.full((1, 3), np.nan))])
    with pytest.raises(IndexError):
        SignatureSet([one]).distances(one, np.array([1]))


def test_signatures_kept_in_eight_bits_give_the_distances_of_decoded_ones(monkeypatch):
    monkeypatch.setattr("graindex.search.distances.emd._PACKED_AT_ONCE", 7)
    rng, form = np.random.default_rng(0), Signatures((5, 32))
    stored = [
        form.encode([Signature(rng.random(n), rng.normal(3, 2, (n, d))) for d in form.dimensions])
        for n in rng.integers(1, 12, 30)
    ]
    values = [form.decode(one) for one in stored]
    packed = SignatureSet.from_stored(form, stored)
    expected = SignatureSet(values).distances(values[3])
    np.testing.assert_allclose(packed.distances(values[3]), expected, rtol=1e-9, atol=1e-9)
    assert packed.nearest(values[3], 5)[0].tolist() == expected.argsort()[:5].tolist()
