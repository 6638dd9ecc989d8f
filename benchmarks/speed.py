"""Speed against the peers: of each descriptor on one core, and of whole processes on all."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import loky
import numpy as np
from PIL import Image, ImageOps

from benchmarks import classical_peer, inputs
from benchmarks.costs import (
    ONE_CORE,
    Cost,
    Report,
    apart,
    each,
    graindex,
    median,
    megabytes,
    network_peer,
    timed,
    whole,
)
from benchmarks.harness import Bench
from graindex import Collection, Progress, load
from graindex.core.arrays import unit_length
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors import spectral, texton
from graindex.indexer.descriptors.base.registry import BASE_DESCRIPTORS, find_descriptor
from graindex.indexer.descriptors.concepts.word_list import PROMPTS, word_groups
from graindex.indexer.networks.dinov2 import DINOV2_SMALL
from graindex.indexer.networks.siglip import SIGLIP_IMAGE, SIGLIP_TEXT

_PEERS = {
    "texton": (classical_peer.texton_histogram, "`cv2.filter2D` with MR8 and FAISS", 5),
    "spectral": (classical_peer.spectral_histogram, "`cv2.filter2D` and `numpy.histogram`", 5),
    "spin": (classical_peer.affine_features, "pyhesaff's detection alone", 2),
}
_SAMPLING = {
    "texton": f". We sample {texton.SAMPLES:,} points at {texton.ZOOMS} zooms; it, every pixel",
    "spectral": f". We sample {spectral.SAMPLES:,} points; it, every pixel",
}
_NUMERICAL = {"numpy", "scipy", "cv2", "faiss", "numba", "onnxruntime", "sklearn", "ot"}


def descriptors(bench: Bench, *, every: int = 50) -> str:
    """One in `every` of UIUC's images is described, and serves as a query."""
    report, paths = Report(), inputs.images(bench, "uiuc")[::every]
    uiuc = inputs.indexed(bench, "uiuc")
    for name, (peer, recipe, target) in _PEERS.items():
        work = f"`{name}` of a 640×480 image (mean of {len(paths)}), against {recipe}"
        work += _SAMPLING.get(name, "")
        ours = apart(_describing, name, paths)
        report.faster(work, ours, apart(_peer_describing, peer, paths), target)
    ours, peer = apart(_mapping, paths), apart(_peer_describing, _PEERS["texton"][0], paths)
    report.faster("The texton of every pixel, by `texton_map` and by the same peer", ours, peer)
    with TemporaryDirectory() as scratch:
        _learned(report, paths, inputs.images(bench, "fmd")[::125], Path(scratch))

    ours = apart(searching, uiuc.folder, paths, {"by": "spin"})
    peer = apart(_looping, uiuc.folder, paths)
    work = f"EMD top 10 of UIUC (mean of {len(paths)} queries), against `ot.emd2` in a loop"
    report.faster(work, ours, peer, 15)
    same = sum(a == b for a, b in zip(ours.result, peer.result, strict=True))
    report.fact("Queries with the same top 10", f"{same}", "all", met=same == len(paths))

    cores, pairs = loky.cpu_count(), len(uiuc) * (len(uiuc) - 1) / 2
    loops = Cost(peer.seconds / len(uiuc) * pairs / cores, peer.memory * cores)
    work = (
        f"`graindex evaluate --by spin` on UIUC, {cores} cores, against each pair once through "
        "`ot.emd2` (scaled from the loop above, as if it shared out perfectly)"
    )
    report.faster(work, graindex("evaluate", "--by", "spin", "-c", uiuc.folder), loops, 2)
    return str(report)


def indexing(bench: Bench, *, every: int = 5) -> str:
    """One in `every` of UIUC's images is indexed, by ourselves and by the peers alike."""
    report = Report()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        _whole_runs(report, inputs.images(bench, "uiuc")[::every], scratch)
        _starts(report, bench, scratch)
        _large_files(report, bench, scratch)
        _vast_files(report, bench, scratch)
        _sizes(report, bench, scratch)
    return str(report)


