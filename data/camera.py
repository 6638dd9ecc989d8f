"""Renders a surface as photographs, each with a random framing, slant and light."""

from collections.abc import Iterator

import cv2
import numpy as np

from graindex.data.swatch import Raster, Surface, blur


def views(surface: Surface, rng: np.random.Generator, *, side: int) -> Iterator[Raster]:
    """Yield an endless series of (side, side, 3) uint8 RGB photographs of a surface."""
    height = surface.height
    # Ambient occlusion: less light reaches what lies below its surroundings.
    hollow = np.maximum(cv2.blur(height, (17, 17)) - height, 0)
    tone = surface.tone / (1 + 0.2 * hollow)
    slopes = [cv2.Sobel(height, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)]
    gloss = np.full_like(height, surface.gloss)
    # A little lens blur keeps fine threads from aliasing.
    relief = blur(cv2.merge([tone, *slopes, gloss]), 0.5)
    colour = blur(surface.colour, 0.55)
    while True:
        # Most photographs of materials are taken roughly square on.
        turn = rng.normal(0, 0.06) if rng.random() < 0.5 else rng.uniform(-1.2, 1.2)
        framing = _framing(rng, turn, side, len(height))
        seen_colour, seen_relief = (
            cv2.warpPerspective(
                layer, framing, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
            for layer in (colour, relief)
        )
        yield _lit(seen_colour, seen_relief, rng, turn)


def _framing(rng: np.random.Generator, turn: float, side: int, size: int) -> Raster:
    """A random homography from a `side`-pixel photograph into a `size`-pixel swatch.

    The view is rotated by `turn` radians, and lies wholly inside the swatch.
    """
    corners = np.array([[0, 0], [side, 0], [side, side], [0, side]], np.float32)
    square = corners / side - 0.5
    slanted = square / (1 + square @ rng.uniform(-0.14, 0.14, 2))[:, None]
    cosine, sine = np.cos(turn), np.sin(turn)
    seen = slanted @ [[cosine, sine], [-sine, cosine]]
    seen -= seen.min(axis=0)
    room = size - 4
    seen *= min(side * rng.uniform(0.95, 1.35), room / seen.max())
    seen += 2 + rng.random(2) * (room - seen.max(axis=0))
    return cv2.getPerspectiveTransform(corners, seen.astype(np.float32))


def _lit(colour: Raster, relief: Raster, rng: np.random.Generator, turn: float) -> Raster:
    """Shade a view by ambient light and one lamp, with Lambertian and Blinn-Phong terms.

    Args:
        colour: (side, side, 3) RGB.
        relief: (side, side, 4): tone, slope along x, slope along y, and gloss.
        turn: The view's rotation in radians.
    """
    tone, slope_x, slope_y, gloss = cv2.split(relief)
    # The lamp stays towards the top of the picture, or bumps would read as dents.
    bearing = turn - np.pi / 2 + rng.uniform(-1.1, 1.1)
    tilt = rng.uniform(0.6, 0.95)
    towards = slope_x * -float(np.cos(bearing)) - slope_y * float(np.sin(bearing))
    upright = 1 / np.sqrt(1 + slope_x * slope_x + slope_y * slope_y)
    diffuse = np.maximum((1 + float(np.tan(tilt)) * towards) * upright, 0)
    halfway = (float(np.cos(tilt / 2)) + float(np.sin(tilt / 2)) * towards) * upright
    highlight = 150 * gloss * tone * np.exp(45 * (np.maximum(halfway, 0) - 1))

    falloff = rng.uniform(0.92, 1.06, (2, 2)).astype(np.float32)
    light = tone * (0.45 + 0.55 * diffuse) * cv2.resize(falloff, tone.shape)
    warmth = rng.uniform(-0.025, 0.025)
    channels = [
        channel * light * gain + highlight
        for channel, gain in zip(cv2.split(colour), (1 + warmth, 1, 1 - warmth), strict=True)
    ]
    exposure = cv2.merge(channels)
    # Like film, roll off the highlights before they burn out.
    exposure = np.minimum(exposure, 225 + 0.35 * (exposure - 225))
    picture: Raster = np.clip(exposure, 0, 255).astype(np.uint8)
    return picture
