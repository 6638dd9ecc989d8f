"""The operations of synthesis: each takes a sample, runs a method and renders the result.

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
from graindex.synthesis.blemishes import without_blemishes
from graindex.synthesis.collage import Collage, middle
from graindex.synthesis.limits import Method, Size, check_options, doubled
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
    seed: int,
    progress: OnProgress,
) -> Texture:
    """The work of `graindex.synthesize`, whose options these are, on a sample that is flat.

    Args:
        is_scene: the sample was flattened from a photograph, so blemishes go with its light.
    """
    is_tile = method == "quilt" and tileable
    sample.check_result(size or (sample.size if is_tile else doubled(sample.size)))
    may_be_lit = even_light is None and not (sample.is_material or sample.copy_only)
    wraps = (is_tile or may_be_lit) and not is_scene and tiles_already(sample.guide())
    if method == "quilt" and not tileable:
        # Broad tones call for large blocks even once they are evened: grain often varies with them.
        block = choose_block(sample.guide()[0], block)
    if method != "gibbs" and (even_light or (may_be_lit and not wraps)):
        sample = sample.evenly_lit()
        if is_scene:
            sample = without_blemishes(sample, seed=seed)
    if is_tile:
        if wraps:
            sample.remarks += ("the sample tiles already",)
        return tiling.make_tile(
            sample, size, wraps=wraps, block=block, seed=seed, progress=progress
        )
    size, errors = size or doubled(sample.size), tuple[float, ...]()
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
    subject, sample = Sample(picture), Sample(texture, box=box, maps=maps, copy_only=copy_only)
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
    return sample.texture(collage, progress)
