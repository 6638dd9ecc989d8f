"""Divides a clip into shots in one pass, and chooses a key frame for each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, compress, islice, pairwise, starmap
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Pixels
from graindex.core.progress import OnProgress, Progress, silently
from graindex.core.threads import one_blas_thread
from graindex.indexer.decoding.transitions import (
    BLANK,
    REACH,
    THUMBNAIL,
    Change,
    changes,
    first_frames,
)
from graindex.indexer.decoding.video import Clip

_BLOCK = 512
_SUMMARY = np.dtype([("time", "f8"), ("contrast", "f4"), ("sharpness", "f4"), ("layout", "u1", 36)])
"""All that is kept of a frame once its block has been searched."""
_TYPICAL = 0.5
"""The share of a shot's frames, nearest to its median layout, that may be its key frame."""


class Shot(NamedTuple):
    """One unbroken take. A fade or dissolve is split at its middle, so shots leave no frame out.

    Attributes:
        first, last: The numbers of its first and last frames, from 0.
        key: The number of its sharpest typical frame.
        start, end, key_time: When it starts, ends and shows its key frame, in seconds.
    """

    first: int
    last: int
    key: int
    start: float
    end: float
    key_time: float


class _Scan:
    """Reads one section of a clip block by block, and searches it for changes as it goes.

    A frame is judged once, with `REACH` frames on both sides. So the first frames of a later
    section are left to the section before, which gets their thumbnails from `head`.
    """

    def __init__(self, frames: Iterator[tuple[float, Pixels]], rate: float, is_first: bool) -> None:
        self.count = 0
        self.summaries: list[NDArray[np.void]] = []
        self.changes: list[Change] = []
        self.head = self._recent = np.empty((0, *THUMBNAIL[::-1], 3), np.uint8)
        self._measured, self._rate = starmap(_measured, frames), rate
        self._judged = 0 if is_first else REACH

    def advance(self) -> bool:
        """Read another block, and say whether there may be more."""
        if block := list(islice(self._measured, _BLOCK)):
            summaries, thumbnails = zip(*block, strict=True)
            self.summaries.append(np.array(list(summaries), _SUMMARY))
            self.head = np.stack([*self.head, *thumbnails[: 2 * REACH - len(self.head)]])
            self._recent = np.concatenate([self._recent[-2 * REACH :], thumbnails])
            self.count += len(block)
        if len(block) == _BLOCK:
            self._judge(self._recent, self.count - REACH)
        return len(block) == _BLOCK

    def finish(self, heads: list[Pixels]) -> None:
        """Judge the last frames and the first of the next section, given the later `heads`."""
        self._judged = min(self._judged, self.count)
        thumbnails = np.concatenate([self._recent, *heads])[: len(self._recent) + 2 * REACH]
        self._judge(thumbnails, self.count + (min(len(heads[0]), REACH) if heads else 0))

    def _judge(self, thumbnails: Pixels, stop: int) -> None:
        """Find the changes before the frame `stop`, in thumbnails that start with `_recent`."""
        offset = self.count - len(self._recent)
        frames = range(self._judged - offset, stop - offset)
        self.changes += [one.shifted(offset) for one in changes(thumbnails, frames, self._rate)]
        self._judged = max(self._judged, stop)


def find_shots(clip: Clip, progress: OnProgress | None = None) -> list[Shot]:
    """Find a clip's cuts, fades and dissolves in one pass, and give the shots between them."""
    scans = _scanned(clip, progress or silently)
    offsets = accumulate((scan.count for scan in scans), initial=0)
    found = [
        one.shifted(at) for scan, at in zip(scans, offsets, strict=False) for one in scan.changes
    ]
    frames = np.concatenate([block for scan in scans for block in scan.summaries])
    starts = first_frames(found, frames["contrast"], frames["layout"].mean(axis=1), clip.rate)
    times = np.append(frames["time"], frames["time"][-1] + 1 / clip.rate)
    shots = []
    for first, stop in pairwise([0, *starts, len(frames)]):
        key = first + _key_frame(frames[first:stop])
        shots.append(Shot(first, stop - 1, key, *times[[first, stop, key]].tolist()))
    return shots


def _scanned(clip: Clip, progress: OnProgress) -> list[_Scan]:
    """Scan a clip's sections side by side."""
    scans = [_Scan(one, clip.rate, not at) for at, one in enumerate(clip.sections())]
    with ThreadPoolExecutor(len(scans)) as pool, one_blas_thread():
        unfinished = scans
        while unfinished:
            unfinished = list(compress(unfinished, list(pool.map(_Scan.advance, unfinished))))
            read = sum(scan.count for scan in scans)
            progress(Progress("finding shots", read, max(read, clip.length * bool(unfinished))))
        scans = [scan for scan in scans if scan.count]
        heads = [[later.head for later in scans[at + 1 :]] for at in range(len(scans))]
        list(pool.map(_Scan.finish, scans, heads))
    return scans


def _measured(time: float, pixels: Pixels) -> tuple[tuple[float, float, float, Pixels], Pixels]:
    """A frame's `_SUMMARY` and thumbnail. It reads as few pixels of a large frame as of a small."""
    width, height = THUMBNAIL
    lattice = cv2.resize(pixels, (2 * width, 2 * height))
    thumbnail = np.asarray(cv2.resize(lattice, (width, height)), np.uint8)
    # The middle leaves out black bars, which stay black through a fade to white.
    middle = thumbnail[height // 6 : -height // 6, width // 8 : -width // 8]
    contrast = float(cv2.meanStdDev(middle)[1].max())
    layout = np.asarray(cv2.resize(middle, (4, 3), interpolation=cv2.INTER_AREA), np.uint8)
    return (time, contrast, _sharpness(pixels), layout.ravel()), thumbnail


def _sharpness(pixels: Pixels) -> float:
    """The product of the gradients' norms down and across, so that blur either way lowers it."""
    views = pixels[:-2, :-2], pixels[2:, :-2], pixels[:-2, 2:]
    here, below, beside = (
        cv2.resize(view, THUMBNAIL, interpolation=cv2.INTER_NEAREST) for view in views
    )
    return cv2.norm(here, below) * cv2.norm(here, beside)


def _key_frame(frames: NDArray[np.void]) -> int:
    """The index of the sharpest frame among those nearest to the median layout, blanks aside."""
    shown = np.flatnonzero(frames["contrast"] >= BLANK * frames["contrast"].max())
    layouts = frames["layout"][shown].astype(np.float32)
    distances = np.abs(layouts - np.median(layouts, axis=0)).mean(axis=1)
    # Within two grey levels all are typical, or a still camera's blurred frames might be preferred.
    typical = shown[distances <= np.quantile(distances, _TYPICAL) + 2]
    return int(typical[frames["sharpness"][typical].argmax()])
