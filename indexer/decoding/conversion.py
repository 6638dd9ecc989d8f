"""Convert downsampled samples to a `Picture`: scale to [0, 1], convert to sRGB, and mask."""

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding import masks, tone
from graindex.indexer.decoding.downsampling import Downsampled
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.decoding.raster import Raster, RefusalError, colour_channels


def to_picture(
    downsampled: Downsampled, raster: Raster, depth: int, coverage: Floats | None = None
) -> Picture:
    """The sRGB picture of downsampled samples, inpainted outside its cut-out and the user's mask.

    Args:
        depth: The bits per sample that span black to white.
        coverage: (height, width), the share of each pixel that a user's mask covers.
    """
    colour, alpha = _colour_and_alpha(downsampled, raster, depth)
    if alpha is not None:
        coverage = alpha if coverage is None else alpha * coverage
    inside = None if coverage is None else masks.from_coverage(coverage)
    if inside is None or inside.all():
        return Picture(_compact(colour), downsampled.size, None, depth)
    if not inside.any():
        raise RefusalError("the chosen part is wholly transparent")
    colour = np.clip(masks.inpaint(colour, inside), 0, 1)
    return Picture(_compact(colour), downsampled.size, inside, depth)


def to_luma(downsampled: Downsampled, raster: Raster, depth: int) -> Floats:
    """The (height, width) luma of downsampled samples, with NaN outside the image's cut-out."""
    colour, alpha = _colour_and_alpha(downsampled, raster, depth)
    luma = Picture(_compact(colour), downsampled.size).grey
    return luma if alpha is None else np.where(alpha >= 0.5, luma, np.nan)


def _colour_and_alpha(
    downsampled: Downsampled, raster: Raster, depth: int
) -> tuple[Floats, Floats | None]:
    """sRGB colour, (height, width, 1 or 3), and the alpha if that is a cut-out."""
    pixels, overview = downsampled.pixels, downsampled.overview
    count = colour_channels(raster, pixels)
    colours = np.s_[..., :count]
    linear = raster.linear and not downsampled.fitted
    if overview.dtype in (np.uint8, np.uint16):
        stated = raster.white or np.iinfo(overview.dtype).max
        opaque = 2**depth - 1 if raster.depth_unknown else stated
        black, white = 0.0, float(opaque)
    else:
        opaque = 1
        values, known = tone.valid_floats(overview[colours])
        if not known.any():
            raise RefusalError("it holds no finite values")
        black, white = tone.value_range(values[known], linear=linear)
    if linear:
        colour = tone.expose(pixels[colours], white)
    else:
        colour = (pixels[colours] - black if black else pixels[colours]) / (white - black)
    if raster.inverted:
        colour = 1 - colour
    colour = tone.to_srgb(np.clip(colour, 0, 1, out=colour), raster.profile)
    if count == pixels.shape[2]:
        return colour, None
    values, known = tone.valid_floats(overview)
    values = np.where(known, values, 0)
    alpha = pixels[..., -1] / opaque
    overall_colour, overall_alpha = values[colours] / white, values[..., -1] / opaque
    ink = masks.ink_of(overall_colour, overall_alpha)
    if ink is not None:
        ground = float((ink > 0.5) == raster.inverted)  # The further of black and white.
        return ground + (colour - ground) * np.clip(alpha, 0, 1)[..., None], None
    if masks.is_cut_out(overall_colour, overall_alpha):
        return colour, None if masks.is_premultiplied_ink(overall_colour, overall_alpha) else alpha
    return colour, None


def _compact(colour: Floats) -> Floats:
    """Contiguous pixels, without the channel axis if they are grey."""
    # Testing the middle row first rules out most colour images cheaply.
    grey = all((part == part[..., :1]).all() for part in (colour[len(colour) // 2], colour))
    return np.ascontiguousarray(colour[..., 0] if grey else colour)
