"""Renders a textured plane in perspective, at a known slant and tilt."""

import math

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import resize

_SUPERSAMPLING = 3


def slanted_view(
    texture: Floats,
    slant: float,
    tilt: float,
    *,
    turn: float = 0.0,
    side: int = 512,
    focal_length: float | None = None,
) -> Floats:
    """Render an infinite textured plane through a pinhole camera, as a `side`-pixel square.

    At the centre, and perpendicular to the tilt, one pixel of the view is one pixel of the texture.

    Args:
        texture: (height, width) or (height, width, 3), from 0 to 1. It is tiled over the plane.
        slant: Degrees between the plane's normal and the line of sight.
        tilt: The direction in which the plane recedes, in degrees anticlockwise from the right.
            A floor has 90.
        turn: The texture's rotation within the plane, in degrees.
        focal_length: In pixels; by default `side`.
    """
    slant, tilt, turn = map(math.radians, (slant, tilt, turn))
    steps = (np.arange(side * _SUPERSAMPLING, dtype=np.float32) + 0.5) / _SUPERSAMPLING - side / 2
    right, up = steps[None], -steps[:, None]
    along = right * math.cos(tilt) + up * math.sin(tilt)
    across = up * math.cos(tilt) - right * math.sin(tilt)
    nearness = 1 - along * math.tan(slant) / (focal_length or side)
    depth = 1 / np.maximum(nearness, 1e-2)
    along, across = along * depth / math.cos(slant), across * depth
    cosine, sine = math.cos(tilt + turn), math.sin(tilt + turn)
    height, width = texture.shape[:2]
    x = (width / 2 + along * cosine - across * sine) % width
    y = (height / 2 - along * sine - across * cosine) % height
    seen = np.asarray(cv2.remap(texture, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP), np.float32)
    seen[nearness < 1e-2] = texture.mean(axis=(0, 1))  # The sky.
    return resize(seen, side, side).clip(0, 1)
