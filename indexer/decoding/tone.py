"""Map stored samples to sRGB in [0, 1]: value range, linear light and ICC profiles."""

import io
import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graindex.core.arrays import Flags, Floats

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

SENSOR_DEPTHS = (10, 12, 14, 16)
"""The bits that a 16-bit file may have in use."""

_GAMMA = 2.2
_NO_DATA = 1e30  # Mapping software marks holes with the largest float.
_FAINT = 1 / 32  # Of the range from black to white.
_LEAST_LEVELS = 16  # Fewer distinct values in a flat image are rounding errors.
_MARGIN = 1 / 8  # Of the spread between the percentiles, on each side of a fitted range.
_OVERSHOOT = 1.05  # Resampling and rounding leave values a little past a range.


def valid_floats(samples: NDArray[Any]) -> tuple[Floats, Flags]:
    """The samples as float32, and which are valid: neither NaN, infinite nor a no-data marker."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = samples.astype(np.float32, copy=False)
    return values, np.abs(values) < _NO_DATA


def in_unit_range(samples: NDArray[Any]) -> bool:
    """Whether all but NaN lie in [0, 1], give or take a little overshoot."""
    low, high = np.fmin.reduce(samples, axis=None), np.fmax.reduce(samples, axis=None)
    return not (low < 1 - _OVERSHOOT or high > _OVERSHOOT)


def value_range(values: Floats, *, linear: bool) -> tuple[float, float]:
    """The values to show as black and white, for sample types that have no range of their own.

    That is [0, 1] if it holds the 1st to the 99th percentile. Otherwise it widens by powers of two,
    so that images of one kind tend to share a range and contrast is never stretched to fit.
    """
    low, high = np.percentile(values, [1, 99])
    signed = not linear and low < (1 - _OVERSHOOT) * max(high, 1)
    reach = max(high, -low if signed else 0, 1)
    stops = max(0, math.ceil(math.log2(reach / _OVERSHOOT)))
    white = 2.0**stops
    if not linear and 4 < stops <= 16:
        # Most likely the counts of an integer image, saved in a wider type.
        white = next(2.0**depth - 1 for depth in (8, *SENSOR_DEPTHS) if stops <= depth)
    return (-white if signed else 0.0), white


def fitted_range(samples: NDArray[Any], *, linear: bool) -> tuple[float, float] | None:
    """Black and white for measurements that `value_range` would show as blank; otherwise None.

    Such are heights in metres, of about 2e-7 or of 1500 ± 3. The range is that from the 1st to the
    99th percentile, with a margin.

    Args:
        samples: (height, width, colour channels), of a type that has no range of its own.
    """
    values, known = valid_floats(samples)
    whole = known.all(axis=2)
    if not whole.any():
        return None
    black, white = value_range(values[known], linear=linear)
    pixels = samples[whole].astype(np.float64)
    low, high = np.percentile(pixels, [1, 99])
    if low == high:  # Sparse features on an even ground.
        low, high = pixels.min(), pixels.max()
    ends = np.array([low, high])
    shown = expose(gamma_encode(ends), white) if linear else (ends - black) / (white - black)
    if (black, white) == (0, 1) and shown[0] >= _FAINT:
        # These may well be the display values of a plain surface, so the test is stricter.
        blank = shown[1] - shown[0] < 1 / 255 and len(np.unique(pixels)) >= _LEAST_LEVELS
    else:
        blank = shown[1] - shown[0] < _FAINT
    if not blank or (pixels == pixels[0]).all():
        return None
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def gamma_encode(light: Floats) -> Floats:
    """Linear light to the power 1 / 2.2, with negative values clipped to 0.

    Averages of the result are close to averages of sRGB values. Unlike those, they can still be
    given an exposure afterwards, by `expose`.
    """
    return np.asarray(cv2.pow(np.maximum(light, 0), 1 / _GAMMA), np.float32).reshape(light.shape)


def expose(values: Floats, white: float) -> Floats:
    """Convert `gamma_encode`d light to sRGB (IEC 61966-2-1), mapping the light `white` to 1."""
    light = values**_GAMMA / np.float32(white)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def to_srgb(colour: Floats, profile: bytes | None) -> Floats:
    """Convert (height, width, 1, 3 or 4) grey, RGB or CMYK in [0, 1] to grey or RGB in sRGB."""
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[colour.shape[2]]
    transform = _transform(profile, mode) if profile else None
    if transform is None:
        return (1 - colour[..., :3]) * (1 - colour[..., 3:]) if mode == "CMYK" else colour
    levels = np.rint(colour * 255)
    image = Image.frombytes(mode, colour.shape[1::-1], levels.astype(np.uint8).tobytes())
    converted: Floats = np.asarray(transform.apply(image), np.float32)
    if mode == "CMYK":
        return converted / 255
    # Pillow converts 8 bits only. Adding back what rounding took keeps the finer grain.
    converted = converted[..., : colour.shape[2]] + (colour * 255 - levels)
    return np.clip(converted / 255, 0, 1)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """The conversion to sRGB; None if the profile is sRGB already, damaged or for another mode."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # The cache is not safe to share between threads.
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    lattice = np.stack(np.meshgrid(*[np.arange(0, 256, 51, dtype=np.uint8)] * 3), axis=-1)
    chart = Image.fromarray(lattice.reshape(1, -1, 3)).convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
