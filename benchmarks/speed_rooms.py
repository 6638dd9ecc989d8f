"""Whole commands on ordinary photographs: default indexing against the peers, and `classify`."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
import psutil

from benchmarks import inputs
from benchmarks.costs import Cost, Report, apart, graindex, network_peer
from benchmarks.harness import Bench
from graindex import Collection
from graindex.core.walk import image_files

# Frequent sampling of memory would take its time from the two sides, which use every core.
_SAMPLING = 1.0
_POLL_SECONDS = 0.05


def indexing(bench: Bench, *, every: int = 1, count: int = 200) -> str:
    """One in `every` of the `rooms`, `count` files of their sizes, and half as many to classify."""
    report = Report()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        rooms = inputs.copied(inputs.images(bench, "rooms")[::every], scratch / "images")
        two = inputs.copied(inputs.images(bench, "rooms")[:2], scratch / "two")
        graindex("index", two, "-c", scratch / "warm-up")
        _peer("dinov2+siglip", image_files(two), scratch)

        _against_peers(report, "of the `rooms` photographs", rooms, scratch)
        larger = inputs.room_sized(bench, count)
        ours = _against_peers(report, "files of their sizes", larger, scratch)
        peer = _peer("dinov2+siglip", image_files(larger), scratch, "bfloat16")
        work = "All passes of those files, against both networks in bfloat16"
        report.faster(work, ours, peer)
        _classifying(report, bench, count // 2, scratch)
    return str(report)


def _peer(name: str, paths: Sequence[Path], scratch: Path, dtype: str = "float32") -> Cost:
    return network_peer(name, scratch / "vectors.npy", stdin=paths, interval=_SAMPLING, dtype=dtype)


def _against_peers(report: Report, title: str, folder: Path, scratch: Path) -> Cost:
    paths = image_files(folder)
    ours = graindex("index", folder, "-c", scratch / f"{folder.name}-all", interval=_SAMPLING)
    work = f"`graindex index` of {len(paths)} {title}, all passes, {loky.cpu_count()} cores"
    work += f" ({len(paths) / ours.seconds:.1f} a second), against DINOv2 and SigLIP in float32"
    report.faster(work, ours, _peer("dinov2+siglip", paths, scratch), 2)

    place = scratch / f"{folder.name}-first"
    first = apart(_until_searchable, folder, place, scratch / "warm-up", one_core=False)
    work = "Until they are searchable, against DINOv2 alone"
    report.within(work, first, _peer("dinov2", paths, scratch), 0.7)
    return ours


def _until_searchable(folder: Path, place: Path, other: Path) -> tuple[float, None]:
    """The seconds from the start of `graindex index` until a search here has found every file."""
    with Collection(other) as warm_up:
        warm_up.search(warm_up.entries()[0])
    paths = {path.resolve() for path in image_files(folder)}
    command = "from graindex.ui.cli import main; main()", "index", folder, "-c", place
    library = Collection(place)
    start = time.perf_counter()
    indexer = psutil.Popen([sys.executable, "-c", *command], stderr=subprocess.DEVNULL)
    try:
        while len(library) < len(paths):
            if indexer.poll():
                raise SystemExit(f"indexing {folder} failed")
            time.sleep(_POLL_SECONDS)
        found = library.search(min(paths), k=len(paths))
        seconds = time.perf_counter() - start
    finally:
        for process in (*indexer.children(), indexer):
            process.kill()
        indexer.wait()
    if missing := paths - {match.path for match in found}:
        raise SystemExit(f"the search did not return {len(missing)} of the files in {folder}")
    return seconds, None


def _classifying(report: Report, bench: Bench, count: int, scratch: Path) -> None:
    """Both commands describe the same new files, which are too small for tiles."""
    paths = inputs.images(bench, "dtd")
    folder = inputs.copied(paths[:: len(paths) // count][:count], scratch / "new")
    labelled = inputs.indexed(bench, "fmd").folder
    graindex("classify", paths[0], "-c", labelled)
    ours = graindex("classify", folder, "-c", labelled, interval=_SAMPLING)
    index = graindex("index", folder, "-c", scratch / "classified", interval=_SAMPLING)
    work = f"`graindex classify` of {count} of DTD's images by FMD's 1,000, against indexing them"
    report.within(work, ours, index, 1)
    report.fact(
        "Indexing those, which are too small for tiles", f"{count / index.seconds:.1f} a second"
    )
