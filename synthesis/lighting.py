"""Evens out the shading and colour cast of a photographed texture (flat-field correction).

A photograph is reflectance times light, so in logarithms the light is a smooth field added to the
texture. It is estimated on a coarse grid of cells. A material's own broad variation is told from
light by having sharp edges, by repeating, by continuing the spectrum of finer detail, by curving
tightly, or by going with a change of grain.
"""

import math

import cv2
import numpy as np

from graindex.core.arrays import Floats, batches
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.picture import resize, shrunk_size
from graindex.indexer.loader import Original
from graindex.synthesis.channels import white_of, without_alpha
from graindex.synthesis.repeats.correlation import SLACK, Autocorrelation
from graindex.synthesis.repeats.edges import edge_features

_CELLS, _LEAST_CELLS = 192 * 192, 24
"""The most cells in all, and the fewest along a side."""
_GAMMA = 2.2
_BLACK, _GREY = 0.01, 0.1
"""The shares of the image's and of the cell's mean light that are added before the logarithm.

Otherwise noise in black, or in the weak channel of a saturated colour, would count most.
"""
_OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_EDGE, _LEAST_EDGE = 5.0, 0.04
"""An edge is a step between cells of this many median steps, and at least this much log light."""
_FINEST = 16.0
"""Light has at most this many half waves across the sample. Finer detail is all texture."""
_STEEPEST = 2.5
"""A texture's power is taken to fall no faster than this power of the frequency."""
_LIGHT_FALL, _BROADEST = 3.0, 3.2
"""The light's power falls at least as this power, from its most at up to this many half waves."""
_SECTOR = 0.15
"""The angle within which frequencies have the same direction, in radians."""
_MARGIN = 2.0
"""Power counts as light only as far as it exceeds this multiple of the texture's."""
_UNSEEN = 0.03
"""Light that varies by less than this share is left in."""
_FIGURE = 9
"""The width of the dark figures that are filled to find the ground, in cells."""
_EDGES_ONLY = 10
"""If edges hold this many times the rest of the detail, only the view without them is used."""
_GROUND_HANDICAP = 0.25
"""The extra cost of the ground's estimate in nats, since it takes a texture's clouds for light."""
_BENDING_COST, _GRAIN_COST = 0.03, 0.5
"""Nats per unit of a field's curvature, and per unit of log contrast that varies with it."""
_TONE_STEP = 0.01
"""The width of a histogram's bins, in log light."""
_ROWS = 256


