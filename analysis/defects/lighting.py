"""Evens out the light on an image, so that exposure, gradients and vignetting are no defects."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.polynomial import polygrid2d, polyvander2d

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Box, Picture, resize

_EVEN_INTENSITY = 0.45
"""About the mean of the images that the network was trained on."""

_MOST_GAIN = 20
_BLOCKS = 16
_DEGREE = 2


class Lighting(NamedTuple):
    """The logarithm of the light on a box of an image, as a quadratic in y and x.

    Attributes:
        coefficients: [i, j] is that of yⁱxʲ, where both run from −1 to 1 across `box`.
    """

    box: Box
    coefficients: Floats

    @classmethod
    def of(cls, picture: Picture, box: Box) -> Self:
        """Fit it to block means by least absolute deviations, which a defect barely moves."""
        part = picture.crop(box)
        inside = part.mask_at((_BLOCKS, _BLOCKS))
        means = resize(part.grey, _BLOCKS, _BLOCKS)[inside]
        levels = np.log(np.maximum(means, _EVEN_INTENSITY / _MOST_GAIN))
        y, x = (_coordinates(0, 1, _BLOCKS)[index] for index in np.nonzero(inside))
        is_used = np.indices((_DEGREE + 1,) * 2).sum(axis=0) <= _DEGREE
        terms = polyvander2d(y, x, [_DEGREE] * 2)[:, is_used.ravel()]
        weights, coefficients = np.ones(len(levels)), np.zeros(is_used.shape)
        for _ in range(8):
            fitted = np.linalg.lstsq(terms * weights[:, None], levels * weights)[0]
            weights = np.maximum(np.abs(terms @ fitted - levels), 0.01) ** -0.5
        coefficients[is_used] = fitted
        return cls(box, coefficients)

    def evened(self, picture: Picture, left: int = 0, top: int = 0) -> Picture:
        """Divide a picture by the light. It starts `left` and `top` pixels into `box`."""
        (width, height), (rows, columns) = picture.size, picture.pixels.shape[:2]
        y = _coordinates(top / self.box.height, height / self.box.height, rows)
        x = _coordinates(left / self.box.width, width / self.box.width, columns)
        light = np.exp(polygrid2d(y, x, self.coefficients).astype(np.float32))
        gain = np.minimum(_EVEN_INTENSITY / light, _MOST_GAIN)
        pixels = picture.pixels * (gain if picture.pixels.ndim == 2 else gain[..., None])
        return replace(picture, pixels=pixels)


def exposed(picture: Picture) -> Picture:
    """The picture times the one factor that brings its median to the even intensity."""
    # A step with no factor of 2 or 3 does not fall in with a weave's period.
    median = float(np.median(picture.grey.ravel()[::7]))
    gain = _EVEN_INTENSITY / max(median, _EVEN_INTENSITY / _MOST_GAIN)
    return replace(picture, pixels=picture.pixels * np.float32(gain))


def _coordinates(start: float, length: float, count: int) -> Floats:
    """The centres of `count` equal steps over a share of a side that runs from −1 to 1."""
    return 2 * (start + length * (np.arange(count) + 0.5) / count) - 1
