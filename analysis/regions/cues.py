"""The cues from which a pixel's class is told, each a (height, width) plane.

They come in this order:

- For each class, its top-down probability among the pixels of like colour nearby, and again further
  around. This joint bilateral filter moves the coarse borders onto those of the image.
- For each class, its top-down score, and that score blurred.
- If they are asked for, `FILTER_CUES` responses to the image itself, for small and thin things.
"""

import math

import cv2
import numpy as np

from graindex.analysis.regions.fragments import SIDE
from graindex.core.arrays import Floats, compiled
from graindex.indexer.decoding.picture import Picture, resize

SHARPNESS = 8.0
"""A top-down score times this is a logit."""

CUES_PER_CLASS = 4

_REACHES = (0.6, 1.8)  # Of the bilateral filters, in cells.
_TAPS = 3  # To each side.
_COLOUR_TOLERANCE = 14.0  # In CIELAB units.
_OCTAVES = 5
_COLOUR_CUES = 3

FILTER_CUES = _COLOUR_CUES + 3 + 4 * _OCTAVES

_GAIN_NOISE = 0.2  # The deviation of its logarithm.
_COLOUR_NOISE = 4.0


def lab_colours(picture: Picture) -> Floats:
    """CIELAB, (height, width, 3)."""
    return np.asarray(cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2Lab), np.float32)


def pixel_cues(colours: Floats, scores: Floats, *, filters: bool) -> Floats:
    """The cues, (cues, height, width), from `lab_colours` and from `Fragments.scores`."""
    height, width, _ = colours.shape
    lab = np.ascontiguousarray(np.moveaxis(colours, 2, 0))
    cell = SIDE * math.sqrt(height * width / scores[0].size)
    enlarged = np.stack([resize(plane, width, height) for plane in scores])
    odds = np.exp(SHARPNESS * (enlarged - enlarged.max(axis=0)))
    odds /= odds.sum(axis=0)
    steps = (max(1, round(reach * cell / _TAPS)) for reach in _REACHES)
    planes = [plane for step in steps for plane in _joint_bilateral(odds, lab, step)]
    planes += [*enlarged, *(resize(_blurred(plane, SIDE / 2), width, height) for plane in scores)]
    return np.stack(planes + _filter_responses(lab) if filters else planes)


def with_varied_light(samples: Floats, rng: np.random.Generator) -> Floats:
    """Give each of (samples, cues), with the filters, a random contrast, brightness and tint."""
    varied, count = samples.copy(), len(samples)
    colour, responses = np.split(varied[:, -FILTER_CUES:], [_COLOUR_CUES], axis=1)
    colour += rng.normal(0, _COLOUR_NOISE, colour.shape)
    responses *= rng.lognormal(0, _GAIN_NOISE, (count, 1))
    return varied


def _filter_responses(lab: Floats) -> list[Floats]:
    """Smoothed colour and its local contrast, then Gaussian derivatives of lightness by octaves.

    Each octave has the difference from the next, the gradient's length, and the mean and half the
    difference of the Hessian's eigenvalues. None depends on the direction or on distant pixels.
    """
    _, height, width = lab.shape
    colour = [_blurred(plane, 1) for plane in lab]
    planes = [*colour, lab[0] - colour[0], *(one - _blurred(one, 4) for one in colour[1:])]
    level, sigma = colour[0], 1.0
    for octave in range(_OCTAVES):
        dx, dy, dxx, dyy, dxy = (
            cv2.Sobel(level, -1, *orders) for orders in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
        )
        following = _blurred(level, math.sqrt(3) * sigma)
        responses = level - following, np.hypot(dx, dy), dxx + dyy, np.hypot(dxx - dyy, 2 * dxy)
        planes += [resize(response, width, height) for response in responses]
        level, sigma = following, 2.0
        if octave:  # From here on, halving the image keeps the deviation at two of its pixels.
            level = resize(level, (level.shape[1] + 1) // 2, (level.shape[0] + 1) // 2)
    return planes


def _blurred(plane: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


@compiled
def _joint_bilateral(shares: Floats, lab: Floats, step: int) -> Floats:
    """Average (classes, height, width) probabilities over nearby pixels of like colour.

    The taps are `step` pixels apart. One that differs by d weighs (1 + d² / tolerance²)⁻⁴.
    """
    classes, height, width = shares.shape
    sums, weights = np.zeros_like(shares), np.empty(width, np.float32)
    one, falloff = np.float32(1), np.float32(_COLOUR_TOLERANCE**-2)
    for y in range(height):
        for row in range(y - _TAPS * step, y + _TAPS * step + 1, step):
            for shift in range(-_TAPS * step, _TAPS * step + 1, step):
                count = width - abs(shift)
                if not 0 <= row < height or count <= 0:
                    continue
                here, there = max(0, -shift), max(0, shift)
                weights[:] = 0
                for channel in range(3):
                    own, other = lab[channel, y, here:], lab[channel, row, there:]
                    for x in range(count):
                        weights[x] += (own[x] - other[x]) ** 2
                for x in range(count):
                    weights[x] = one / (one + falloff * weights[x]) ** 4
                for index in range(classes):
                    total, other = sums[index, y, here:], shares[index, row, there:]
                    for x in range(count):
                        total[x] += weights[x] * other[x]
    return np.asarray(sums / sums.sum(axis=0))