def semantic(bench: Bench, *, every: int = 20) -> str:
    """SigLIP's towers on one in `every` of FMD's images and of the words, and cold starts."""
    report, paths = Report(), inputs.images(bench, "fmd")[::every]
    words = [word for group in word_groups().values() for word in group.words][::every]
    texts = [form.format(word) for word in words for form in PROMPTS]
    with TemporaryDirectory() as scratch:
        vectors = Path(scratch, "vectors.npy")
        network_peer("siglip-text", vectors, stdin=texts)
        _agreement(report, "text", SIGLIP_TEXT.embed_texts(texts), np.load(vectors))
        peer = network_peer("siglip", vectors, stdin=paths, one_core=True)
        ours = SIGLIP_IMAGE.embed_pictures(list(map(load, paths)))
        _agreement(report, "image", ours, np.load(vectors))
        peer = peer._replace(seconds=float(peer.result) / len(paths))
        work = "`semantic` of a 512×384 image, against SigLIP in float32 PyTorch"
        report.faster(work, apart(_describing, "semantic", paths), peer, 2.5)

        np.save(vectors, np.resize(np.load(vectors), (1000, SIGLIP_IMAGE.width)))
        collection = inputs.indexed(bench, "fmd").folder
        image, text = min(inputs.photographs(bench).glob("*.jpg")), "dark herringbone oak"
        for shown, query, name in (
            ("new.jpg", [image], "siglip"),
            (f'--text "{text}"', ["--text", text], "siglip-text"),
        ):
            cold = median(graindex("search", *query, "-c", collection) for _ in range(5))
            script = median(network_peer(name, vectors, query[-1]) for _ in range(3))
            work = f"`graindex search {shown}`, cold, 1,000 images, against a script of that tower"
            report.faster(work, cold, script, 3)
    return str(report)


