"""The public `synthesize`, `fill` and `transfer`: each reads a sample, runs a method, renders.

Each gives the same result for the same `seed`, and tells `progress` the stage, the steps done and
the steps in all.
"""

from dataclasses import replace
from typing import Literal

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox
from graindex.synthesis import filling, gibbs, growing, quilting, tiling, transferring
from graindex.synthesis.collage import Collage, middle
from graindex.synthesis.limits import (
    DEFAULT_SIZES,
    MOST_PIXELS,
    Method,
    Size,
    check_options,
    checked_size,
    doubled,
)
from graindex.synthesis.sample import AnyImage, Sample
from graindex.synthesis.texture import Texture


def synthesize(
    image: AnyImage,
    size: int | Size | str | None = None,
    *,
    method: Method = "quilt",
    tileable: bool = False,
    box: AnyBox | None = None,
    block: int | None = None,
    window: int | None = None,
    sweeps: int | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Synthesise a larger or a seamless texture from a sample.

    Args:
        size: (width, height), the side of a square, or text such as "4K". A quilt is by default
            twice as wide and high as the sample; "pixels" gives 256 and "gibbs" 128.
        method: "quilt" joins blocks, "pixels" grows pixel by pixel, and "gibbs" draws an image with
            the sample's spectral histograms.
        tileable: wrap around in both directions. With no `size`, quilting keeps the sample and only
            joins its edges.
        box: (x, y, width, height), the part of the image to use.
        block: for "quilt", a block's side. By default it suits the texture, as `window` does.
        window: for "pixels", the odd side of the neighbourhood that must match.
        sweeps: for "gibbs", the most passes over the image.
        maps: if the image is a file of a PBR material, make the same cuts in its other maps.
        copy_only: make no new values. Otherwise steps in tone or height at the joins are levelled,
            and a regular tile is stretched to a whole number of periods.
    """
    check_options(method, seed, block=block, window=window, sweeps=sweeps)
    size = DEFAULT_SIZES.get(method) if size is None else size
    if size is not None:
        size = checked_size(size, f"the method {method}", MOST_PIXELS[method])
    sample, progress = Sample(image, box=box, maps=maps), progress or silently
    if method == "quilt" and tileable:
        sample.check_result(size or sample.size)
        collage = tiling.quilt_tile(
            sample.guide(), size, block=block, stretch=not copy_only, seed=seed, progress=progress
        )
        return sample.texture(collage, progress, copy_only=copy_only)
    size, errors = size or doubled(sample.size), tuple[float, ...]()
    sample.check_result(size)
    if method == "gibbs":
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
    return replace(sample.texture(collage, progress, copy_only=copy_only), errors=errors)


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
    sample, progress = Sample(image, maps=maps), progress or silently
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
    return sample.texture(collage, progress, copy_only=copy_only)


def transfer(
    picture: AnyImage,
    texture: AnyImage,
    *,
    strength: float = 0.6,
    box: AnyBox | None = None,
    block: int | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Repaint a picture with a texture. The result has the picture's size and the texture's pixels.

    Args:
        strength: from 0, only the texture, to 1, as like the picture as its blocks allow.
        box: (x, y, width, height), the part of the texture to use.
        block: the side of the blocks in the first of three passes.
    """
    check_options("quilt", seed, block=block)
    subject, sample = Sample(picture), Sample(texture, box=box, maps=maps)
    sample.check_result(subject.size)
    sample.protect(*subject.inputs)
    progress = progress or silently
    collage = transferring.repaint(
        subject.picture().grey,
        sample.guide(),
        sample.picture().grey,
        strength=strength,
        block=block,
        seed=seed,
        progress=progress,
    )
    return sample.texture(collage, progress, copy_only=copy_only)
