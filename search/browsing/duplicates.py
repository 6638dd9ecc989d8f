"""Finds copies of one picture across resolution, format, quarter turns and flips.

Images whose stored `layout` vectors are near are candidates, and their thumbnails are compared to
confirm them, so only a few pairs per image are compared. The originals are read only if the
thumbnails have little texture in common, since their compression may have erased a fine grain.
"""

import io
import math
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import cv2
import faiss
import numpy as np
from PIL import Image

from graindex.core.arrays import Flags, Floats, Integers, batches
from graindex.core.errors import ImageError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.measures.layout import COLOUR, SHADING
from graindex.search.browsing.stored_vectors import Rows

_SUSPECTS = 16
_BATCH = 500
_EXHAUSTIVE_LIMIT = 5000
_COMPARED_SIDE = 64

_WINDOW = 13
_LEAST_AREA = 0.01
"""Grain is compared in windows of this many pixels a side. A smaller share of them is ignored."""

_SHARED_GRAIN, _SHARED_COVER = 0.8, 0.85
"""Shared texture differs by less than this share of its contrast, over this share of a window."""

_CONCLUSIVE_AREA = 0.5
"""Thumbnails that share less texture may have only a banner or a ground in common."""

_PLAIN, _ROUNDING, _SAME_SHADING = 8.0, 0.2, 0.02
"""In 8-bit levels: the deviation below which an image is plain, the rounding noise of a pixel, and
the distance within which two layouts are equal."""

# Tolerances, in 8-bit levels. Each is a floor for rounding plus a share of what there is to see.
_SHADING = 0.1, 0.15
_COLOUR, _MOST_RECOLOURING = (0.5, 4.0), 1.6
_DETAIL = 0.3, 0.75  # Unrelated detail differs by 1.4 times its strength.
_TONE = 0.9, 0.015
_PATCH = 9.0, 0.2


class _Grain(NamedTuple):
    """How grain is compared: at most `side` pixels long, within a tolerance like those above."""

    side: int
    tolerance: tuple[float, float]


_OF_THUMBNAILS, _OF_ORIGINALS = _Grain(104, (1.0, 0.9)), _Grain(208, (0.7, 0.8))


def duplicate_groups(catalogue: Catalogue, layouts: Rows) -> list[list[int]]:
    """The ids of different images that show one picture, in groups of two or more."""
    ids, is_same = layouts.image_ids.tolist(), _Verifier(catalogue, layouts)
    groups: dict[int, list[int]] = {}
    for first, second in _candidate_pairs(layouts.vectors).tolist():
        ours, theirs = (groups.get(ids[row], [ids[row]]) for row in (first, second))
        if ours is not theirs and is_same(ids[first], ids[second]):
            larger, smaller = sorted([ours, theirs], key=len, reverse=True)
            larger += smaller
            groups |= dict.fromkeys([larger[0], *smaller], larger)
    return [group for id_, group in groups.items() if id_ == group[0]]


def duplicates_of(catalogue: Catalogue, layouts: Rows, image_id: int) -> list[int]:
    """The ids of the other images that show this one's picture."""
    is_own = layouts.image_ids == image_id
    if not is_own.any():
        return []
    suspects = layouts.image_ids[_are_alike(layouts.vectors[is_own][0], layouts.vectors) & ~is_own]
    return list(filter(partial(_Verifier(catalogue, layouts), image_id), suspects.tolist()))


def _candidate_pairs(layouts: Floats) -> Integers:
    """(pairs, 2): the rows whose layouts are alike, each pair once."""
    neighbours, pairs = _neighbours(layouts), [np.empty((0, 2), np.int64)]
    for batch in batches(len(layouts), _BATCH):
        others = neighbours[batch]
        rows, places = np.nonzero(_are_alike(layouts[batch, None], layouts[others]) & (others >= 0))
        pairs.append(np.column_stack([batch.start + rows, others[rows, places]]))
    distinct = np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)
    return np.asarray(distinct[distinct[:, 0] != distinct[:, 1]])


def _neighbours(layouts: Floats) -> Integers:
    """The rows nearest to each row; -1 where there are too few."""
    count, length = layouts.shape
    points = np.array(layouts, np.float32)
    points[:, COLOUR] /= 8  # Encoders shift colour more than shading.
    index: Any = faiss.IndexFlatL2(length)
    if count > _EXHAUSTIVE_LIMIT:
        index = faiss.index_factory(length, f"IVF{math.isqrt(count)},Flat")
        index.cp.max_points_per_centroid, index.nprobe = 64, 4
        index.train(points)
    index.add(points)
    return np.asarray(index.search(points, _SUSPECTS + 1)[1])


def _are_alike(layout: Floats, others: Floats) -> Flags:
    """Whether layouts agree in shading and mean colour. Flat pictures must match colour closely."""
    shading = np.minimum(_shading(layout), _shading(others))
    shifts = others - layout
    recoloured = np.abs(shifts[..., COLOUR]).max(axis=-1)
    return np.asarray(
        _within(_shading(shifts), _SHADING, shading)
        & _within(recoloured, _COLOUR, shading)
        & (recoloured <= _MOST_RECOLOURING)
    )


