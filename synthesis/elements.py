"""Finds a sample's large elements, such as stones or leaves, and places them whole in an image."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import resize, shrunk_size
from graindex.synthesis.collage import EMPTY
from graindex.synthesis.patch_match import CENTRE, Field

_ANALYSED_PIXELS = 192 * 192
_AREAS = 0.002, 0.12
"""Of an element, as shares of the sample."""
_LEAST_SOLIDITY = 0.85
"""An element's area, as a share of that of its convex hull."""
_LEAST_SHARPNESS = 0.8
"""The gradient on three quarters of an element's outline, as a multiple of the sample's mean."""
_RIM, _DEEPEST = 2, 24  # In analysed pixels.
_LEAST_PRESENT, _MOST_HIDDEN = 0.2, 0.15
"""An element is completed if this share of it is there, and others hide no more than that."""


class Elements:
    """The edges and elements of a (channels, height, width) guide, at a reduced resolution."""

    def __init__(self, guide: Floats) -> None:
        size = shrunk_size(guide.shape[2], guide.shape[1], _ANALYSED_PIXELS)
        self._planes = [cv2.GaussianBlur(resize(plane, *size), (0, 0), 1) for plane in guide]
        self._slopes = [
            [cv2.Sobel(plane, -1, *way) for way in ((1, 0), (0, 1))] for plane in self._planes
        ]
        self.edges: Floats = np.sqrt(np.square(self._slopes).sum(axis=(0, 1)))
        """The magnitude of the gradient."""

    @property
    def alignment(self) -> float:
        """From 0 to 1, how far the edges keep to one direction, or to two at right angles."""
        across, down = self._slopes[0]
        turns, weights = np.arctan2(down, across), np.hypot(down, across)
        sums = (
            np.hypot(*(np.vdot(weights, wave(n * turns)) for wave in (np.cos, np.sin)))
            for n in (2, 4)
        )
        return float(max(sums) / max(weights.sum(), 1e-6))

    @cached_property
    def depths(self) -> Floats:
        """The distance from the nearest of Canny's edges, with a mean of 1."""
        gain = 100 / max(np.quantile(self.edges, 0.75), self.edges.max() / 100, 1e-6)
        across, down = ((gain * slope).astype(np.int16) for slope in self._slopes[0])
        lines = cv2.Canny(across, down, 50, 100, L2gradient=True)
        depths = np.minimum(cv2.distanceTransform(cv2.bitwise_not(lines), cv2.DIST_L2, 3), _DEEPEST)
        return np.asarray(depths / depths.mean(), np.float32)

    @cached_property
    def labels(self) -> Integers:
        """The number of the element at each pixel, or 0. Of two that overlap, the clearer stays."""
        labels, count = np.zeros(self.edges.shape, np.uint16), 0
        for _, outline in sorted(self._outlines(), key=lambda scored: -scored[0]):
            inside = cv2.drawContours(np.zeros(labels.shape, np.uint8), [outline], 0, (1,), -1) > 0
            if not labels[inside].any():
                labels[inside] = count = count + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _RIM + 1,) * 2)
        return np.where(labels, labels, cv2.dilate(labels, disc))

    def completed(self, field: Field) -> Integers:
        """The sources of whole elements, each laid where a field shows part of it; else `EMPTY`."""
        height, width = field.sample.shape[:2]
        nearest = cv2.INTER_NEAREST_EXACT
        labels = np.asarray(
            cv2.resize(self.labels, (width, height), interpolation=nearest), np.uint16
        )
        owners = labels[field.places[..., 0] + CENTRE, field.places[..., 1] + CENTRE]
        # Unless it wraps, the canvas has margins, so that an element may hang over the edge.
        down, across = (0, 0) if field.wraps else (height, width)
        canvas = np.full((field.shape[0] + 2 * down, field.shape[1] + 2 * across), EMPTY, np.int32)
        shifts = (field.corners - field.places + (down, across)) % canvas.shape
        # Patches that show one element at one shift belong to one copy of it.
        keys = (shifts @ (canvas.shape[1], 1)) + owners.astype(np.int64) * canvas.size
        copies, counts = np.unique(keys[owners > 0], return_counts=True)
        numbers, origins = np.divmod(copies, canvas.size)
        areas = np.bincount(labels.ravel())
        pixels = np.split(np.argsort(labels, axis=None, kind="stable"), areas.cumsum())
        shares = counts * field.stride**2 / areas[numbers]
        for at in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares >= _LEAST_PRESENT)]:
            own, (top, left) = pixels[numbers[at]], divmod(origins[at], canvas.shape[1])
            y, x = (own // width + top) % len(canvas), (own % width + left) % canvas.shape[1]
            free = canvas[y, x] == EMPTY
            if np.count_nonzero(free) >= (1 - _MOST_HIDDEN) * len(free):
                canvas[y[free], x[free]] = own[free]
        return canvas[down:, across:][: field.shape[0], : field.shape[1]]

    def _outlines(self) -> Iterator[tuple[float, Integers]]:
        """Score the maximally stable extremal regions that are compact, sharp and wholly seen."""
        (height, width), usual = self.edges.shape, self.edges.mean()
        least, most = (round(share * height * width) for share in _AREAS)
        finder = cv2.MSER.create(2, least, most, 0.5)
        for plane in self._planes[:2]:
            shades = np.clip(128 + 40 * plane, 0, 255).astype(np.uint8)
            for points, (x, y, across, down) in zip(*finder.detectRegions(shades), strict=True):
                if min(x, y, width - x - across, height - y - down) <= 1:
                    continue
                mask = np.zeros((down, across), np.uint8)
                mask[tuple((np.asarray(points) - (x, y)).T[::-1])] = 1
                found, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
                outline = np.add(max(found, key=len), (x, y), dtype=np.int32)
                area = cv2.contourArea(outline)
                if area > _LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(outline)):
                    slopes = np.sort(self.edges[outline[:, 0, 1], outline[:, 0, 0]])
                    if (sharpness := slopes[len(slopes) // 4]) > _LEAST_SHARPNESS * usual:
                        yield float(sharpness * area**0.25), outline
