"""Shots against PySceneDetect, and foreground masks against OpenCV's methods."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks import edits
from benchmarks.harness import Bench, table
from graindex import Video
from graindex.core.arrays import Flags
from graindex.indexer.decoding.video import Clip

_EDITS = 20


def _first_frames(path: Path) -> list[int]:
    return [shot.first for shot in Video(path).shots()[1:]]


def _peers_first_frames(names: tuple[str, ...], path: Path) -> list[int]:
    import scenedetect

    manager = scenedetect.SceneManager()
    for name in names:
        manager.add_detector(getattr(scenedetect, f"{name}Detector")())
    manager.detect_scenes(scenedetect.open_video(str(path)))
    return [start.frame_num for start, _ in manager.get_scene_list()[1:]]


_DETECTORS = {
    "**Graindex**": _first_frames,
    **{
        f"PySceneDetect, {' and '.join(names).lower()}": partial(_peers_first_frames, names)
        for names in (("Content",), ("Adaptive",), ("Adaptive", "Threshold"))
    },
}


def _edits(bench: Bench, count: int) -> dict[Path, list[edits.Transition]]:
    filmed = edits.takes(bench.datasets)
    paths = [bench.work / f"edit-{seed}.mp4" for seed in range(count)]
    return {p: edits.write_edit(p, filmed, bench.datasets, seed) for seed, p in enumerate(paths)}


def shots(bench: Bench) -> str:
    made, rows = _edits(bench, _EDITS), []
    kinds = Counter(one.kind for transitions in made.values() for one in transitions)
    for name, detect in _DETECTORS.items():
        wrong = Counter[str]()
        for path, transitions in made.items():
            missed, false = edits.errors(detect(path), transitions)
            wrong.update([*(one.kind for one in missed), *["false"] * len(false)])
        is_exact = detect(bench.datasets / "video" / "bikes.mp4") == list(edits.BIKES[1:])
        counts = [wrong[kind] for kind in (*sorted(kinds), "false")]
        rows.append([name, "yes" if is_exact else "no", *counts, wrong.total()])
    missed_kinds = [f"Missed of {kinds[kind]} {kind}s" for kind in sorted(kinds)]
    return table(["", "`bikes.mp4` exactly", *missed_kinds, "False", "All errors"], rows)


def _subtracted(create: Callable[[], cv2.BackgroundSubtractor], path: Path) -> Iterator[Flags]:
    subtractor = create()
    for frame in Clip(path).frames():
        subtractor.apply(frame.bgr)
    for frame in Clip(path).frames():
        yield cv2.medianBlur(subtractor.apply(frame.bgr), 5) == 255


def _residual_flow(path: Path) -> Iterator[Flags]:
    """DIS flow less a fitted homography, cut at Otsu's threshold."""
    greys = [cv2.cvtColor(frame.bgr, cv2.COLOR_BGR2GRAY) for frame in Clip(path).frames()]
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    places = np.indices(greys[0].shape[::-1], np.float32).T.copy()
    for one, other in pairwise([*greys, greys[-2]]):
        moved = places + finder.calc(one, other, None)
        pairs = (points[::8, ::8].reshape(-1, 2) for points in (places, moved))
        homography = cv2.findHomography(*pairs, cv2.RANSAC, 1.0)[0]
        speed = np.linalg.norm(moved - cv2.perspectiveTransform(places, homography), axis=2)
        levels = cv2.normalize(speed, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        yield cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1] > 0


_OURS = {"**Graindex**": lambda path: Video(path).foreground()}
_MASKERS = {
    "still-camera": {
        **_OURS,
        "OpenCV MOG2": partial(_subtracted, cv2.createBackgroundSubtractorMOG2),
        "OpenCV KNN": partial(_subtracted, cv2.createBackgroundSubtractorKNN),
    },
    "moving-camera": {**_OURS, "DIS flow less a homography": _residual_flow},
}


def _f_measure(masks: Iterable[Flags], folder: Path) -> float:
    truths, right, wrong = {int(path.stem): path for path in folder.glob("masks/*")}, 0, 0
    for number, mask in enumerate(masks):
        if number in truths:
            truth = cv2.imread(str(truths[number]), cv2.IMREAD_GRAYSCALE)
            right += np.count_nonzero(mask & (truth == 255))
            wrong += np.count_nonzero(np.where(mask, truth == 0, truth == 255))
    return 200 * right / (2 * right + wrong)


def foreground(bench: Bench) -> str:
    tables = []
    for camera, maskers in _MASKERS.items():
        folders, rows = sorted((bench.datasets / "video" / camera).iterdir()), []
        for name, masker in maskers.items():
            scores = [_f_measure(masker(folder / "clip.mp4"), folder) for folder in folders]
            rows.append([name, *scores, float(np.mean(scores))])
        title = f"{camera.replace('-', ' ').capitalize()}, F-measure"
        tables.append(table([title, *(f"`{folder.name}`" for folder in folders), "Mean"], rows))
    return "\n\n".join(tables)


def _rates(work: dict[str, Callable[[Path], Iterable[object]]], path: Path, runs: int) -> list[int]:
    """Frames a second of each, by the median of runs that take turns."""
    seconds = np.zeros((runs, len(work)))
    for run, (column, function) in (
        (r, one) for r in range(runs) for one in enumerate(work.values())
    ):
        start = time.perf_counter()
        for _ in function(path):
            pass
        seconds[run, column] = time.perf_counter() - start
    return (Clip(path).length / np.median(seconds, axis=0)).round().astype(int).tolist()


def speed(bench: Bench) -> str:
    video, rows = bench.datasets / "video", []
    detectors = dict(list(_DETECTORS.items())[:3])
    clips = video / "bikes.mp4", *_edits(bench, 1), video / "still-camera/fall/clip.mp4"
    for name, path in zip(("`bikes.mp4`", "an edit", "`fall`"), clips, strict=True):
        ours, *peers = _rates(detectors, path, 9)
        rows.append(
            [f"Shots of {name}", _size(path), ours, max(peers), f"{ours / max(peers):.2f}×"]
        )
    for folder in ("still-camera/highway", "still-camera/highwayi", "moving-camera/tennis"):
        camera, name = folder.split("/")
        ours, *peers = _rates(_MASKERS[camera], path := video / folder / "clip.mp4", 3)
        rows.append(
            [f"Masks of `{name}`", _size(path), ours, max(peers), f"{ours / max(peers):.2f}×"]
        )
    return table(["Frames a second", "Size", "Graindex", "The fastest peer", "Ratio"], rows)


def _size(path: Path) -> str:
    return f"{Clip(path).width} × {Clip(path).height}"