def _agreement(report: Report, tower: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    cosines = (ours * theirs).sum(axis=1)
    work = f"Cosine of our 8-bit {tower} vector to `transformers`', {len(ours)} {tower}s"
    found = f"mean {cosines.mean():.4f}, least {cosines.min():.4f}"
    report.fact(work, found, "mean ≥ 0.99", met=cosines.mean() >= 0.99)


def searching(folder: Path, queries: Sequence[Any], options: dict[str, Any]) -> tuple[float, Any]:
    """The mean time of a warm search, and the paths that each found."""
    library = Collection(folder)
    return each(lambda query: [one.path for one in library.search(query, **options)], queries)


def _describing(name: str, paths: Sequence[Path]) -> tuple[float, Any]:
    """From the file on, as for every peer."""
    return each(lambda path: find_descriptor(name).stored_value(load(path)), paths)


def _mapping(paths: Sequence[Path]) -> tuple[float, None]:
    return each(lambda path: texton.texton_map(load(path)).size, paths)[0], None


def _peer_describing(peer: Callable[[Any], Any], paths: Sequence[Path]) -> tuple[float, None]:
    return each(lambda path: len(peer(classical_peer.read(path))), paths)[0], None


def _learned(report: Report, paths: Sequence[Path], others: Sequence[Path], scratch: Path) -> None:
    vectors = scratch / "vectors.npy"
    peer = network_peer("dinov2", vectors, stdin=paths, one_core=True)
    peer = peer._replace(seconds=float(peer.result) / len(paths))
    work = "`learned` of a 640×480 image, against DINOv2 in PyTorch"
    report.faster(work, apart(_describing, "learned", paths), peer, 2)

    squares = [scratch / f"{path.stem}.png" for path in others]
    for path, square in zip(others, squares, strict=True):
        ImageOps.fit(Image.open(path), (224, 224)).save(square)
    network_peer("dinov2", vectors, stdin=squares)
    ours = DINOV2_SMALL.tokens(list(map(load, squares)), (16, 16))[12].class_tokens[:, 0]
    cosines = (unit_length(ours) * np.load(vectors)).sum(axis=1)
    work = f"Cosine of our 8-bit class token to `transformers`', same pixels, {len(ours)} images"
    report.fact(work, f"mean {cosines.mean():.3f}, least {cosines.min():.3f}")


def _looping(folder: Path, queries: Sequence[Path]) -> tuple[float, Any]:
    library = Collection(folder)
    spin = {entry.path: library.describe(entry)["spin"] for entry in library.entries()}

    def nearest(query: Path) -> list[Path]:
        value = spin[query.resolve()]
        return sorted(spin, key=lambda path: classical_peer.emd(value, spin[path]))[:10]

    return each(nearest, queries)


def _whole_runs(report: Report, paths: Sequence[Path], scratch: Path) -> None:
    folder, cores = inputs.copied(paths, scratch / "uiuc"), loky.cpu_count()
    graindex("index", inputs.copied(paths[:2], scratch / "two"), "-c", scratch / "warm-up")

    def index(name: str, *options: object, **sampling: float) -> Cost:
        return graindex("index", folder, "-c", scratch / name, *options, **sampling)

    dino, siglip = (
        network_peer(name, scratch / "vectors.npy", stdin=paths) for name in ("dinov2", "siglip")
    )
    classical = whole("-m", "benchmarks.classical_peer", stdin=paths, env=ONE_CORE)
    work = f"`graindex index` of {len(paths):,} of UIUC's images, {cores} cores"
    work += ", against the classical peer, then DINOv2's and then SigLIP's"
    report.faster(work, index("default"), _in_turn(classical, dino, siglip), 3)
    base = index("base", "--descriptors", ",".join(BASE_DESCRIPTORS))
    work = "The same without `semantic`, against the first two"
    report.faster(work, base, _in_turn(classical, dino), 3)
    learned = index("learned", "--descriptors", "learned")
    report.faster("The same with `--descriptors learned`, against DINOv2's peer", learned, dino, 2)
    # Frequent sampling would take its time from two workers, and from an idle core beside one.
    two, one = (index(f"{n} workers", "--workers", n, interval=2) for n in (2, 1))
    report.faster("Two workers, against one", two, one, 1.8)


def _in_turn(*costs: Cost) -> Cost:
    return Cost(sum(one.seconds for one in costs), max(one.memory for one in costs))


def _starts(report: Report, bench: Bench, scratch: Path) -> None:
    query, vectors = min(inputs.photographs(bench).glob("*.jpg")), scratch / "vectors.npy"
    search = ("search", query, "-c", inputs.indexed(bench, "uiuc").folder)
    np.save(vectors, np.resize(np.load(vectors), (1000, DINOV2_SMALL.width)))
    ours = median(graindex(*search) for _ in range(5))
    work = "`graindex search new.jpg`, cold, 1,000 images, against DINOv2's peer as a script"
    report.faster(work, ours, median(network_peer("dinov2", vectors, query) for _ in range(3)), 3)
    first = graindex(*search, env={"NUMBA_CACHE_DIR": str(scratch / "numba")})
    report.time("The same the first time ever, when Numba compiles", first)

    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    shown = whole("-c", f"{listing}; from graindex.ui.cli import main; main()", "--help")
    report.time("`graindex --help`", shown)
    loaded = ", ".join(_NUMERICAL.intersection(shown.result.split()))
    report.fact("Numerical libraries that it imports", loaded or "none", "none", met=not loaded)


def _large_files(report: Report, bench: Bench, scratch: Path) -> None:
    """Per file, on one worker that is already running."""
    kinds = [(side, suffix) for side in (4096, 8192) for suffix in ("jpg", "png")]
    folders = [inputs.large_textures(bench, *kind) for kind in kinds]
    warm_up = inputs.copied(sorted(folders[0].glob("*.jpg"))[:1], scratch / "one")
    small = apart(_passes, inputs.photographs(bench), warm_up, scratch / "small")
    report.time("Indexing a 640×480 colour JPEG on one worker", small)
    report.fact("The writer's processor time for that image", f"{1000 * small.result[1]:.1f} ms")
    for (side, suffix), folder in zip(kinds, folders, strict=True):
        ours = apart(_passes, folder, warm_up, scratch / folder.name)
        decode = apart(_decoding, sorted(folder.glob(f"*.{suffix}")))
        work = f"A {side // 1024}K {suffix.upper()} without its tiles"
        peer = decode._replace(seconds=decode.seconds + small.seconds)
        report.within(f"{work}, against Pillow's decode plus one such image", ours, peer, 1.2)
        peer = decode._replace(seconds=decode.seconds + 5 * small.seconds)
        tiled = ours._replace(seconds=ours.result[0])
        report.within("The same with tiles, against the decode plus five", tiled, peer, 1)


def _passes(folder: Path, warm_up: Path, scratch: Path) -> tuple[float, tuple[float, float]]:
    """Seconds per file until tiling begins; until it has ended; and of the writer's own."""
    Collection(scratch / "warm-up").index(warm_up, workers=1)
    stages: dict[str, list[tuple[float, float]]] = {}

    def note(progress: Progress) -> None:
        stages.setdefault(progress.stage, []).append((time.perf_counter(), time.process_time()))

    count = Collection(scratch / "timed").index(folder, workers=1, progress=note).added
    start = np.array(stages["scanning"][-1])
    described = stages.get("completing", stages["describing"])[-1]
    untiled, _ = (stages.get("tiling", [described])[0] - start) / count
    tiled, writer = (stages.get("tiling", [described])[-1] - start) / count
    return untiled, (tiled, writer)


def _decoding(paths: Sequence[Path]) -> tuple[float, None]:
    seconds, _ = timed(lambda: [Image.open(path).load() is None for path in paths])
    return seconds / len(paths), None


def _vast_files(report: Report, bench: Bench, scratch: Path) -> None:
    folders = inputs.vast_textures(bench), inputs.photographs(bench)
    cost = graindex("index", *folders, "--workers", 32, "-c", scratch / "vast")
    work = (
        "Peak memory of all processes with `--workers 32`: a 16384×16384 PNG, progressive JPEG "
        "and AVIF among 30 photographs"
    )
    is_met = cost.memory <= 3e9 and not Catalogue(scratch / "vast").skipped()
    report.fact(work, megabytes(cost.memory), "≤ 3 GB", met=is_met)


def _sizes(report: Report, bench: Bench, scratch: Path) -> None:
    with inputs.indexed(bench, "uiuc") as uiuc:
        count = len(uiuc)
    size = uiuc.info().bytes_on_disk / count / 1000
    work = "On disk per image of UIUC, with its thumbnail and the vector cache"
    report.fact(work, f"{size:.1f} KB", "≤ 30 KB", met=size <= 30)
    size = _tile_bytes(inputs.photographs(bench), scratch) / 1000
    report.fact("On disk per tile", f"{size:.2f} KB", "≤ 1 KB", met=size <= 1)

    for count in (500, 5000):
        folder = inputs.small_crops(bench, count)
        cost = graindex("index", folder, "--descriptors", "colour", "-c", scratch / folder.name)
        work = f"Peak memory of all processes, indexing {count:,} small files by `colour`"
        report.fact(work, megabytes(cost.memory))


def _tile_bytes(photographs: Path, scratch: Path) -> float:
    """From the same pictures, just below and just at the size that gets tiles."""
    sizes = []
    for side in (511, 512):
        folder, home = scratch / f"side-{side}", scratch / "tiles"
        folder.mkdir()
        for path in sorted(photographs.glob("*.jpg"))[:16]:
            Image.open(path).resize((side, side)).save(folder / path.name)
        shutil.rmtree(home, ignore_errors=True)
        with Collection(home) as library:
            library.index(folder, "learned")
        sizes.append(sum(file.stat().st_size for file in home.iterdir()))
    return (sizes[1] - sizes[0]) / np.count_nonzero(~Catalogue(home).crops().is_whole)
