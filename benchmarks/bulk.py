"""Passes over the whole of the large collection, against the code that read one image at a time."""

import compileall
import io
import os
import shutil
import sqlite3
import subprocess
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import inputs
from benchmarks.costs import Cost, megabytes, whole
from benchmarks.harness import Bench, table
from benchmarks.mixtures import large_collection
from graindex.search.index.cache import FILE_NAME

EARLIER = "42455da"
"""The commit to compare with. It reads format 2, to which later formats only add."""

_PACKAGES = "analysis", "core", "data", "indexer", "search", "synthesis", "ui"
_OPENING = "import sys, graindex; library = graindex.Collection(sys.argv[1]); "
_ROWS = "print(f'{rows:,} rows')"
_LARGEST_CLASS = (
    "sizes = library.info().labels; where = graindex.Filter(labels=[max(sizes, key=sizes.get)]); "
)
# Builds the index, fits the classifier and compiles. Both sides must print the same.
_WARMING = (
    f"library.suggest_labels(); {_LARGEST_CLASS}"
    "library.export(sys.argv[2] + '.npz', where=where); print(library.info().descriptors)"
)
_PASSES = {
    "`export` as `.npz`": f"rows = library.export(sys.argv[2] + '.npz'); {_ROWS}",
    "`likely_mislabels`": "print(f'{len(library.likely_mislabels()):,} listed')",
    "`tune`": "found = library.tune(); print(f'mAP {found.before:.1%} to {found.after:.1%}')",
}
_FORMATS = {
    "`export` as Parquet": f"rows = library.export(sys.argv[2] + '.parquet'); {_ROWS}",
    "`export` of the largest class as CSV": (
        f"{_LARGEST_CLASS}rows = library.export(sys.argv[2] + '.csv', where=where); {_ROWS}"
    ),
}


def speed(bench: Bench) -> str:
    return _compared(bench, _PASSES)


def formats(bench: Bench) -> str:
    return _compared(bench, _FORMATS)


def _compared(bench: Bench, programs: Mapping[str, str]) -> str:
    with large_collection(bench) as library:
        pass  # Closing it makes its file complete.
    code = inputs.made(bench.work / "earlier-code", _unpack_earlier, EARLIER)
    # The earlier code's caches are kept for as long as the collection's own index stays as it is.
    version = str((library.folder / FILE_NAME).stat().st_mtime_ns)
    caches = inputs.made(bench.work / "earlier-caches", lambda _: None, version)
    with _copy_of(library.folder) as copy:
        held, ours = _run(copy, programs, None)
    with _copy_of(library.folder) as copy:
        for file in copy.glob("*.npz"):
            file.unlink()
        _copy_caches(caches, copy)
        with closing(sqlite3.connect(copy / "catalogue.sqlite")) as connection:
            connection.execute("PRAGMA user_version = 2")
        also_held, earlier = _run(copy, programs, code, partial(_copy_caches, copy, caches))
    if held != also_held:
        raise SystemExit(f"{EARLIER} reads {also_held.strip()}, and this code {held.strip()}")
    rows = (
        [
            title,
            *(f"{one.seconds:.1f} s, {megabytes(one.memory)}" for one in (new, old)),
            f"{old.seconds / new.seconds:.1f}× as fast",
            "≥ 5×",
            f"{new.result.strip()} / {old.result.strip()}",
        ]
        for title, new, old in zip(programs, ours, earlier, strict=True)
    )
    return table(["Work", "Now", f"At `{EARLIER}`", "Ratio", "Target", "Result, now / then"], rows)


def _run(
    collection: Path,
    programs: Mapping[str, str],
    code: Path | None,
    when_warm: Callable[[], None] = lambda: None,
) -> tuple[str, list[Cost]]:
    """What warming printed, and each program's cost, by this code or by the package in `code`."""
    run = partial(whole, "-c", env={"PYTHONPATH": str(code)} if code else None, interval=0.2)
    out, costs = collection.with_name("exported"), []
    held = run(_OPENING + _WARMING, collection, out).result
    when_warm()
    for program in programs.values():
        for file in out.parent.glob(f"{out.name}.*"):
            file.unlink()
        os.sync()  # Or the disk would still be busy with the copy.
        costs.append(run(_OPENING + program, collection, out))
    return held, costs


@contextmanager
def _copy_of(collection: Path) -> Iterator[Path]:
    with TemporaryDirectory(dir=collection.parent) as scratch:
        yield shutil.copytree(collection, Path(scratch, "collection"))


def _copy_caches(source: Path, target: Path) -> None:
    for file in source.glob("*.npz"):
        shutil.copy(file, target)


def _unpack_earlier(folder: Path) -> None:
    """Lay that commit's folders out as the one package that they map to."""
    command = ["git", "archive", EARLIER, "api", *_PACKAGES]
    archive = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    package = (folder / "api").rename(folder / "graindex")
    for name in _PACKAGES:
        (folder / name).rename(package / name)
    compileall.compile_dir(package, quiet=1)
