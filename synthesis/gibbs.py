"""Synthesis by matching filter histograms: the Julesz ensemble of Zhu, Liu and Wu (2000).

An annealed Gibbs sampler turns noise into an image with a sample's spectral histograms. One pixel
barely moves a coarse filter, so each sweep also resamples smooth spots eight, four and two pixels
apart. Single draws cannot build lines or lattices, so gradient descent on all pixels comes first.
"""

import math

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors import spectral
from graindex.indexer.descriptors.filters.filtering import normalised_intensity, sample_grid
from graindex.synthesis import moves, responses
from graindex.synthesis.collage import identity_sources
from graindex.synthesis.limits import Size, check_sides
from graindex.synthesis.responses import OCTAVE_OF, PERIOD

MIN_SIDE, MAX_SAMPLE_SIDE = 32, 640
SWEEPS, MAX_SWEEPS = 8, 500
CLOSE_ENOUGH = 0.04
"""The sampler stops at this error."""
FRAME = 1
"""Pixels at the edge that stay the sample's own, unless it wraps. More would leave a seam."""
SCALES = (8, 4, 2, 1)
_SHADES = 1024
_ROUNDS, _DESCENT_TARGET = (30, 90, 360), 0.05
"""Iterations of each descent. A longer one follows while the error is above the target."""
_STRIDES = (0.4, 0.04)
"""The first and the last step size of a descent, in standard deviations of the sample."""
_MOMENTUM, _LEARNING, _MEMORY = 0.8, 0.2, 0.95
_STEPS, _TEMPERATURES = (0.3, 0.1), (0.003, 0.0005)
"""`step` and `temperature` of `Sampler.resample` in the first and the last sweep."""


def sample_histograms(
    picture: Picture,
    size: Size,
    sweeps: int | None,
    seed: int,
    progress: OnProgress,
    *,
    tileable: bool,
) -> tuple[Integers, tuple[float, ...]]:
    """Draw a random image of a (width, height) that has the filter histograms of `picture`.

    Returns:
        The (height, width) flat index of the sample's pixel that each pixel is, and the mean L1
        error per histogram, from 0 to 2, after each sweep.
    """
    sweeps = SWEEPS if sweeps is None else sweeps
    if not 1 <= sweeps <= MAX_SWEEPS:
        raise QueryError(f"sweeps must be from 1 to {MAX_SWEEPS}, not {sweeps}")
    check_sides("gibbs", MIN_SIDE, sample=picture.grey.shape[::-1], result=size)
    sampler, errors = Sampler(picture, size, tileable=tileable, seed=seed), []
    sampler.shape_noise(progress)
    schedule = zip(np.geomspace(*_STEPS, sweeps), np.geomspace(*_TEMPERATURES, sweeps), strict=True)
    for done, (step, temperature) in enumerate(schedule, 1):
        for scale in SCALES:
            sampler.resample(scale, step, temperature)
        errors.append(sampler.error())
        progress(Progress(f"sweep {done}: error {errors[-1]:.3f}", done, sweeps))
        if errors[-1] <= CLOSE_ENOUGH:
            break
    return sampler.sources(), tuple(errors)


