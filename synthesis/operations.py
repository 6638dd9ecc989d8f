"""The operations of synthesis: each takes a sample, runs a method and renders the result.

Each gives the same result for the same `seed`, and tells `progress` the stage, the steps done and
the steps in all.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox
from graindex.synthesis import (
    filling,
    gibbs,
    gram,
    growing,
    pyramid,
    quilting,
    tiling,
    transferring,
)
from graindex.synthesis.blemishes import without_blemishes
from graindex.synthesis.blending import Paste
from graindex.synthesis.collage import Collage, middle
from graindex.synthesis.limits import (
    MOST_PIXELS,
    Method,
    Size,
    check_options,
    check_share,
    checked_size,
    doubled,
)
from graindex.synthesis.sample import AnyImage, Sample
from graindex.synthesis.scale import choose_block
from graindex.synthesis.seams import tiles_already
from graindex.synthesis.texture import Texture


def enlarge_or_tile(
    sample: Sample,
    size: Size | None,
    *,
    method: Method,
    tileable: bool,
    even_light: bool | None,
    is_scene: bool,
    block: int | None,
    window: int | None,
    sweeps: int | None,
    variation: float | None,
    steps: int | None,
    seed: int,
    progress: OnProgress,
) -> Texture:
    """The work of `graindex.synthesize`, whose options these are, on a sample that is flat.

    Args:
        is_scene: the sample was flattened from a photograph, so blemishes go with its light.
    """
    # Broad tones are among what pyramid and gram are asked to match, except in a tile.
    is_picture = variation is not None or (method == "pyramid" and not (tileable or is_scene))
    keeps_light = is_picture or method == "gram" or sample.is_material or sample.copy_only
    # Only quilting can make the sample itself into a tile.
    may_choose = method == "auto" and bool(size or not tileable)
    method = "quilt" if method == "auto" else method
    if method == "pyramid" and not size:
        limit, keeps_size = MOST_PIXELS[method], tileable or variation is not None
        size = sample.size if keeps_size else doubled(sample.size, limit)
        checked_size(size, "the method pyramid", limit)
    is_tile = method == "quilt" and tileable
    sample.check_result(size or (sample.size if is_tile else doubled(sample.size)))
    may_be_lit = even_light is None and not keeps_light
    wraps = (is_tile or may_be_lit) and not is_scene and tiles_already(sample.guide())
    if method == "quilt" and not tileable:
        # Broad tones call for large blocks even once they are evened: grain often varies with them.
        block = choose_block(sample.guide()[0], block)
    if method != "gibbs" and (even_light or (may_be_lit and not wraps)):
        sample = sample.evenly_lit()
        if is_scene:
            sample = without_blemishes(sample, seed=seed)
    if may_choose and pyramid.suits(sample.guide(), size or doubled(sample.size)):
        method = "pyramid"
        sample.remarks += ("chose the method pyramid, to keep large elements whole",)
    elif is_tile:
        if wraps:
            sample.remarks += ("the sample tiles already",)
        return tiling.make_tile(
            sample, size, wraps=wraps, block=block, seed=seed, progress=progress
        )
    size, errors = size or doubled(sample.size), tuple[float, ...]()
    if method == "gram":
        return gram.synthesize(
            sample, size, steps=steps, tileable=tileable, seed=seed, progress=progress
        )
    if method == "pyramid":
        collage = pyramid.rearrange(
            sample.guide(balanced=True),
            size,
            variation=1 if variation is None else variation,
            tileable=tileable,
            seed=seed,
            progress=progress,
        )
    elif method == "gibbs":
        part = middle(sample.size, gibbs.MAX_SAMPLE_SIDE)
        sources, errors = gibbs.sample_histograms(
            sample.picture(part),
            size,
            sweeps=sweeps,
            tileable=tileable,
            seed=seed,
            progress=progress,
        )
        collage = Collage.of_part(sources, part, sample.size[::-1])
    elif method == "pixels":
        collage = growing.grow(
            sample.guide(), size, window=window, tileable=tileable, seed=seed, progress=progress
        )
    else:
        collage = quilting.quilt(sample.guide(), size, block=block, seed=seed, progress=progress)
    return replace(sample.texture(collage, progress), errors=errors)


def fill(
    image: AnyImage,
    mask: ImageSource | None = None,
    *,
    extend: int | tuple[int, int, int, int] = 0,
    method: Literal["quilt", "pixels"] = "quilt",
    block: int | None = None,
    window: int | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Fill holes in an image, extend it past its border, or both. Other pixels never change.

    The options not listed here are those of `synthesize`.

    Args:
        mask: an image of the same size that is not zero in the holes.
        extend: pixels to add on every side, or on the (left, top, right, bottom).
    """
    check_options(method, seed, block=block, window=window)
    margins = filling.Margins.of(extend)
    if mask is None and not any(margins):
        raise QueryError("there is nothing to fill: give a mask, or pixels to extend by")
    sample, progress = Sample(image, maps=maps, copy_only=copy_only), progress or silently
    sample.check_result(margins.around(sample.size))
    sample.protect(mask)
    known = filling.known_pixels(mask, sample.size)
    guide = sample.guide(known)
    if method == "pixels":
        collage = filling.fill_by_pixels(
            guide, known, margins, window=window, seed=seed, progress=progress
        )
    else:
        collage = filling.fill_by_quilting(
            guide, known, margins, block=block, seed=seed, progress=progress
        )
    return sample.texture(collage, progress)


