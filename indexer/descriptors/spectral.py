"""Spectral histograms: the marginal distribution of each filter's response (Liu and Wang, 2003)."""

import cv2
import numpy as np

from graindex.indexer.arrays import Floats, Integers
from graindex.indexer.descriptors import kernels
from graindex.indexer.descriptors.banks import ANGLES
from graindex.indexer.descriptors.declaration import Descriptor
from graindex.indexer.descriptors.filtering import (
    Filters,
    Grid,
    normalised_intensity,
    respond,
    sample_grid,
)
from graindex.indexer.descriptors.forms import Histograms
from graindex.indexer.picture import Picture, resize

_LAPLACIANS = np.stack([kernels.laplacian_of_gaussian(4, sigma) for sigma in (0.75, 1.2)])
_ORIENTED = np.stack(
    [
        *(kernels.gaussian_derivative(4, 1.0, angle, order=1, elongation=1.3) for angle in ANGLES),
        *(kernels.gaussian_derivative(4, 0.8, angle, order=2, elongation=2) for angle in ANGLES),
        *(kernels.gabor(4, 1.9, angle, wavelength=3.6) for angle in ANGLES),
    ]
)
BANK = [
    # Intensity, scaled to the range of the other responses so that it can share their bins.
    Filters(0.4 * kernels.gaussian(1, 0.7)[None], (0,)),
    Filters(_LAPLACIANS, (0, 2, 4, 6)),
    Filters(_ORIENTED, (0, 2, 4)),
]
FILTER_COUNT = sum(len(filters.kernels) * len(filters.levels) for filters in BANK)
LAPLACIAN_ROWS, ORIENTED_ROWS = slice(1, 9), slice(9, None)
LAPLACIAN_SIGMAS = np.outer([1, 2, 4, 8], [0.75, 1.2]).ravel()
ORIENTED_SHAPE = (3, 3, len(ANGLES))
"""Octaves; first derivative, second derivative and Gabor; angles."""

BINS = 11
SAMPLES = 12000
CONTRAST_POWER = 0.5
"""Half the contrast is normalised away: it is partly the light's and partly the material's."""

# Bins are even in response / (|response| + _KNEE): narrow near zero, wide in the long tails.
_KNEE = 0.08
_MIDPOINTS = np.linspace(-1, 1, 2 * BINS + 1)[1::2]
BIN_CENTRES = _KNEE * _MIDPOINTS / (1 - np.abs(_MIDPOINTS))


def spectral_responses(picture: Picture, grid: Grid) -> Floats:
    """(filters, rows, columns), in the order of `BANK`."""
    image = normalised_intensity(picture, power=CONTRAST_POWER)
    responses: Floats = respond(image, BANK, grid)[0]
    return responses


def bin_of(responses: Floats) -> Integers:
    """The bin of each response. Bins are the same for every filter and every image."""
    bins: Integers = ((responses / (np.abs(responses) + _KNEE) + 1) * (BINS / 2)).astype(np.uint8)
    return bins


def spectral_histogram(picture: Picture) -> Floats:
    """One histogram per filter, (filters, bins)."""
    grid = sample_grid(picture, SAMPLES)
    inside = picture.mask_at(grid)
    counted = inside.astype(np.uint8)
    counts = [
        cv2.calcHist([np.asarray(bin_of(response))], [0], counted, [BINS], [0, BINS]).ravel()
        for response in spectral_responses(picture, grid)
    ]
    return np.array(counts, np.float64) / np.count_nonzero(inside)


def window_statistics(picture: Picture, windows: Grid = (1, 1)) -> tuple[Floats, Floats]:
    """Mean and deviation of each response in a grid of windows, each (filters, rows, columns).

    This is the simplest texture representation: two moments of what the histograms hold in full.
    """
    rows, columns = windows
    grid = sample_grid(picture, max(SAMPLES, 256 * rows * columns))
    responses = spectral_responses(picture, grid)
    mean, power = (
        np.stack([resize(response, columns, rows) for response in moment])
        for moment in (responses, responses**2)
    )
    return mean, np.sqrt(np.maximum(power - mean**2, 0))


DESCRIPTOR = Descriptor(
    name="spectral",
    compute=spectral_histogram,
    form=Histograms((FILTER_COUNT, BINS)),
    parameters={
        "filters": [[len(filters.kernels), filters.levels] for filters in BANK],
        "bins": [BINS, _KNEE],
        "samples": SAMPLES,
        "contrast_power": CONTRAST_POWER,
    },
    invariances=("brightness", "translation"),
)
