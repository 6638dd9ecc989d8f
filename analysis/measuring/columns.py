"""Gathers all the measurements of one part under the names of their columns."""

from dataclasses import replace

from graindex.analysis.measuring.covariance import covariances, grain_size
from graindex.analysis.measuring.intercepts import phases, region_intercept
from graindex.analysis.measuring.parts import Part
from graindex.analysis.measuring.period import period
from graindex.analysis.measuring.qualities import perceptual_qualities
from graindex.analysis.measuring.responses import FILTER_COLUMNS, direction, filter_statistics
from graindex.analysis.measuring.tones import HARALICK_COLUMNS, Histogram, haralick_features
from graindex.analysis.measuring.units import Scale
from graindex.indexer.decoding.picture import Box
from graindex.indexer.descriptors.measures.qualities import Qualities

MEASURED_COLUMNS = (
    *("pixels", "area", "share", "intercept"),
    *("grain_size", "direction", "direction_strength"),
    *("period", "period_direction", "period_strength"),
    *("bright_share", "bright_intercept", "dark_intercept"),
    *("brightness", *Qualities._fields),
    *FILTER_COLUMNS,
    *HARALICK_COLUMNS,
)

_LEAST_PIXELS = 8 * 8
_ROUNDING = 0.75
"""A part is flat if no pixel is further from its shading than this many steps of grey."""


def measure_part(part: Part, frame: Part, scale: Scale) -> dict[str, float]:
    """Those of `MEASURED_COLUMNS` that can be measured, with lengths in the scale's unit.

    Args:
        frame: the image or window that the part is, or lies in.
    """
    histogram = Histogram(part)
    pixels = histogram.pixels
    extent = {
        "pixels": pixels,
        "area": _rounded(pixels * scale.width * scale.height, digits=12),
        "share": _rounded(pixels / frame.luma.size, digits=12),
    }
    if not pixels:
        return extent
    found = _texture(part, frame, histogram, scale)
    for angle in found.keys() & {"direction", "period_direction"}:
        found[angle] = round(found[angle], 2) % 180
    return extent | {name: _rounded(value) for name, value in found.items()}


def measure_region(frame: Part, label: int, box: Box, scale: Scale) -> dict[str, float]:
    """What `measure_part` gives for a region with this bounding box, and its mean intercept."""
    region = replace(frame, label=label)
    x, y = max(0, box.x - 1), max(0, box.y - 1)
    around = region.cropped(Box(x, y, box.x + box.width + 1 - x, box.y + box.height + 1 - y))
    intercept = {name: _rounded(one) for name, one in region_intercept(around, scale).items()}
    return measure_part(region.cropped(box), frame, scale) | intercept


def _texture(part: Part, frame: Part, histogram: Histogram, scale: Scale) -> dict[str, float]:
    """The measurements that depend on luma. A tiny or flat part has only the first few."""
    brightness, deviation = histogram.mean_and_deviation()
    if histogram.pixels < _LEAST_PIXELS:
        return {"brightness": brightness}
    tone = {"brightness": brightness, "contrast": 2 * deviation}
    levels = covariances(part)
    if levels[0].extreme < _ROUNDING * histogram.step():
        return tone
    return {
        **tone,
        **grain_size(levels, scale),
        **direction(part, scale),
        **period(levels, scale),
        **phases(part, histogram.span(), scale),
        **perceptual_qualities(part, frame.luma.shape),
        **filter_statistics(part),
        **haralick_features(part, histogram),
    }


def _rounded(value: float, *, digits: int = 6) -> float:
    """A plain float with this many significant digits."""
    return float(f"{value:.{digits}g}")
