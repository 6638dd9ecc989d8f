"""Tiles from brick walls, and from crops of patterns and materials under a gradient of light."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, table
from benchmarks.synthesis import HEADER, Row
from benchmarks.synthesis_seams import banding, course_slip, motif_likeness, wrap_rank
from graindex import load, synthesize
from graindex.core.arrays import Floats, Integers
from graindex.indexer.loader import Original, load_original
from graindex.synthesis.guide import guide_of
from graindex.synthesis.repeats.correlation import Symmetry
from graindex.synthesis.scale import choose_block
from graindex.synthesis.torus import quilt_tile

WALLS = {"D94": 36, "D95": 26}
"""The height of a course in each plate, in pixels."""
WALL_SIDE, WALL_SEEDS, CROPS = 2048, 3, 8
MOST_SLIP, MOST_RANK, LEAST_LIKENESS, MOST_BANDING = 0.15, 0.95, 0.8, 0.05


def quality(bench: Bench) -> str:
    patterns = sorted((bench.datasets / "patterns").glob("*.jpg"))
    materials = sorted((bench.datasets / "pbr").glob("*/*_diff_*"))
    walls = [_wall(bench.datasets / "brodatz" / f"{name}.gif", WALLS[name]) for name in WALLS]
    return table(HEADER, [*walls, *_crops(patterns, materials), _unchanged(materials)])


def _wall(path: Path, pitch: float) -> Row:
    plate = np.rint(255 * load(path).grey).astype(np.uint8)
    ours = max(
        course_slip(synthesize(plate, WALL_SIDE, tileable=True, seed=seed).pixels, pitch)
        for seed in range(WALL_SEEDS)
    )
    guide = guide_of(Original(plate[..., None]))
    blind = quilt_tile(guide, (WALL_SIDE,) * 2, choose_block(guide[0]), Symmetry())
    return (
        f"{path.stem} as a {WALL_SIDE}² tile: the most by which courses miss, in courses",
        f"≤ {MOST_SLIP}",
        f"{ours:.2f}, the worst of {WALL_SEEDS} seeds",
        f"quilting by matching alone: {course_slip(plate.take(blind.sources), pitch):.2f}; "
        f"the plate itself: {course_slip(plate, pitch, wraps=False):.2f}",
    )


def _crops(patterns: list[Path], materials: list[Path]) -> list[Row]:
    ranks, likenesses, bands = [], [], []
    for path in [*patterns, *materials]:
        whole = load_original(path).samples
        truth, scale = _grey(whole), min(whole.shape[:2]) / 8
        for crop in _lit_crops(whole):
            pair = _grey(synthesize(crop, tileable=True).pixels), _grey(crop)
            ranks.append([wrap_rank(one) for one in pair])
            bands.append([banding(one, scale) - banding(truth, scale) for one in pair])
            if path in patterns:
                likenesses.append([motif_likeness(one, truth) for one in pair])
    return [
        _passes(
            "Lit crops of `patterns` and `pbr`: the wrap's rank among the tile's own steps",
            f"≤ {MOST_RANK}",
            np.array(ranks),
            np.less_equal(ranks, MOST_RANK),
        ),
        _passes(
            "The same: bands of tone beyond the whole image's own, as a share of the mean",
            f"≤ {MOST_BANDING}",
            np.array(bands),
            np.less_equal(bands, MOST_BANDING),
        ),
        _passes(
            "Those of `patterns`: correlation of the worst window with the true pattern",
            f"≥ {LEAST_LIKENESS}",
            np.array(likenesses),
            np.greater_equal(likenesses, LEAST_LIKENESS),
        ),
    ]


def _unchanged(materials: list[Path]) -> Row:
    same = 0
    for path in materials:
        alone = load_original(path).samples
        tiles = (synthesize(source, tileable=True).pixels for source in (path, alone))
        same += all(np.array_equal(tile, alone) for tile in tiles)
    measure = "Whole `pbr` colour maps that come back unchanged, both in their set and alone"
    return measure, "all", f"{same} of {len(materials)}", "–"


def _lit_crops(whole: Integers) -> Iterator[Integers]:
    """Crops of 65% to 95% of each side, under a gradient of ±25% with a colour cast of ±4%."""
    rng = np.random.default_rng(0)
    for _ in range(CROPS):
        height, width = (rng.uniform(0.65, 0.95, 2) * whole.shape[:2]).astype(int)
        top, left = rng.integers(np.subtract(whole.shape[:2], (height, width)) + 1)
        (y, x), angle = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j], rng.uniform(0, 7)
        ramp = (x * np.cos(angle) + y * np.sin(angle))[..., None]
        light = (1 + ramp * [0.29, 0.25, 0.21]) / 1.2
        yield np.minimum(whole[top:, left:][:height, :width] * light + 0.5, 255).astype(np.uint8)


def _grey(pixels: Integers) -> Floats:
    return pixels.mean(axis=2, dtype=np.float32)


def _passes(measure: str, target: str, values: Floats, met: Floats) -> Row:
    """A row from (crops, 2) values, of the tile and of the crop as it is."""
    ours, theirs = (
        f"met on {count} of {len(values)}; median {median:.2f}"
        for count, median in zip(met.sum(axis=0), np.median(values, axis=0), strict=True)
    )
    return measure, target, ours, f"the crop repeated as it is: {theirs}"
