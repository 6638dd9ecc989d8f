"""100,000 images and a million vectors. benchmarks/mixtures.py says how they are made."""

import inspect
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import faiss
import numpy as np

from benchmarks import classical_peer, inputs, mixtures, retrieval_sets
from benchmarks.costs import Cost, Report, apart, each, graindex, median, megabytes, timed, whole
from benchmarks.harness import Bench
from benchmarks.mixtures import Real
from benchmarks.speed import searching
from graindex import Collection, load
from graindex.core.arrays import batches, unit_length
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_crops, stored_images
from graindex.indexer.descriptors.base.described import Described, describe
from graindex.indexer.descriptors.base.registry import (
    DEFAULT_DESCRIPTORS,
    default_descriptors,
)
from graindex.indexer.pipeline.extraction import Recipe
from graindex.search.index.embedder import Embedder, read_facets
from graindex.search.index.faiss_index import FaissIndex
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.matches import matches_of
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import DEFAULT_SETTINGS
from graindex.search.ranking.stages import fused_ranking
from graindex.search.ranking.weighting import facet_weights
from graindex.search.tuning.storage import open_ranker

MILLION = 1_000_000
_BATCH = 10_000
_SOLVED_BY_POT = 1000
_TILES_PER_IMAGE = 25


def scale(bench: Bench, *, every: int = 10) -> str:
    """One in `every` of UIUC's images is a query."""
    report, queries = Report(), inputs.images(bench, "uiuc")[::every]
    small, large = inputs.indexed(bench, "uiuc").folder, mixtures.large_collection(bench).folder
    retrieval_sets.pieces(bench)  # Indexes the plates, whose tiles are mixed.
    reals, held_out = mixtures.real_images(bench, inputs.SETS)

    work = (
        f"`search` with an indexed image, which is not described again (mean of {len(queries)}), "
        "101,000 images without tiles against 1,000"
    )
    report.within(work, *(apart(searching, one, queries, {}) for one in (large, small)), 2)
    fresh = sorted(inputs.photographs(bench).glob("*.jpg"))
    work = f"`search` with a new 640×480 photograph (mean of {len(fresh)}), 101,000 images, 2 cores"
    report.time(work, apart(searching, large, fresh, {}, one_core=False))
    tiled = apart(_searching_with_tiles, large, bench.work / "plates", fresh, one_core=False)
    work = f"The same with {_TILES_PER_IMAGE} mixed tile vectors added for each image, in memory"
    report.time(work, tiled)
    new = fresh[0]
    cold = median(graindex("search", new, "-c", large) for _ in range(3))
    report.time("`graindex search new.jpg`, cold, 101,000 images", cold)
    words = ["brick wall", "oak planks", "grey knit", "wet pebbles", "tartan"]
    work = f"`search` by text (mean of {len(words)}), 101,000 images, 2 cores"
    report.time(work, apart(_searching_by_text, large, words, one_core=False))
    cold = median(graindex("search", "--text", words[0], "-c", large) for _ in range(3))
    report.time("`graindex search --text`, cold, 101,000 images", cold)
    among, alone = (_mean_ap(one, queries) for one in (large, small))
    work = f"UIUC's mAP among 100,000 distractors, {len(queries)} queries, first 1,000 results"
    report.fact(work, f"{among:.1f} (alone: {alone:.1f})")

    _updates(report, bench, small, large)
    _exact_emd(report, large, [one.image for one in held_out[::10]])
    _million(report, bench, reals, held_out)
    return str(report)


def _searching_by_text(folder: Path, texts: Sequence[str]) -> tuple[float, Any]:
    library = Collection(folder)
    return each(lambda text: len(library.search(text=text)), texts)


def _searching_with_tiles(large: Path, plates: Path, queries: Sequence[Path]) -> tuple[float, Any]:
    """Loading, describing and ranking, in the large index with a table of tiles put into it.

    Each made-up tile lies up to half way between two real tiles of the Brodatz plates.
    """
    catalogue, real = Catalogue(large), Catalogue(plates)
    index, crops = open_ranker(catalogue).index(), real.crops()
    embedder, random = index.tile_embedder, np.random.default_rng(0)
    tiles = stored_crops(real, embedder.descriptors, crops.some(~crops.is_whole))
    vectors = embedder.embed(tiles).vectors

    def mixed(count: int) -> Any:
        first, second = vectors[random.integers(len(vectors), size=(2, count))]
        return unit_length(first + random.random((count, 1), np.float32) / 2 * (second - first))

    owners = index.images.image_ids.repeat(_TILES_PER_IMAGE)
    base = FaissIndex.trained(mixed(FaissIndex.training_size(len(owners))), len(owners))
    for batch in batches(len(owners), _BATCH):
        base.append(mixed(len(owners[batch])))
    present = np.ones((len(owners), 1), np.bool_)
    index = replace(index, tiles=VectorTable(base, vectors[:0], owners, owners, present))

    def search(path: Path) -> int:
        query = Query(like=[describe(load(path), index.embedder.descriptors)])
        return len(
            matches_of(catalogue, fused_ranking(index, query, 10, DEFAULT_SETTINGS, catalogue))
        )

    return each(search, queries)


