"""Quilting, growing, filling and the Gibbs sampler on the Brodatz plates, beside plain peers."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage.measure import label, regionprops

from benchmarks import synthesis_peers as peers
from benchmarks.harness import Bench, table
from graindex import Collection, fill, load, synthesize
from graindex.core.arrays import Floats, Integers
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.spectral import spectral_histogram
from graindex.indexer.loader import Original
from graindex.search.index.embedder import Embedder, read_facets
from graindex.synthesis import gibbs
from graindex.synthesis.collage import Collage
from graindex.synthesis.growing import window_weights
from graindex.synthesis.guide import guide_of
from graindex.synthesis.lighting import evenly_lit
from graindex.synthesis.quilting import overlap_of, quilt
from graindex.synthesis.scale import choose_block

HEADER = ("Measure", "Target", "Graindex", "Peer")
SAMPLE, PLATE, HOLE = 256, 640, 96
PEER_STRIDE = 10
TIMED = ("D1", "D9", "D23")
"""A regular, a stochastic and a structured plate."""

Plates = dict[str, Integers]
Row = tuple[str, str, str, str]


@contextmanager
def indexed_plates(bench: Bench) -> Iterator[tuple[Plates, Collection]]:
    """The Brodatz plates by name, and a collection of them."""
    folder = bench.datasets / "brodatz"
    with Collection(bench.work / "plates") as library:
        library.index(folder)
        yield {path.stem: read_plate(path) for path in sorted(folder.glob("*.gif"))}, library


def quality(bench: Bench) -> str:
    with indexed_plates(bench) as (plates, library):
        rows = _quilts(plates, library)
    return table(HEADER, [*rows, *_fills(plates), _gibbs(plates)])


def speed(bench: Bench) -> str:
    plates = [read_plate(bench.datasets / "brodatz" / f"{name}.gif") for name in TIMED]
    for method in ("quilt", "pixels", "gibbs"):  # Compile, or load what was compiled.
        synthesize(centre(plates[0], 64), 32, method=method)
    rows = [_quilt_speed(plates), _growth_speed(plates), _gibbs_speed(plates[0])]
    return table(HEADER, [*rows, *_scaling(centre(plates[2], SAMPLE))])


def _quilts(plates: Plates, library: Collection) -> list[Row]:
    def finds(name: str, image: Floats | Integers) -> bool:
        return library.search(image, 1)[0].path.stem == name

    missed, unevened, largest, in_blocks, peer_hits = [], 0, 0, 0.0, []
    for number, (name, plate) in enumerate(plates.items()):
        sample = centre(plate, SAMPLE)
        collage, block = _quilted(sample, PLATE)
        if not finds(name, synthesize(sample, PLATE).pixels):
            missed.append(name if finds(name, sample) else f"{name}*")
        unevened += finds(name, synthesize(sample, PLATE, even_light=False).pixels)
        piece = max(
            max(one.image.shape) for one in regionprops(label(shifts(collage), connectivity=1))
        )
        largest, in_blocks = max(largest, piece), max(in_blocks, piece / block)
        if number % PEER_STRIDE == 0:
            plain = peers.plain_quilt(load(sample).grey, PLATE, block, overlap_of(block))
            peer_hits.append(finds(name, plain))
    return [
        (
            f"By default, {PLATE}² from the central {SAMPLE}² finds its own plate first",
            "≥ 95%",
            f"{share(len(plates) - len(missed), len(plates))}; "
            f"misses {', '.join(missed) or 'none'} (* the sample itself misses). "
            f"With its light kept: {share(unevened, len(plates))}",
            f"plain quilt, every {PEER_STRIDE}th plate: {share(sum(peer_hits), len(peer_hits))}",
        ),
        (
            "Longest side of a piece that quilting copies verbatim, over all plates",
            f"≤ 3 blocks and ≤ {SAMPLE // 2} px",
            f"{in_blocks:.1f} blocks, {largest} px",
            "–",
        ),
    ]


def _fills(plates: Plates) -> list[Row]:
    learned, mask = find_descriptor("learned"), np.zeros((PLATE, PLATE), np.uint8)
    learned.prepare()
    mask[(PLATE - HOLE) // 2 :, (PLATE - HOLE) // 2 :][:HOLE, :HOLE] = 1
    patches = []
    for plate in plates.values():
        holed = plate * (1 - mask)
        images = plate, fill(holed, mask).pixels, cv2.inpaint(holed, mask, 3, cv2.INPAINT_TELEA)
        patches += [describe(load(centre(image, HOLE)), [learned]) for image in images]
    # The space in which a search by `learned` would measure, in a collection of the true patches.
    embedder = Embedder.fit([learned], read_facets([learned], patches[::3]))
    weights = np.array([facet.weight for facet in embedder.facets])
    forms = {
        "as a search measures it": embedder.embed(patches).vectors
        * np.sqrt(embedder.per_dimension(weights / weights.sum())),
        "between unwhitened values": np.array([one.values["learned"] for one in patches]),
    }
    rows = []
    for form, vectors in forms.items():
        ours, theirs = (np.linalg.norm(vectors[at::3] - vectors[::3], axis=1) for at in (1, 2))
        rows.append(
            (
                f"Mean `learned` distance of a filled {HOLE}² hole from the truth, {form}",
                "≤ 0.5 × the peer's",
                f"{ours.mean():.2f}, {ours.mean() / theirs.mean():.2f} ×; "
                f"met on {share(sum(ours <= theirs / 2), len(ours))}",
                f"`cv2.inpaint`: {theirs.mean():.2f}",
            )
        )
    return rows


def _gibbs(plates: Plates) -> Row:
    errors, crops, firsts = {}, [], []
    for name in np.random.default_rng(0).choice(list(plates), 20, replace=False):
        by_sweep = synthesize(plates[name], 128, method="gibbs").errors
        errors[name] = by_sweep[-1]
        firsts.append(by_sweep[0])
        sampler = gibbs.Sampler(load(plates[name]), (128, 128), tileable=False, seed=0)
        crop = spectral_histogram(load(centre(plates[name], 128)))
        crops.append(np.abs(crop - sampler.target).sum(1).mean())
    missed = [f"{name} {error:.3f}" for name, error in errors.items() if error > 0.05]
    return (
        "Gibbs sampler at 128², mean L1 error per histogram ≤ 0.05, 20 seeded plates",
        "≥ 90%",
        f"{share(20 - len(missed), 20)}; misses {', '.join(missed) or 'none'}; "
        f"{sum(np.less_equal(firsts, 0.05))} by the first sweep, after the descent",
        f"a real 128² crop of the plate: median error {np.median(crops):.3f}",
    )


def _quilt_speed(plates: list[Integers]) -> Row:
    ours = theirs = 0.0
    for sample in (centre(plate, SAMPLE) for plate in plates):
        grey = load(sample).grey
        block = choose_block(grey)
        ours += cpu_seconds(partial(synthesize, sample, 1024, method="quilt"), 3)
        theirs += cpu_seconds(partial(peers.plain_quilt, grey, 1024, block, overlap_of(block)), 2)
    measure = f"Quilting 1024² from 256², the same blocks; mean of {', '.join(TIMED)}"
    return _ratio(measure, 3, ours / len(plates), theirs / len(plates), "s", "`cv2.matchTemplate`")


def _growth_speed(plates: list[Integers]) -> Row:
    ours = theirs = 0.0
    side, peer_side, window = 128, 32, 15
    for sample in (centre(plate, 128) for plate in plates):
        ours += cpu_seconds(partial(synthesize, sample, side, method="pixels", window=window))
        weights = window_weights(window)
        theirs += cpu_seconds(partial(peers.plain_growth, load(sample).grey, peer_side, weights))
    ours, theirs = (1e6 * t / len(plates) / s**2 for t, s in ((ours, side), (theirs, peer_side)))
    measure = f"Pixel by pixel, {side}² from 128², window {window}; the same plates"
    return _ratio(measure, 20, ours, theirs, "µs a pixel", f"NumPy, growing {peer_side}²")


def _gibbs_speed(plate: Integers) -> Row:
    picture, sites = load(centre(plate, 128)), 100
    sampler = gibbs.Sampler(picture, (128, 128), tileable=True, seed=0)
    ours = cpu_seconds(lambda: [sampler.resample(scale, 0.3, 0.01) for scale in gibbs.SCALES], 2)
    target = spectral_histogram(picture)
    theirs = cpu_seconds(partial(peers.refiltering_draws, sampler.image, target, sites))
    peer = f"refiltering, scaled from {sites} pixels"
    return _ratio("One Gibbs sweep at 128²", 50, ours, theirs * 128**2 / sites, "s", peer)


def _scaling(sample: Integers) -> list[Row]:
    rows = []
    for side in (1024, 2048, 8192):
        seconds = cpu_seconds(partial(synthesize, sample, side, method="quilt"))
        # Tracing is slow, and the peak is reached whatever the blocks, so it takes the largest.
        tracemalloc.start()
        synthesize(sample, side, block=SAMPLE // 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        result = (
            f"{seconds:.1f} s, {1e9 * seconds / side**2:.0f} ns a pixel; "
            f"peak arrays {peak / 2**20:.0f} MB, {peak / side**2:.1f} bytes a pixel"
        )
        rows.append((f"Quilting {side}² from 256²", "linear", result, "–"))
    return rows


def read_plate(path: Path) -> Integers:
    return np.rint(load(path).grey * 255).astype(np.uint8)


def centre(image: Integers, side: int) -> Integers:
    start = (len(image) - side) // 2
    return image[start : start + side, start : start + side].copy()


def _quilted(sample: Integers, side: int) -> tuple[Collage, int]:
    """What `synthesize` does, keeping the record of where each pixel came from."""
    original = Original(sample[..., None])
    block = choose_block(guide_of(original)[0])
    return quilt(guide_of(evenly_lit(original)), (side, side), block=block), block


def shifts(collage: Collage) -> Integers:
    """A positive number for each pixel, the same for those that were moved alike."""
    down, across = np.divmod(collage.sources, SAMPLE) - np.indices(collage.sources.shape) + 2**12
    return down * 2**13 + across


def share(count: int, total: int) -> str:
    return f"{count} of {total}, {count / total:.1%}"


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _ratio(measure: str, target: int, ours: float, theirs: float, unit: str, peer: str) -> Row:
    result = f"{ours:,.2f} {unit}, {theirs / ours:,.1f} ×"
    return measure, f"≥ {target} ×", result, f"{peer}: {theirs:,.2f} {unit}"
