"""Harris and Laplacian regions, with scale selection and affine adaptation.

After Lindeberg and Gårding (1997) and Mikolajczyk and Schmid (2002). No threshold is absolute, so
the regions do not depend on contrast.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.affine.patches import LEVEL_RATIO, Ellipses, ScaleSpace, blur

MAX_REGIONS = 1500
"""The most that each detector keeps."""

RADIUS = 7.0
"""The radius of a region, in pixels of the pyramid level at which it was detected."""

MAX_ELONGATION = 5.0
ADAPTATIONS = 3

_LAPLACIAN_BLUR = 0.9
_HARRIS_BLUR = 1.3
_WEAKEST = 0.1
"""A peak below this share of the 90th percentile of strengths is dropped as noise."""

_ADAPTATION_REACH = 1.3
"""Radius of the window for second moments, in region radii."""


def detect_regions(space: ScaleSpace, mask: Flags | None = None) -> tuple[Ellipses, Ellipses]:
    """The Harris and the Laplacian regions, strongest first; at least one of each."""
    blobness = [np.abs(cv2.Laplacian(blur(level, _LAPLACIAN_BLUR), -1)) for level in space.levels]
    cornerness = [_cornerness(level) for level in space.levels[:-1]]
    corners = _circles(space, cornerness, blobness, mask, strict=False)
    blobs = _circles(space, blobness[:-1], blobness, mask, strict=True)
    return adapt(corners, space), adapt(blobs, space)


def adapt(regions: Ellipses, space: ScaleSpace) -> Ellipses:
    """Affine adaptation: reshape regions, at constant area, until their gradients are isotropic."""
    grid, operator = _gradient_operator()
    for _ in range(ADAPTATIONS):
        dx, dy = np.hsplit(space.patches(regions, grid, detail=14) @ operator, 2)
        xx, xy, yy = np.array([np.vecdot(dx, dx), np.vecdot(dx, dy), np.vecdot(dy, dy)], np.float64)
        ridge = 0.01 * (xx + yy) + 1e-20
        xx, yy = xx + ridge, yy + ridge
        # The inverse square root of the second-moment matrix, scaled to determinant one.
        root = np.sqrt(xx * yy - xy * xy)
        step = np.array([[yy + root, -xy], [-xy, xx + root]]) / np.sqrt(root * (xx + yy + 2 * root))
        axes = regions.axes @ step.transpose(2, 0, 1)
        # Along an edge the ellipse would stretch without end. Such a step is not taken.
        fits = np.square(axes).sum(axis=(1, 2)) <= regions.radii**2 * (
            MAX_ELONGATION + 1 / MAX_ELONGATION
        )
        regions = Ellipses(regions.centres, np.where(fits[:, None, None], axes, regions.axes))
    return regions


def _cornerness(level: Floats) -> Floats:
    """Noble's corner measure √(det M / trace M). Like the Laplacian, it is linear in contrast."""
    dx, dy = cv2.Sobel(level, -1, 1, 0, ksize=1), cv2.Sobel(level, -1, 0, 1, ksize=1)
    xx, xy, yy = (blur(a * b, _HARRIS_BLUR) for a, b in [(dx, dx), (dx, dy), (dy, dy)])
    measure: Floats = np.sqrt(np.abs(xx * yy - xy * xy) / (xx + yy + 1e-20))
    return measure


