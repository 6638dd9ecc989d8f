"""Procedural textiles, wicker and leather."""

import numpy as np

from graindex.data.swatch import (
    Raster,
    Surface,
    Swatch,
    blur,
    colours,
    depth_inside,
    ramp,
    split,
    step,
)


def linen(swatch: Swatch, palette: str) -> Surface:
    """A plain weave. The palette is the warp's colour and the weft's."""
    warp, weft = colours(palette)[:, None]
    return _weave(swatch, np.eye(2), warp, weft, pitch=5, slub=0.1)


def denim(swatch: Swatch, palette: str) -> Surface:
    """A 3/1 twill. The palette is the warp's colour and the weft's."""
    warp, weft = colours(palette)[:, None]
    return _weave(swatch, _twill(np.arange(4), over=3), warp, weft, pitch=3.4, slub=0.13)


def herringbone(swatch: Swatch, palette: str) -> Surface:
    """A 2/2 twill whose diagonal reverses every 12 threads."""
    warp, weft = colours(palette)[:, None]
    threading = np.r_[0:12, 13:1:-1]
    return _weave(swatch, _twill(threading, over=2), warp, weft, pitch=4.6, slub=0.1)


def tartan(swatch: Swatch, palette: str) -> Surface:
    """A 2/2 twill with the same mirrored stripes of five colours in warp and weft."""
    half = np.repeat(colours(palette)[[3, 0, 2, 0, 2, 1, 4]], [2, 14, 2, 4, 10, 14, 1], axis=0)
    sett = np.concatenate([half, half[::-1]])
    return _weave(swatch, _twill(np.arange(4), over=2), sett, sett, pitch=2, slub=0.06)


def wicker(swatch: Swatch, palette: str) -> Surface:
    """Round canes that pass in front of one upright stake and behind the next."""
    cane, across = split((swatch.y + 20 + 1.2 * swatch.noise(110, 40)) / 15)
    along = (swatch.x + 2 * swatch.noise(160)) / 60
    swell = np.cos(np.pi * (along + cane.astype(np.float32)))
    profile = np.cos(np.clip((across - 0.5) * (3.9 - 0.4 * swell), -np.pi / 2, np.pi / 2))
    canes = (6 * swell + 14) * step(profile, 0, 0.55) + 4 * profile - 14
    stakes = 5 * np.sqrt(np.maximum(1 - ((split(along + 0.5)[1] - 0.5) * 7) ** 2, 0))
    stakes -= 12 * step(stakes, 1, 0)
    height = np.maximum(canes, stakes - 3)
    fibres = swatch.noise(45, 1.6)
    shade = 0.55 + (0.13 * swatch.each(cane) + 0.09 * fibres) * (canes >= height)
    colour = ramp(shade + 0.08 * swatch.noise(70, 10), colours(palette))
    tone = 0.25 + 0.85 * step(height, -14, 8) + 0.025 * swatch.noise(2)
    return Surface(colour, tone, 0.45 * blur(height, 0.8), 0.3)


def knit(swatch: Swatch, palette: str) -> Surface:
    """Stocking stitch: columns of V-shaped stitches in twisted yarn."""
    column, across = split((swatch.x + 20 + 1.5 * swatch.noise(45)) / 32)
    outward = np.abs(across - 0.5) * 2
    rows = (swatch.y + 20 + 1.3 * swatch.noise(24)) / 21 + 1.25 * outward
    row, along = split(rows)
    plump = np.sqrt(np.abs(np.sin(np.pi * along) * np.sin(np.pi * outward)))
    plies = np.sin(2 * np.pi * (2 * rows + 2.2 * outward) + swatch.noise(9))
    fuzz = swatch.noise(1.5, 3.5)
    heather = 0.5 + 0.08 * swatch.each(row * 64 + column) + 0.12 * swatch.noise(3, 7)
    tone = 0.56 + 0.54 * plump + 0.075 * fuzz + 0.035 * plies
    height = 4 * blur(plump, 1.2) + 0.22 * plies + 0.15 * fuzz
    return Surface(ramp(heather, colours(palette)), tone, height)


def leather(swatch: Swatch, palette: str) -> Surface:
    """Pebbled leather: Voronoi cells with creases of varying depth between them."""
    depth = blur(depth_inside(swatch.cells(11, ragged=0.9)), 0.8)
    crease = np.exp(-0.6 * depth) * (1 + 0.35 * swatch.noise(12))
    pores = swatch.noise(2)
    wear = swatch.clouds(200, 12)
    colour = ramp(0.58 + 0.07 * wear - 0.25 * crease, colours(palette))
    return Surface(colour, 1 + 0.015 * pores, 0.6 * wear - 1.5 * crease + 0.05 * pores, 0.4)


def _twill(threading: Raster, *, over: int) -> Raster:
    """The weaving draft of a twill whose warp passes over `over` of every four weft threads.

    `threading` gives the offset of each warp thread's pattern.
    """
    draft: Raster = (np.arange(4)[:, None] + threading) % 4 < over
    return draft


def _weave(
    swatch: Swatch, draft: Raster, warp: Raster, weft: Raster, *, pitch: float, slub: float
) -> Surface:
    """Woven cloth.

    Args:
        draft: One repeat of the weave, (weft threads, warp threads), true where the warp is on top.
        warp: One repeat of the warp's yarn colours, (n, 3). `weft` is the same for the weft.
        pitch: The distance between threads in pixels.
        slub: How much the yarn's brightness varies along its length.
    """
    end, across = split((swatch.x + 20 + 0.8 * swatch.clouds(90, 20)) / pitch)
    pick, along = split((swatch.y + 20 + 0.9 * swatch.clouds(90, 20)) / pitch)
    threads = np.arange(max(end.max(), pick.max()) + 1)
    lifted = draft[np.ix_(threads % len(draft), threads % draft.shape[1])].astype(bool)
    yarns = np.where(
        lifted[..., None], warp[threads % len(warp)][None], weft[threads % len(weft)][:, None]
    )
    crossing = pick * len(threads) + end
    on_top = lifted.take(crossing).astype(np.float32)
    rise = blur(on_top, pitch / 3)
    warp_round, weft_round = np.sin(np.pi * across), np.sin(np.pi * along)
    height = np.maximum(warp_round * (0.35 + 0.65 * rise), weft_round * (1 - 0.65 * rise))
    unevenness = on_top * swatch.noise(pitch, 50) + (1 - on_top) * swatch.noise(50, pitch)
    tone = 0.82 + 0.3 * height + slub * unevenness + 0.055 * swatch.noise(1.6)
    colour = yarns.reshape(-1, 3).take(crossing, axis=0)
    return Surface(colour, tone, 0.14 * pitch * height + 2.5 * swatch.noise(130))
