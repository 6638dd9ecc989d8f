"""Measures a texture's grain and period, and chooses the side of a quilt's blocks from them."""

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import ImageError, QueryError
from graindex.indexer.decoding.picture import resize, shrunk_size
from graindex.synthesis.repeats.correlation import lagged_products

MIN_BLOCK = 8
_ANALYSED_PIXELS = 256 * 256
_PATCHY = 0.2
"""If the means of 5×5 parts keep this share of the deviation, the largest block is used."""
_STRICT = 0.4
"""The least autocorrelation, at whole periods, of a strict lattice."""
_PEAK = 0.25
"""How far the autocorrelation must climb again after a dip, for the texture to count as regular."""


def choose_block(image: Floats, asked: int | None = None) -> int:
    """Check a block's side, or choose one that holds several grains or a few periods.

    `image` is the (height, width) sample. The chosen side is from a fifth to two fifths of its
    shorter side: smaller blocks only add joins, and larger ones have too few places to come from.
    """
    height, width = image.shape
    side = min(height, width)
    if asked is not None and asked < MIN_BLOCK:
        raise QueryError(f"a block must be at least {MIN_BLOCK} pixels, not {asked}")
    if side < (least := asked or MIN_BLOCK):
        raise ImageError(f"the sample, {width}×{height}, is smaller than a block of {least} pixels")
    if asked is not None:
        return asked
    grain, period = grain_and_period(image)
    # Fine grain can hide large shapes, such as knots in wood or flowers in lace.
    if resize(image, 5, 5).std() > _PATCHY * image.std():
        grain = side
    return max(MIN_BLOCK, round(np.clip(max(16 * grain, 2.5 * period), 0.2 * side, 0.4 * side)))


def grain_and_period(image: Floats) -> tuple[float, float]:
    """Measure the grain and period of a (height, width) image by autocorrelation, in pixels.

    The grain is the median radius at which the autocorrelation falls to one half. The period is the
    longer of a lattice's two, or 0 if the texture is irregular.
    """
    height, width = image.shape
    small = resize(image, *shrunk_size(width, height, _ANALYSED_PIXELS))
    reduction = max(width / small.shape[1], height / small.shape[0])
    reach = min(small.shape) // 2
    if reach < 2:
        return 1.0, 0.0
    correlation = _autocorrelation(small, reach)
    # Along a ray from the centre, a period shows as a climb after a dip.
    angles = 64
    rays = cv2.warpPolar(correlation, (reach, angles), (reach, reach), reach, cv2.INTER_LINEAR)
    grain = np.median(np.logical_and.accumulate(rays > 0.5, axis=1).sum(axis=1))
    climbs = np.minimum(rays - np.minimum.accumulate(rays, axis=1), 2 * rays)[: angles // 2]
    if climbs.max() < _PEAK:
        return float(grain * reduction), 0.0
    strong = climbs >= np.maximum(_PEAK, 0.8 * climbs.max(axis=1, keepdims=True))
    periods = np.where(strong.any(axis=1), strong.argmax(axis=1), reach + 1)
    first = int(periods.argmin())
    across = np.roll(periods, -first - angles // 4 + 3)[:7].min()  # Within 17° of a right angle.
    period = across if across <= reach else periods[first]
    return float(grain * reduction), float(period * reduction)


def exact_periods(guide: Floats) -> tuple[float, float]:
    """A guide's period down and across, in pixels; 0 on an axis that does not strictly repeat.

    Unlike `find_repeat` it works at full resolution, as mending a lattice to the pixel needs.
    """
    # Only the outlines repeat: each brick or tile has a tone of its own.
    side = min(guide.shape[1:]) // 32 * 2 + 3
    detail = np.array([plane - cv2.blur(plane, (side, side)) for plane in guide])
    return _exact_period(detail.swapaxes(1, 2)), _exact_period(detail)


def _exact_period(planes: Floats) -> float:
    """The period along the rows of (channels, height, width), on the best channel; or else 0."""
    _, height, width = planes.shape
    rows = planes[:, :: 1 + height // 128]
    power = np.square(np.abs(np.fft.rfft(rows - rows.mean(axis=2, keepdims=True), 2 * width)))
    lags = np.arange(width * 2 // 3)
    sums = np.fft.irfft(power.sum(axis=1))[:, lags] / (width - lags)
    correlation = (sums / np.maximum(sums[:, :1], 1e-12)).max(axis=0)
    correlation[np.logical_and.accumulate(correlation > _STRICT / 2)] = 0  # The peak at no lag.
    if correlation.max() < _STRICT:
        return 0.0
    period, count = float(np.argmax(correlation >= max(_STRICT, 0.9 * correlation.max()))), 1
    # Each further repeat confirms the period, and gives it more exactly.
    while (count + 0.25) * period < len(lags):
        near = lags[np.abs(lags - count * period) <= period / 4]
        if correlation[near].max(initial=0) < 0.7 * _STRICT:
            return 0.0
        period, count = float(near[correlation[near].argmax()] / count), count + 1
    return period if count > 1 else 0.0


def _autocorrelation(image: Floats, reach: int) -> Floats:
    """The autocorrelation of the high-passed image at lags up to ±`reach`, 1 at the centre."""
    detail: Floats = image - cv2.blur(image, (reach | 1, reach | 1))
    height, width = image.shape
    lags = np.arange(-reach, reach + 1)
    sums = lagged_products(detail[None])[np.ix_(height - 1 + lags, width - 1 + lags)]
    means = sums / np.outer(height - abs(lags), width - abs(lags))
    return np.asarray(means / max(means[reach, reach], 1e-12), np.float32)
