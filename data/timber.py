"""Procedural wooden floors and cork."""

import cv2
import numpy as np

from graindex.data.swatch import Raster, Surface, Swatch, blur, colours, ramp, split, step


def planks(swatch: Swatch, palette: str) -> Surface:
    """Long boards in rows, with staggered joints."""
    width, length = 96, 620
    row, across = split(swatch.y / width)
    board, along = split((swatch.x + 200 * (swatch.each(row) + 2)) / length)
    return _boards(swatch, palette, row * 8 + board, along, across, length=length, width=width)


def parquet(swatch: Swatch, palette: str) -> Surface:
    """Blocks laid in herringbone."""
    width, ratio = 36, 5
    column, x = split(swatch.x / width)
    row, y = split(swatch.y / width)
    place = (column - row) % (2 * ratio)
    level = place < ratio
    steps = np.where(level, place, 2 * ratio - 1 - place)
    along = (steps.astype(np.float32) + np.where(level, x, y)) / ratio
    # A block is numbered by the grid square where it starts.
    block = np.where(level, row * 64 + column - steps, (row - steps) * 64 + column) + 64 * ratio
    across = np.where(level, y, x)
    return _boards(swatch, palette, block, along, across, length=width * ratio, width=width)


def cork(swatch: Swatch, palette: str) -> Surface:
    """Pressed granules with dark voids between them."""
    granules = blur(swatch.each(swatch.cells(9, ragged=1.8)), 0.7)
    grit = swatch.clouds(7, 1.7, persistence=0.8)
    voids = step(swatch.clouds(11, 2.5, persistence=0.75), 1.15, 1.9)
    colour = ramp(0.64 + 0.11 * granules + 0.07 * grit - 0.55 * voids, colours(palette))
    return Surface(colour, 1 + 0.02 * swatch.noise(90), 0.25 * (granules + grit) - voids)


def _boards(
    swatch: Swatch,
    palette: str,
    board: Raster,
    along: Raster,
    across: Raster,
    *,
    length: float,
    width: float,
) -> Surface:
    """Sawn boards, given each pixel's board number and its position (0 to 1) on that board.

    Each board is a slanted cut through the cylinders of a trunk's growth rings, which makes arches
    near the pith and straight grain far from it. `length` and `width` are in pixels.
    """
    u, v = along * length, across * width
    offset, slant, shade = (swatch.each(board) for _ in range(3))
    x, y = u + 150 * (slant + 2), v + 150 * (offset + 2)
    sources = cv2.merge([swatch.noise(130, 38), swatch.noise(11, 1.3), swatch.noise(120, 7)])
    wander, pores, streaks = cv2.split(
        cv2.remap(sources, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    )
    radius = np.sqrt((v - width * (0.5 + 0.45 * offset)) ** 2 + (42 + 0.035 * slant * u) ** 2)
    years = (radius + 1.6 * wander + 0.25 * streaks + 0.15 * pores) / 5.5
    season = split(years + 0.3 * np.sin(1.3 * years))[1]
    latewood = season * season * step(season, 1, 0.75)
    figure = 0.63 + 0.09 * shade - 0.36 * latewood + 0.05 * streaks + 0.04 * (pores + wander)
    face = step(np.minimum(np.minimum(u, length - u), np.minimum(v, width - v)), 0, 1.8)
    colour = ramp(figure, colours(palette))
    return Surface(colour, 0.5 + 0.5 * face, 0.8 * face + 0.04 * pores - 0.15 * latewood, 0.12)
