"""Improves a warp, so that a pattern coincides with its own shifted copies."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander2d

from graindex.core.arrays import Floats
from graindex.synthesis.repeats.correlation import Symmetry
from graindex.synthesis.repeats.warp import DEGREE, Warp

_PATCHES, _LEAST_PATCH = 7, 16
"""Patches along the image's mean side, and their least side in pixels."""
_SHARPNESS = 30.0
"""The log likelihood of a displacement, per unit of correlation."""
_JITTER = 0.5
"""The least standard error of a displacement, in pixels."""
_PRIOR = np.array([1e-6, 0.02, 0.02, 0.004, 0.002])
"""The expected size of the warp's coefficients by degree."""
_ORDERS = np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)).ravel()


class _Shift(NamedTuple):
    """A lag at which the pattern should match itself. Pairs are (down, across).

    Attributes:
        lag: in pixels.
        counts: how many periods that is.
        known: 0 along a course, where any lag matches, and otherwise 1.
    """

    lag: Floats
    counts: Floats
    known: Floats


def registered(warp: Warp, features: Floats, unit: float, found: Symmetry, reach: float) -> Warp:
    """One Gauss-Newton step on the warp, from the displacements of patches between copies.

    A patch that should reappear at lag t is found at t + d. The change c of the warp then obeys
    c(u + t) − c(u) = d, up to a change of the periods, and is fitted by robust least squares.

    Args:
        features: (4, height, width) of the warp's window.
        unit: pixels in one unit of the warp.
        reach: the longest lag to use, as a share of the side.
    """
    image, terms = cv2.merge(list(features)), _ORDERS <= DEGREE
    side = math.sqrt(features[0].size)
    radius = max(2, round(min([side / 24, *(period / 3 for period in found.periods if period)])))
    designs, targets = [], []
    for shift in _shifts(found, features.shape[1:], reach):
        for centre, displacement, root in _matches(image, shift.lag, radius):
            start = warp.window[:, 0] + centre / unit
            ends = np.array([start, start + shift.lag / unit])
            before, after = polyvander2d(ends[:, 0], ends[:, 1], [DEGREE, DEGREE])[:, terms]
            design = np.hstack([np.kron(np.eye(2), after - before) * unit, np.diag(shift.counts)])
            designs.append(root * shift.known @ design)
            targets.append(root * shift.known @ displacement)
    if not designs:
        return warp
    # The prior draws the warp to a turn and shear, and leaves the scale to the periods.
    bends = np.linalg.solve(warp.matrix, warp.coefficients.reshape(2, -1))[:, terms]
    bends[:, _ORDERS[terms] <= 1] = 0
    spreads = np.tile(_PRIOR[_ORDERS[terms]], (2, 1))
    spreads[0, DEGREE + 1] = spreads[1, 1] = _PRIOR[0]
    solution = _robust_fit(
        np.array(designs), np.array(targets), np.append(-bends, [0, 0]), np.append(spreads, [9, 9])
    )
    change = np.zeros((2, len(terms)))
    change[:, terms] = warp.matrix @ solution[:-2].reshape(2, -1)
    coefficients = warp.coefficients + change.reshape(warp.coefficients.shape)
    return replace(warp, coefficients=coefficients).inscribed()


def _shifts(found: Symmetry, shape: tuple[int, ...], reach: float) -> Iterator[_Shift]:
    """A short and a long lag along each axis that has a period or courses, and a half drop's."""
    for axis, along in enumerate(np.eye(2)):
        period, lags = found.periods[axis], np.array([reach / 3, reach]) * shape[axis]
        if period:
            for count in np.unique(np.maximum(lags // period, 1)):
                yield _Shift(along * count * period, along * count, np.ones(2))
        if found.courses[axis]:
            yield from (_Shift(along * lag, np.zeros(2), 1 - along) for lag in lags)
    if found.staggered:
        for counts in np.array([[0.5, 0.5], [-0.5, 0.5]]):
            yield _Shift(counts * found.periods, counts, np.ones(2))


def _matches(image: Floats, lag: Floats, radius: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Match patches of a (height, width, 4) image within `radius` of a lag away.

    Yields:
        Each patch's centre, its displacement beyond the lag, and the root of the 2×2 precision of
        that. A patch on a straight line is precise only across the line.
    """
    whole, shape = np.rint(lag).astype(int), np.array(image.shape[:2])
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)))
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    side = max(_LEAST_PATCH, math.sqrt(shape.prod()) / _PATCHES)
    spans = []
    for first, last in zip(np.maximum(-whole, 0), shape - np.maximum(whole, 0), strict=True):
        if last - first < _LEAST_PATCH / 2:
            return
        ends = np.linspace(first, last, math.ceil((last - first) / side) + 1).astype(int)
        spans.append(np.column_stack([ends[:-1], ends[1:]]))
    for (top, bottom), (left, right) in product(*spans):
        area = padded[top + whole[0] :, left + whole[1] :]
        area = area[: bottom - top + 2 * radius, : right - left + 2 * radius]
        scores = cv2.matchTemplate(area, image[top:bottom, left:right], cv2.TM_CCORR_NORMED).ravel()
        odds = np.exp(_SHARPNESS * (scores - scores.max()))
        mean = offsets @ odds / odds.sum()
        spread = np.cov(offsets, aweights=odds, bias=True) + _JITTER**2 * np.eye(2)
        variances, directions = np.linalg.eigh(spread)
        # What a uniform guess within the search would give is no evidence.
        precisions = np.maximum(1 / variances - 1 / offsets[0].var(), 0)
        root = np.sqrt(precisions)[:, None] * directions.T * max(scores.max(), 0)
        yield np.array([top + bottom, left + right]) / 2, mean + whole - lag, root


def _robust_fit(designs: Floats, targets: Floats, prior: Floats, spreads: Floats) -> Floats:
    """Fit (n, 2, unknowns) designs to (n, 2) targets, with Cauchy weights and a Gaussian prior."""
    weights, solution = np.ones(len(designs)), prior
    for tolerance in (8, 4, 2, 1, 1):
        rows = (designs * weights[:, None, None]).reshape(-1, len(prior))
        normal = rows.T @ designs.reshape(rows.shape) + np.diag(spreads**-2)
        solution = np.linalg.solve(normal, rows.T @ targets.ravel() + prior / spreads**2)
        weights = 1 / (1 + np.square((designs @ solution - targets) / tolerance).sum(axis=1))
    return solution
