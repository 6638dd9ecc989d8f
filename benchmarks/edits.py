"""Seeded edits of real clips and photographs: cuts, fades, dissolves, flashes and whip pans."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.video import Clip

SIZE = (480, 272)
BIKES = (0, 30, 76, 137, 187, 242)
"""The first frames of the shots of `bikes.mp4`."""
_SHOTS = 12


class Transition(NamedTuple):
    """A kind of change of shot, and the frames at which the new shot may be said to start."""

    kind: str
    first: int
    last: int


def takes(datasets: Path) -> list[np.ndarray]:
    """Each unbroken take of the shared clips, at `SIZE`, as (frames, height, width, 3)."""
    spans = [(path, 0, 199) for path in sorted(datasets.glob("video/*/*/clip.mp4"))]
    bikes = datasets / "video" / "bikes.mp4"
    spans += [(bikes, first, stop - 1) for first, stop in pairwise(BIKES)]
    return [
        np.stack([cv2.resize(one.bgr, SIZE) for one in Clip(path).frames(first, last)])
        for path, first, last in spans
    ]


def write_edit(path: Path, filmed: list[np.ndarray], datasets: Path, seed: int) -> list[Transition]:
    """Join twelve shots, save them as MPEG-4, and give the transitions."""
    random = np.random.default_rng(seed)
    stills = sorted(datasets.glob("rooms/**/*.jpg")), sorted(datasets.glob("dtd/*/*.jpg"))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, SIZE)
    transitions, written, held = [], 0, []
    for number, take in enumerate(random.permutation(len(filmed) + 6)[:_SHOTS]):
        if take < len(filmed):
            start = random.integers(max(len(filmed[take]) - 70, 1))
            shot = list(filmed[take][start : start + 70].astype(np.float32))
        else:
            shot = list(_panned(cv2.imread(str(random.choice(stills[take % 2]))), random))
        if random.random() < 0.5:
            _flash(shot, random)
        if number:
            kind = random.choice(["cut", "fade", "dissolve"], p=[0.5, 0.3, 0.2])
            length = min(int(random.integers(5, 21)), len(shot) // 3, len(held) // 2)
            end = written + len(held)
            held, shot, span = _joined(held, shot, kind, length, random)
            transitions.append(Transition(str(kind), end + span[0], end + span[1]))
        for frame in held:
            writer.write(cv2.convertScaleAbs(frame))
        written, held = written + len(held), shot
    for frame in held:
        writer.write(cv2.convertScaleAbs(frame))
    writer.release()
    return transitions


def _joined(
    old: list[Floats], new: list[Floats], kind: str, length: int, random: np.random.Generator
) -> tuple[list[Floats], list[Floats], tuple[int, int]]:
    """Both shots with the transition applied, and its span in frames from the old one's end."""
    if kind == "cut":
        return old, new, (0, 0)
    shares = [(step + 1) / (length + 1) for step in range(length)]
    ends = list(zip(shares, old[-length:], new, strict=False))
    if kind == "dissolve":
        mixed = [(1 - share) * before + share * after for share, before, after in ends]
        return old[:-length] + mixed, new[length:], (-length, 0)
    blank = np.full_like(old[0], 255 if random.random() < 0.25 else 0)
    pause = [blank] * random.integers(0, 12)
    leaving = [(1 - share) * before + share * blank for share, before, _ in ends]
    coming = [share * after + (1 - share) * blank for share, _, after in ends]
    return old[:-length] + leaving + pause, coming + new[length:], (-length, len(pause) + length)


def _flash(shot: list[Floats], random: np.random.Generator) -> None:
    """Overexpose one to three frames, or only their lower part, as a rolling shutter does."""
    start = random.integers(len(shot) // 3 + 2, 2 * len(shot) // 3 - 3)
    gain, top = random.uniform(1.5, 5), random.choice([0, 0, SIZE[1] // 2])
    for frame in shot[start : start + random.integers(1, 4)]:
        frame[top:] = np.minimum(gain * frame[top:] + 15 * gain, 255)
        gain = 1 + 0.6 * (gain - 1)


def _panned(photograph: np.ndarray, random: np.random.Generator) -> Iterator[Floats]:
    """A shaky view that swings across a photograph by up to a fifth of its width a frame."""
    width, height = SIZE
    scene = cv2.resize(photograph, (3 * width, 3 * height))
    middle, duration = random.uniform(25, 35), random.uniform(2.5, 6)
    places = 10 + (2 * width - 20) / (1 + np.exp((middle - np.arange(61)) / duration))
    tops = height + random.normal(0, 2, 60).cumsum()
    for left, speed, top in zip(
        places.astype(int), np.diff(places), tops.astype(int), strict=False
    ):
        view = scene[top : top + height, left : left + width]
        yield cv2.blur(view, (1 + int(speed / 2), 1)).astype(np.float32)


def errors(found: list[int], transitions: list[Transition]) -> tuple[list[Transition], list[int]]:
    """The transitions that no first frame of a shot lies in, and the first frames left over."""
    missed, false = [], list(found)
    for one in transitions:
        inside = [frame for frame in false if one.first <= frame <= one.last]
        false.remove(inside[0]) if inside else missed.append(one)
    return missed, false
