"""Draws label maps and heat maps over a picture. Each result is (height, width, 3) uint8 RGB."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from graindex.analysis.label_maps import outlines, resampled
from graindex.analysis.parts.rectangles import Part
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.lettering import TextLine
from graindex.indexer.decoding.picture import Box, Picture, resize

Rgb: TypeAlias = NDArray[np.uint8]

_TINT = 0.4
_REDDEST = 225  # Beyond this level the colour map darkens, and looks like its cold end.
_HATCH_PERIOD, _HATCH_GREY = 9, 170
_MARGIN = 3  # Pixels between a name and the picture's edge.
_GOLDEN_TURN = 0.381966


def label_colours(count: int = 256) -> Rgb:
    """The (count, 3) tints of labels: black for 0, then hues spaced by the golden angle."""
    steps = np.arange(count) - 1
    hue = (210 + 360 * _GOLDEN_TURN * steps) % 360
    shades = np.array([[0.85, 1.0], [1.0, 0.65], [0.45, 1.0]])[steps // 5 % 3]
    hsv = np.column_stack([hue, shades]).astype(np.float32)
    colours: Rgb = (255 * cv2.cvtColor(hsv[None], cv2.COLOR_HSV2RGB)[0]).round().astype(np.uint8)
    colours[0] = 0
    return colours


def label_overlay(picture: Picture, labels: Integers, *, fine: bool = False) -> Rgb:
    """Tint each region with its `label_colours`, and outline it. The result is the labels' size.

    Args:
        labels: (height, width), covering the picture. Label 0 is darkened.
        fine: whether outlines stay thin at any size, so that they do not hide small regions.
    """
    height, width = labels.shape
    tint = label_colours(int(labels.max()) + 1).take(labels, axis=0)
    overlay = tinted(picture, tint)
    overlay[outlines(labels, 2 if fine else _line_width(width, height))] = 255
    return overlay


def with_parts(overlay: Rgb, parts: Sequence[Part], size: tuple[int, int]) -> Rgb:
    """Draw each part's rectangle and centre into the overlay of a (width, height) image."""
    height, width = overlay.shape[:2]
    zoom, line = np.divide((width, height), size), _line_width(width, height)
    for part in parts:
        *corners, centre = (np.vstack([part.corners, (part.x, part.y)]) * zoom).astype(np.int32)
        tint = label_colours(part.label + 1)[part.label].tolist()
        for colour, thickness in ((0, 0, 0), 2 * line), (tint, line):
            cv2.polylines(overlay, [np.array(corners)], True, colour, thickness, cv2.LINE_AA)
            cv2.circle(overlay, centre.tolist(), line + thickness // 2, colour, -1, cv2.LINE_AA)
    return overlay


def hatched_overlay(picture: Picture, labels: Integers) -> Rgb:
    """`label_overlay`, with label 0 hatched except where the picture is transparent."""
    overlay = label_overlay(picture, labels)
    stripes = np.add(*np.indices(labels.shape)) % _HATCH_PERIOD == 0
    overlay[(labels == 0) & picture.mask_at(labels.shape) & stripes] = _HATCH_GREY
    return overlay


def named_overlay(picture: Picture, labels: Integers, names: Sequence[str]) -> Rgb:
    """`label_overlay` at the size of the picture's pixels, with the names of labels 1, 2 and so on.

    Label 0 is hatched and called "(unknown)", except where the picture is transparent. A name is
    written in each connected area, at the point farthest from its border, if it fits there.
    """
    height, width = picture.grey.shape
    labels, size = resampled(labels, (width, height)), max(width, height) / 36
    image, opaque = Image.fromarray(hatched_overlay(picture, labels)), picture.mask_at(labels.shape)
    pen = ImageDraw.Draw(image)
    for label, name in enumerate(["(unknown)", *names]):
        line = TextLine(name, max(10, size), max_width=width - 2 * _MARGIN)
        for x, y in _deepest_points((labels == label) & opaque, size):
            left = max(min(x - line.width / 2, width - _MARGIN - line.width), _MARGIN)
            line.draw(pen, left, y + size / 3, "white", outline=2)
    return np.asarray(image)


def heat_overlay(picture: Picture, heat: Floats, *, box: Box | None = None) -> Rgb:
    """Colour a picture from dark blue to red. The result is the size of the picture's pixels.

    Args:
        heat: (rows, columns) in [0, 1], covering the picture.
        box: to outline, in pixels of the original.
    """
    height, width = picture.pixels.shape[:2]
    levels = cv2.convertScaleAbs(
        resize(heat.astype(np.float32), width, height).clip(0), alpha=_REDDEST
    )
    overlay = tinted(
        picture, np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1], np.uint8)
    )
    if box is not None:
        drawn = [round(number / picture.reduction) for number in box]
        cv2.rectangle(overlay, drawn, (255, 255, 255), _line_width(width, height))
    return overlay


def tinted(picture: Picture, tint: Rgb) -> Rgb:
    """Blend a (height, width, 3) tint over the picture, at the tint's size.

    The picture is shown in grey, so that its own colours cannot be taken for the overlay's.
    """
    height, width = tint.shape[:2]
    grey = cv2.convertScaleAbs(resize(picture.grey, width, height), alpha=255)
    backdrop = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.addWeighted(backdrop, 1 - _TINT, tint, _TINT, 0), np.uint8)


def _deepest_points(inside: Flags, least: float) -> Iterator[tuple[int, int]]:
    """The (x, y) farthest from the border in each connected area, if at least `least` from it."""
    padded = np.pad(inside, 1).view(np.uint8)
    depths, areas = (
        cv2.distanceTransform(padded, cv2.DIST_L2, 3),
        cv2.connectedComponents(padded)[1],
    )
    for area in np.unique(areas[depths >= least]):
        x, y = cv2.minMaxLoc(depths, (areas == area).view(np.uint8))[3]
        yield x, y


def _line_width(width: int, height: int) -> int:
    return max(2, round(max(width, height) / 400))