def _mean_ap(folder: Path, queries: Sequence[Path]) -> float:
    """A right answer that is not among the results counts as never found."""
    library, precisions = Collection(folder), []
    sizes = library.info().labels
    for query in queries:
        own, *others = library.search(query, 1000)
        ranks = np.flatnonzero([one.label == own.label for one in others]) + 1
        precisions.append((np.arange(1, len(ranks) + 1) / ranks).sum() / (sizes[own.label] - 1))
    return 100 * float(np.mean(precisions))


def _updates(report: Report, bench: Bench, small: Path, large: Path) -> None:
    root = bench.work / "large-files"
    ours, peer = apart(_reindexing, large, root), apart(_scanning, root)
    work = "Re-index of 100,000 unchanged files, against `os.scandir` and `stat`"
    report.within(work, ours, peer, 3)
    cold = median(graindex("index", root, "-c", large) for _ in range(5))
    script = f"import os\n{inspect.getsource(_scan)}_scan({os.fspath(root)!r})"
    report.within(
        "The same, each as a whole process", cold, median(whole("-c", script) for _ in range(5)), 3
    )

    with TemporaryDirectory() as scratch:
        ten = sorted(inputs.photographs(bench).glob("*.jpg"))[:10]
        folder = inputs.copied(ten, Path(scratch, "ten"))

        def adding(home: Path) -> Cost:
            try:
                return graindex("index", folder, "-c", home)
            finally:
                Collection(home).forget(folder)

        copy = shutil.copytree(small, Path(scratch, "small"))
        work = "`graindex index` of 10 new images, into 101,000 against into 1,000"
        report.within(work, adding(large), adding(copy), 2)


def _reindexing(folder: Path, root: Path) -> tuple[float, Any]:
    """With the collection opened afresh each time."""
    return each(lambda _: Collection(folder).index(root).unchanged, range(3))


def _scanning(root: Path) -> tuple[float, Any]:
    return each(_scan, [root] * 3)


def _scan(folder: object) -> int:
    entries = os.scandir(folder)
    return sum(_scan(one.path) if one.is_dir() else one.stat().st_size for one in entries)


def _exact_emd(report: Report, large: Path, queries: Sequence[Described]) -> None:
    ours = apart(_pruning, large, queries)
    packing, found, is_exact = ours.result
    peer = apart(_looping_over_sample, large, queries, found)
    work = (
        f"Exact EMD top 10 of 101,000 (mean of {len(queries)} held-out queries), against "
        f"`ot.emd2` in a loop (timed on {_SOLVED_BY_POT:,} for each, and scaled)"
    )
    report.faster(work, ours, peer, 40)
    work = (
        "The same answer: POT gives those distances, and no smaller one in its sample; "
        "one query is also solved for every image, by our solver"
    )
    same = is_exact and peer.result
    report.fact(work, "yes" if same else "no", "yes", met=same)
    report.time("Reading the signatures, once per process", ours._replace(seconds=packing))


def _pruning(folder: Path, queries: Sequence[Described]) -> tuple[float, Any]:
    ranker = open_ranker(Catalogue(folder))
    [spin] = ranker.descriptors(["spin"])
    packing, (image_ids, signatures) = timed(ranker.value_set, spin, "emd")
    seconds, rankings = each(lambda one: ranker.rank(Query(like=[one], by=["spin"]), 10), queries)
    exhaustive = image_ids[signatures.distances(queries[0].values["spin"]).argsort()[:10]]
    found = [(one.image_ids, one.distances) for one in rankings]
    return seconds, (packing, found, np.array_equal(exhaustive, rankings[0].image_ids))


