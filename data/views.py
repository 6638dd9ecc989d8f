"""Synthetic views of an image: random crops, rotations, slants and changes of light."""

import io

import cv2
import numpy as np
from PIL import Image

from graindex.core.arrays import Floats, Pixels


def view(
    image: Pixels, rng: np.random.Generator, *, extent: float, side: int, slant: float
) -> Pixels:
    """Resample a random, rotated and slanted square of an image to (side, side, 3).

    Where the square does not fit in the image, the image is tiled.

    Args:
        extent: The square's width in pixels of the image.
        slant: In degrees, about a random axis.
    """
    height, width = image.shape[:2]
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    # The corners' rays, from a camera two widths away, meet a plane slanted about a random axis.
    tilt, lean = _rotation(rng.uniform(0, 2 * np.pi)), np.radians(slant)
    rays = corners @ tilt
    depth = 2 / (2 - rays[:, :1] * np.tan(lean))
    on_plane = (rays * depth / [np.cos(lean), 1]) @ tilt.T
    footprint = extent * on_plane @ _rotation(rng.uniform(0, 2 * np.pi))
    low, high = -footprint.min(axis=0), [width - 1, height - 1] - footprint.max(axis=0)
    centre = np.where(low < high, low + rng.random(2) * (high - low), (low + high) / 2)
    # Render at the source's resolution at least, so that shrinking does not alias.
    rendered = max(side, round(extent))
    to_view = cv2.getPerspectiveTransform(
        (footprint + centre).astype(np.float32),
        ((corners + 0.5) * (rendered - 1)).astype(np.float32),
    )
    seen = cv2.warpPerspective(
        image, to_view, (rendered, rendered), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP
    )
    return np.asarray(cv2.resize(seen, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def light_gradient(side: int, strength: float, rng: np.random.Generator) -> Floats:
    """(side, side, 1) gains from 1 − strength to 1 + strength, in a random direction."""
    angle, steps = rng.uniform(0, 2 * np.pi), np.linspace(-1, 1, side)
    ramp = np.add.outer(steps * np.sin(angle), steps * np.cos(angle))[..., None]
    return np.asarray(1 + strength * ramp / np.abs(ramp).max())


def as_jpeg(levels: Floats, *, quality: int) -> Pixels:
    """Round levels from 0 to 255, and return the pixels after JPEG compression."""
    saved = io.BytesIO()
    Image.fromarray(levels.clip(0, 255).round().astype(np.uint8)).save(
        saved, "JPEG", quality=quality
    )
    return np.asarray(Image.open(saved))


def _rotation(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
