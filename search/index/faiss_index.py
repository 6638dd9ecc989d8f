"""A FAISS index whose type follows the number of vectors: flat while few, then inverted lists."""

import math
from typing import Any

import faiss
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers

EXHAUSTIVE_LIMIT = 20_000
"""Up to this many vectors are all compared with the query; more are searched by inverted lists."""

_MOST_IN_16_BITS = 2_000_000
"""More vectors are stored in 8 bits. That suits tiles, but would change 3% of images' top ten."""

_MOST_LISTS = 4096
"""Adding a vector compares it with every list's centre. Only tiles come in such numbers."""

_TRAINING_PER_LIST = 40
_PROBED_ROWS, _PROBED_PER_ROOT = 30_000, 60
"""A query reads this many rows, or this multiple of the square root of all, if that is more."""

_MOST_VISITED = 500_000
"""Rows that a filter is tested on, unless too few of them pass."""


class FaissIndex:
    """Vectors numbered from 0, searched by inner product.

    Rows are only ever appended, and only before the index is shared, so threads may search it at
    once. Removal is left to `allowed`, because FAISS's own renumbers or aborts for some types.
    """

    def __init__(self, index: Any, serialised: Integers | None = None) -> None:
        """`serialised` is the array in which the index's codes lie, if they are not its own."""
        self._index, self._serialised = index, serialised

    @staticmethod
    def training_size(count: int) -> int:
        """How many vectors `trained` should see, for an index that will hold `count`."""
        return 0 if count <= EXHAUSTIVE_LIMIT else _TRAINING_PER_LIST * _list_count(count)

    @classmethod
    def trained(cls, sample: Floats, count: int, *, clustered: bool = False) -> "FaissIndex":
        """An empty index suited to `count` vectors like those of the (n, dimensions) sample.

        Args:
            clustered: the vectors gather by class, so that a short k-means finds lists as good.
        """
        kind = "SQfp16" if count <= _MOST_IN_16_BITS else "SQ8"
        if count > EXHAUSTIVE_LIMIT:
            kind = f"IVF{_list_count(count)},{kind}"
        # FAISS vectorises its scan only for lengths that fill the processor's registers.
        recipe = f"Pad{16 * math.ceil(sample.shape[1] / 16)},{kind}"
        index: Any = faiss.index_factory(sample.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
        if lists := _lists(index):
            lists.cp.min_points_per_centroid = 1  # FAISS would print a warning.
            if clustered:
                lists.cp.niter, lists.cp.max_points_per_centroid = 3, 16
            index.train(sample)
            lists.make_direct_map()
        return cls(index)

    @classmethod
    def from_array(cls, serialised: Integers) -> "FaissIndex":
        """An index that reads its codes where they lie, in an array that `to_array` gave.

        FAISS's own file calls fail on non-ASCII Windows paths, so it is handed bytes.
        """
        serialised = np.ascontiguousarray(serialised, np.uint8)
        reader_of = faiss.ZeroCopyIOReader  # type: ignore[attr-defined]
        reader = reader_of(faiss.swig_ptr(serialised), len(serialised))
        return cls(faiss.read_index(reader), serialised)

    def to_array(self) -> Integers:
        if self._serialised is not None:
            return self._serialised
        return np.asarray(faiss.serialize_index(self._index))

    def copy(self) -> "FaissIndex":
        return FaissIndex.from_array(self.to_array())

    def append(self, vectors: Floats) -> None:
        if self._serialised is not None:  # FAISS aborts on a change to codes that it does not own.
            self._index = faiss.deserialize_index(np.asarray(self._serialised, np.uint8))
            self._serialised = None
        self._index.add(vectors)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def vectors(self, rows: Integers) -> Floats:
        """The given rows, (n, dimensions), as rounded by storage."""
        # Cutting the padding off here is much faster than FAISS's doing so row by row.
        padded = getattr(self._index, "index", self._index)
        return np.asarray(padded.reconstruct_batch(rows))[:, : self._index.d]

    def search(
        self, query: Floats, k: int, allowed: Flags | None = None, *, effort: float = 1
    ) -> tuple[Integers, Floats]:
        """The `k` allowed rows with the largest inner products, and those products.

        Args:
            allowed: (rows,); by default all are.
            effort: multiplies the rows that are read from inverted lists; in a vast index, by 2
                at most.
        """
        candidates = len(self) if allowed is None else int(np.count_nonzero(allowed))
        k = min(k, candidates)
        if k == 0:
            return np.empty(0, np.int64), np.empty(0, np.float32)
        lists = _lists(self._index)
        options: Any = faiss.SearchParametersIVF() if lists else faiss.SearchParameters()
        if allowed is not None and candidates < len(self):
            # FAISS holds bare pointers: both names must live until the search is done.
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options.sel = selector
        if lists:
            # The fewer rows are allowed, the further from the query the best of them lie.
            in_vast = _PROBED_PER_ROOT * math.sqrt(len(self))
            rows_read = max(_PROBED_ROWS * effort, in_vast * min(effort, 2))
            share = min(1, rows_read / candidates, max(rows_read, _MOST_VISITED) / len(self))
            options.nprobe = math.ceil(share * lists.nlist)
        while True:
            [scores], [rows] = self._index.search(query[None], k, params=options)
            if rows[-1] >= 0 or not lists or options.nprobe >= lists.nlist:
                return rows[rows >= 0], scores[rows >= 0]
            options.nprobe *= 4


def _lists(index: Any) -> Any:
    """The inverted file inside an index, or None."""
    return faiss.try_extract_index_ivf(index)


def _list_count(count: int) -> int:
    return min(round(3 * math.sqrt(count)), _MOST_LISTS)
