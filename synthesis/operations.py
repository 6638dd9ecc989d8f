"""The public `fill`, `transfer` and `blend`: each reads a sample, and renders a collage of it."""

from typing import Literal

import numpy as np

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.core.threads import one_blas_thread
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox
from graindex.synthesis import filling, gram, transferring
from graindex.synthesis.blending import Paste
from graindex.synthesis.limits import (
    MOST_PIXELS,
    check_method,
    check_seed,
    check_share,
    checked_size,
)
from graindex.synthesis.sample import AnyImage, Sample
from graindex.synthesis.texture import Texture


@one_blas_thread()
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
    check_method(method, block=block, window=window)
    check_seed(seed)
    margins = filling.Margins.of(extend)
    if mask is None and not any(margins):
        raise QueryError("there is nothing to fill: give a mask, or pixels to extend by")
    sample, progress = Sample(image, maps=maps, copy_only=copy_only), progress or silently
    sample.check_result(margins.around(sample.size))
    sample.protect(mask)
    known = filling.known_pixels(mask, sample.size)
    guide = sample.guide(known)
    if method == "pixels":
        collage = filling.fill_by_pixels(guide, known, margins, window, seed, progress)
    else:
        collage = filling.fill_by_quilting(guide, known, margins, block, seed, progress)
    return sample.texture(collage, progress)


@one_blas_thread()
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
        steps: for "gram", the iterations of L-BFGS at full size.
    """
    check_method(method, block=block, steps=steps)
    check_seed(seed)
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
        return gram.restyle(subject.picture(), sample, strength, steps, seed, progress)
    tones, luminance = subject.picture().grey, sample.picture().grey
    collage = transferring.repaint(
        tones, sample.guide(), luminance, strength, block, seed, progress
    )
    return sample.texture(collage, progress)


@one_blas_thread()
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
    check_seed(seed)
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