def evenly_lit(image: Original) -> Original:
    """Divide an image by its light, keeping its mean colour, type and alpha.

    Gives `image` itself if the light is even already, or if it cannot be a photograph: if it has
    one bit, signed or missing values, or display values past white.
    """
    samples = image.samples
    colours, white = without_alpha(samples), white_of(samples)
    if samples.dtype.kind != "u" and not (samples.dtype.kind == "f" and _is_light(image, colours)):
        return image
    gamma = 1.0 if image.linear else _GAMMA
    cells = _cell_means(image, white, gamma)
    if min(cells.shape[:2]) < _LEAST_CELLS or not cells.any():
        return image
    field = _log_light(
        np.log(cells + _GREY * cells.mean(axis=2, keepdims=True) + _BLACK * cells.mean())
    )
    if np.ptp(field, axis=(0, 1)).max() < _UNSEEN:
        return image
    # Under a power law, a gain in linear light is a gain in the stored values too.
    gains, result = np.exp(-field / gamma).astype(np.float32), samples.copy()
    for channel in range(colours.shape[2]):
        plane = cv2.resize(gains[..., channel], samples.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        plane *= colours[..., channel]
        if not image.linear:
            np.minimum(plane, white, out=plane)
        result[..., channel] = plane if samples.dtype.kind == "f" else np.rint(plane, out=plane)
    return image._replace(samples=result)


def _is_light(image: Original, colours: Floats) -> bool:
    """Whether floats can be amounts of light, unlike heights or other measurements."""
    in_range = image.linear or tone.in_unit_range(colours)
    return in_range and bool(tone.valid_floats(colours)[1].all() and colours.min() >= 0)


def _cell_means(image: Original, white: float, gamma: float) -> Floats:
    """The mean linear light in each cell, (rows, columns, colours), weighted by any alpha."""
    height, width, channels = image.samples.shape
    columns, rows = shrunk_size(width, height, min(_CELLS, width * height))
    colours, strips = without_alpha(image.samples).shape[2], []
    for part in batches(height, _ROWS):
        values = image.samples[part] / np.float32(white)
        values[..., :colours] **= gamma
        if channels > colours:
            values[..., :colours] *= values[..., -1:]
        strips.append(resize(values, columns, len(values)))
    cells = resize(np.concatenate(strips), columns, rows)
    if channels == colours or not cells[..., -1].any():
        return cells[..., :colours]
    # What is transparent takes the mean of the visible cells around it.
    smooth = cv2.GaussianBlur(cells, (0, 0), math.sqrt(rows * columns) / _FINEST)
    cells = cells + 1e-2 * smooth + 1e-5 * cells.mean(axis=(0, 1))
    return np.asarray(cells[..., :colours] / cells[..., -1:])


def _log_light(fine: Floats) -> Floats:
    """Estimate the light in (rows, columns, colours) logarithms, on a grid half as fine.

    Three views of the image each give a linear and a curved estimate: its means, its means without
    edges, and the bright ground between dark figures. The one that leaves the sharpest histogram
    of tones is taken, as in shading correction by entropy minimisation. Removing a pattern would
    sharpen that too, so an estimate pays for what a lamp does not do: for curving tightly, and for
    varying with the local contrast, which a gain leaves unchanged.
    """
    axes = np.array(_OPPONENTS if fine.shape[2] == 3 else [[1]], np.float32)
    rows, columns = fine.shape[0] // 2, fine.shape[1] // 2
    spectrum = _CosineTransform(rows, columns)
    ground = cv2.morphologyEx(fine, cv2.MORPH_CLOSE, np.ones((_FIGURE, _FIGURE), np.uint8))
    means, grounds = (
        np.moveaxis(resize(np.atleast_3d(one), columns, rows) @ axes.T, 2, 0)
        for one in (fine, ground)
    )
    tones = np.moveaxis(fine[: 2 * rows : 2, : 2 * columns : 2] @ axes.T, 2, 0)
    periods, contrast, fields = _periods(means), _log_contrast(fine @ axes[0], rows, columns), []
    views = zip(tones, means, _without_edges(means, spectrum), grounds, strict=True)
    for own, mean, edgeless, bright in views:
        handicapped = [(edgeless, 0.0)]
        if all(periods) or spectrum.detail(mean) < _EDGES_ONLY * spectrum.detail(edgeless):
            handicapped += [(mean, 0.0), (bright, _GROUND_HANDICAP)]
        estimates = [(np.zeros_like(own), 0.0)]
        for view, handicap in handicapped:
            slope = _slope(view, periods)
            curve = spectrum.excess(_aperiodic(view - slope, periods))
            bending = _BENDING_COST * spectrum.curvature(curve) / math.sqrt(len(axes))
            estimates += [(slope, handicap), (slope + curve, handicap + bending)]
        costs = [
            _entropy(own - field) + _GRAIN_COST * _variation_with(field, contrast) + handicap
            for field, handicap in estimates
        ]
        fields.append(estimates[np.argmin(costs)][0])
    return np.asarray(np.dstack(fields) @ axes)


def _periods(planes: Floats) -> tuple[float, float]:
    """The lags, (down, across), at which rows and columns of cells are alike; 0 for none."""
    found = Autocorrelation(edge_features(planes)).symmetry(slack=SLACK)
    down, across = (found.step(axis, planes.shape[1 + axis]) for axis in (0, 1))
    return down, across


def _log_contrast(tones: Floats, rows: int, columns: int) -> Floats:
    """The logarithm of the local mean of a plane's finest detail, on a (rows, columns) grid."""
    detail = resize(np.abs(tones - cv2.blur(tones, (3, 3))), columns, rows)
    mean = cv2.GaussianBlur(detail, (0, 0), math.sqrt(rows * columns) / 24)
    return np.asarray(np.log(mean + 1e-3))


def _variation_with(field: Floats, other: Floats) -> float:
    """The standard deviation of the part of `other` that a regression on `field` explains."""
    return float(abs(np.mean((field - field.mean()) * other)) / (field.std() + 1e-6))


def _entropy(tones: Floats) -> float:
    """The entropy of a smoothed histogram of log light."""
    counts = np.bincount(((tones - tones.min()) / _TONE_STEP).astype(np.intp).ravel())
    shares = np.convolve(counts, np.hanning(9) / 4) / tones.size
    return -float(shares @ np.log(shares + 1e-12))


def _slope(plane: Floats, periods: tuple[float, float]) -> Floats:
    """The linear part of a plane: by least squares, or from the differences a period apart."""
    ramps = []
    for lines, period in zip((plane, plane.T), periods, strict=True):
        places, means = np.arange(len(lines)) - (len(lines) - 1) / 2, lines.mean(axis=1)
        if lag := round(period):
            lag *= max(1, len(lines) // 2 // lag)
            ramps.append(places * (means[lag:] - means[:-lag]).mean() / lag)
        else:
            ramps.append(places * (places @ means) / (places @ places))
    return np.asarray(np.add.outer(*ramps))


def _aperiodic(plane: Floats, periods: tuple[float, float]) -> Floats:
    """A plane less what repeats with each period, (down, across)."""
    for period in periods:
        if period:
            lags = np.abs(np.subtract.outer(*[np.arange(len(plane))] * 2)) % period
            copies = np.maximum(1 - np.minimum(lags, period - lags), 0)
            folded = copies @ plane / copies.sum(axis=1, keepdims=True)
            plane = plane - folded + folded.mean(axis=0)
        plane = plane.T
    return plane


def _without_edges(planes: Floats, spectrum: "_CosineTransform") -> Floats:
    """Retinex: drop the edges in the gradient of (channels, rows, columns), and integrate it."""
    divergence = np.zeros_like(planes)
    for axis in (1, 2):
        steps = np.diff(planes, axis=axis)
        sizes = np.linalg.norm(steps - np.median(steps, axis=(1, 2), keepdims=True), axis=0)
        edges = sizes > max(_EDGE * np.median(sizes), _LEAST_EDGE)
        smooth = 1.0 - cv2.dilate(edges.view(np.uint8), np.ones((3, 3), np.uint8))
        around = np.array([cv2.blur(one * smooth, (15, 15)) for one in steps])
        steps = np.where(smooth, steps, around / (cv2.blur(smooth, (15, 15)) + 1e-6))
        divergence += np.diff(steps, axis=axis, prepend=0, append=0)
    return spectrum.integrated(divergence)


class _CosineTransform:
    """The discrete cosine transform of a grid. Frequencies count half waves per mean side."""

    def __init__(self, rows: int, columns: int) -> None:
        self._down, self._across = map(self._basis, (rows, columns))
        self._y, self._x = np.meshgrid(
            np.arange(rows) / rows, np.arange(columns) / columns, indexing="ij"
        )
        self._side = math.sqrt(rows * columns)
        self._frequency = np.hypot(self._y, self._x) * self._side
        self._finest = min(_FINEST, self._side / 4)
        octaves = np.floor(np.log2(np.maximum(self._frequency / self._finest, 0.1)))
        self._low, self._band, self._high = octaves < 0, octaves == 0, octaves == 1
        angles = np.arctan2(self._y, self._x)
        alike = np.exp(-np.square((angles[self._low][:, None] - angles[self._band]) / _SECTOR))
        self._sectors = alike / (alike.sum(axis=1, keepdims=True) + 1e-12)

    @staticmethod
    def _basis(count: int) -> Floats:
        waves = np.cos(np.pi / count * np.outer(np.arange(count), np.arange(count) + 0.5))
        return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True))

    def _forward(self, planes: Floats) -> Floats:
        return self._down @ planes @ self._across.T

    def _inverse(self, coefficients: Floats) -> Floats:
        return self._down.T @ coefficients @ self._across

    def integrated(self, divergence: Floats) -> Floats:
        """Solve Poisson's equation with free edges, for the solution of mean 0."""
        laplacian = 2 * np.cos(np.pi * self._y) + 2 * np.cos(np.pi * self._x) - 4
        laplacian[0, 0] = np.inf
        return self._inverse(self._forward(divergence) / laplacian)

    def detail(self, plane: Floats) -> float:
        """The power of a plane in the octave above the light's frequencies."""
        return float(np.square(self._forward(plane)[self._band]).sum())

    def curvature(self, plane: Floats) -> float:
        """The root mean square of a plane's Laplacian, in units of its frequencies squared."""
        return float(np.sqrt(np.square(self._forward(plane) * self._frequency**2).mean()))

    def excess(self, plane: Floats) -> Floats:
        """The broad part of a plane that its texture does not account for, by a Wiener filter.

        The texture's power at a low frequency is extrapolated by a power law from the octave above
        the light's. That is also done for each direction, with half the exponent, since planks vary
        much across and little along.
        """
        coefficients = self._forward(plane)
        coefficients[0, 0] = 0
        power, low, band = np.square(coefficients) + 1e-12, self._low, self._band
        fall = np.clip(np.log2(power[band].mean() / power[self._high].mean()), 0, _STEEPEST)
        frequency = np.maximum(self._frequency, 1)
        law, half_law = frequency**-fall, frequency ** (-fall / 2)
        overall = (power / law)[band].mean() * law[low]
        texture = np.maximum(overall, self._sectors @ (power / half_law)[band] * half_law[low])
        seen = cv2.GaussianBlur(power / law, (3, 3), 0.6)[low] * law[low]
        light = frequency[low] ** -_LIGHT_FALL
        light *= (power[low] / light)[frequency[low] <= _BROADEST].max()
        gains = np.zeros_like(power)
        gains[low] = np.clip(np.minimum(seen - _MARGIN * texture, light) / seen, 0, 1)
        gains *= np.clip(3 * (1 - self._frequency / self._finest), 0, 1)
        return self._inverse(gains * coefficients)
