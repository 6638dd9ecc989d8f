"""The public `synthesize`, which can flatten a photographed surface before it is synthesised."""

from graindex.analysis.shape import flattening
from graindex.analysis.shape.camera import FocalLength
from graindex.analysis.shape.corners import Corners
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.search.ranking.examples import AnyBox, source_of
from graindex.synthesis.limits import Method, Size
from graindex.synthesis.recipe import Recipe
from graindex.synthesis.sample import AnyImage, Sample
from graindex.synthesis.texture import Texture


def synthesize(
    image: AnyImage,
    size: int | Size | str | None = None,
    *,
    method: Method = "auto",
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
    variation: float | None = None,
    steps: int | None = None,
    maps: bool = True,
    copy_only: bool = False,
    seed: int = 0,
    progress: OnProgress | None = None,
) -> Texture:
    """Synthesise a larger or a seamless texture from a sample.

    Args:
        size: (width, height), the side of a square, or text such as "4K". By default twice
            the sample's, or its own with a `variation`; 256 for "pixels" and "gram", and 128 for
            "gibbs".
        method: "quilt" joins blocks, "pyramid" arranges patches from coarse to fine, "pixels" grows
            pixel by pixel, "gibbs" draws an image with the sample's spectral histograms, and "gram"
            one with its statistics in a neural network. "auto" is "pyramid" for a `variation` or
            for large, scattered elements, and otherwise "quilt". It repeats a regular sample that
            tiles already.
        tileable: wrap around in both directions. With no `size`, quilting keeps the sample: it
            joins its edges, after cutting a pattern to whole periods.
        box: (x, y, width, height), the part of the image to use.
        flatten: first undo the perspective of a photographed surface, as `graindex.flatten` does.
        corners: instead of a box, the corners of a rectangle on the surface. They imply `flatten`.
            These, `aspect` and `focal_length` are as in `graindex.flatten`.
        even_light: take out shading and colour casts. By default this is done unless the sample is
            a map of a PBR material or tiles already. "gram" and a `variation` keep the light, as
            "pyramid" does unless it tiles or flattens. "gibbs" always keeps it.
        block: for "quilt", a block's side. By default it suits the texture, as `window` does.
        window: for "pixels", the odd side of the neighbourhood that must match.
        sweeps: for "gibbs", the most passes over the image.
        variation: for "pyramid", from 0, which keeps the sample's layout at any size, to 1, which
            arranges it anew and is the default.
        steps: for "gram", the iterations of L-BFGS at full size.
        maps: if the image is a file of a PBR material, make the same cuts in its other maps.
        copy_only: make no new values. Otherwise the light is evened out, steps at the joins are
            levelled, and a regular tile is straightened and stretched to whole periods.
        seed: the same seed gives the same result.
    """
    recipe = Recipe(
        size, method, tileable, even_light, block, window, sweeps, variation, steps, copy_only, seed
    )
    flat = None
    if flatten or corners is not None:
        if copy_only:
            raise QueryError("flattening makes new values, so cannot only copy")
        flat = flattening.flatten(
            image, box=box, corners=corners, aspect=aspect, focal_length=focal_length
        )
    elif (aspect, focal_length) != (None, None):
        raise QueryError("an aspect ratio or a focal length is for flattening: ask for that too")
    if flat and flat.plane:
        sample = Sample(flat.samples())
        sample.protect(source_of(image).image)
    else:
        sample = Sample(image, box=box, maps=maps and method != "gram", copy_only=copy_only)
    sample.remarks = (flat.remark,) if flat else ()
    return recipe.make(sample, progress or silently, is_flattened=bool(flat and flat.plane))
