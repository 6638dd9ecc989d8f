"""Class maps of large images: frames of `steel`, stitched so that every pixel's class is known."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from benchmarks import costs
from benchmarks.harness import Bench, table
from benchmarks.inputs import collection_of, copied, made
from graindex import Collection, MaterialMap

FRAME = 200
EXAMPLES, FIRST_HALF, SECOND_HALF = slice(5), slice(5, 17), slice(17, None)
"""Each class's frames, in name order. Constants are chosen on the first half of the test frames."""


class Case(NamedTuple):
    """A square of stitched frames.

    Attributes:
        side: in pixels, before `zoom`.
        images: how many are made, each with another seed.
        shift: pixels cut from the top and left, so that no border falls on a multiple of `FRAME`.
        turn: in degrees, about the centre.
    """

    title: str
    side: int
    images: int
    shift: int = 0
    zoom: float = 1
    turn: float = 0
    target: str = ""


CASES = (
    Case("800×800", 800, 5, target="≥ 95"),
    Case("4000×4000", 4000, 1, target="≥ 95"),
    Case("1300×1300, shifted by 73 pixels", 1300, 1, shift=73),
    Case("The same, at half the magnification", 1300, 1, shift=73, zoom=0.5),
    Case("The same, at 2.5 times the magnification", 1300, 1, shift=73, zoom=2.5),
    Case("The same, turned by 20°", 1300, 1, shift=73, turn=20),
)


def quality(bench: Bench) -> str:
    library, rows = examples(bench), []
    for case in CASES:
        first, second = (scored(bench, library, case, half) for half in (FIRST_HALF, SECOND_HALF))
        right, unknown, error, cell = np.mean([first, second], axis=0).tolist()
        missed = ", **missed**" * bool(case.target and right < 95)
        rows.append(
            (case.title, right, float(second[0]), case.target + missed, unknown, error, cell)
        )
    header = "Pixels right, %", "Second half", "Target", "Unknown, %", "Worst share", "Cell, pixels"
    return (
        "The collection holds the first 5 frames of each class. Each image is an even, shuffled "
        "mix of either the next 12 or the last 13 (the second half), mirrored at random, so frames "
        "repeat in the largest. Constants were chosen on the 12, but the descriptors that review a "
        "segment with the 13 in view. An unknown pixel is wrong. The "
        "worst share is the largest error of a class's share, in points.\n\n"
        + table(("Image", *header), rows)
    )


def memory(bench: Bench) -> str:
    def make(folder: Path) -> None:
        grey = stitched(bench, Case("", 16384, 1), SECOND_HALF, 0)[0]
        # Tinted, since grey pixels would take a third of the memory.
        tinted = cv2.merge([grey, grey, cv2.add(grey, 1)])
        Image.fromarray(tinted).save(folder / "steel.png", compress_level=1)

    folder, report = made(bench.work / "vast-steel", make), costs.Report()
    outputs = "-o", folder / "labels.png", "--overlay", folder / "map.png"
    cost = costs.graindex(
        "name-materials", folder / "steel.png", *outputs, "--collection", examples(bench).folder
    )
    work = "Peak memory of `name-materials` on a 16,384×16,384 colour PNG"
    report.fact(work, costs.megabytes(cost.memory), "≤ 2 GB", met=cost.memory <= 2e9)
    return str(report)


def examples(bench: Bench) -> Collection:
    files = [path for frames in _frames(bench).values() for path in frames[EXAMPLES]]
    folder = made(bench.work / "steel-examples", partial(copied, files))
    return collection_of(folder, bench.work / "steel-few")


def scored(bench: Bench, library: Collection, case: Case, half: slice) -> np.ndarray:
    """The means over a case's images of what `_score` gives."""
    pairs = (stitched(bench, case, half, seed) for seed in range(case.images))
    return np.mean([_score(library.name_materials(grey), truth) for grey, truth in pairs], axis=0)


def stitched(bench: Bench, case: Case, half: slice, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A grey image, and each pixel's class as its place among the sorted names."""
    rng, count = np.random.default_rng(seed), -(-(case.side + case.shift) // FRAME)
    frames = [
        [np.asarray(Image.open(path).convert("L")) for path in rng.permutation(paths[half])]
        for paths in _frames(bench).values()
    ]
    turns, classes = np.divmod(rng.permutation(count**2) + seed, len(frames))
    parts = [
        frames[label][turn % len(frames[label])][:: rng.choice([1, -1]), :: rng.choice([1, -1])]
        for turn, label in zip(turns, classes, strict=True)
    ]
    grey = np.block([parts[row : row + count] for row in range(0, len(parts), count)])
    truth = classes.astype(np.uint8).reshape(count, count).repeat(FRAME, 0).repeat(FRAME, 1)
    window = np.s_[case.shift : case.shift + case.side]
    smooth = cv2.INTER_AREA if case.zoom < 1 else cv2.INTER_CUBIC
    return (
        _transformed(grey[window, window], case, smooth),
        _transformed(truth[window, window], case, cv2.INTER_NEAREST_EXACT),
    )


def _transformed(pixels: np.ndarray, case: Case, method: int) -> np.ndarray:
    if case.turn:
        matrix = cv2.getRotationMatrix2D((case.side / 2, case.side / 2), case.turn, 1)
        flags = method if method == cv2.INTER_CUBIC else cv2.INTER_NEAREST
        pixels = cv2.warpAffine(pixels, matrix, pixels.shape, None, flags, cv2.BORDER_REFLECT)
    return cv2.resize(pixels, None, None, case.zoom, case.zoom, method)


def _frames(bench: Bench) -> dict[str, list[Path]]:
    folders = sorted((bench.datasets / "steel").iterdir())
    return {folder.name: sorted(folder.glob("*.jpg")) for folder in folders if folder.is_dir()}


def _score(found: MaterialMap, truth: np.ndarray) -> list[float]:
    """Percentages of pixels right and unknown, the worst share's error, and the cell's size."""
    named = np.array([-1, *map(found.classes.index, found.shares)], np.int8)[found.labels]
    errors = [
        abs(found.shares.get(name, 0) - np.mean(truth == label))
        for label, name in enumerate(found.classes)
    ]
    shares = np.mean(named == truth), found.unknown, max(errors)
    return [*(100 * share for share in shares), found.cell_size or np.nan]
