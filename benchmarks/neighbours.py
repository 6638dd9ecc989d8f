"""`neighbours` of the large collection, against a loop over `search`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pyarrow.parquet import read_table

from benchmarks import mixtures
from benchmarks.costs import Report, apart, each, graindex
from benchmarks.harness import Bench
from benchmarks.scale import agreement
from graindex import Collection

_K = 10
_SAMPLED = 300


def speed(bench: Bench) -> str:
    report, library = Report(), mixtures.large_collection(bench)
    entries = library.entries()
    sample = [entries[at] for at in np.random.default_rng(0).permutation(len(entries))[:_SAMPLED]]
    loop = apart(_looping, library.folder, sample, one_core=False)
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "neighbours.parquet")
        ours = graindex("neighbours", file, "-k", _K, "-c", library.folder, interval=1)
        table = read_table(file, columns=["path", "neighbour_path"]).to_pydict()
    work = (
        f"`graindex neighbours` of {len(entries):,} tiled images, 2 cores, against a loop over "
        f"`Collection.search` (timed on {_SAMPLED}, and scaled)"
    )
    report.faster(work, ours, loop._replace(seconds=loop.seconds * len(entries)), 5)

    rows = dict(
        zip(table["path"][::_K], np.reshape(table["neighbour_path"], (-1, _K)), strict=True)
    )
    found = [rows[str(entry.path)] for entry in sample]
    report.fact("Share of the search's top ten in ours", f"{agreement(found, loop.result):.1f}%")
    labels = {str(entry.path): entry.label for entry in entries}
    precisions = [
        100
        * np.mean(
            [labels[p] == e.label for e, paths in zip(sample, side, strict=True) for p in paths]
        )
        for side in (found, loop.result)
    ]
    report.fact("Share with the query's label", "{:.1f}% (the search: {:.1f}%)".format(*precisions))
    return str(report)


def _looping(folder: Path, entries: list[Any]) -> tuple[float, Any]:
    library = Collection(folder)
    return each(lambda one: [str(m.path) for m in library.search(one, _K + 1)[1:]], entries)
