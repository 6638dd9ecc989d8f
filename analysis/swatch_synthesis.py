"""The public `synthesize`, which can flatten a photographed surface before it is synthesised."""

from graindex.analysis.shape import flattening
from graindex.analysis.shape.camera import FocalLength
from graindex.analysis.shape.corners import Corners
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.search.ranking.examples import AnyBox, source_of
from graindex.synthesis.limits import (
    DEFAULT_SIZES,
    MOST_PIXELS,
    Method,
    Size,
    check_options,
    checked_size,
)
from graindex.synthesis.operations import enlarge_or_tile
from graindex.synthesis.sample import AnyImage, Sample
from graindex.synthesis.texture import Texture


def synthesize(
    image: AnyImage,
    size: int | Size | str | None = None,
    *,
    method: Method = "quilt",
    tileable: bool = False,
    box: AnyBox | None = None,
    flatten: bool = False,
    corners: Corners | None = None,
    aspect: float | None = None,
    focal_length: FocalLength | None = None,
    even_light: bool | None = None,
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
        tileable: wrap around in both directions. With no `size`, quilting keeps the sample: it
            joins its edges, after cutting a pattern to whole periods.
        box: (x, y, width, height), the part of the image to use.
        flatten: first undo the perspective of a photographed surface, as `graindex.flatten` does.
        corners: instead of a box, those of a rectangle on the surface. They imply `flatten`, and
            like `aspect` and `focal_length` are passed on to it.
        even_light: take out shading and colour casts. By default this is done unless the sample is
            a map of a PBR material or tiles already, and never for "gibbs".
        block: for "quilt", a block's side. By default it suits the texture, as `window` does.
        window: for "pixels", the odd side of the neighbourhood that must match.
        sweeps: for "gibbs", the most passes over the image.
        maps: if the image is a file of a PBR material, make the same cuts in its other maps.
        copy_only: make no new values. Otherwise the light is evened out, steps at the joins are
            levelled, and a regular tile is straightened and stretched to whole periods.
    """
    check_options(method, seed, block=block, window=window, sweeps=sweeps)
    flatten = flatten or corners is not None
    if not flatten and (aspect, focal_length) != (None, None):
        raise QueryError("an aspect ratio or a focal length is for flattening: ask for that too")
    if copy_only and (flatten or even_light):
        raise QueryError("flattening and evening the light make new values, so cannot only copy")
    size = DEFAULT_SIZES.get(method) if size is None else size
    if size is not None:
        size = checked_size(size, f"the method {method}", MOST_PIXELS[method])
    flat = None
    if flatten:
        flat = flattening.flatten(
            image, box=box, corners=corners, aspect=aspect, focal_length=focal_length
        )
    if flat and flat.plane:
        sample = Sample(flat.samples())
        sample.protect(source_of(image).image)
    else:
        sample = Sample(image, box=box, maps=maps, copy_only=copy_only)
    sample.remarks = (flat.remark,) if flat else ()
    return enlarge_or_tile(
        sample,
        size,
        method=method,
        tileable=tileable,
        even_light=even_light,
        is_scene=bool(flat and flat.plane),
        block=block,
        window=window,
        sweeps=sweeps,
        seed=seed,
        progress=progress or silently,
    )
