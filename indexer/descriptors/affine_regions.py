"""Harris and Laplacian regions, with scale selection and affine adaptation.

After Lindeberg and Gårding (1997) and Mikolajczyk and Schmid (2002), as used by Lazebnik, Schmid
and Ponce (2005).
"""

from functools import cache

import cv2
import numpy as np

from graindex.indexer.arrays import Flags, Floats
from graindex.indexer.descriptors.patches import (
    LEVEL_RATIO,
    Regions,
    ScaleSpace,
    blur,
    interpolate,
)
from graindex.indexer.picture import Picture

MAX_REGIONS = 1500
DETECTION_BLUR = 0.9
HARRIS_BLUR = 1.3
RADIUS = 7.0
ADAPTATIONS = 3
ADAPT_DETAIL = 8.0
ADAPT_REACH = 1.0
ADAPT_SIGMA = 0.1
MAX_ELONGATION = 5.0
SCALE_PREFERENCE = 0.5
FLOOR = 0.1
HARRIS_SELECT = 1
_WINDOW = 15


def detect_regions(picture: Picture, space: ScaleSpace) -> tuple[Regions, Regions]:
    """The Harris and the Laplacian regions of a picture; at least one of each."""
    blobness = [np.abs(cv2.Laplacian(blur(level, DETECTION_BLUR), -1)) for level in space.levels]
    cornerness = [_harris(level) for level in space.levels[:-1]]
    harris, laplacian = (
        adapt(_strongest(picture, space, responses, blobness), space)
        for responses in (cornerness, blobness[:-1])
    )
    return harris, laplacian


def _harris(level: Floats) -> Floats:
    dx, dy = cv2.Sobel(level, -1, 1, 0, ksize=1), cv2.Sobel(level, -1, 0, 1, ksize=1)
    xx, xy, yy = (blur(product, HARRIS_BLUR) for product in (dx * dx, dx * dy, dy * dy))
    return np.sqrt(np.sqrt(np.maximum(xx * yy - xy * xy - 0.04 * (xx + yy) ** 2, 0)))


def _strongest(picture, space, responses, blobness) -> Regions:
    found = []
    for depth, response in enumerate(responses):
        peaks = (response >= cv2.dilate(response, None)) & (response > 0)
        if picture.mask is not None:
            peaks &= picture.mask_at(response.shape)
        peaks[[0, -1]] = peaks[:, [0, -1]] = False
        y, x = np.divmod(np.flatnonzero(peaks), response.shape[1])
        if not len(x):
            continue
        strength = response[y, x]
        keep = np.argsort(-strength)[: 4 * MAX_REGIONS]
        x, y, strength = x[keep], y[keep], strength[keep]
        offsets = [
            _vertex(response[y, x - 1], strength, response[y, x + 1]),
            _vertex(response[y - 1, x], strength, response[y + 1, x]),
        ]
        centres = ((np.stack([x, y]) + offsets + 0.5) / space.zooms[depth, :, None]).astype("f4")
        finer, here, coarser = (
            interpolate(blobness[d], *(centres * space.zooms[d, :, None] - 0.5)[:, None])[0]
            for d in (max(depth - 1, 0), depth, depth + 1)
        )
        selected = (here >= finer) & (here >= coarser)
        scales = LEVEL_RATIO ** (depth + _vertex(finer, here, coarser) * (depth > 0))
        if not HARRIS_SELECT:
            selected[:] = True
        found.append(np.vstack([centres - 0.5, scales, strength])[:, selected])
    x, y, scales, strength = np.hstack([np.empty((4, 0)), *found])
    if not len(x):
        height, width = picture.grey.shape
        return Regions(np.array([[width / 2, height / 2]]), RADIUS * np.eye(2)[None])
    best = np.argsort(-strength * scales**SCALE_PREFERENCE)[:MAX_REGIONS]
    best = best[strength[best] >= FLOOR * np.quantile(strength[best], 0.9)]
    return Regions(np.stack([x, y], 1)[best], RADIUS * scales[best, None, None] * np.eye(2))


def _vertex(before: Floats, peak: Floats, after: Floats) -> Floats:
    """Offset of the top of the parabola through three evenly spaced values."""
    return ((after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-20)).clip(-0.5, 0.5)


@cache
def _gradient_operator() -> tuple[Floats, Floats]:
    def disc(side, reach):
        grid = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1)
        return reach * grid[:, np.hypot(*grid) <= 1.05]

    grid, sites = disc(_WINDOW, 1), disc(9, 0.75)
    offsets = grid[:, :, None] - sites[:, None]
    bell = np.exp(-(offsets**2).sum(0) / (2 * ADAPT_SIGMA**2))
    bell /= bell.sum(0)
    kernels = bell * (offsets - (bell * offsets).sum(1, keepdims=True))
    kernels *= np.exp(-(sites**2).sum(0) / (4 * 0.5**2))
    return grid * ADAPT_REACH, np.hstack(list(kernels)).astype(np.float32)


def adapt(regions: Regions, space: ScaleSpace) -> Regions:
    """Reshape regions, at constant area, until their patches' second moments are isotropic."""
    grid, operator = _gradient_operator()
    for _ in range(ADAPTATIONS):
        dx, dy = np.hsplit(space.patches(regions, grid, detail=ADAPT_DETAIL) @ operator, 2)
        xx, xy, yy = (
            np.einsum("ij,ij->i", a, b).astype(float) for a, b in [(dx, dx), (dx, dy), (dy, dy)]
        )
        ridge = 0.01 * (xx + yy) + 1e-30
        xx, yy = xx + ridge, yy + ridge
        root = np.sqrt(xx * yy - xy * xy)
        step = (
            np.stack([yy + root, -xy, -xy, xx + root], 1)
            / np.sqrt(root * (xx + yy + 2 * root))[:, None]
        )
        axes = regions.axes @ step.reshape(-1, 2, 2)
        fits = (axes**2).sum((1, 2)) <= regions.radii**2 * (MAX_ELONGATION + 1 / MAX_ELONGATION)
        regions = Regions(regions.centres, np.where(fits[:, None, None], axes, regions.axes))
    return regions
