"""Samples the Julesz ensemble of the spectral descriptor (Zhu, Liu and Wu, 2000).

An annealed Gibbs sampler turns noise into an image that has a sample's filter histograms. One pixel
barely moves a coarse filter, so each sweep also resamples spots eight, four and two pixels apart.
"""

import math

import numpy as np

from graindex.indexer.arrays import Floats, Integers
from graindex.indexer.descriptors import spectral
from graindex.indexer.descriptors.filtering import normalised_intensity, sample_grid
from graindex.indexer.errors import ImageError, QueryError
from graindex.indexer.picture import Picture
from graindex.synthesis import moves, responses
from graindex.synthesis.collage import Report, Size, silently
from graindex.synthesis.responses import OCTAVE_OF, PERIOD

MAX_PIXELS = 512 * 512
MIN_SIDE = 32
SWEEPS, MAX_SWEEPS = 24, 500
CLOSE_ENOUGH = 0.04
"""The sampler stops at this error."""
FRAME = 4
"""Without wrapping, this many pixels around the edge are the sample's own and stay fixed."""
SCALES = (8, 4, 2, 1)
_SHADES = 1024
_FIRST_CONTRAST = 0.1
"""Of the noise. Strong noise has detail too fine for any filter, which nothing would remove."""
_STEPS, _TEMPERATURES = (0.6, 0.12), (0.05, 0.001)
"""In the first and the last sweep."""


def sample_histograms(
    picture: Picture,
    size: Size,
    *,
    sweeps: int | None = None,
    tileable: bool = False,
    seed: int = 0,
    progress: Report = silently,
) -> tuple[Integers, tuple[float, ...]]:
    """An image with the filter histograms of `picture`, and otherwise random.

    Returns:
        The (height, width) flat index of the sample's pixel that each pixel is, and the mean L1
        error per histogram, from 0 to 2, after each sweep.
    """
    sweeps = SWEEPS if sweeps is None else sweeps
    if not 1 <= sweeps <= MAX_SWEEPS:
        raise QueryError(f"sweeps must be from 1 to {MAX_SWEEPS}, not {sweeps}")
    if min(size) < MIN_SIDE:
        raise QueryError(f"the sampler needs a size of at least {MIN_SIDE} pixels each way")
    if min(picture.grey.shape) < MIN_SIDE:
        raise ImageError(f"the sample is smaller than the coarse filters, {MIN_SIDE} pixels")
    sampler, errors = Sampler(picture, size, tileable=tileable, seed=seed), []
    schedule = zip(np.geomspace(*_STEPS, sweeps), np.geomspace(*_TEMPERATURES, sweeps), strict=True)
    for done, (step, temperature) in enumerate(schedule, 1):
        for scale in SCALES:
            sampler.resample(scale, step, temperature)
        sources = sampler.sources()
        errors.append(float(np.abs(sampler.excess(picture.grey.take(sources))).sum(axis=1).mean()))
        progress((f"sweep {done}: error {errors[-1]:.3f}", done, sweeps))
        if errors[-1] <= CLOSE_ENOUGH:
            break
    return sources, tuple(errors)


class Sampler:
    """The state of the chain, which is a grey `image` within the sample's range."""

    def __init__(self, picture: Picture, size: Size, *, tileable: bool, seed: int) -> None:
        grey, (width, height) = picture.grey, size
        self._tileable, self._rng = tileable, np.random.default_rng(seed)
        self._palette = _palette(picture)
        self._mean, self._deviation = float(grey.mean()), float(grey.std())
        self._limits = float(grey.min()), float(grey.max())
        self._frame = 0 if tileable else FRAME
        self._free = np.s_[self._frame : height - self._frame, self._frame : width - self._frame]
        corner = np.arange(grey.size).reshape(grey.shape)[:height, :width]
        shortfall = (0, height - corner.shape[0]), (0, width - corner.shape[1])
        self._surround = np.pad(corner, shortfall, "symmetric")
        self.image: Floats = grey.take(self._surround)
        noise = self._rng.standard_normal(self.image[self._free].shape)
        self.image[self._free] = self._mean + _FIRST_CONTRAST * self._deviation * noise

        # A sample of another size is described at the same density of points as the result.
        rows, columns = sample_grid(Picture(self.image, size), spectral.SAMPLES)
        grid = round(rows * grey.shape[0] / height), round(columns * grey.shape[1] / width)
        bins = spectral.bin_of(spectral.spectral_responses(Picture(grey, picture.size), grid))
        counts = [np.bincount(one.ravel(), minlength=spectral.BINS) for one in bins]
        self._target = np.array(counts) / math.prod(grid)

    def excess(self, image: Floats) -> Floats:
        """The descriptor's histograms of an image less those of the sample, (filters, bins)."""
        return np.asarray(spectral.spectral_histogram(_picture(image)) - self._target)

    def sources(self) -> Integers:
        """The image in the sample's own pixels."""
        sources = self._surround.astype(np.int32)
        sources[self._free] = self._palette[_shade_of(self.image[self._free])]
        return sources

    def resample(self, scale: int, step: float, temperature: float) -> None:
        """Draw a brightness for each spot of one scale in turn, given all the others.

        It starts from the descriptor's own measurement, so the stamps' errors never add up.

        Args:
            step: Roughly how far candidates lie apart, in deviations of the sample.
        """
        image = self.image
        normalised = normalised_intensity(_picture(image), power=spectral.CONTRAST_POWER)
        margin = 2 * PERIOD if self._tileable else 0  # For filters to see across the edges.
        padding = [(margin, margin + -side % PERIOD) for side in image.shape]
        padded = np.pad(normalised, padding, "wrap" if self._tileable else "symmetric")
        field = responses.field(padded)
        inset = self._frame + scale - 1 if self._frame else 0
        axes = [np.arange(inset + -inset % scale, side - inset, scale) for side in image.shape]
        sites = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
        counts = image.size / 4.0 ** np.repeat(OCTAVE_OF, spectral.BINS)
        moves.visit(
            image,
            field,
            (self.excess(image).ravel() * counts).astype(np.float32),
            (image.size / counts**2 / temperature).astype(np.float32),
            self._rng.permutation(sites),
            step * self._deviation * self._rng.uniform(0.25, 1.75, len(sites)),
            self._rng.random(len(sites)),
            responses.spot(scale),
            responses.stamps(scale, field.shape[2]),
            float(np.ptp(normalised)) / max(float(np.ptp(image)), 1e-9),
            margin,
            self._limits,
        )
        # The descriptor ignores brightness, which would drift.
        image[self._free] = np.clip(image[self._free] + self._mean - image.mean(), *self._limits)


def _picture(grey: Floats) -> Picture:
    return Picture(grey, (grey.shape[1], grey.shape[0]))


def _shade_of(grey: Floats) -> Integers:
    return np.clip(grey * _SHADES, 0, _SHADES - 1).astype(np.intp)


def _palette(picture: Picture) -> Integers:
    """For each shade of grey, the sample's pixel of the most usual colour at the nearest shade."""
    shades, colours = _shade_of(picture.grey).ravel(), picture.rgb.reshape(-1, 3)
    counts = np.maximum(np.bincount(shades), 1)
    means = np.stack([np.bincount(shades, channel) / counts for channel in colours.T], axis=1)
    order = np.lexsort((np.square(colours - means[shades]).sum(axis=1), shades))
    present, firsts = np.unique(shades[order], return_index=True)
    nearest = np.abs(np.arange(_SHADES)[:, None] - present).argmin(axis=1)
    palette: Integers = order[firsts[nearest]]
    return palette