def _shading(layouts: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", layouts[..., SHADING], layouts[..., SHADING])))


class _Verifier:
    """Confirms that two images show one picture, by their thumbnails or else their files."""

    def __init__(self, catalogue: Catalogue, layouts: Rows) -> None:
        self._catalogue, self._layouts = catalogue, layouts
        self._thumbnail = lru_cache(maxsize=256)(self._read_thumbnail)
        self._original = lru_cache(maxsize=32)(self._read_original)

    def __call__(self, first: int, second: int) -> bool:
        ours, theirs = self._thumbnail(first), self._thumbnail(second)
        if ours is None or theirs is None or not (greys := _aligned(ours, theirs, _OF_THUMBNAILS)):
            return False
        if (shared := _shared_texture(*greys)) > _CONCLUSIVE_AREA:
            return True
        ours, theirs = self._original(first), self._original(second)
        if ours is not None and theirs is not None:
            return _aligned(ours, theirs, _OF_ORIGINALS) is not None
        # The layouts of plain images have been held to a close tolerance already.
        if shared > _LEAST_AREA or greys[0].std() < _PLAIN:
            return True
        one, other = self._layouts.vectors[np.isin(self._layouts.image_ids, [first, second])]
        return bool(_shading(one - other) < _SAME_SHADING)

    def _read_thumbnail(self, image_id: int) -> Floats | None:
        stored = self._catalogue.thumbnails([image_id]).get(image_id)
        return np.array(Image.open(io.BytesIO(stored)).convert("RGB"), "f4") if stored else None

    def _read_original(self, image_id: int) -> Floats | None:
        """(height, width, 3) at working size in 8-bit levels, if any of its files can be read."""
        for entry in self._catalogue.entries(image_ids=[image_id]):
            with suppress(ImageError):
                return entry.load().rgb * np.float32(255)
        return None


def _aligned(first: Floats, second: Floats, grain: _Grain) -> tuple[Floats, Floats] | None:
    """Two images in grey, flipped and turned so that they agree as a whole and in their grain.

    They are at most `grain.side` pixels long. The result is None if no orientation agrees.
    """
    longest = min(max(first.shape[:2]), max(second.shape[:2]))
    sides = _proportions(first)

    def shrunk(pixels: Floats, side: int) -> Floats:
        height, width = np.ceil(sides * min(side, max(1, longest // 2))).astype(int).tolist()
        return resize(pixels, width, height)

    small = shrunk(first, _COMPARED_SIDE)
    ours, contrast = _layers(small), cv2.meanStdDev(small)[1].max()
    for turned in (second, second.swapaxes(0, 1)):
        if np.abs(_proportions(turned) - sides).max() * longest <= 1.5:
            theirs = _layers(shrunk(turned, _COMPARED_SIDE))
            for axes in ((), (-2,), (-1,), (-2, -1)):
                if _agree(ours, np.flip(theirs, axes), contrast):
                    grey, other = (shrunk(one, grain.side).mean(axis=2) for one in (first, turned))
                    if _agree_in_grain(grey, other := np.flip(other, axes), grain):
                        return grey, other
    return None


def _proportions(pixels: Floats) -> Floats:
    return np.asarray(np.divide(pixels.shape[:2], max(pixels.shape[:2])))


def _layers(pixels: Floats) -> Floats:
    """(5, height, width): broad tones, fine detail, and then the broad red, green and blue."""
    blurred = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 2), np.float32)
    colours, sharp = (np.moveaxis(one, 2, 0).copy() for one in (blurred, pixels))
    return np.stack([colours.mean(axis=0), (sharp - colours).mean(axis=0), *colours])


def _agree(ours: Floats, theirs: Floats, contrast: Floats) -> bool:
    """Whether broad tones and fine detail match overall, and the colours in every patch."""
    return bool(
        _within((ours[0] - theirs[0]).std(), _TONE, contrast)
        and _within((ours[1] - theirs[1]).std(), _DETAIL, max(ours[1].std(), theirs[1].std()))
        and _within(np.abs(ours[2:] - theirs[2:]).max(), _PATCH, contrast)
    )


def _agree_in_grain(ours: Floats, theirs: Floats, grain: _Grain) -> bool:
    """Whether two grey images match in nearly every window, by that window's own contrast.

    With one tolerance for the whole, a shared border or banner would hide a different texture.
    """
    differences, strengths = _compared_locally(ours, theirs, _WINDOW)
    return bool(np.mean(~_within(differences, grain.tolerance, strengths)) <= _LEAST_AREA)


def _shared_texture(ours: Floats, theirs: Floats) -> float:
    """The share of two grey images' area that has correlated grain, and not just a common edge.

    Pure white and black hide no grain, and do not count towards the area.
    """
    differences, strengths = _compared_locally(ours, theirs, 5)
    correlated = differences + _ROUNDING < _SHARED_GRAIN * strengths
    cover = cv2.blur(correlated.astype(np.float32), (_WINDOW, _WINDOW))
    area = int(np.count_nonzero((ours > 2) & (ours < 253)))
    return float(np.count_nonzero(cover > _SHARED_COVER) / max(area, 1))


def _compared_locally(ours: Floats, theirs: Floats, side: int) -> tuple[Floats, Floats]:
    """In each window, the deviation of two images' difference, and the larger of their own."""
    strengths = np.maximum(_local_deviation(ours, side), _local_deviation(theirs, side))
    return _local_deviation(ours - theirs, side), strengths


def _local_deviation(grey: Floats, side: int) -> Floats:
    """The standard deviation in a square window around each pixel."""
    values = grey.astype(np.float64)
    mean, mean_square = (cv2.blur(one, (side, side)) for one in (values, values**2))
    return np.asarray(np.sqrt(np.maximum(mean_square - np.square(mean), 0)))


def _within(differences: Floats, tolerance: tuple[float, float], strengths: Floats) -> Flags:
    floor, share = tolerance
    return np.asarray(differences <= floor + share * strengths)