class Sampler:
    """The Markov chain, which starts from noise with the sample's power spectrum.

    Attributes:
        image: (height, width), the current grey image, within the sample's range.
        target: (filters, bins), the sample's histograms.
    """

    def __init__(self, picture: Picture, size: Size, *, tileable: bool, seed: int) -> None:
        grey, (width, height) = picture.grey, size
        self._rng = np.random.default_rng(seed)
        self._margin = 2 * PERIOD if tileable else 0  # For filters to see across the edges.
        self._grey, self._palette = grey, _palette(picture)
        self._mean, self._deviation = float(grey.mean()), float(grey.std())
        self._limits = float(grey.min()), float(grey.max())
        self._frame = 0 if tileable else FRAME
        self._free = np.s_[self._frame : height - self._frame, self._frame : width - self._frame]
        top, left = max(0, grey.shape[0] - height) // 2, max(0, grey.shape[1] - width) // 2
        centre = identity_sources(grey.shape)[top : top + height, left : left + width]
        shortfall = (0, height - centre.shape[0]), (0, width - centre.shape[1])
        self._border = np.pad(centre, shortfall, "symmetric")
        self.image: Floats = grey.take(self._border)
        # Noise with the sample's power spectrum: its periods and directions, in random phases.
        ripples = self.image - self.image.mean()
        white = np.fft.rfft2(self._rng.standard_normal(self.image.shape, np.float32))
        noise = np.fft.irfft2(white * abs(np.fft.rfft2(ripples, norm="ortho")), (height, width))
        self.image[self._free] = self._mean + noise[self._free]
        self._restore_mean_and_range()

        # The sample's histograms are taken at the same density of points as the result's.
        rows, columns = sample_grid(Picture(self.image, size), spectral.SAMPLES)
        grid = round(rows * grey.shape[0] / height), round(columns * grey.shape[1] / width)
        bins = spectral.bin_of(spectral.spectral_responses(Picture(grey, picture.size), grid))
        counts = [np.bincount(one.ravel(), minlength=spectral.BINS) for one in bins]
        self.target = np.array(counts) / math.prod(grid)

    def excess(self) -> Floats:
        """The descriptor's histograms of the result less those of the sample, (filters, bins)."""
        result = _picture(self._grey.take(self.sources()))
        return np.asarray(spectral.spectral_histogram(result) - self.target)

    def error(self) -> float:
        """The mean L1 error per histogram, from 0 to 2."""
        return float(np.abs(self.excess()).sum(axis=1).mean())

    def sources(self) -> Integers:
        """For each pixel, the flat index of a pixel of the sample with the nearest shade."""
        sources = self._border.copy()
        sources[self._free] = self._palette[_shade_of(self.image[self._free])]
        return sources

    def shape_noise(self, progress: OnProgress) -> None:
        """Run gradient descent until the error is small enough for Gibbs sampling to finish."""
        for number, rounds in enumerate(_ROUNDS, 1):
            if self.error() > _DESCENT_TARGET:
                self._descend(rounds, f"descent {number}", progress)

    def _descend(self, rounds: int, stage: str, progress: OnProgress) -> None:
        """Minimise the histograms' error by gradient descent with momentum and shrinking steps.

        The error is that of the bins and of their cumulative sums, which have a gradient even
        across empty bins. A lasting error accumulates in a Lagrange multiplier, as in the FRAME
        model of Zhu, Wu and Mumford.
        """
        height, width = self.image.shape
        multipliers, velocity = np.zeros(1), np.zeros(1)
        for done, stride in enumerate(np.geomspace(*_STRIDES, rounds), 1):
            excess = self.excess()
            pushes = np.pad(np.cumsum(excess, axis=1)[:, :-1] - np.diff(excess), ((0, 0), (1, 1)))
            multipliers = _MEMORY * multipliers + _LEARNING * pushes
            slope = responses.slope(self._padded(), pushes + multipliers)
            slope = slope[self._margin :, self._margin :][:height, :width][self._free]
            velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * slope / max(slope.std(), 1e-12)
            self.image[self._free] += stride * self._deviation * velocity
            self._restore_mean_and_range()
            progress(Progress(stage, done, rounds))

    def resample(self, scale: int, step: float, temperature: float) -> None:
        """Make one Gibbs pass: draw a brightness for each spot of one scale, given the others.

        Stamps are approximate, so each pass starts again from the descriptor's own measurement.

        Args:
            scale: pixels between spots.
            step: roughly how far candidates lie apart, in standard deviations of the sample.
            temperature: divides the energy; lower is greedier.
        """
        image, padded = self.image, self._padded()
        field = responses.field(padded)
        inset = self._frame + scale - 1 if self._frame else 0
        axes = [np.arange(inset + -inset % scale, side - inset, scale) for side in image.shape]
        sites = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
        counts = image.size / 4.0 ** np.repeat(OCTAVE_OF, spectral.BINS)
        moves.visit(
            image,
            field,
            (self.excess().ravel() * counts).astype(np.float32),
            (image.size / counts**2 / temperature).astype(np.float32),
            self._rng.permutation(sites),
            step * self._deviation * self._rng.uniform(0.25, 1.75, len(sites)),
            self._rng.random(len(sites)),
            responses.spot(scale),
            responses.stamps(scale, field.shape[2]),
            float(np.ptp(padded)) / max(float(np.ptp(image)), 1e-9),
            self._margin,
            self._limits,
        )
        self._restore_mean_and_range()

    def _padded(self) -> Floats:
        """The contrast-normalised image, padded by its margin and to a multiple of `PERIOD`."""
        normalised = normalised_intensity(_picture(self.image), power=spectral.CONTRAST_POWER)
        padding = [(self._margin, self._margin + -side % PERIOD) for side in normalised.shape]
        return np.pad(normalised, padding, "wrap" if self._margin else "symmetric")

    def _restore_mean_and_range(self) -> None:
        """Shift and clip the image to the sample's mean and range, which the histograms ignore."""
        shifted = self.image[self._free] + self._mean - self.image.mean()
        self.image[self._free] = np.clip(shifted, *self._limits)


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
