"""Masks of where the texture is: classify an alpha channel, erode a mask, and inpaint outside."""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import Box, resize

_ONE_COLOUR = 0.004  # The largest standard deviation of a plain colour: one 8-bit level.
_LEAST_ALPHA_RANGE = 0.02
_LEAST_RIM = 3  # In pixels.
_RIM_SHARE = 0.015  # Of the side of a square of the mask's area.


def ink_of(colour: Floats, alpha: Floats) -> float | None:
    """The brightness of the *ink*: the one visible colour of an image whose pattern is in alpha.

    Brushes and decals are such. None for any other image. The arguments are those of `is_cut_out`.
    """
    if np.ptp(alpha) < _LEAST_ALPHA_RANGE or alpha.max() <= 0:
        return None
    # Colour that was once premultiplied has rounding errors in inverse proportion to alpha.
    weights = np.square(alpha, dtype=np.float64)
    ink = np.average(colour, (0, 1), weights)
    if np.average((colour - ink) ** 2, (0, 1), weights).max() > _ONE_COLOUR**2:
        return None
    hidden = colour[alpha <= 0]
    if len(hidden) and hidden.std(axis=0).max() > 0.01 and not is_cut_out(colour, alpha):
        return None  # A texture, with a packed map that is zero over all of its detail.
    return float(ink.mean())


def is_premultiplied_ink(colour: Floats, alpha: Floats) -> bool:
    """Whether colour is one ink times alpha, so that it shows the whole pattern with no mask."""
    coverage = alpha[..., None].astype(np.float64)
    ink = (colour * coverage).sum(axis=(0, 1)) / np.square(coverage).sum()
    error = np.square(colour - ink * coverage).sum(axis=(0, 1)) / np.count_nonzero(coverage)
    return bool(error.max() <= _ONE_COLOUR**2)


def is_cut_out(colour: Floats, alpha: Floats) -> bool:
    """Whether alpha outlines a shape, rather than holding a map such as roughness or height.

    Args:
        colour: (height, width, channels) in [0, 1].
        alpha: (height, width) in [0, 1].
    """
    clear, solid = alpha < 0.02, alpha > 0.9
    if not (clear.any() and solid.any()):
        return False
    # Editors blank the colour where it cannot be seen, which would ruin a packed texture.
    if clear.mean() > 0.05 and colour[clear].std(axis=0).max() < 0.01:
        return True
    # Otherwise it is a cut-out only if most of it lies in broad, fully clear or fully solid areas.
    smooth = cv2.blur(alpha, (3, 3))
    outside, inside = (smooth < 0.05).mean(), (smooth > 0.95).mean()
    return bool(outside > 0.01 and inside > 0.02 and outside + inside > 0.75)


def from_coverage(coverage: Floats) -> Flags:
    """A boolean mask from the share of each pixel that is texture. Empty only if all are 0.

    Pixels on the rim are mixed with the outside, so they are left out unless the shape is so thin
    that it is mostly rim.
    """
    mostly, wholly = coverage > coverage.max() / 2, coverage > 0.98
    return wholly if 2 * wholly.sum() > mostly.sum() else mostly


def without_rim(coverage: Floats, box: Box, size: tuple[int, int]) -> Floats:
    """Erode a user's mask, keeping at least its inner half. A rectangle stays whole, like a box.

    A drawn or computed outline takes in a little of its neighbour, and `inpaint` would spread that
    over the whole outside. Alpha is not eroded: an image's stored values depend on it.

    Args:
        coverage: (height, width), the share of each pixel that the mask covers, within `box`.
        size: the (width, height) that `box` lies in. Its edges are no part of the outline.
    """
    inside = from_coverage(coverage)
    if inside.all():
        return coverage
    top, left = int(box.y > 0), int(box.x > 0)
    bottom, right = int(box.y + box.height < size[1]), int(box.x + box.width < size[0])
    framed = np.pad(inside, ((top, bottom), (left, right))).view(np.uint8)
    depth = cv2.distanceTransform(framed, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    depth = depth[top : top + inside.shape[0], left : left + inside.shape[1]]
    rim = max(_LEAST_RIM, _RIM_SHARE * np.sqrt(np.count_nonzero(inside)))
    return np.asarray(coverage * (depth >= min(rim + 0.5, np.median(depth[inside]))))


def bounding_box(mask: Flags) -> Box:
    """The least box that holds every true pixel. There must be one."""
    xs, ys = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return Box(int(xs[0]), int(ys[0]), int(xs[-1] - xs[0]) + 1, int(ys[-1] - ys[0]) + 1)


def inpaint(pixels: Floats, known: Flags) -> Floats:
    """Fill the (height, width, channels) pixels that are not `known` smoothly from the others.

    This is the pull-push of Gortler et al., "The Lumigraph" (1996): average the known pixels down
    a pyramid, then fill each level's holes from the level above.
    """
    weight = known.astype(np.float32)[..., None]
    return _pull_push(pixels * weight, weight)


def _pull_push(weighted: Floats, weight: Floats) -> Floats:
    """One level of the pyramid: pixels from their weighted values, with the holes filled."""
    height, width = weight.shape[:2]
    if weight.all() or height == width == 1:
        return weighted / np.maximum(weight, 1e-20)
    half = ((width + 1) // 2, (height + 1) // 2)
    coarse = resize(_pull_push(resize(weighted, *half), resize(weight, *half)), width, height)
    # A pixel that is at least a quarter known takes nothing from the coarser level.
    trust = np.minimum(4 * weight, 1)
    return np.asarray(weighted * (trust / np.maximum(weight, 1e-20)) + (1 - trust) * coarse)
