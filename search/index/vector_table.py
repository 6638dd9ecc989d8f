"""Searchable vectors of crops: an unchanging FAISS base, and a small delta searched exactly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, ranges
from graindex.search.index.embedder import Embedded, Embedder
from graindex.search.index.faiss_index import FaissIndex

_ARRAYS = ("delta", "crop_ids", "image_ids", "present")
_FEW = 16
"""A filter that passes under 1 image in this many is looked up; a wider one scans all rows."""

_NARROW, _NARROW_EFFORT = 0.7, 10
"""A query with over this share of its weight on one facet reads this many times more inverted
lists, since those cluster the vectors by all facets together."""


@dataclass(frozen=True, eq=False)
class VectorTable:
    """Rows of the base, then of the delta. A change gives a new table, so threads may share one.

    Attributes:
        base: the rows that were there when it was built or last compacted.
        delta: (rows added since, dimensions).
        crop_ids: (rows,).
        image_ids: (rows,); 0 is a tombstone, for a row that was removed or has a newer version.
        present: (rows, facets), the facets that each row has.
    """

    base: FaissIndex
    delta: Floats
    crop_ids: Integers
    image_ids: Integers
    present: Flags

    @classmethod
    def of(cls, image_ids: Integers, embedded: Embedded) -> "VectorTable":
        """A table of some whole images that is searched exactly, and belongs to no catalogue."""
        base = FaissIndex.trained(embedded.vectors, 0)
        return cls(base, embedded.vectors, np.zeros_like(image_ids), image_ids, embedded.present)

    def keeping(self, image_ids: Integers) -> "VectorTable":
        """A copy in which the rows of all other images are tombstones."""
        is_kept = self.belongs_to(np.append(image_ids, 0))
        return self if is_kept.all() else replace(self, image_ids=self.image_ids * is_kept)

    def adding(self, crop_ids: Integers, image_ids: Integers, embedded: Embedded) -> "VectorTable":
        """A copy with more rows in the delta."""
        return VectorTable(
            self.base,
            np.vstack([self.delta, embedded.vectors]),
            np.append(self.crop_ids, crop_ids),
            np.append(self.image_ids, image_ids),
            np.vstack([self.present, embedded.present]),
        )

    def compacted(self) -> "VectorTable":
        """A copy with the delta moved into a new base."""
        base = self.base.copy()
        base.append(self.delta)
        return replace(self, base=base, delta=self.delta[:0])

    def vectors(self, rows: Integers) -> Floats:
        """The vectors of some rows, (n, dimensions), as rounded by storage."""
        in_base = rows < len(self.base)
        vectors = np.empty((len(rows), self.delta.shape[1]), np.float32)
        vectors[in_base] = self.base.vectors(rows[in_base])
        vectors[~in_base] = self.delta[rows[~in_base] - len(self.base)]
        return vectors

    def unit_vectors(self, rows: Integers, embedder: Embedder) -> Floats:
        """`vectors`, with each block exactly of length one again, or zero where it is missing."""
        vectors = self.vectors(rows)
        lengths = np.sqrt(embedder.per_facet(np.square(vectors))) + 1e-12
        vectors *= embedder.per_dimension(self.present[rows] / lengths)
        return vectors

    def rows_of(self, image_ids: Integers) -> Integers:
        """A row of each of these images, or -1 where the table has none."""
        return self._row_by_image.take(image_ids, mode="clip")

    def holds(self, image_ids: Integers) -> Flags:
        """Which of these images have a row. One that a writer has just added has none yet."""
        return self.rows_of(image_ids) >= 0

    def belongs_to(self, image_ids: Integers) -> Flags:
        """(rows,), true for the rows of these images."""
        owners, lengths = self._runs
        if len(image_ids) * _FEW > len(owners):
            return np.isin(owners, image_ids).repeat(lengths)
        bounds, starts, lengths = self._runs_by_image
        firsts, stops = (bounds.take(image_ids + end, mode="clip") for end in (0, 1))
        runs, flags = ranges(firsts, stops - firsts), np.zeros(len(self.image_ids), np.bool_)
        flags[ranges(starts[runs], lengths[runs])] = True
        return flags

    def search(
        self,
        query: Floats,
        weights: Floats,
        k: int,
        image_ids: Integers | None = None,
        *,
        effort: float = 1,
    ) -> Integers:
        """The `k` rows with the largest inner product with a query, best first.

        The query's blocks are already scaled by the facets' `weights`. A row's product is divided
        by the weight of the facets that it has, and the row is left out if that is zero.
        Only the given images are considered, or all. `effort` is that of `FaissIndex.search`.
        """
        allowed = None if image_ids is None else self.belongs_to(image_ids)
        if weights.max() > _NARROW * weights.sum():
            effort *= _NARROW_EFFORT
        found: list[Integers] = [np.empty(0, np.int64)]
        scores = [np.empty(0, np.float32)]
        for facets, members in self._rows_by_facets:
            if weight := weights[facets].sum():
                wanted = members if allowed is None else allowed
                if allowed is not None and not self._is_uniform:
                    wanted = members & allowed
                in_base, products = self.base.search(
                    query, k, wanted[: len(self.base)], effort=effort
                )
                in_delta = np.flatnonzero(wanted[len(self.base) :])
                found += [in_base, in_delta + len(self.base)]
                scores += [products / weight, (self.delta @ query)[in_delta] / weight]
        rows = np.concatenate(found)
        return rows[np.lexsort((rows, -np.concatenate(scores)))[:k]]

    def to_arrays(self, name: str) -> dict[str, Any]:
        arrays = {part: getattr(self, part) for part in _ARRAYS} | {"base": self.base.to_array()}
        return {f"{name}.{part}": array for part, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], name: str) -> "VectorTable":
        base = FaissIndex.from_array(arrays[f"{name}.base"])
        return cls(base, *(arrays[f"{name}.{part}"] for part in _ARRAYS))

    @cached_property
    def _rows_by_facets(self) -> list[tuple[Flags, Flags]]:
        """The rows that are no tombstones, grouped by which facets they have."""
        groups, ungrouped = [], self.image_ids > 0
        while ungrouped.any():
            facets = self.present[ungrouped.argmax()]
            members = ungrouped & (self.present == facets).all(axis=1)
            groups.append((facets, members))
            ungrouped = ungrouped & ~members
        return groups

    @cached_property
    def _is_uniform(self) -> bool:
        """Whether there is no tombstone, and every row has the same facets."""
        return all(members.all() for _, members in self._rows_by_facets)

    @cached_property
    def _runs(self) -> tuple[Integers, Integers]:
        """The image and the length of each run of rows. An image's tiles are mostly one run."""
        ids = self.image_ids
        starts = np.flatnonzero(np.append(len(ids) > 0, ids[1:] != ids[:-1]))
        return ids[starts], np.diff(starts, append=len(ids))

    @cached_property
    def _runs_by_image(self) -> tuple[Integers, Integers, Integers]:
        """`_runs` sorted by image: the first run of each id, and each run's start and length."""
        owners, lengths = self._runs
        order = owners.argsort(kind="stable")
        bounds = np.append(0, np.bincount(owners).cumsum())
        return bounds, (lengths.cumsum() - lengths)[order], lengths[order]

    @cached_property
    def _row_by_image(self) -> Integers:
        rows = np.full(self.image_ids.max(initial=0) + 2, -1)
        rows[self.image_ids] = np.arange(len(self.image_ids))
        rows[0] = -1  # Tombstones.
        return rows