def transfer(
    picture: AnyImage,
    texture: AnyImage,
    *,
    method: Literal["quilt", "gram"] = "quilt",
    strength: float = 0.6,
    box: AnyBox | None = None,
    block: int | None = None,
    steps: int | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Repaint a picture with a texture. The result has the picture's size.

    Args:
        method: "quilt" copies blocks of the texture, and "gram" is neural style transfer.
        strength: from 0, only the texture, to 1, as like the picture as the method allows.
        box: (x, y, width, height), the part of the texture to use.
        block: for "quilt", the side of the blocks in the first of three passes.
        steps: for "gram", those of the descent at full size.
    """
    check_options(method, seed, block=block, steps=steps)
    check_share("strength", strength)
    if method == "gram":
        gram.check(steps, copy_only=copy_only)
        maps = False
    subject, sample = Sample(picture), Sample(texture, box=box, maps=maps, copy_only=copy_only)
    sample.check_result(subject.size)
    sample.protect(*subject.inputs)
    progress = progress or silently
    if method == "gram":
        checked_size(subject.size, "the method gram", MOST_PIXELS[method])
        return gram.restyle(
            subject.picture(), sample, strength=strength, steps=steps, seed=seed, progress=progress
        )
    collage = transferring.repaint(
        subject.picture().grey,
        sample.guide(),
        sample.picture().grey,
        strength=strength,
        block=block,
        seed=seed,
        progress=progress,
    )
    return sample.texture(collage, progress)


def blend(
    picture: AnyImage,
    piece: AnyImage,
    at: tuple[int, int],
    *,
    strength: float = 0.6,
    box: AnyBox | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Paste a piece into a picture, and redraw it and its surroundings in the picture's texture.

    Args:
        piece: another image or the same. If it has alpha, that is its shape.
        at: (x, y) in the picture of the piece's top left corner.
        strength: how much of the piece stays: at 0 only what the picture's own patches can draw,
            then its colours too, and at 1 all but its rim. `copy_only` implies 0.
        box: (x, y, width, height), the part of `piece` to use.
    """
    check_options("pyramid", seed, variation=None)
    check_share("strength", strength)
    if np.shape(at) != (2,) or np.asarray(at).dtype.kind not in "iu":
        raise QueryError(f"a place is an x and a y in whole pixels, not {at}")
    sample, part = Sample(picture, maps=maps, copy_only=copy_only), Sample(piece, box=box)
    sample.protect(*part.inputs)
    paste, progress = Paste(sample.original, part.original, at), progress or silently
    made = sample.texture(paste.redrawn(seed=seed, progress=progress), progress)
    if strength and not copy_only:
        paste.restore(np.atleast_3d(made.pixels), strength)
    return made
