"""Search by text: alone, or to steer a search by example. Only appearance counts, never names."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.diffusion import smoothed
from graindex.search.ranking.fusion import FusedDistance
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.scores import descending
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.weighting import split_among_facets

TEXT = "text"
"""The text's name in `Match.contributions`."""


def text_ranking(
    index: SearchIndex, image_ids: Integers, odds: Floats, k: int, settings: RankingSettings
) -> Ranking:
    """The best `k` images for a text alone, from what `TextIndex.log_odds` gave.

    In the shortlist, each image's odds are averaged with those of the images that look like it.
    That evens out the network's chance errors, which differ between look-alikes.
    """
    count = min(settings.shortlist, len(odds))
    table, embedder = index.images, index.embedder
    by_aspect = {"pattern": 1 - settings.text_colour, "colour": settings.text_colour}
    weights = np.array([facet.weight for facet in embedder.facets], np.float32)
    look = FusedDistance(embedder, settings, split_among_facets(by_aspect, weights, embedder))
    between = look.pairwise(table.unit_vectors(table.rows_of(image_ids[:count]), embedder))
    head = smoothed(odds[:count], between, settings)
    order = np.append(np.argsort(-head, kind="stable"), np.arange(count, len(odds)))[:k]
    scores = descending(text_scores(odds, settings), count)[:k]
    return Ranking.by_one(TEXT, image_ids[order], 1 - scores, scores)


def text_scores(odds: Floats, settings: RankingSettings) -> Floats:
    """From 0 to 1: the logistic function of the log odds, shifted to one half at a close match."""
    return np.asarray((1 + np.tanh((odds - settings.close_log_odds) / 2)) / 2)


def steered_ranking(
    rank: Callable[[Query, int], Ranking],
    query: Query,
    image_ids: Integers,
    odds: Floats,
    k: int,
    settings: RankingSettings,
) -> Ranking:
    """The best `k` images for examples and a text together, as in "like this, but blue".

    An image's score is the weighted geometric mean of its score for the examples and its fit to
    the text. The fit runs from 0 for the collection's median to 1 for its best few, since a word
    such as "blue" says how to differ from the example, and describes no image by itself.

    Args:
        rank: ranks by a query's examples alone.
    """
    usual, best = np.quantile(odds, [0.5, 0.99])
    fits = np.interp(odds, [usual, best + 1e-6], [settings.least_fit, 1])
    fitting = image_ids[: max(settings.shortlist, len(image_ids) // 10)]
    # In a large collection, none of the example's nearest may fit the text.
    nearest = rank(replace(query, among=image_ids), max(k, settings.shortlist))
    head = nearest.take(np.s_[: settings.shortlist]).joined(
        rank(replace(query, among=fitting), settings.shortlist)
    )
    both = head.joined(nearest.take(np.s_[settings.shortlist :]))
    firsts = np.unique(both.image_ids, return_index=True)[1]
    both = both.take(firsts)
    by_id = np.argsort(image_ids)
    fit = fits[by_id[image_ids.searchsorted(both.image_ids, sorter=by_id)]]

    exponents = 1 - settings.text_share, settings.text_share
    costs = -np.log([both.scores.clip(1e-3), fit]).T * exponents
    shares = both.parts / (both.parts.sum(axis=1, keepdims=True) + 1e-30)
    steered = both._replace(
        descriptors=[*both.descriptors, TEXT],
        parts=np.column_stack([shares * costs[:, :1], costs[:, 1]]),
        missing=np.pad(both.missing, [(0, 0), (0, 1)]),
        scores=np.exp(-costs.sum(axis=1)),
    )
    # The rest follows the two shortlists in its own order, so that no k changes the ranking.
    is_rest = firsts >= len(head.image_ids)
    steered = steered.take(np.lexsort((-steered.scores, firsts * is_rest))[:k])
    return steered._replace(scores=np.minimum.accumulate(steered.scores))
