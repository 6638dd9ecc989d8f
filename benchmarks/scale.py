"""Searching and updating 100,000 tiled images. benchmarks/mixtures.py says how they are made."""

import inspect
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import classical_peer, inputs, mixtures
from benchmarks.costs import Cost, Report, apart, each, graindex, median, megabytes, timed, whole
from benchmarks.harness import Bench
from graindex import Collection, Filter, csv_bytes
from graindex.core.arrays import batches
from graindex.core.threads import in_threads
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.described import Described
from graindex.search.index.embedder import Embedded
from graindex.search.index.search_index import BATCH, SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.query import Query
from graindex.search.ranking.settings import DEFAULT_SETTINGS
from graindex.search.ranking.stages import fused_ranking
from graindex.search.tuning.storage import open_ranker

_SOLVED_BY_POT = 1000
_CHEAPEST = Filter(fields=["price<1"])
"""Prices are drawn evenly from 0 to 100, so 1% pass."""


def search(bench: Bench) -> str:
    report, (_, held_out) = Report(), mixtures.real_images(bench, mixtures.MIXED_SETS)
    small, large = mixtures.small_collection(bench).folder, mixtures.large_collection(bench).folder
    new = [one.entry.path for one in held_out]
    report.time("`fields import` of a price for each of 101,000 files", _pricing(large))

    exact = apart(_exact_answers, large, [one.image for one in held_out], one_core=False).result
    thousand = apart(_searching, small, new, None, one_core=False)
    works = [
        f"`Collection.search` with a new image (mean of {len(new)}), 2 cores: "
        "101,000 images and 2,500,000 tiles against 1,000 images",
        "The same with `price<1`, which 1% of the 101,000 pass",
    ]
    for work, where, target, answers in zip(works, (None, _CHEAPEST), (1.5, 3), exact, strict=True):
        ours = apart(_searching, large, new, where, one_core=False)
        report.within(work, ours, thousand, target)
        report_memory(report, ours, 6 if where else 1.5)
        report_agreement(report, ours.result, answers)

    def with_indexed(folder: Path, where: Filter | None) -> Cost:
        library = Collection(folder)
        return apart(_searching, folder, library.entries()[:: len(library) // 100], where)

    thousand = with_indexed(small, None)
    work = "With an indexed image, which is not described again (mean of 100), one core"
    report.within(work, with_indexed(large, None), thousand, 1.5)
    report.within("The same with `price<1`", with_indexed(large, _CHEAPEST), thousand, 3)

    cold = median(graindex("search", new[0], "-c", large) for _ in range(3))
    report.time("`graindex search new.jpg`, cold, 101,000 images", cold)
    words = ["brick wall", "oak planks", "grey knit", "wet pebbles", "tartan"]
    work = f"`search` by text (mean of {len(words)}), 101,000 images, 2 cores"
    report.time(work, apart(_searching_by_text, large, words, one_core=False))
    cold = median(graindex("search", "--text", words[0], "-c", large) for _ in range(3))
    report.time("`graindex search --text`, cold, 101,000 images", cold)
    queries = inputs.images(bench, "uiuc")[::10]
    among, alone = (_mean_ap(one, queries) for one in (large, inputs.indexed(bench, "uiuc").folder))
    work = f"UIUC's mAP among 100,000 distractors, {len(queries)} queries, first 1,000 results"
    report.fact(work, f"{among:.1f} (alone: {alone:.1f})")
    return str(report)


def upkeep(bench: Bench) -> str:
    report, (_, held_out) = Report(), mixtures.real_images(bench, mixtures.MIXED_SETS)
    small, large = mixtures.small_collection(bench).folder, mixtures.large_collection(bench).folder
    _updates(report, bench, small, large)
    _exact_emd(report, large, [one.image for one in held_out[::5]])
    return str(report)


def report_memory(report: Report, cost: Cost, gigabytes: float) -> None:
    is_met = cost.memory <= gigabytes * 1e9
    work = "Peak memory, loading included"
    report.fact(work, megabytes(cost.memory), f"≤ {gigabytes:g} GB", met=is_met)


def report_agreement(report: Report, found: Sequence[Any], exact: Sequence[Any]) -> None:
    share = agreement(found, exact)
    report.fact("Share of the exact top ten", f"{share:.1f}%", "≥ 95%", met=share >= 95)


def agreement(found: Sequence[Any], wanted: Sequence[Any]) -> float:
    """The percentage of each query's wanted ids that are among those found for it."""
    return 100 * np.mean([np.isin(a, b).mean() for a, b in zip(wanted, found, strict=True)])


def _pricing(folder: Path) -> Cost:
    """Every run draws new prices, so that it writes every row."""
    paths = [entry.path for entry in Collection(folder).entries()]
    prices = (
        np.random.default_rng(0).integers(100, size=len(paths)) + np.random.default_rng().random()
    )
    with TemporaryDirectory() as scratch:
        sheet = Path(scratch, "prices.csv")
        sheet.write_bytes(csv_bytes([("image", "price"), *zip(paths, prices, strict=True)]))
        return graindex("fields", "import", sheet, "-c", folder)


def _searching(folder: Path, queries: Sequence[Any], where: Filter | None) -> tuple[float, Any]:
    library = Collection(folder)
    return each(lambda one: [m.entry.image_id for m in library.search(one, where=where)], queries)


def _searching_by_text(folder: Path, texts: Sequence[str]) -> tuple[float, Any]:
    library = Collection(folder)
    return each(lambda text: len(library.search(text=text)), texts)


def _exact_answers(folder: Path, queries: Sequence[Described]) -> tuple[float, Any]:
    """The top tens with no filter and with ours, where every vector is compared in 32 bits."""
    catalogue = Catalogue(folder)
    index, crops = open_ranker(catalogue).index(), catalogue.crops()
    tables = []
    for embedder, which in (
        (index.embedder, crops.is_whole),
        (index.tile_embedder, ~crops.is_whole),
    ):
        some = crops.some(which)
        parts = list(map(some.some, batches(len(some.id), BATCH)))
        embedded = in_threads(partial(embedder.embed_stored, catalogue), parts)
        joined = Embedded(*map(np.vstack, zip(*embedded, strict=True)))
        tables.append(replace(VectorTable.of(some.image_id, joined), crop_ids=some.id))
    exact = SearchIndex(index.embedder, *tables)
    return 0, [
        [
            fused_ranking(
                exact, Query(like=[one], among=among), 10, DEFAULT_SETTINGS, catalogue
            ).image_ids
            for one in queries
        ]
        for among in (None, catalogue.image_ids(_CHEAPEST))
    ]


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