def _looping_over_sample(
    folder: Path, queries: Sequence[Described], found: Sequence[Any]
) -> tuple[float, bool]:
    catalogue, random = Catalogue(folder), np.random.default_rng(0)
    spin, everything = open_ranker(catalogue).descriptors(["spin"]), catalogue.image_ids()
    seconds, agrees = [], True
    for query, (best, distances) in zip(queries, found, strict=True):
        sample = random.choice(np.setdiff1d(everything, best), _SOLVED_BY_POT, replace=False)
        stored = stored_images(catalogue, spin, ids := [*best, *sample])
        pairs = [(query.values["spin"], stored[id_].values["spin"]) for id_ in ids]
        per_pair, exact = each(lambda pair: classical_peer.emd(*pair), pairs)
        seconds.append(per_pair * len(everything))
        agrees &= np.allclose(exact[:10], distances, atol=1e-5) and min(exact[10:]) >= exact[9]
    return float(np.mean(seconds)), bool(agrees)


def _million(report: Report, bench: Bench, reals: Sequence[Real], held_out: Sequence[Real]) -> None:
    descriptors, images = default_descriptors(), [one.image for one in reals]
    embedder = Embedder.fit(descriptors, read_facets(descriptors, images))
    make = partial(_make_million, embedder, reals, held_out)
    home = inputs.made(bench.work / "million", make, Recipe.of(DEFAULT_DESCRIPTORS).digest)
    ranking = apart(_ranking, home, embedder.projections, [one.image for one in held_out])
    work = (
        f"The default ranking of 1,000,000 mixed vectors (mean of {len(held_out)} held-out "
        "queries, one core). With no catalogue behind them, it has no tiles and no exact distances"
    )
    report.time(work, ranking)
    ours, peer = apart(_probing, home), apart(_flat, home)
    work = "Their top 10 by our FAISS index alone, against `IndexFlatL2`"
    report.faster(work, ours, peer, 20)
    recall = 100 * np.mean([np.isin(a, b) for a, b in zip(peer.result, ours.result, strict=True)])
    report.fact("Share of the exact top 10 found", f"{recall:.1f}%", "≥ 95%", met=recall >= 95)
    report.fact(
        "Peak memory, loading included", megabytes(ours.memory), "≤ 2 GB", met=ours.memory <= 2e9
    )


def _make_million(
    embedder: Embedder, reals: Sequence[Real], held_out: Sequence[Real], home: Path
) -> None:
    """Here the mixing comes after the projection. The queries are weighted as a default search."""
    stored = np.lib.format.open_memmap(
        home / "vectors.npy", "w+", np.float16, (MILLION, embedder.dimensions)
    )
    real = embedder.embed([one.image for one in reals]).vectors
    for number, batch in enumerate(np.split(stored, MILLION // _BATCH)):
        mixed = mixtures.mixed_vectors(real, mixtures.draw(reals, _BATCH, seed=number))
        batch[:] = mixed / embedder.per_dimension(np.sqrt(embedder.per_facet(np.square(mixed))))
    stored.flush()
    queries = [one.image for one in held_out]
    weights = np.array(
        [facet_weights(Query(like=[one]), one, embedder, DEFAULT_SETTINGS) for one in queries]
    )
    np.save(home / "queries.npy", embedder.embed(queries).vectors * embedder.per_dimension(weights))

    sample = stored[: FaissIndex.training_size(MILLION)].astype(np.float32)
    index = FaissIndex.trained(sample, MILLION)
    for batch in _batches(home):
        index.append(batch)
    np.save(home / "index.npy", index.to_array())


def _batches(home: Path) -> Iterator[Any]:
    """Mapped afresh each time, so that the file does not count as the process's memory."""
    for start in range(0, MILLION, _BATCH):
        yield np.load(home / "vectors.npy", "r")[start : start + _BATCH].astype(np.float32)


def _ranking(home: Path, projections: Any, queries: Sequence[Described]) -> tuple[float, Any]:
    embedder, ids = Embedder(default_descriptors(), projections), np.arange(1, MILLION + 1)
    base = FaissIndex.from_array(np.load(home / "index.npy"))
    present = np.ones((MILLION, len(embedder.facets)), np.bool_)
    no_delta = np.empty((0, embedder.dimensions), np.float32)
    index = SearchIndex(embedder, VectorTable(base, no_delta, ids, ids, present))
    return each(lambda one: fused_ranking(index, Query(like=[one]), 10, DEFAULT_SETTINGS), queries)


def _probing(home: Path) -> tuple[float, Any]:
    index = FaissIndex.from_array(np.load(home / "index.npy"))
    return each(lambda query: index.search(query, 10)[0], np.load(home / "queries.npy"))


def _flat(home: Path) -> tuple[float, Any]:
    """All vectors are equally long, so the nearest are those with the largest inner products."""
    queries = np.load(home / "queries.npy")
    index = faiss.IndexFlatL2(queries.shape[1])
    for batch in _batches(home):
        index.add(batch)
    return each(lambda query: index.search(query[None], 10)[1][0], queries)
