"""Ranks by vectors: a FAISS shortlist, exact distances on its first few, then diffusion.

The shortlist's size does not depend on `k` and the rest follow in vector order, so any top k is a
prefix of one ranking. A facet's distance is one minus its cosine, so 1 means unrelated.
"""

from collections.abc import Mapping

import numpy as np

from graindex.indexer.arrays import Floats, Integers, unit_length
from graindex.indexer.catalogue import Catalogue
from graindex.indexer.descriptors.forms import Metric
from graindex.search.described import stored_images
from graindex.search.diffusion import kinship
from graindex.search.distances import value_set
from graindex.search.facets import TILE_FACETS
from graindex.search.query import Query, Ranking
from graindex.search.snapshot import Snapshot

SHORTLIST = 400
TILE_HANDICAP = 0.12
"""The best of many tiles is closer than a whole image by chance alone. This takes that back."""

DIFFUSION_POWER = 1.0
_TILES_SEARCHED = 256


class FusedSearch:
    """One query against one snapshot."""

    def __init__(self, catalogue: Catalogue, snapshot: Snapshot, query: Query) -> None:
        self._catalogue, self._snapshot, self._query = catalogue, snapshot, query
        self._space, self._table = snapshot.space, snapshot.images
        facets = self._space.facets
        self._examples = self._space.embed(query.examples).vectors
        self._weights = np.array([query.facet_weights(one, facets) for one in query.examples])
        self._mean_weights = self._weights[: len(query.like)].mean(axis=0)
        self._is_pattern = np.array([facet.aspect == "pattern" for facet in facets])

    def rank(self, k: int, *, exact: Mapping[str, Metric], refined: int, diffuse: bool) -> Ranking:
        """The best `k` images.

        Args:
            exact: the descriptors whose exact distances reorder the first `refined` images.
            diffuse: whether the shortlist is then reordered by diffusion.
        """
        tiled, tile_ids, tile_parts = self._best_tiles()
        rows = np.union1d(self._nearest(SHORTLIST), tiled)
        vectors = self._vectors(rows)
        parts, tiles = self._parts(rows, vectors), np.zeros(len(rows), np.int64)
        at = rows.searchsorted(tiled)
        pattern_share = self._mean_weights[self._is_pattern].sum()
        closer = tile_parts.sum(axis=1) * pattern_share < parts[at][:, self._is_pattern].sum(axis=1)
        parts[at[closer]] *= ~self._is_pattern
        parts[at[closer]] += tile_parts[closer] * pattern_share
        tiles[at[closer]] = tile_ids[closer]

        order = np.argsort(parts.sum(axis=1), kind="stable")[:SHORTLIST]
        wholes = order[:refined][tiles[order[:refined]] == 0]
        parts[wholes] = self._refined(rows[wholes], parts[wholes], exact)
        if diffuse and len(order) > 1:
            parts[order] *= self._diffusion_factors(vectors[order], parts[order].sum(axis=1))[
                :, None
            ]
        order = order[np.argsort(parts[order].sum(axis=1), kind="stable")]
        rows, parts, tiles = rows[order], parts[order], tiles[order]

        if k > SHORTLIST:
            rest = self._nearest(k)
            rest = rest[~np.isin(rest, rows)]
            parts = np.vstack([parts, self._parts(rest, self._vectors(rest))])
            rows, tiles = np.append(rows, rest), np.append(tiles, np.zeros_like(rest))
        return self._by_descriptor(rows[:k], parts[:k], tiles[:k])

    def _nearest(self, k: int) -> Integers:
        target = self._query.pulls @ (self._examples * self._space.per_dimension(self._weights))
        return self._table.search(target, self._mean_weights, k, self._query.among)

    def _vectors(self, rows: Integers) -> Floats:
        """With each block exactly of unit length again, or zero, whatever storage did to it."""
        vectors = self._table.vectors(rows)
        lengths = np.sqrt(self._space.per_facet(np.square(vectors))) + 1e-12
        vectors *= self._space.per_dimension(self._table.present[rows] / lengths)
        return vectors

    def _parts(self, rows: Integers, vectors: Floats) -> Floats:
        """(rows, facets): what each facet adds to the distance. Those that a row has stand in for
        those that it lacks."""
        parts = np.zeros((len(rows), len(self._space.facets)))
        for example, vector, weights, pull in zip(
            self._query.examples, self._examples, self._weights, self._query.pulls, strict=True
        ):
            distances = self._space.per_facet(np.square(vectors - vector)) / 2
            distances[self._table.image_ids[rows] == example.image_id] = 0
            shares = weights * self._table.present[rows]
            shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
            parts += abs(pull) * shares * (distances if pull > 0 else 2 - distances)
        return parts

    def _best_tiles(self) -> tuple[Integers, Integers, Floats]:
        """The rows of images with a tile near the query, that tile's id, and its parts."""
        table, facets = self._snapshot.tiles, [facet.name for facet in self._space.facets]
        column = facets.index(TILE_FACETS[self._snapshot.tile_descriptor.name]) if table else 0
        # A search by named descriptors is by their own distance between whole images.
        if not table or self._query.by or not self._weights[:, column].all():
            return np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, len(facets)))
        pulls = self._query.pulls
        target = pulls @ self._examples[:, self._space.blocks[column]]
        found = table.search(target, np.ones(1), _TILES_SEARCHED, self._query.among)
        image_ids, firsts = np.unique(table.image_ids[found], return_index=True)
        best = found[firsts]
        parts = np.zeros((len(best), len(facets)))
        similarity = unit_length(table.vectors(best)) @ target
        parts[:, column] = np.abs(pulls).sum() - similarity + TILE_HANDICAP
        rows = self._table.rows_of(image_ids)
        return rows[rows >= 0], table.region_ids[best][rows >= 0], parts[rows >= 0]

    def _refined(self, rows: Integers, parts: Floats, exact: Mapping[str, Metric]) -> Floats:
        """Hand a descriptor's vector distances out again, in the order of its exact distances.

        The scale is then still that of the other images, with nothing to calibrate.
        """
        columns = {
            column: descriptor
            for descriptor in self._space.descriptors
            for column, facet in enumerate(self._space.facets)
            if facet.descriptor == descriptor.name
            and facet.aspect in ("pattern", "colour")
            and descriptor.name in exact
            and self._weights[:, column].all()
        }
        if not columns or len(rows) < 2:
            return parts
        image_ids = self._table.image_ids[rows].tolist()
        stored = stored_images(self._catalogue, list(columns.values()), image_ids)
        for column, descriptor in columns.items():
            name = descriptor.name
            having = [
                i for i, id_ in enumerate(image_ids) if id_ in stored and name in stored[id_].values
            ]
            if having:
                values = [stored[image_ids[i]].values[name] for i in having]
                candidates = value_set(descriptor.form, exact[name], values)
                each = [candidates.distances(one.values[name]) for one in self._query.examples]
                places = np.argsort(self._query.pulls @ np.array(each), kind="stable")
                parts[np.array(having)[places], column] = np.sort(parts[having, column])
        return parts

    def _diffusion_factors(self, vectors: Floats, distances: Floats) -> Floats:
        """Factors up to 1 that draw in the images which share a cluster with the query.

        A factor keeps a copy at distance 0. The nearest image is drawn in as far as any: in a
        library with one image per material, it is the answer, whatever cluster it lies in.
        """
        liked, seeds = len(self._query.like), len(self._examples)
        scale = np.sqrt(self._space.per_dimension(self._mean_weights))
        nodes = unit_length(np.vstack([self._examples, vectors]) * scale)
        between = np.maximum(1 - nodes @ nodes.T, 0)
        if seeds == 1:  # These distances know of tiles and exact metrics.
            between[0, 1:] = between[1:, 0] = distances
        kin = kinship(between, seeds)[:, seeds:]
        closeness = kin[:liked].mean(axis=0) - kin[liked:].max(axis=0, initial=0)
        factors: Floats = np.clip(1 - closeness, 1e-3, 1) ** DIFFUSION_POWER
        factors[distances.argmin()] = factors.min()
        return factors

    def _by_descriptor(self, rows: Integers, parts: Floats, tile_ids: Integers) -> Ranking:
        owners = np.array([facet.descriptor for facet in self._space.facets])
        used = self._mean_weights > 0
        names = list(dict.fromkeys(owners[used].tolist()))
        belongs = owners[:, None] == np.array(names)
        missing = ~self._table.present[rows] @ belongs
        return Ranking(self._table.image_ids[rows], names, parts @ belongs, missing, tile_ids)
