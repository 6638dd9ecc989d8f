"""Spectral histograms: the marginal distribution of each filter's response (Liu and Wang, 2003)."""

import math

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import WORKING_PIXELS, Grid, Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Curves, Drawing, Explainer
from graindex.indexer.descriptors.base.facets import Facet, Sizes, lifted
from graindex.indexer.descriptors.base.forms import Histograms
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.banks import ANGLES
from graindex.indexer.descriptors.filters.filtering import (
    Filters,
    normalised_intensity,
    respond,
    sample_grid,
)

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
"""The axes of `ORIENTED_ROWS`: octave, kind (first derivative, second, Gabor) and angle."""

BINS = 11
SAMPLES = 12000
CONTRAST_POWER = 0.5
"""Intensity is divided by its deviation to this power: contrast is only partly the material's."""

# Bins are evenly spaced in response / (|response| + _KNEE): narrow near zero, wide in the tails.
_KNEE = 0.08
_MIDPOINTS = np.linspace(-1, 1, 2 * BINS + 1)[1::2]
BIN_CENTRES = _KNEE * _MIDPOINTS / (1 - np.abs(_MIDPOINTS))


def spectral_responses(picture: Picture, grid: Grid) -> Floats:
    """The responses of `BANK` at the points of a grid, (filters, rows, columns)."""
    image = normalised_intensity(picture, power=CONTRAST_POWER)
    responses: Floats = respond(image, BANK, grid)[0]
    return responses


def bin_of(responses: Floats) -> Integers:
    """The bin of each response. Bins are the same for every filter and every image."""
    bins: Integers = ((responses / (np.abs(responses) + _KNEE) + 1) * (BINS / 2)).astype(np.uint8)
    return bins


def spectral_histogram(picture: Picture) -> Floats:
    """The histogram of each filter's responses inside the mask, (filters, bins)."""
    grid = sample_grid(picture, SAMPLES)
    inside = picture.mask_at(grid)
    counted = inside.astype(np.uint8)
    counts = [
        cv2.calcHist([np.asarray(bin_of(response))], [0], counted, [BINS], [0, BINS]).ravel()
        for response in spectral_responses(picture, grid)
    ]
    return np.array(counts, np.float64) / np.count_nonzero(inside)


def window_statistics(picture: Picture, windows: Grid = (1, 1)) -> tuple[Floats, Floats]:
    """Mean and deviation of each response in a grid of windows, each (filters, rows, columns)."""
    rows, columns = windows
    grid = sample_grid(picture, max(SAMPLES, 256 * rows * columns))
    responses = spectral_responses(picture, grid)
    mean, power = (
        np.stack([resize(response, columns, rows) for response in moment])
        for moment in (responses, responses**2)
    )
    return mean, np.sqrt(np.maximum(power - mean**2, 0))


def _rotation_invariant(embeddings: Floats, _: Sizes) -> Floats:
    """Spectral histograms made invariant to rotation by a Fourier transform over angle.

    A rotation shifts the oriented filters cyclically, which leaves the magnitudes of their Fourier
    coefficients over angle alone. Those still say how strongly the texture is oriented.
    """
    count = len(embeddings)
    roots = embeddings.reshape(count, -1, BINS)
    oriented = roots[:, ORIENTED_ROWS].reshape(count, *ORIENTED_SHAPE, -1).copy()
    # Half a turn flips the sign of a first derivative.
    oriented[:, :, 0] = np.hypot(oriented[:, :, 0], oriented[:, :, 0, :, ::-1]) / math.sqrt(2)
    harmonics = np.abs(np.fft.rfft(oriented, axis=3, norm="ortho")[:, :, :, :3])
    harmonics[:, :, :, 1:] *= math.sqrt(2)  # Each stands for itself and its conjugate.
    # The histogram of intensity follows uneven light more than it does the material.
    parts = 0.3 * roots[:, 0], roots[:, LAPLACIAN_ROWS], harmonics
    return np.hstack([part.reshape(count, -1) for part in parts])


