"""Decodes a clip frame by frame, upright and with each frame's own time, by OpenCV's FFmpeg."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, islice, pairwise
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from graindex.core.arrays import Pixels
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf"}
    | {".webm", ".wmv"}
)
_SIDES = (16, 12288)

# FFmpeg would also open playlists and stream descriptions, which name other files and hosts.
_CONTAINERS = re.compile(
    rb"(?P<seekable>.{4}(ftyp|moov|mdat|wide|free|skip)|\x1aE\xdf\xa3)"  # MP4, QuickTime, Matroska
    rb"|RIFF|0&\xb2u|\x06\x0e\+4"  # AVI, Windows Media, MXF
    rb"|\0\0\x01\xba|(.{4})?G.{187}(.{4})?G",  # MPEG program and transport streams
    re.DOTALL,
)
_MOST_BAD_PACKETS = 500
"""OpenCV fails alike at a damaged packet and at the end, so the end is this many in a row."""
_TIME_TOLERANCE = 1e-4
_MOST_SECTIONS = 4
_LEAST_SECTION = 100  # Frames.
_SEEK_FRAMES = 64
"""About how many frames a seek decodes and discards. The first section is that much longer."""
_WHOLE = 0.95
"""The share of the declared duration that frames must cover. The sound may be a little longer."""

_SILENCING = threading.Lock()

# FFmpeg would print a line for every damaged block.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Frame(NamedTuple):
    """One picture of a clip.

    Attributes:
        number: Counts the frames that can be decoded, from 0.
        time: When it is shown, in seconds.
        bgr: (height, width, 3), upright, in OpenCV's order of channels.
    """

    number: int
    time: float
    bgr: Pixels


class Clip:
    """A video file. It holds nothing open, and each reading decodes it afresh.

    Damaged stretches are passed over, as a player does.

    Attributes:
        width, height: Of the frames as they are shown: upright, and with square pixels.
        rate: Mean frames a second.
        length: The number of frames that the file declares, which may be a little off.

    Raises:
        ImageError: If the file is missing, or holds no frame that can be decoded.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path = Path(path)
        with self._opened(threads=1) as capture:
            width = capture.get(cv2.CAP_PROP_FRAME_WIDTH)
            height = capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            if not _SIDES[0] <= min(width, height) <= max(width, height) <= _SIDES[1]:
                raise ImageError(
                    f"{self.path}: its frames are {width:,.0f} × {height:,.0f} pixels; "
                    f"each side must have from {_SIDES[0]} to {_SIDES[1]:,}"
                )
            aspect = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
            stretch = float(np.clip(aspect[0] / aspect[1], 0.25, 4)) if min(aspect) > 0 else 1
            is_turned = capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
            self.width = round(width if is_turned else width * stretch)
            self.height = round(height * stretch if is_turned else height)
            rate = capture.get(cv2.CAP_PROP_FPS)
            self.rate = rate if 0 < rate < 1000 else 25.0
            self.length = max(round(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
            if next(self._times(capture), None) is None:
                raise ImageError(f"{self.path}: none of its frames can be decoded")

    def frames(self, first: int = 0, last: float = math.inf, step: int = 1) -> Iterator[Frame]:
        """Every `step`th frame from number `first` to number `last`."""
        with self._opened() as capture:
            for number, time in enumerate(self._times(capture)):
                if number >= first and (number - first) % step == 0:
                    yield Frame(number, time, self._grabbed(capture))
                if number >= last:
                    break

    def sections(self) -> list[Iterator[tuple[float, Pixels]]]:
        """All frames, as `frames_from` gives them, in consecutive runs to be read side by side.

        Separate decoders keep the cores busier than one decoder's own threads do. Only files whose
        times can be trusted are divided: those of a transport stream may start again at any point.
        Each run needs an intra frame to start from, or it would decode all that lies before it.
        """
        cores = os.cpu_count() or 1
        parts = min(cores, _MOST_SECTIONS, self.length // _LEAST_SECTION)
        parts = self._count_intra_frames(parts) if parts > 1 and self._is_seekable else 1
        sought = self.length - _SEEK_FRAMES
        starts = [(_SEEK_FRAMES + sought * at / parts) / self.rate for at in range(1, parts)]
        spans = pairwise([-math.inf, *starts, math.inf])
        return [self.frames_from(*span, threads=cores // (len(starts) + 1)) for span in spans]

    def frames_from(
        self, seconds: float, end: float = math.inf, *, threads: int = 0
    ) -> Iterator[tuple[float, Pixels]]:
        """The time and BGR pixels of each frame from one time up to another, found by seeking.

        Args:
            threads: Of the decoder; by default one for each core.
        """
        # OpenCV seeks as if the frame rate were constant, so it can land late. Each try starts
        # further back, and the last one at the beginning.
        for attempt in count():
            start = seconds - (2**attempt - 1) / 2
            with self._opened(threads) as capture:
                if start > 0:
                    capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * start)
                times = self._times(capture)
                landed = list(islice(times, 1))
                if start <= 0 or (landed and landed[0] <= seconds + _TIME_TOLERANCE):
                    for time in chain(landed, times):
                        if time >= end - _TIME_TOLERANCE:
                            break
                        if time >= seconds - _TIME_TOLERANCE:
                            yield time, self._grabbed(capture)
                    return

    def frame_at(self, seconds: float) -> Pixels:
        """The first frame at or after a time, as (height, width, 3) RGB."""
        for _, bgr in self.frames_from(seconds):
            return np.ascontiguousarray(bgr[..., ::-1])
        raise ImageError(f"{self.path}: it has no frame at {seconds:.2f} s")

    def shortfall(self, end: float) -> str | None:
        """A warning if the frames, which were read up to this time, end well before they should."""
        declared = self.length / self.rate
        if end < min(_WHOLE * declared, declared - 1):
            return f"its pictures end after {end:.1f} of {declared:.1f} s; it may be damaged"
        return None

    def _count_intra_frames(self, most: int) -> int:
        """How many frames a decoder can start at, up to `most`. Nothing is decoded for this."""
        with self._opened(threads=1) as capture:
            capture.set(cv2.CAP_PROP_FORMAT, -1)  # Read packets.
            flags = (capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME) for _ in iter(capture.grab, False))
            return len(list(islice(filter(None, flags), most)))

    @contextmanager
    def _opened(self, threads: int = 0) -> Iterator[cv2.VideoCapture]:
        """A decoder at the first frame, with this many threads; 0 for one on each core."""
        try:
            # OpenCV crashes on a path that is not valid Unicode, so it is given the open file.
            file = self.path.open("rb")
        except OSError as error:
            raise ImageError(f"{self.path}: {str(error.strerror).lower()}") from error
        with file:
            if not (container := _CONTAINERS.match(file.peek(200))):
                raise ImageError(f"{self.path}: it is not a video of a supported kind")
            self._is_seekable = bool(container["seekable"])
            options = [cv2.CAP_PROP_N_THREADS, threads] if threads else []
            with _SILENCING:  # OpenCV's own warning for a bad file names no cause.
                level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
                capture = cv2.VideoCapture(cast("cv2.IStreamReader", file), cv2.CAP_FFMPEG, options)
                cv2.utils.logging.setLogLevel(level)
            try:
                if not capture.isOpened():
                    raise ImageError(f"{self.path}: the video is damaged, or has no picture")
                yield capture
            finally:
                capture.release()

    def _times(self, capture: cv2.VideoCapture) -> Iterator[float]:
        """Decode one frame after another, and yield the time of each."""
        time = -math.inf
        while any(capture.grab() for _ in range(_MOST_BAD_PACKETS)):
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            time = stamp if stamp > time else time + 1 / self.rate  # Some frames have no stamp.
            yield time

    def _grabbed(self, capture: cv2.VideoCapture) -> Pixels:
        """The frame that was decoded last, as BGR with square pixels."""
        is_converted, pixels = capture.retrieve()
        if not is_converted:
            raise ImageError(f"{self.path}: its kind of pixels is not supported")
        if pixels.shape[:2] != (self.height, self.width):
            pixels = cv2.resize(pixels, (self.width, self.height), interpolation=cv2.INTER_CUBIC)
        return np.asarray(pixels, np.uint8)
