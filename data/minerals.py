"""Procedural stone, fired clay and metal."""

import cv2
import numpy as np

from graindex.data.swatch import (
    Raster,
    Surface,
    Swatch,
    blur,
    coat,
    colours,
    ramp,
    split,
    step,
)


def marble(swatch: Swatch, palette: str) -> Surface:
    """Cloudy stone crossed by families of veins, each with a stain beside it."""
    stone, vein = colours(palette)[:-1], colours(palette)[-1]
    haze = swatch.clouds(130, 2, persistence=0.72)
    crystals = swatch.clouds(14, 1.7, persistence=0.8)
    veins = np.zeros_like(haze)
    for spacing, strength, lean in (
        (170, 1.0, 0.5),
        (95, 0.6, 0.9),
        (75, 0.45, -0.6),
        (41, 0.3, 0.3),
    ):
        wander = 34 * swatch.clouds(240, 3, persistence=0.52)
        course = (swatch.y + lean * swatch.x + wander) / spacing
        distance = np.abs(split(course)[1] - 0.5) * spacing
        presence = step(swatch.noise(130) + 0.6 * haze, -1.8, 1.8)
        core = step(distance + 0.9 * crystals, 1.2 + 3.5 * strength * presence, 0)
        # Minerals seep into the stone on one side of a crack.
        stain = np.exp(-split(course + 0.5)[1] * 9) * (1 + 0.45 * crystals)
        veins += strength * presence * (0.6 * core + 0.22 * stain)
    colour = coat(ramp(0.55 + 0.17 * haze, stone), vein, veins.clip(0, 1))
    return Surface(colour, 1 + 0.008 * swatch.noise(2), np.zeros_like(haze), 0.05)


def granite(swatch: Swatch, palette: str) -> Surface:
    """Interlocking crystals of feldspar and quartz, peppered with mica."""
    crystals = swatch.each(swatch.cells(8, ragged=1.5))
    grit = swatch.noise(2)
    mica = step(swatch.clouds(10, 2.5, persistence=0.8) - 0.4 * crystals, 0.95, 1.35)
    dark, *minerals = colours(palette)
    colour = ramp(0.55 + 0.22 * crystals + 0.1 * swatch.noise(18), np.array(minerals))
    return Surface(coat(colour, dark, mica), 1 + 0.05 * grit, 0.03 * grit, 0.05)


