"""`Video`: a clip's shots, its background and its moving foreground."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise

import cv2
import numpy as np

from graindex.analysis.motion import masks, objects
from graindex.analysis.motion.background import background
from graindex.analysis.motion.camera import is_panning, still_view
from graindex.analysis.motion.subtraction import Subtractor
from graindex.analysis.regions.features import best_available
from graindex.core.arrays import Flags, Pixels
from graindex.core.errors import QueryError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress, Progress, silently
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import shrunk_size
from graindex.indexer.decoding.shots import Shot, find_shots
from graindex.indexer.decoding.video import Clip, Frame

_WORKING_PIXELS = 110_000
_LEAST_SIDE = 48
_SAMPLES = 48
_STRETCH_SECONDS = 45
"""A longer shot is worked on in stretches, so that the background follows the daylight."""


class Video:
    """A video file. Memory does not grow with its length, and frames count from 0.

    Attributes:
        width, height: Of the frames as they are shown, upright.
        rate: Mean frames a second.

    Raises:
        ImageError: If the file is missing, or holds no frame that can be decoded.
    """

    def __init__(self, path: AnyPath) -> None:
        self._clip = clip = Clip(path)
        self.path, self.rate = clip.path, clip.rate
        self.width, self.height = clip.width, clip.height
        self._shots: list[Shot] = []
        width, height = shrunk_size(self.width, self.height, _WORKING_PIXELS)
        self._working_size = max(width, _LEAST_SIDE), max(height, _LEAST_SIDE)

    def shots(self, *, progress: OnProgress | None = None) -> list[Shot]:
        """The takes between its cuts, fades and dissolves. Flashes and fast pans divide nothing."""
        self._shots = self._shots or find_shots(self._clip, progress)
        return list(self._shots)

    @property
    def remark(self) -> str | None:
        """A warning if the file breaks off early, or None. It needs the shots, so may take long."""
        cause = self._clip.shortfall(self.shots()[-1].end)
        return cause and f"{self.path}: {cause}"

    def key_frame(self, shot: Shot) -> Pixels:
        """A shot's sharpest typical frame, as (height, width, 3) RGB."""
        return self._clip.frame_at(shot.key_time)

    def frames(self) -> Iterator[Pixels]:
        """Every frame in turn, as (height, width, 3) RGB."""
        return (_rgb(frame.bgr) for frame in self._clip.frames())

    def background(self, shot: Shot | None = None, *, progress: OnProgress | None = None) -> Pixels:
        """The scene with nothing passing through it, as (height, width, 3) RGB.

        No frame need be empty, and the camera may shake in the hand.

        Args:
            shot: One of `shots()`; by default the longest.

        Raises:
            QueryError: If the camera moves in that shot.
        """
        shots, report = self.shots(progress=progress), progress or silently
        shot = shot or max(shots, key=lambda one: one.last - one.first)
        count = shot.last + 1 - shot.first
        step = math.ceil(count / _SAMPLES)

        def originals(stage: str) -> Iterator[Frame]:
            for frame in self._clip.frames(shot.first, shot.last, step):
                report(Progress(stage, frame.number - shot.first, count))
                yield frame

        samples = [self._small(frame) for frame in originals("sampling")]
        if not (view := still_view(samples)):
            where = f" in shot {shots.index(shot) + 1} of {len(shots)}" if len(shots) > 1 else ""
            raise QueryError(f"{self.path}: the camera moves{where}, so it has no one background")
        return _rgb(background(samples, view, (frame.bgr for frame in originals("blending"))))

    def foreground(
        self, shot: Shot | None = None, *, progress: OnProgress | None = None
    ) -> Iterator[Flags]:
        """Yield a (height, width) mask of what moves, for every frame in turn.

        Each shot is judged on its own. Under a still camera the background is subtracted, leaving
        out shadows and swaying leaves. Under a moving one, objects are found by optical flow.

        Args:
            shot: One of `shots()`; by default all.
        """
        shots, report = [shot] if shot else self.shots(progress=progress), progress or silently
        first, last, done = shots[0].first, shots[-1].last, 0
        # One reader runs a stretch ahead of the other, to sample it.
        ahead, behind = self._clip.frames(first, last), self._clip.frames(first, last)
        longest = _STRETCH_SECONDS * self.rate
        for count in (n for one in shots for n in _parts(one.last + 1 - one.first, longest)):
            step, samples = math.ceil(count / _SAMPLES), []
            for index, frame in enumerate(islice(ahead, count)):
                if index % step == 0:
                    samples.append(self._small(frame))
                    report(Progress("masking", done, last + 1 - first))
            frames = map(self._small, islice(behind, count))
            for cells in _cell_masks(samples, frames, count, self.rate, report):
                done += 1
                report(Progress("masking", done, last + 1 - first))
                yield masks.enlarged(cells, self.width, self.height)

    def _small(self, frame: Frame) -> Pixels:
        small = cv2.resize(frame.bgr, self._working_size, interpolation=cv2.INTER_AREA)
        return np.asarray(small, np.uint8)


def _cell_masks(
    samples: list[Pixels], frames: Iterator[Pixels], count: int, rate: float, progress: OnProgress
) -> Iterator[Flags]:
    """The foreground of a stretch of `count` frames, by the method that suits its camera."""
    if (view := still_view(samples)) and not is_panning(view, samples, count / rate):
        yield from each_in_threads(Subtractor(samples, view).mask, frames)
        return
    features = best_available(progress)
    for length in _parts(count, objects.FRAMES_AT_ONCE):
        yield from objects.object_masks(list(islice(frames, length)), features)


def _parts(count: int, most: float) -> list[int]:
    """The fewest nearly equal lengths, each at most about `most`, that add up to `count`."""
    parts = min(math.ceil(count / most), count)
    return [stop - start for start, stop in pairwise(count * n // parts for n in range(parts + 1))]


def _rgb(bgr: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
