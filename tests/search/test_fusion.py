"""The fused distance and its scores, on an index of made-up vectors."""

from dataclasses import replace

import numpy as np
import pytest

from graindex import Described, Descriptor, Facet, Vector
from graindex.core.arrays import unit_length
from graindex.search.index.embedder import Embedder
from graindex.search.index.projection import Projection
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.diffusion import smoothed
from graindex.search.ranking.fusion import EmbeddedQuery
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.stages import fused_ranking

LENGTH = 24
FACETS = {
    "fine": {"weight": 2},
    "broad": {"weight": 1, "broad": True},
    "tint": {"aspect": "colour"},
    "kind": {"aspect": "concept", "unrelated": 0.4, "in_context": True},
}
EMBEDDER = Embedder(
    [
        Descriptor(name, np.mean, Vector(LENGTH), facets=[Facet(name, **options)])
        for name, options in FACETS.items()
    ],
    dict.fromkeys(FACETS, Projection(np.eye(LENGTH, dtype="f4"), np.zeros(LENGTH, "f4"), LENGTH)),
)
PLAIN = RankingSettings(neighbours=0, smoothing=0)


def at_distance(distance, axis=1):
    """A unit vector at this cosine distance from the first axis."""
    vector = np.zeros(LENGTH, np.float32)
    vector[[0, axis]] = 1 - distance, np.sqrt(1 - (1 - distance) ** 2)
    return vector


def image(axis=1, **distances):
    return Described({name: at_distance(d, axis) for name, d in distances.items()}, (9, 9))


QUERY = image(fine=0, broad=0, tint=0, kind=0)


def ranked(images, settings=PLAIN, query=QUERY, k=None):
    table = VectorTable.of(np.arange(1, len(images) + 1), EMBEDDER.embed(images))
    index = SearchIndex(EMBEDDER, table)
    return fused_ranking(index, Query(like=[query]), k or len(images), settings)


def test_the_distance_follows_its_formula_alone_and_in_pairs():
    target = EmbeddedQuery.of(Query(like=[QUERY]), EMBEDDER, PLAIN)
    for fine, broad, tint, kind in np.random.default_rng(0).uniform(0.1, 0.6, (20, 4)):
        sharpened = 1 - 0.95 * (1 - fine) ** 4 - 0.05 * (1 - fine)
        pattern = (2 * sharpened + broad) / 3
        expected = 0.95 * (pattern + 4 * sharpened**8 * kind) + 0.05 * tint
        other = image(fine=fine, broad=broad, tint=tint, kind=kind)
        assert ranked([other]).distances[0] ** 2 / 2 == pytest.approx(expected, rel=1e-4)
        between = target.fused.pairwise(EMBEDDER.embed([QUERY, other]).vectors)
        assert between[0, 1] == pytest.approx(expected, rel=1e-4)


def test_the_same_surface_comes_first_then_the_same_kind_then_a_look_alike():
    look_alike = image(fine=0.5, broad=0.3, tint=0.1, kind=0.5)
    same_kind = image(fine=0.9, broad=0.8, tint=0.1, kind=0.02)
    same_surface = image(fine=0.1, broad=0.2, tint=0.1, kind=0.6)
    assert ranked([look_alike, same_kind, same_surface]).image_ids.tolist() == [3, 2, 1]


@pytest.mark.parametrize("concepts", [{"kind": 0.9}, {}], ids=["other words", "none yet"])
def test_the_same_surface_is_found_among_more_of_its_kind_than_the_shortlist_holds(concepts):
    crowd = [image(2 + n % 20, fine=0.8, broad=0.5, tint=0.1, kind=0.01) for n in range(40)]
    source = image(fine=0.1, broad=0.1, tint=0.1, **concepts)
    settings = RankingSettings(shortlist=10, look_alikes=3)
    assert ranked([*crowd, source], settings, k=1).image_ids.tolist() == [41]


def test_a_tile_is_not_held_back_by_what_its_whole_image_shows():
    tiles = Descriptor("fine-tiles", np.mean, Vector(LENGTH), facets=[Facet("fine")])
    descriptors = [replace(EMBEDDER.descriptors[0], tiles=tiles), *EMBEDDER.descriptors[1:]]
    embedder = replace(EMBEDDER, descriptors=descriptors)
    scene, rival = (
        image(fine=1, broad=1, tint=0, kind=0.9),
        image(fine=0.6, broad=0.6, tint=0, kind=0.2),
    )
    index = SearchIndex(embedder, VectorTable.of(np.array([1, 2]), embedder.embed([scene, rival])))
    tile = index.tile_embedder.embed([Described({"fine-tiles": at_distance(0.3)}, (9, 9))])
    table = VectorTable.of(np.array([1]), tile)
    index = replace(index, tiles=replace(table, crop_ids=np.array([7])))
    found = fused_ranking(index, Query(like=[QUERY]), 2, PLAIN)
    assert (found.image_ids.tolist(), found.tile_ids.tolist()) == ([1, 2], [7, 0])


def test_an_image_without_concepts_has_no_advantage():
    look = {"fine": 0.9, "broad": 0.9, "tint": 0.1}
    found = ranked([image(**look), image(**look, kind=0.1), image(**look, kind=0.7)])
    assert found.image_ids.tolist() == [2, 1, 3]
    assert found.missing[:, -1].tolist() == [False, True, False]


def test_the_surroundings_decide_the_kind_of_a_box():
    look = {"fine": 0.8, "broad": 0.8, "tint": 0.1}
    images = [image(**look, kind=0), image(**look, kind=0.6)]
    boxed = Described(QUERY.values, (9, 9), in_context={"kind": at_distance(0.6)})
    assert ranked(images).image_ids.tolist() == [1, 2]
    assert ranked(images, query=boxed).image_ids.tolist() == [2, 1]


def test_among_one_kind_the_nearer_colour_comes_first():
    rng = np.random.default_rng(0)
    tints = rng.permutation(np.linspace(0.01, 0.6, 40))
    images = [
        Described(
            {
                "fine": unit_length(rng.normal(size=LENGTH).astype("f4") * (np.arange(LENGTH) > 0)),
                **image(broad=0.5, tint=tint, kind=0.05).values,
            },
            (9, 9),
        )
        for tint in tints
    ]
    boxed = Described(QUERY.values, (9, 9), in_context={"kind": at_distance(0)})
    first = ranked(images, RankingSettings(), boxed, k=5).image_ids - 1
    assert tints[first].max() < 0.15


def test_scores_have_one_scale_whatever_else_the_collection_holds():
    close = image(fine=0.5, broad=0.5, tint=0.5, kind=0.2)
    unrelated = image(fine=1, broad=1, tint=1, kind=0.4)
    assert ranked([unrelated, close, QUERY]).scores == pytest.approx([1, 0.5, 0.1], abs=1e-3)
    assert ranked([unrelated] * 9, RankingSettings()).scores == pytest.approx([0.1] * 9, abs=1e-3)


def test_smoothing_stays_within_a_cluster():
    cluster = np.arange(40) // 20
    distances = np.where(cluster[:, None] == cluster, 0.1, 1.0) * (1 - np.eye(40))
    values = cluster + np.random.default_rng(0).normal(0, 0.3, 40)
    averaged = smoothed(values, distances, RankingSettings())
    for one in (0, 1):
        assert averaged[cluster == one].mean() == pytest.approx(values[cluster == one].mean())
        assert averaged[cluster == one].std() < 0.5 * values[cluster == one].std()
