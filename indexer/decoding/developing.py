"""Makes a picture of what was read: its range, colour and mask."""

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding import masks, tone
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.decoding.raster import Raster, RefusalError
from graindex.indexer.decoding.reading import Reading


def develop(
    reading: Reading, raster: Raster, depth: int, coverage: Floats | None = None
) -> Picture:
    """
    Args:
        depth: The bits per sample that span black to white.
        coverage: The share of each pixel that a user's mask covers.
    """
    colour, alpha = _colour_and_alpha(reading, raster, depth)
    if alpha is not None:
        coverage = alpha if coverage is None else alpha * coverage
    inside = None if coverage is None else masks.covered(coverage)
    if inside is None or inside.all():
        return Picture(_compact(colour), reading.size, None, depth)
    if not inside.any():
        raise RefusalError("the chosen part is wholly transparent")
    colour = np.clip(masks.continued(colour, inside), 0, 1)
    return Picture(_compact(colour), reading.size, inside, depth)


def _colour_and_alpha(reading: Reading, raster: Raster, depth: int) -> tuple[Floats, Floats | None]:
    """sRGB colour, (height, width, 1 or 3), and the alpha if that is a cut-out."""
    pixels, survey = reading.pixels, reading.survey
    has_alpha = pixels.shape[2] in (2, 4) and not raster.cmyk
    colours = np.s_[..., : pixels.shape[2] - has_alpha]
    if survey.dtype in (np.uint8, np.uint16):
        stated = raster.white or np.iinfo(survey.dtype).max
        opaque = 2**depth - 1 if raster.depth_unknown else stated
        black, white = 0.0, float(opaque)
    else:
        opaque = 1
        values, known = tone.valid_floats(survey[colours])
        if not known.any():
            raise RefusalError("it holds no finite values")
        black, white = tone.value_range(values[known], linear=raster.linear)
    if raster.linear:
        colour = tone.exposed(pixels[colours], white)
    else:
        colour = (pixels[colours] - black if black else pixels[colours]) / (white - black)
    colour = tone.to_srgb(np.clip(colour, 0, 1, out=colour), raster.profile)
    if has_alpha:
        values, known = tone.valid_floats(survey)
        values = np.where(known, values, 0)
        if masks.is_cut_out(values[colours] / white, values[..., -1] / opaque):
            return colour, pixels[..., -1] / opaque
    return colour, None


def _compact(colour: Floats) -> Floats:
    """Contiguous pixels, without the channel axis if they are grey."""
    # The middle row settles it for most colour images.
    grey = all((part == part[..., :1]).all() for part in (colour[len(colour) // 2], colour))
    return np.ascontiguousarray(colour[..., 0] if grey else colour)
