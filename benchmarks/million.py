"""A million images with 25 tiles each, as generated vectors in the product's index and ranking.

They are mixed as benchmarks/mixtures.py says, but after the projection. No catalogue stands behind
them, so the stage of exact distances is left out, for the thousand that they are compared with too.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import inputs, mixtures
from benchmarks.costs import Report, apart, each
from benchmarks.harness import Bench
from benchmarks.mixtures import TILES, Real
from benchmarks.scale import report_agreement, report_memory
from graindex.core.caches import load_cache, save_cache
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS, default_descriptors
from graindex.indexer.pipeline.extraction import Recipe
from graindex.search.index.embedder import Embedder, read_facets
from graindex.search.index.faiss_index import FaissIndex
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import DEFAULT_SETTINGS
from graindex.search.ranking.stages import fused_ranking

MILLION = 1_000_000
_BATCH = 1000
_TILED_FACET = "structure"


def ranking(bench: Bench) -> str:
    report, (reals, held_out) = Report(), mixtures.real_images(bench, mixtures.MIXED_SETS)
    descriptors, queries = default_descriptors(), [one.image for one in held_out]
    embedder = Embedder.fit(descriptors, read_facets(descriptors, [one.image for one in reals]))
    make = partial(_make, embedder, reals, mixtures.real_tiles(bench), queries)
    home = inputs.made(bench.work / "million", make, Recipe.of(DEFAULT_DESCRIPTORS).digest)
    exact = np.load(home / "exact.npy")

    def timed(count: int, *, filtered: bool) -> Any:
        return apart(_ranking, home / f"{count}.npz", embedder.projections, queries, filtered)

    thousand = timed(1000, filtered=False)
    works = [
        f"The default ranking of {len(queries)} held-out images, described before, on one core: "
        "1,000,000 images and 25,000,000 tiles against 1,000 images",
        "The same with a filter that 1% of the million pass",
    ]
    for work, filtered, answers in zip(works, (False, True), exact, strict=True):
        ours = timed(MILLION, filtered=filtered)
        report.within(work, ours, thousand, 3)
        report_memory(report, ours, 6)
        report_agreement(report, ours.result, answers)
    return str(report)


def _ranking(
    file: Path, projections: Any, queries: Sequence[Described], filtered: bool
) -> tuple[float, Any]:
    stored = load_cache(file, "")
    tables = [VectorTable.from_arrays(stored, name) for name in ("images", "tiles")]
    index = SearchIndex(Embedder(default_descriptors(), projections), *tables)
    return each(partial(_top_ten, index, _passing() if filtered else None), queries)


def _top_ten(index: SearchIndex, among: Any, example: Described) -> Any:
    return fused_ranking(index, Query(like=[example], among=among), 10, DEFAULT_SETTINGS).image_ids


def _passing() -> Any:
    return np.flatnonzero(np.random.default_rng(0).random(MILLION) < 0.01) + 1


def _make(
    embedder: Embedder, reals: Sequence[Real], tiles: Any, queries: Sequence[Described], home: Path
) -> None:
    """Save both indexes, and the answers of an exhaustive index of the million in 16-bit floats."""
    real = embedder.embed([one.image for one in reals]).vectors
    real_tiles = embedder.project(_TILED_FACET, tiles)
    block = embedder.blocks[embedder.column(_TILED_FACET)]

    def batches(count: int, *, of_tiles: bool) -> Iterator[Any]:
        for seed in range(count // _BATCH):
            mixed = mixtures.mixed_vectors(real, mixtures.draw(reals, _BATCH, seed))
            mixed /= embedder.per_dimension(np.sqrt(embedder.per_facet(np.square(mixed))))
            if of_tiles:
                random = np.random.default_rng(seed)
                mixed = np.vstack(mixtures.mixed_tiles(mixed[:, block], real_tiles, random))
            yield mixed

    def table(count: int, *, of_tiles: bool, exhaustive: bool = False) -> VectorTable:
        owners = np.arange(1, count + 1).repeat(len(TILES) if of_tiles else 1)
        size = 0 if exhaustive else len(owners)
        training = 1 + FaissIndex.training_size(size) // _BATCH
        sample = np.vstack(list(islice(batches(count, of_tiles=of_tiles), training)))
        sample = np.random.default_rng(0).permutation(sample)[: training * _BATCH]
        base = FaissIndex.trained(sample, size)
        for batch in batches(count, of_tiles=of_tiles):
            base.append(batch)
        present = np.ones((len(owners), 1 if of_tiles else len(embedder.facets)), np.bool_)
        return VectorTable(base, sample[:0], np.arange(1, len(owners) + 1), owners, present)

    for count in (1000, MILLION):
        arrays = table(count, of_tiles=False).to_arrays("images")
        arrays |= table(count, of_tiles=True).to_arrays("tiles")
        save_cache(home / f"{count}.npz", "", arrays)
        del arrays
    tables = [table(MILLION, of_tiles=kind, exhaustive=True) for kind in (False, True)]
    top_ten = partial(_top_ten, SearchIndex(embedder, *tables))
    np.save(home / "exact", [[top_ten(ids, one) for one in queries] for ids in (None, _passing())])
