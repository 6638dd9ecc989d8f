"""Texture transfer (Efros and Freeman, 2001): quilting under a correspondence map.

The map is luminance. The picture's histogram is first matched to the texture's, so that a dark
texture can draw a light picture.
"""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.progress import OnProgress
from graindex.synthesis.collage import EMPTY, Collage
from graindex.synthesis.matching import Matcher
from graindex.synthesis.quilting import BlockGrid, Patchwork
from graindex.synthesis.scale import MIN_BLOCK, choose_block

PASSES = 3
_SHRINK = 2 / 3
_BLOCKS_ACROSS = 8
_BLUR = 1 / 24
"""The sigma by which the texture's luminance is blurred, in blocks of the first pass."""
_REACH = 0.05
"""`Collage.reach`, in blocks. It is short, because the picture's own edges are joins."""
_MEMORY = 0.1
"""The weight of the previous pass's pixels under a block, against 1 for its overlaps."""


def repaint(
    picture: Floats,
    guide: Floats,
    luminance: Floats,
    strength: float,
    block: int | None,
    seed: int,
    progress: OnProgress,
) -> Collage:
    """Quilt a picture in `PASSES` passes, each with smaller blocks that also match the last.

    Args:
        picture: (height, width) luminance, which gives the size of the result.
        guide: (channels, height, width) of the texture, whose `luminance` is (height, width).
        strength: from 0, where only the joins count, to 1, where only the picture does.
        block: of the first pass.
    """
    side = choose_block(guide[0], block)
    if block is None:
        side = min(side, max(3 * MIN_BLOCK, round(np.sqrt(picture.size) / _BLOCKS_ACROSS)))
    tones, target = _correspondence(picture, luminance, blur=side * _BLUR)
    features = np.concatenate([guide, tones[None]])
    sources = np.full(picture.shape, EMPTY, np.int32)
    for number in range(1, PASSES + 1):
        grid = BlockGrid.covering(picture.shape, side)
        quilter = _TransferPass(guide, sources, side, grid, seed, Matcher(features, side))
        quilter.target, quilter.strength = target, strength
        quilter.lay_all(grid.cells(), progress, f"pass {number} of {PASSES}")
        side = max(MIN_BLOCK, round(side * _SHRINK))
    return Collage(sources, guide.shape[1:], _REACH * side)


class _TransferPass(Patchwork):
    """One pass, whose blocks also match the (height, width) `target` tones, by `strength`."""

    target: Floats
    strength: float

    def template_for(
        self, top: int, left: int, old: Floats, painted: Flags, overlaps: list[int]
    ) -> tuple[Floats, Floats]:
        """Match the overlaps, faintly the last pass, and in one more channel the target's tones."""
        template, weights = np.zeros((2, len(old) + 1, *painted.shape), np.float32)
        shares = np.full(painted.shape, _MEMORY * (1 - self.strength), np.float32)
        shares[:, : overlaps[0]] = shares[: overlaps[1]] = 1 - self.strength
        template[:-1], weights[:-1] = old, shares * painted
        part = self.target[top : top + self.block, left : left + self.block]
        inside = np.s_[-1, : len(part), : part.shape[1]]
        template[inside], weights[inside] = part, self.strength
        return template, weights


def _correspondence(picture: Floats, luminance: Floats, *, blur: float) -> tuple[Floats, Floats]:
    """The texture's blurred luminance at unit variance, and the picture histogram-matched to it."""
    tones = cv2.GaussianBlur(luminance, (0, 0), blur)
    tones = (tones - tones.mean()) / max(tones.std(), 1e-6)
    ranks = np.linspace(0, 1, 65)
    theirs, ours = (
        np.quantile(image.ravel()[:: 1 + image.size // 2**16], ranks) for image in (picture, tones)
    )
    # A flat area holds many ranks; it takes the tone of the middle one.
    levels, level_of = np.unique(theirs, return_inverse=True)
    matched = np.bincount(level_of, ours) / np.bincount(level_of)
    table = np.interp(np.linspace(0, 1, 2**16), levels, matched).astype(np.float32)
    return tones.astype(np.float32), table[np.rint(picture * (2**16 - 1)).astype(np.uint16)]