def _strengths(embeddings: Floats) -> Floats:
    """The mean magnitude of each spectral filter's response, (n, filters)."""
    histograms = np.square(embeddings).reshape(len(embeddings), -1, BINS)
    strengths: Floats = histograms @ np.abs(BIN_CENTRES) + 1e-6
    return strengths


def _direction(embeddings: Floats, _: Sizes) -> Floats:
    """The first two harmonics of response strength over angle: one direction, and two crossed."""
    strengths = _strengths(embeddings)[:, ORIENTED_ROWS]
    by_angle = strengths.reshape(len(embeddings), -1, ORIENTED_SHAPE[-1]).sum(axis=1)
    harmonics = np.fft.rfft(by_angle / by_angle.sum(axis=1, keepdims=True))[:, 1:3]
    return lifted(np.hstack([harmonics.real, harmonics.imag]), height=0.06)


def _grain_size(embeddings: Floats, sizes: Sizes) -> Floats:
    """A soft histogram of Laplacian strength over scale, in octaves of the original's pixels."""
    strengths = _strengths(embeddings)[:, LAPLACIAN_ROWS]
    shrunk_by = np.log2(np.maximum(sizes.prod(axis=1) / WORKING_PIXELS, 1)) / 2
    octaves = np.log2(LAPLACIAN_SIGMAS) + shrunk_by[:, None]
    soft_bins = np.exp(-2 * np.square(octaves[..., None] - np.arange(-0.5, 9.5, 0.625)))
    peaks = (strengths / strengths.max(axis=1, keepdims=True)) ** 4
    spread: Floats = np.einsum("ns,nsb->nb", peaks, soft_bins)
    return spread


def _histograms_by_kind(picture: Picture) -> dict[str, Floats]:
    """For each kind of filter, (octaves, bins) from fine to coarse, averaged over angle."""
    histograms = spectral_histogram(picture)
    spots = histograms[LAPLACIAN_ROWS][1::2][: ORIENTED_SHAPE[0]]
    oriented = histograms[ORIENTED_ROWS].reshape(*ORIENTED_SHAPE, -1)
    edges, bars, ripples = oriented.mean(axis=2).swapaxes(0, 1)
    return {"spots": spots, "edges": edges, "bars": bars, "ripples": ripples}


def _draw(query: Picture, result: Picture) -> Drawing:
    ours, theirs = _histograms_by_kind(query), _histograms_by_kind(result)
    scales = list(enumerate(("fine", "medium", "coarse")))
    panels = [
        Curves(
            {scale: (ours[kind][n], theirs[kind][n]) for n, scale in scales},
            kind.capitalize(),
            ("filter response", "share of the pixels"),
            ("dark", "0", "light"),
        )
        for kind in ours
    ]
    return Drawing(
        "How strongly each kind of filter responds, from dark through nothing to light. "
        "A narrow peak means a smooth surface at that scale. Like textures have like curves.",
        [panels],
    )


DESCRIPTOR = Descriptor(
    name="spectral",
    title="Spectral histograms",
    compute=spectral_histogram,
    form=Histograms((FILTER_COUNT, BINS)),
    parameters={
        "filters": [[len(filters.kernels), filters.levels] for filters in BANK],
        "bins": [BINS, _KNEE],
        "samples": SAMPLES,
        "contrast_power": CONTRAST_POWER,
    },
    invariances=("brightness", "translation"),
    facets=[
        Facet(
            "spectral",
            _rotation_invariant,
            0.3,
            nuisance=NuisanceProjection(FROZEN / "nuisance-spectral.npz", 30),
        ),
        Facet("direction", _direction, aspect="direction", classifier_weight=0.03),
        Facet("size", _grain_size, aspect="size", classifier_weight=0.1),
    ],
    explainer=Explainer(_draw, of_picture={"spectral_histograms": _histograms_by_kind}),
)
