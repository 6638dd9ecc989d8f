"""Tell a retouched picture from an unrelated one that was saved under its name, by thumbnails."""

import io
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from graindex.core.arrays import Floats

_SIDE = 40
_ZOOMS = np.geomspace(1, 2.5, 32)
_MIN_CORRELATION = 0.3
_MAX_COLOUR_SHIFT = 0.25  # In standard deviations of the pixels.
_QUANTILES = np.linspace(0.05, 0.95, 10)


def resembles(thumbnail: bytes, other: bytes) -> bool:
    """Whether two thumbnails share their colours or their edges, so one may be the other's edit.

    Colours survive any rotation or warp. Edges survive a crop and a change of tone or colour.
    """
    first, second = (Image.open(io.BytesIO(one)).convert("RGB") for one in (thumbnail, other))
    return _colour_shift(first, second) <= _MAX_COLOUR_SHIFT or any(
        correlation >= _MIN_CORRELATION for correlation in _edge_correlations(first, second)
    )


def _colour_shift(first: Image.Image, second: Image.Image) -> float:
    """The Wasserstein distance in the channel that differs most, in standard deviations."""
    pixels = [np.asarray(image)[::2, ::2].reshape(-1, 3) for image in (first, second)]
    ours, theirs = (np.quantile(one, _QUANTILES, axis=0) for one in pixels)
    spread = min(one.std(axis=0).mean() for one in pixels) + 1
    return float(np.abs(ours - theirs).mean(axis=0).max() / spread)


def _edge_correlations(first: Image.Image, second: Image.Image) -> Iterator[float]:
    """Correlate two pictures' edges under each flip and quarter turn, then each as a crop."""
    ours, theirs = _edges(first, _SIDE), _edges(second, _SIDE)
    for turns in range(4):
        yield from (_correlation(np.rot90(side, turns), ours) for side in (theirs, theirs.T))
    for zoom in _ZOOMS:
        yield _correlation(theirs, _edges(first, _SIDE * zoom))
        yield _correlation(ours, _edges(second, _SIDE * zoom))


def _edges(image: Image.Image, side: float) -> Floats:
    """The sign of the Laplacian, on a grey copy whose area is `side` squared."""
    size = np.multiply(image.size, side / np.sqrt(image.width * image.height))
    width, height = np.maximum(np.rint(size), 3).astype(int).tolist()
    grey = np.asarray(image.convert("F").resize((width, height)))
    return np.asarray(np.sign(cv2.Laplacian(grey, -1)))


def _correlation(part: Floats, whole: Floats) -> float:
    """The absolute normalised cross-correlation where `part`, less its border, fits best."""
    inner = part[1:-1, 1:-1]
    if np.greater(inner.shape, whole.shape).any() or not inner.std():
        return 0
    return float(np.abs(cv2.matchTemplate(whole, inner, cv2.TM_CCOEFF_NORMED)).max())
