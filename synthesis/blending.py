"""Blends a pasted piece into a picture, by redrawing it with the picture's own patches.

This is the editing and harmonisation of Granot and others (2022): the crude composite is given to
a coarse level of the pyramid, and the finer levels draw it anew.
"""

import math

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.errors import ImageError
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.masks import bounding_box
from graindex.indexer.decoding.picture import resize
from graindex.indexer.decoding.raster import Samples
from graindex.indexer.loader import Original
from graindex.synthesis.channels import white_of, without_alpha
from graindex.synthesis.collage import EMPTY, Collage, identity_sources
from graindex.synthesis.limits import MOST_PIXELS, check_sides, checked_size
from graindex.synthesis.patch_match import MIN_SIDE, fields, zoomed, zooms

_BAND = 0.25
"""How far the join may move to each side of the outline, as a share of the piece's depth."""
_COARSEST_DEPTH = 8
"""The piece's depth in pixels at the coarsest level."""
_ROUNDS, _DRAWS = 6, 32
_SEARCHED_DEPTH = 64
"""Matches are looked for everywhere at the levels where the piece is no deeper than this."""
_BLURRIEST = 0.25
"""The sigma of `Paste.restore` at the least strength, as a share of the piece's depth."""
_WIDEST_BLUR = 4
"""A larger sigma, in pixels, is applied to a smaller copy, which keeps the time linear."""


class Paste:
    """A piece, laid on a picture with its top left corner `at` (x, y). Its alpha is its shape.

    Sizes are relative to its *depth*: the distance from its outline to its innermost pixel.

    Raises:
        ImageError: Nothing of it lies on the picture, or the two cannot be mixed.
    """

    def __init__(self, picture: Original, piece: Original, at: tuple[int, int]) -> None:
        height, width, _ = picture.samples.shape
        check_sides("pyramid", MIN_SIDE, picture=(width, height))
        checked_size(piece.samples.shape[1::-1], "a piece", MOST_PIXELS["pyramid"])
        if picture.linear != piece.linear:
            raise ImageError("of the picture and the piece, only one is linear light; convert it")
        self._picture = _colours(picture.samples)
        mask = np.zeros((height, width), np.bool_)
        left, top = at
        under = np.s_[
            max(0, top) : max(0, top + len(piece.samples)),
            max(0, left) : max(0, left + piece.samples.shape[1]),
        ]
        seen = piece.samples[max(0, -top) :, max(0, -left) :][tuple(map(slice, mask[under].shape))]
        mask[under] = seen[..., -1] > white_of(seen) / 2 if seen.shape[2] % 2 == 0 else True
        if not mask.any():
            raise ImageError(
                f"at {left},{top}, nothing of the piece shows on the picture, {width}×{height}"
            )
        box = bounding_box(mask)
        outlined = np.pad(mask[box.y :, box.x :][: box.height, : box.width], 1)
        self._depth = max(2.0, float(_inward(outlined).max()))
        self._band = max(2.0, _BAND * self._depth)
        margin = max(MIN_SIDE, math.ceil(self._depth))
        self._corner = max(0, box.y - margin), max(0, box.x - margin)
        self._area = np.s_[
            self._corner[0] : box.y + box.height + margin,
            self._corner[1] : box.x + box.width + margin,
        ]
        colours, inside = _colours(seen)[mask[under]], mask[self._area]
        self._composite = self._picture[self._area].copy()
        is_grey = self._picture.shape[2] == 1
        self._composite[inside] = colours.mean(axis=1, keepdims=True) if is_grey else colours
        self._inward = _inward(inside) - _inward(~inside)

    def redrawn(self, *, seed: int, progress: OnProgress) -> Collage:
        """The picture, with the piece and a band around it made of the picture's patches."""
        rng, shape = np.random.default_rng(seed), self._inward.shape
        whole = self._picture.shape[:2]
        scales = zooms(_COARSEST_DEPTH / self._depth, shape)
        samples = (zoomed(self._picture, scale) for scale in scales)
        for level, (scale, field) in enumerate(
            zip(scales, fields(samples, shape, scales), strict=True)
        ):
            composite, inward = (
                resize(one, *field.shape[::-1]) for one in (self._composite, self._inward)
            )
            top, left = np.minimum(
                np.rint(np.multiply(self._corner, scale)),
                np.subtract(field.sample.shape[:2], field.shape),
            ).astype(int)
            own = identity_sources(field.sample.shape[:2])[top:, left:][
                tuple(map(slice, field.shape))
            ]
            field.pin(np.where(inward < -self._band, own, EMPTY))
            # The band is left free, so that shapes on both sides of the outline can grow into it.
            held = (np.abs(inward) > self._band)[..., None]
            for number in range(_ROUNDS):
                is_first = not level and number < _ROUNDS // 2
                image = composite if is_first else np.where(held, composite, field.vote())
                if level and scale * self._depth > _SEARCHED_DEPTH:
                    field.polish(image, rng)
                else:
                    field.search(image, rng, draws=_DRAWS if level else 32 * _DRAWS)
            progress(Progress("blending", level + 1, len(scales)))
        sources, new = identity_sources(whole), np.zeros(whole, np.bool_)
        new[self._area] = self._inward >= -self._band
        sources[new] = field.sources()[new[self._area]]
        return Collage(sources, whole, self._band, new=new, step_tolerance=0, outlined=True)

    def restore(self, pixels: Samples, strength: float) -> None:
        """Add back the blurred difference from the pasted piece. A higher `strength` blurs less.

        Args:
            pixels: (height, width, channels), the rendered collage; changed in place.
        """
        part = pixels[self._area]
        drawn, inside = _colours(part), (self._inward > 0).astype(np.float32)
        lost: Floats = (self._composite - drawn) * inside[..., None]
        if sigma := _BLURRIEST * self._depth * (1 - strength) ** 3:
            scale = min(1, _WIDEST_BLUR / sigma)
            small = cv2.GaussianBlur(zoomed(lost, scale), (0, 0), scale * sigma)
            lost = resize(np.atleast_3d(small).astype(np.float32), *inside.shape[::-1])
        fade = np.clip(self._inward / (2 * self._band), 0, 1)[..., None]
        values = (drawn + fade * lost) * white_of(pixels)
        if pixels.dtype.kind != "f":
            least = np.iinfo(pixels.dtype).min if pixels.dtype.kind == "i" else 0
            values = np.clip(np.rint(values), least, white_of(pixels))
        np.copyto(part[..., : drawn.shape[2]], values, "unsafe", where=fade > 0)


def _inward(mask: Flags) -> Floats:
    """The distance of each pixel from the nearest that is not in a mask."""
    distances = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(distances, sum(mask.shape), dtype=np.float32)


def _colours(samples: Samples) -> Floats:
    """Samples without their alpha, as floats in which white is 1 and a missing value 0."""
    values, finite = tone.valid_floats(without_alpha(samples))
    return np.where(finite, values / np.float32(white_of(samples)), np.float32(0))
