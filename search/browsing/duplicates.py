"""Finds copies of one picture across resolution, format, quarter turns and flips.

Images whose stored `layout` vectors are near are candidates, and their thumbnails are compared to
confirm them. So no original is read, and only a few pairs per image are compared.
"""

import io
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cv2
import faiss
import numpy as np
from PIL import Image

from graindex.core.arrays import Flags, Floats, Integers, batches
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.measures.layout import COLOUR, SHADING
from graindex.search.browsing.stored_vectors import Rows

_SUSPECTS = 16
_BATCH = 500
_EXHAUSTIVE_LIMIT = 5000
_COMPARED_SIDE = 64

# Tolerances, in 8-bit levels. Each is a floor for rounding plus a share of what there is to see.
_SHADING = 0.1, 0.15
_COLOUR, _MOST_RECOLOURING = (0.5, 4.0), 1.6
_DETAIL = 0.3, 0.75  # Unrelated detail differs by 1.4 times its strength.
_TONE = 0.9, 0.015
_PATCH = 9.0, 0.2


def duplicate_groups(catalogue: Catalogue, layouts: Rows) -> list[list[int]]:
    """The ids of different images that show one picture, in groups of two or more."""
    ids, is_same = layouts.image_ids.tolist(), _judge(catalogue)
    groups: dict[int, list[int]] = {}
    for first, second in _suspects(layouts.vectors).tolist():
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
    return list(filter(partial(_judge(catalogue), image_id), suspects.tolist()))


def _suspects(layouts: Floats) -> Integers:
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


def _judge(catalogue: Catalogue) -> Callable[[int, int], bool]:
    """A function that tells, from the thumbnails, whether two image ids show one picture."""

    @lru_cache(maxsize=256)
    def pixels(image_id: int) -> Floats | None:
        stored = catalogue.thumbnails([image_id]).get(image_id)
        return np.array(Image.open(io.BytesIO(stored)).convert("RGB"), "f4") if stored else None

    def is_same(first: int, second: int) -> bool:
        ours, theirs = pixels(first), pixels(second)
        return ours is not None and theirs is not None and _show_one_picture(ours, theirs)

    return is_same


def _show_one_picture(first: Floats, second: Floats) -> bool:
    """Whether two thumbnails agree at one small size, under some flip or quarter turn."""
    longest = min(max(first.shape[:2]), max(second.shape[:2]))
    sides = _proportions(first)
    height, width = np.ceil(sides * min(_COMPARED_SIDE, max(1, longest // 2))).astype(int).tolist()
    small = resize(first, width, height)
    ours, contrast = _layers(small), cv2.meanStdDev(small)[1].max()
    for turned in (second, second.swapaxes(0, 1)):
        if np.abs(_proportions(turned) - sides).max() * longest <= 1.5:
            theirs = _layers(resize(turned, width, height))
            if any(_agree(ours, np.flip(theirs, axes), contrast) for axes in ((), 1, 2, (1, 2))):
                return True
    return False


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


def _within(differences: Floats, tolerance: tuple[float, float], strengths: Floats) -> Flags:
    floor, share = tolerance
    return np.asarray(differences <= floor + share * strengths)
