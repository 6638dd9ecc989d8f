"""Resamples the maps of a material, keeping their type and range.

A map whose role is "other" may hold class labels, which must not mix, so it takes the nearest
pixel, as does one with missing values. Other maps get Lanczos's filter, which keeps grain sharp.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.raster import Samples
from graindex.synthesis.channels import white_of
from graindex.synthesis.limits import Size

_ALIASING = 1.5
"""The ratio of areas from which a map is shrunk by averaging."""
_MAX_REMAPPED_SIDE = 2**15 - 2  # OpenCV's limit.


def stretched(pixels: Samples, size: Size, role: str) -> Samples:
    """Resize a (height, width, channels) map to a (width, height)."""
    if not _can_mix(pixels, role):
        rows, columns = map(nearest_indices, size[::-1], pixels.shape)
        return pixels[rows][:, columns]
    if pixels.shape[0] * pixels.shape[1] > _ALIASING * size[0] * size[1]:
        return np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    smooth = np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_LANCZOS4))
    return np.asarray(np.clip(smooth, pixels.min(), pixels.max()))


def remapped(pixels: Samples, places: Floats, role: str) -> Samples:
    """Read a (height, width, channels) map at (2, rows, columns) positions, each a (y, x)."""
    if _can_mix(pixels, role) and max(pixels.shape) <= _MAX_REMAPPED_SIDE:
        edge = cv2.BORDER_REPLICATE
        smooth = cv2.remap(pixels, places[1], places[0], cv2.INTER_LANCZOS4, borderMode=edge)
        return np.asarray(np.clip(np.atleast_3d(smooth), pixels.min(), pixels.max()))
    rows, columns = (
        np.clip(np.rint(one), 0, side - 1).astype(np.int32)
        for one, side in zip(places, pixels.shape, strict=False)
    )
    return np.asarray(pixels[rows, columns])


def turned_normals(pixels: Samples, angle: float) -> Samples:
    """Turn the vectors of a normal map whose pixels were turned anticlockwise by an angle.

    Green points up in OpenGL's convention and down in DirectX's. The map itself tells which: the
    slopes of a surface have no curl, so red changes down the image as a downward green does across.
    """
    if pixels.shape[2] < 2 or not _can_mix(pixels, "normal"):
        return pixels
    middle = 0 if pixels.min() < -0.1 else white_of(pixels) / 2
    red, green = (pixels[..., channel] - np.float32(middle) for channel in (0, 1))
    if np.vdot(cv2.Sobel(red, -1, 0, 1), cv2.Sobel(green, -1, 1, 0)) > 0:
        angle = -angle
    cos, sin, result = np.float32(np.cos(angle)), np.float32(np.sin(angle)), pixels.copy()
    for channel, turned in enumerate((cos * red - sin * green, sin * red + cos * green)):
        values = np.clip(turned + middle, 2 * middle - white_of(pixels), white_of(pixels))
        result[..., channel] = values if pixels.dtype.kind == "f" else np.rint(values)
    return result


def nearest_indices(count: int, length: int) -> Integers:
    """Nearest-neighbour indices for resampling a line of `length` pixels to `count`."""
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)


def _can_mix(pixels: Samples, role: str) -> bool:
    """Whether a map may be interpolated, is of a type that OpenCV knows, and lacks no value."""
    if role == "other":
        return False
    if pixels.dtype == np.float32:
        return bool(tone.valid_floats(pixels)[1].all())
    return pixels.dtype in (np.uint8, np.uint16)
