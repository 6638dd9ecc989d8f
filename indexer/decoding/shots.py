"""Divides a clip into shots, and chooses the frame that stands for each."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.core.progress import OnProgress, Progress
from graindex.indexer.decoding import transitions
from graindex.indexer.decoding.video import Clip, Frame, Pixels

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


def find_shots(clip: Clip, progress: OnProgress | None = None) -> list[Shot]:
    """Find a clip's cuts, fades and dissolves in one pass, and give the shots between them."""
    blocks, changes = [], []
    thumbnails = np.empty((0, *transitions.THUMBNAIL[::-1], 3), np.uint8)
    read = searched = 0
    for summaries, new, is_last in _blocks(clip):
        blocks.append(summaries)
        # A frame is judged once, when there are `REACH` frames on both sides of it.
        thumbnails = np.concatenate([thumbnails[-2 * transitions.REACH :], new])
        read += len(new)
        offset, stop = read - len(thumbnails), read if is_last else read - transitions.REACH
        found = transitions.changes(thumbnails, range(searched - offset, stop - offset), clip.rate)
        changes += [change.shifted(offset) for change in found]
        searched = stop
        if progress:
            progress(Progress("finding shots", read, read if is_last else max(read, clip.length)))
    frames = np.concatenate(blocks)
    starts = transitions.first_frames(
        changes, frames["contrast"], frames["layout"].mean(axis=1), clip.rate
    )
    times = np.append(frames["time"], frames["time"][-1] + 1 / clip.rate)
    shots = []
    for first, stop in pairwise([0, *starts, len(frames)]):
        key = first + _key_frame(frames[first:stop])
        shots.append(Shot(first, stop - 1, key, *times[[first, stop, key]].tolist()))
    return shots


def _blocks(clip: Clip) -> Iterator[tuple[NDArray[np.void], Pixels, bool]]:
    """The summaries and thumbnails of each block of frames, and whether it is the last."""
    measured = map(_measured, clip.frames())
    block = list(islice(measured, _BLOCK))
    while block:
        following = list(islice(measured, _BLOCK))
        summaries, thumbnails = zip(*block, strict=True)
        yield np.array(list(summaries), _SUMMARY), np.stack(thumbnails), not following
        block = following


def _measured(frame: Frame) -> tuple[tuple[float, float, float, Pixels], Pixels]:
    """A frame's summary and thumbnail, from a sparse lattice of its pixels, whatever its size."""
    width, height = transitions.THUMBNAIL
    lattice = cv2.resize(frame.bgr, (2 * width, 2 * height))
    thumbnail = np.asarray(cv2.resize(lattice, (width, height)), np.uint8)
    # The middle leaves out black bars, which stay black through a fade to white.
    middle = thumbnail[height // 6 : -height // 6, width // 8 : -width // 8]
    contrast = float(cv2.meanStdDev(middle)[1].max())
    layout = np.asarray(cv2.resize(middle, (4, 3), interpolation=cv2.INTER_AREA), np.uint8)
    return (frame.time, contrast, _sharpness(frame.bgr), layout.ravel()), thumbnail


def _sharpness(pixels: Pixels) -> float:
    """The product of the steps to the next pixels down and across, so that any blur lowers it."""
    views = pixels[:-2, :-2], pixels[2:, :-2], pixels[:-2, 2:]
    here, below, beside = (
        cv2.resize(view, transitions.THUMBNAIL, interpolation=cv2.INTER_NEAREST) for view in views
    )
    return cv2.norm(here, below) * cv2.norm(here, beside)


def _key_frame(frames: NDArray[np.void]) -> int:
    """The index of the sharpest frame among those nearest to the median layout, blanks aside."""
    shown = np.flatnonzero(frames["contrast"] >= transitions.BLANK * frames["contrast"].max())
    layouts = frames["layout"][shown].astype(np.float32)
    distances = np.abs(layouts - np.median(layouts, axis=0)).mean(axis=1)
    # Within two grey levels all are typical, or a still camera's blurred frames might be preferred.
    typical = shown[distances <= np.quantile(distances, _TYPICAL) + 2]
    return int(typical[frames["sharpness"][typical].argmax()])
