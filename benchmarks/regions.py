"""Regions learnt from examples, beside two peers and each half of the energy alone."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import graindex
from benchmarks import costs, inputs, regions_peers
from benchmarks.harness import Bench, table
from benchmarks.regions_peers import Array, Segmenter
from graindex.analysis.label_maps import coverage
from graindex.analysis.regions.cues import lab_colours
from graindex.analysis.regions.energy import minimise
from graindex.analysis.regions.layouts import look_twice, part_probabilities
from graindex.analysis.regions.tiles import framing_scale, tiling
from graindex.indexer.decoding.picture import resize

TARGETS = {"superalloy": 83, "horses": 93, "clothes": 78}
STROKES, STROKE_WIDTH = 3, 3
PEERS = {
    "forest": "Peer: scikit-image's multiscale features and a random forest",
    "logistic": "Peer: logistic regression on DINOv2-small's last tokens",
}
_DEFAULT = "**Evidence and edges together, the default**"
_EDGES_ALONE_SMOOTHNESS = 4.0
_MOSAIC_SIDE = 8


def quality(bench: Bench) -> str:
    scores: dict[str, list[float]] = {}
    for name in TARGETS:
        folder = bench.datasets / "regions" / name
        confusions = _confusions(folder, _variants(*_part(folder, "examples")))
        for peer, title in PEERS.items():
            if not (kept := bench.work / f"regions-{peer}-{name}.npy").exists():
                segmenter = getattr(regions_peers, peer)(*_part(folder, "examples"))
                np.save(kept, _confusions(folder, {peer: segmenter})[peer])
            confusions[title] = np.load(kept)
        for title, confusion in confusions.items():
            scores.setdefault(title, []).append(mean_iou(confusion))
    verdicts = [
        f"≥ {target}: {'met' if score >= target else 'missed'}"
        for score, target in zip(scores[_DEFAULT], TARGETS.values(), strict=True)
    ]
    rows = [["Target", *verdicts], *([title, *row] for title, row in scores.items())]
    protocol = (
        "Each model learns from `examples/` and is scored on `test/`. Constants were chosen by"
        " cross-validation on the examples of all three sets. The evidence has itself been smoothed"
        " within like colours; the fragments alone have not. Edges alone name no class, so that row"
        " cuts with the examples' mean label map in place of the evidence. Strokes are generated:"
        f" {STROKES} straight ones per class and example, {STROKE_WIDTH} pixels wide, up to a"
        " quarter of the side long, and kept off the borders. The forest has 50 trees of depth 10"
        f" and {regions_peers.FOREST_SAMPLES:,} training pixels. The other peer takes its tokens at"
        " 448×448 from our 8-bit copy of the network."
    )
    return "\n\n".join([table(["Mean IoU, %", *map(str.capitalize, TARGETS)], rows), protocol])


def parts(bench: Bench) -> str:
    """Pictorial structures on `clothes`: as photographed, and small in a cluttered scene."""
    folder, scenes = bench.datasets / "regions" / "clothes", inputs.images(bench, "scenes")
    model = graindex.learn_regions(*_part(folder, "examples"), method="parts")
    tests = [(np.asarray(Image.open(p)), t) for p, t in zip(*_part(folder, "test"), strict=True)]
    pasted = [_pasted(*test, scenes, seed) for seed, test in enumerate(tests[::2])]
    columns = [_part_scores(model, some) for some in (tests, pasted)]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    return table(("%", "As photographed", "Small, in a scene"), rows)


def _part_scores(
    model: graindex.RegionModel, tests: Sequence[tuple[Array, Array]]
) -> dict[str, float]:
    """A part that is labelled and not found counts as a miss."""
    structure, hits, confusions = model.structure, Counter(), Counter()
    rows = [label - 1 for label in structure.labels]
    for pixels, truth in tests:
        picture = graindex.load(pixels, max_pixels=truth.size)
        classify = cache(model._logits)
        first = classify(picture).copy()
        both, layout = look_twice(structure, rows, picture, classify)
        first_alone, both_alone = (
            regions_peers.parts_alone(
                structure, part_probabilities(one, rows, picture), picture.size
            )
            for one in (first, both)
        )
        for title, found in {
            "**Centre in the true region: the layout** (target ≥ 92)": layout.parts,
            "Peer: each part's best place alone": first_alone,
            "The peer, given the second look that the layout chose": both_alone,
        }.items():
            hits[title] += sum(truth[int(one.y), int(one.x)] == one.label for one in found)
        with_prior = both.copy()
        with_prior[rows] += structure.log_prior(layout, picture.size, truth.shape)
        for title, logits in {
            "**Mean IoU with the layout**: its second look and its prior": with_prior,
            "With the second look alone": both,
            "Without the layout": first,
        }.items():
            confusions[title] += _confusion(
                truth, minimise(logits, lab_colours(picture), model.smoothness) + 1
            )
    labelled = sum(np.isin(structure.labels, truth).sum() for _, truth in tests)
    centred = {title: float(100 * count / labelled) for title, count in hits.items()}
    return centred | {title: mean_iou(confusion) for title, confusion in confusions.items()}


def _pasted(pixels: Array, truth: Array, scenes: Sequence[Path], seed: int) -> tuple[Array, Array]:
    """A photograph at a random place in a scene of five times its area, with its label map."""
    rng, (height, width) = np.random.default_rng(seed), truth.shape
    size = 3 * width, 5 * height // 3
    scene = np.array(Image.open(rng.choice(scenes)).convert("RGB").resize(size))
    labels = np.ones(scene.shape[:2], np.uint8)
    x, y = rng.integers(np.subtract(size, (width, height)))
    place = np.s_[y : y + height, x : x + width]
    scene[place], labels[place] = pixels, truth
    return scene, labels


def speed(bench: Bench) -> str:
    folder, report = bench.datasets / "regions" / "superalloy", costs.Report()
    ours, peer = (costs.apart(_job, learn, folder) for learn in (_ours, regions_peers.forest))
    report.faster("Learn the superalloy and segment its test images; processor time", ours, peer, 2)
    model, mosaic = bench.work / "superalloy.npz", bench.work / "superalloy-mosaic.png"
    learning = ("learn", "regions", folder / "examples", folder / "examples-labels", "-o", model)
    report.time("`graindex learn regions` on its 10 examples", costs.graindex(*learning))
    frames = np.hstack([np.asarray(Image.open(path)) for path in _part(folder, "test")[0]])
    Image.fromarray(np.vstack([frames] * _MOSAIC_SIDE)).save(mosaic)
    command = costs.graindex("segment", mosaic, "--model", model, "-o", bench.work / "labels.png")
    report.time("`graindex segment --model` on 4096×4096", command)
    return str(report)


def mean_iou(confusion: Array) -> float:
    """In percent, over the true classes, from a table of pixels with a row for each."""
    union = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
    present = confusion.any(axis=1)
    return float(100 * np.mean(confusion.diagonal()[present] / union[present]))


def strokes(labels: Array, seed: int) -> Array:
    """Random straight strokes inside each class, and 0 elsewhere."""
    rng, drawn = np.random.default_rng(seed), np.zeros_like(labels)
    for label in np.unique(labels):
        inside = cv2.erode((labels == label).view(np.uint8), np.ones((5, 5), np.uint8))
        lines = np.zeros_like(inside)
        for y, x in rng.permutation(np.argwhere(inside))[:STROKES]:
            reach = np.sqrt(labels.size) / 8 * np.exp(1j * rng.uniform(0, np.pi))
            ends = [(round(x + end.real), round(y + end.imag)) for end in (reach, -reach)]
            cv2.line(lines, *ends, 1, STROKE_WIDTH - 1)  # OpenCV draws a pixel wider.
        drawn[(lines & inside) > 0] = label
    return drawn


def _variants(images: Sequence[Path], maps: Sequence[Array]) -> dict[str, Segmenter]:
    """Our segmenters by title. Those that run in turn on one image share its tokens."""
    model = graindex.learn_regions(images, maps)
    stroked = graindex.learn_regions(images, [strokes(one, i) for i, one in enumerate(maps)])
    filters = graindex.learn_regions(images, maps, network=False)
    last: dict[object, Array] = {}

    def tokens(picture: graindex.Picture, grid: tuple[int, int]) -> Array:
        if (key := (picture.pixels.tobytes(), grid)) not in last:
            last.clear()
            last[key] = model.cell_features.compute(picture, grid)
        return last[key]

    def of(one: graindex.RegionModel) -> Segmenter:
        sharing = replace(one, cell_features=one.cell_features._replace(compute=tokens))
        return lambda path: sharing.segment(path).labels

    def fragments(path: Path) -> Array:
        picture = graindex.load(path)
        [tile] = tiling(picture.size, framing_scale(picture.size))
        planes = model.fragments.scores(tokens(picture, tile.grid))
        return np.argmax([resize(plane, *picture.size) for plane in planes], axis=0) + 1

    prior = np.mean([coverage(one, len(model.classes), (64, 64)) for one in maps], axis=0)

    def edges(path: Path) -> Array:
        picture = graindex.load(path)
        logits = np.log(np.stack([resize(plane, *picture.size) for plane in prior]) + 0.01)
        return minimise(logits, lab_colours(picture), _EDGES_ALONE_SMOOTHNESS) + 1

    return {
        _DEFAULT: of(model),
        "Top-down evidence alone, with no cut": of(replace(model, smoothness=0)),
        "Of that, the tokens' fragments alone": fragments,
        "Edges alone": edges,
        "From strokes": of(stroked),
        "Without the network": lambda path: filters.segment(path).labels,
    }


def _confusions(folder: Path, segmenters: Mapping[str, Segmenter]) -> dict[str, Array]:
    """For each segmenter, the test pixels by true and found label, (256, 256)."""
    totals = {title: np.zeros((256, 256), int) for title in segmenters}
    for path, truth in zip(*_part(folder, "test"), strict=True):
        for title, segment in segmenters.items():
            totals[title] += _confusion(truth, segment(path))
    return totals


def _confusion(truth: Array, found: Array) -> Array:
    pairs = 256 * truth.astype(int) + found
    return np.bincount(pairs.ravel(), minlength=256 * 256).reshape(256, 256)


@cache
def _part(folder: Path, name: str) -> tuple[list[Path], list[Array]]:
    """The images of `examples` or `test`, and their label maps."""
    images = sorted((folder / name).iterdir())
    maps = (folder / f"{name}-labels" / f"{path.stem}.png" for path in images)
    return images, [np.asarray(Image.open(path)) for path in maps]


def _ours(images: Sequence[Path], maps: Sequence[Array]) -> Segmenter:
    model = graindex.learn_regions(images, maps)
    return lambda path: model.segment(path).labels


def _job(
    learn: Callable[[Sequence[Path], Sequence[Array]], Segmenter], folder: Path
) -> tuple[float, None]:
    """The processor's seconds over all threads, after a small run has loaded everything."""
    images, maps = _part(folder, "examples")
    learn(images[:1], maps[:1])(images[0])
    start = time.process_time()
    list(map(learn(images, maps), _part(folder, "test")[0]))
    return time.process_time() - start, None
