"""Label maps and heat maps drawn over a picture. Each is (height, width, 3) uint8 RGB."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.indexer.arrays import Floats, Integers
from graindex.indexer.picture import Box, Picture, resize

Rgb: TypeAlias = NDArray[np.uint8]

_TINT = 0.4
_GOLDEN_TURN = 0.381966


def label_colours(count: int = 256) -> Rgb:
    """(count, 3): black for label 0, which means none, then hues that lie far from each other."""
    steps = np.arange(count) - 1
    hue = (210 + 360 * _GOLDEN_TURN * steps) % 360
    shades = np.array([[0.85, 1.0], [1.0, 0.65], [0.45, 1.0]])[steps // 5 % 3]
    hsv = np.column_stack([hue, shades]).astype(np.float32)
    colours: Rgb = (255 * cv2.cvtColor(hsv[None], cv2.COLOR_HSV2RGB)[0]).round().astype(np.uint8)
    colours[0] = 0
    return colours


def label_overlay(picture: Picture, labels: Integers) -> Rgb:
    """Tint each region with its `label_colours`, and outline it. The result is the labels' size.

    Args:
        labels: (height, width), covering the picture. Label 0 is darkened.
    """
    height, width = labels.shape
    tint = label_colours(int(labels.max()) + 1).take(labels, axis=0)
    overlay = cv2.addWeighted(_backdrop(picture, width, height), 1 - _TINT, tint, _TINT, 0)
    pen = np.ones((_line_width(width, height),) * 2, np.uint8)
    overlay[cv2.morphologyEx(labels.astype(np.uint16), cv2.MORPH_GRADIENT, pen) > 0] = 255
    return np.asarray(overlay, np.uint8)


def heat_overlay(picture: Picture, heat: Floats, *, box: Box | None = None) -> Rgb:
    """Colour a picture from dark blue to red. The result is the size of the picture's pixels.

    Args:
        heat: (rows, columns) in [0, 1], covering the picture.
        box: to outline, in pixels of the original.
    """
    height, width = picture.pixels.shape[:2]
    levels = cv2.convertScaleAbs(resize(heat.astype(np.float32), width, height).clip(0), alpha=255)
    tint = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    overlay = cv2.addWeighted(_backdrop(picture, width, height), 1 - _TINT, tint, _TINT, 0)
    if box is not None:
        drawn = [round(number / picture.reduction) for number in box]
        cv2.rectangle(overlay, drawn, (255, 255, 255), _line_width(width, height))
    return np.asarray(overlay, np.uint8)


def _backdrop(picture: Picture, width: int, height: int) -> Rgb:
    """The picture in grey, so that its own colours cannot be taken for the overlay's."""
    grey = cv2.convertScaleAbs(resize(picture.grey, width, height), alpha=255)
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.uint8)


def _line_width(width: int, height: int) -> int:
    return max(2, round(max(width, height) / 400))