def _circles(
    space: ScaleSpace,
    responses: Sequence[Floats],
    blobness: Sequence[Floats],
    mask: Flags | None,
    *,
    strict: bool,
) -> Ellipses:
    """Circles at the strongest peaks of `responses`, at the scale of greatest `blobness`.

    Both lists have an image per pyramid level. If the greatest blobness is on a neighbouring level,
    a peak is dropped when `strict`, and otherwise moves up to half a level towards it.
    """
    found = []
    for depth, response in enumerate(responses):
        points, strength = _peaks(response)
        if not len(strength):
            continue
        points = (points + 0.5) / space.zooms[depth, :, None]
        finer, here, coarser = (
            _values_at(blobness[near], points, space.zooms[near])
            for near in (max(depth - 1, 0), depth, depth + 1)
        )
        scales = LEVEL_RATIO ** (depth + _parabola_peak(finer, here, coarser) * (depth > 0))
        keep = here >= np.maximum(finer, coarser) if strict else np.ones(len(here), np.bool_)
        if mask is not None:
            x, y = points.astype(int)
            keep &= mask[y, x]
            # Regions that reach far outside the mask lose their strength.
            inside = blur(resize(mask.astype(np.float32), *response.shape[::-1]), RADIUS / 2)
            strength *= _values_at(inside, points, space.zooms[depth]) ** 4
        found.append(np.vstack([points - 0.5, scales, strength])[:, keep])
    x, y, scales, strength = np.hstack([np.empty((4, 0)), *found])
    if not len(x):
        return _central_circle(space, mask)
    # Large regions are few, and best survive a change of distance or focus.
    best = np.argsort(-strength * scales)[:MAX_REGIONS]
    best = best[strength[best] >= _WEAKEST * np.quantile(strength[best], 0.9)]
    return Ellipses(np.column_stack([x, y])[best], RADIUS * scales[best, None, None] * np.eye(2))


def _central_circle(space: ScaleSpace, mask: Flags | None) -> Ellipses:
    """One circle on the middle pixel of the mask, for a picture that has no peak."""
    rows, columns = np.nonzero(np.ones(space.shape) if mask is None else mask)
    middle = np.hypot(rows - rows.mean(), columns - columns.mean()).argmin()
    return Ellipses(np.array([[columns[middle], rows[middle]]], float), RADIUS * np.eye(2)[None])


def _peaks(response: Floats) -> tuple[Floats, Floats]:
    """Sub-pixel positions, (2, n) as x and y, and heights of the highest local maxima."""
    is_peak = (response >= cv2.dilate(response, np.ones((3, 3), np.uint8))) & (response > 0)
    is_peak[[0, -1]] = is_peak[:, [0, -1]] = False
    flat, width, at = response.ravel(), response.shape[1], np.flatnonzero(is_peak)
    at = at[np.argsort(-flat[at])[: 4 * MAX_REGIONS]]
    (y, x), heights = np.divmod(at, width), flat[at]
    across = x + _parabola_peak(flat[at - 1], heights, flat[at + 1])
    down = y + _parabola_peak(flat[at - width], heights, flat[at + width])
    return np.array([across, down], np.float32), heights


def _values_at(level: Floats, points: Floats, zoom: Floats) -> Floats:
    """Interpolate a level at (2, n) points, given in picture pixels from the top left corner."""
    x, y = (points * zoom[:, None] - 0.5)[:, None]
    # Bilinear samples would flatten a peak by more than it differs from level to level.
    values = cv2.remap(level, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT_101)
    return np.asarray(values[0], np.float32)


def _parabola_peak(before: Floats, middle: Floats, after: Floats) -> Floats:
    """Where the parabola through three evenly spaced values is highest, within half a step."""
    curvature = np.maximum(4 * middle - 2 * (before + after), 1e-20)
    return np.clip((after - before) / curvature, -0.5, 0.5)


@cache
def _gradient_operator() -> tuple[Floats, Floats]:
    """A (2, points) grid, and the matrix that turns a patch on it into windowed gradients.

    Smoothing happens in the rectified patch, so it follows the ellipse, as covariance requires.
    """

    def disc(side: int) -> Floats:
        square = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2)).reshape(2, -1)
        points: Floats = square[:, np.hypot(*square) <= 1.05]
        return points

    grid, sites = disc(15), 0.75 * disc(9)
    offsets = grid[:, :, None] - sites[:, None]
    gaussians = np.exp(-np.square(offsets).sum(axis=0) / (2 * 0.1**2))
    gaussians /= gaussians.sum(axis=0)
    derivatives = gaussians * (offsets - (gaussians * offsets).sum(axis=1, keepdims=True))
    window = np.exp(-np.square(sites).sum(axis=0))
    return _ADAPTATION_REACH * grid, np.hstack(list(derivatives * window), dtype=np.float32)