def terrazzo(swatch: Swatch, palette: str) -> Surface:
    """Angular chips of stone, ground flat in cement."""
    cement, *stones = colours(palette).tolist()
    colour = np.tile(np.array(cement, np.uint8), (swatch.size, swatch.size, 1))
    taken = np.zeros((swatch.size, swatch.size), np.uint8)
    for radius, spacing in ((23, 58), (12, 24), (5.5, 14), (2, 12)):
        count = (swatch.size // spacing) ** 2
        angles = np.linspace(0, 2 * np.pi, 6, endpoint=False) + swatch.rng.random((count, 6))
        outlines = np.cos(angles) + 1j * np.sin(angles) * swatch.rng.uniform(0.5, 1, (count, 1))
        outlines *= np.exp(2j * np.pi * swatch.rng.random((count, 1)))
        outlines *= radius * swatch.rng.uniform(0.7, 1.25, (count, 1))
        chips = np.stack([outlines.real, outlines.imag], axis=-1)
        chips = (chips + swatch.rng.uniform(0, swatch.size, (count, 1, 2))).astype(np.int32)
        shades = swatch.rng.choice(stones, count) * swatch.rng.uniform(0.9, 1.06, (count, 1))
        for chip, shade in zip(chips.clip(0, swatch.size - 1), shades.tolist(), strict=True):
            if not taken[chip[:, 1], chip[:, 0]].any():
                cv2.fillConvexPoly(taken, chip, 1)
                cv2.fillConvexPoly(colour, chip, shade, cv2.LINE_AA)
    sand = swatch.noise(1.6)
    tone = 1 + 0.022 * sand + 0.05 * taken.astype(np.float32) * swatch.clouds(14, 3)
    return Surface(colour, tone, 0.02 * sand, 0.05)


def brick(swatch: Swatch, palette: str) -> Surface:
    """Weathered bricks in running bond, with raked mortar."""
    clay, mortar = colours(palette)[:-1], colours(palette)[-1]
    course, up = split(swatch.y / 46)
    stagger = (course % 2).astype(np.float32) / 2 + 0.04 * swatch.each(course)
    place, along = split(swatch.x / 138 + 1 + stagger)
    piece = course * 64 + place
    rough = swatch.clouds(26, 1.6, persistence=0.78)
    inset = _inset(along, up, 138, 46) + 0.75 * swatch.clouds(22, 3, persistence=0.7)
    face = step(inset + 0.35 * swatch.each(piece), 2.4, 4.6)
    firing = 0.5 + 0.18 * swatch.each(piece) + 0.1 * swatch.noise(50, 22) + 0.07 * rough
    pits = step(swatch.noise(5, 3) + 0.5 * rough, 1.7, 2.6)
    bloom = 0.3 * step(swatch.clouds(90, 3, persistence=0.8), 0.3, 2.2)
    colour = coat(ramp(firing, clay), mortar, np.maximum(1 - face, bloom))
    return Surface(colour, 1 + 0.045 * swatch.noise(1.5), 2.6 * face + 0.55 * rough - 1.3 * pits)


def tiles(swatch: Swatch, palette: str) -> Surface:
    """Hand-glazed squares, each with its own depth of colour and tilt."""
    glaze, grout = colours(palette)[:-1], colours(palette)[-1]
    row, down = split(swatch.y / 70)
    column, along = split(swatch.x / 70)
    piece = row * 64 + column
    inset = _inset(along, down, 70, 70) + 0.35 * swatch.noise(18)
    face, cushion = step(inset, 1, 2.4), step(inset, -2, 8)
    pooling = 0.5 + 0.18 * swatch.each(piece) + 0.07 * swatch.clouds(36, 2, persistence=0.7)
    colour = coat(ramp(pooling + 0.35 * (1 - cushion), glaze), grout, 1 - face)
    tilt = swatch.each(piece) * (along - 0.5) + swatch.each(piece) * (down - 0.5)
    height = 2.2 * cushion + 1.8 * tilt * face + 1.1 * swatch.noise(19)
    return Surface(colour, 1 + 0.06 * (1 - face) * swatch.noise(1.5), height, 0.8 * face)


def pebbles(swatch: Swatch, palette: str) -> Surface:
    """Three layers of rounded stones, the small ones filling gaps between the large."""
    reach = 40
    padded = swatch.size + 2 * reach
    height = np.zeros((padded, padded), np.float32)
    piece = np.zeros((padded, padded), np.int32)
    y, x = np.mgrid[-reach:reach, -reach:reach].astype(np.float32)
    stones = []
    for girth in np.linspace(1.1, 0.55, 40):
        turn, lobe = swatch.rng.uniform(0, 2 * np.pi, 2).tolist()
        long, short = (girth * swatch.rng.uniform((26, 19), (34, 25))).tolist()
        angle, radius = np.arctan2(y, x) + turn, np.hypot(x, y)
        radius *= np.hypot(np.cos(angle) / long, np.sin(angle) / short)
        radius *= 1 + 0.05 * np.sin(3 * angle + lobe)
        stones.append((0.6 * short * np.sqrt(np.maximum(1 - radius**2, 0)), radius < 1))
    for layer in range(3):
        taken = np.zeros((padded, padded), bool)
        places = swatch.rng.integers(0, swatch.size, ((swatch.size // 12) ** 2, 2)).tolist()
        for number, (top, left) in enumerate(places):
            if taken[top + reach, left + reach]:
                continue
            dome, footprint = stones[number * len(stones) // len(places)]
            window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
            if not (taken[window] & (dome > 6)).any():
                taken[window] |= footprint
                np.copyto(height[window], dome + 14 * layer, where=footprint)
                piece[window][footprint] = 1 + 3 * number + layer
    height, piece = height[reach:-reach, reach:-reach], piece[reach:-reach, reach:-reach]
    mottle = swatch.clouds(16, 2, persistence=0.85)
    colour = ramp(0.5 + 0.26 * swatch.each(piece) + 0.04 * mottle, colours(palette))
    tone = (0.3 + 0.75 * step(height, -4, 42)) * (1 + 0.035 * swatch.noise(1.5))
    return Surface(colour, tone, 0.7 * blur(height, 0.7) + 0.12 * mottle, 0.12)


def tread_plate(swatch: Swatch, palette: str) -> Surface:
    """Brushed metal with raised lozenges in alternating directions."""
    row, y = split((swatch.y + swatch.x) / 62)
    column, x = split((swatch.y - swatch.x) / 62)
    # A lozenge is longer than its grid square, so each pixel also looks at its nearest neighbour.
    turned = (row + column) % 2 == 0
    along, across = np.abs(np.where(turned, x, y) - 0.5), np.abs(np.where(turned, y, x) - 0.5)
    own, neighbour = (
        0.16 * (1 - (length / 0.68) ** 2) - width
        for length, width in ((along, across), (1 - across, along))
    )
    lozenge = step(np.maximum(own, neighbour), -0.03, 0.07)
    brushing, stains = swatch.noise(60, 1.3), swatch.clouds(150, 2, persistence=0.72)
    shade = 0.5 + 0.045 * brushing + 0.09 * stains + 0.15 * lozenge
    colour = ramp(shade, colours(palette))
    return Surface(colour, 1 + 0.1 * swatch.noise(260), 3 * lozenge + 0.03 * brushing, 0.6)


def _inset(along: Raster, across: Raster, length: float, width: float) -> Raster:
    """The distance in pixels to the edge of a rounded rectangle, from positions (0 to 1) in it."""
    corner = 7
    x = np.maximum(corner - np.minimum(along, 1 - along) * length, 0)
    y = np.maximum(corner - np.minimum(across, 1 - across) * width, 0)
    inset: Raster = corner - np.sqrt(x * x + y * y)
    return inset
