"""Texton histograms: how often each of a vocabulary of small patterns occurs.

After Leung and Malik (2001) and Varma and Zisserman (2005), and pooled over several zooms so that
the histogram changes slowly with distance. The vocabularies ship frozen, so a stored histogram
does not depend on what else is in the collection.
"""

import colorsys
import hashlib
from dataclasses import replace
from functools import cache, partial

import numpy as np

from graindex.core.arrays import Floats, Integers, unit_length
from graindex.core.pca import principal_axes
from graindex.indexer.decoding.picture import Grid, Picture, shrunk_size
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor, Invariance
from graindex.indexer.descriptors.base.drawings import SIDES, Bars, Drawing, Explainer, PixelMap
from graindex.indexer.descriptors.base.facets import Facet
from graindex.indexer.descriptors.base.forms import Histograms
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection
from graindex.indexer.descriptors.colour import lab_to_srgb
from graindex.indexer.descriptors.filters.banks import BANKS
from graindex.indexer.descriptors.filters.filtering import (
    normalised_intensity,
    respond,
    sample_grid,
)

DEFAULT_BANK = "mr9"
VOCABULARIES = FROZEN / "vocabularies.npz"
SAMPLES = 6000
ZOOMS = 4
WEBER_CONTRAST = 0.03
_SAMPLES_PER_CELL_SIDE = 4
_DRAWN_PIXELS = 320 * 320


@cache
def vocabulary(bank: str = DEFAULT_BANK) -> Floats:
    """The (textons, responses) cluster centres of a bank, made by `graindex.data.fit`."""
    with VOCABULARIES.open("rb") as file, np.load(file) as shipped:
        return np.asarray(shipped[bank], np.float32)


def weber_responses(picture: Picture, bank: str, grid: Grid, *, zooms: int = ZOOMS) -> Floats:
    """Contrast-normalised responses, (zooms, rows, columns, responses).

    After Weber's law, a response vector of length L is rescaled to log(1 + L / WEBER_CONTRAST).
    """
    responses = respond(normalised_intensity(picture), BANKS[bank], grid, zooms=zooms)
    length = np.sqrt(np.square(responses).sum(axis=1, keepdims=True)) + 1e-9
    responses *= np.log1p(length / WEBER_CONTRAST) / length
    return np.moveaxis(responses, 1, -1)


def texton_map(picture: Picture, *, bank: str = DEFAULT_BANK, grid: Grid | None = None) -> Integers:
    """The nearest texton at each pixel, (height, width), or at each point of a grid."""
    height, width = picture.grey.shape
    return np.asarray(_textons(picture, grid or (height, width), bank, zooms=1)[0])


def texton_histogram(picture: Picture, *, bank: str = DEFAULT_BANK) -> Floats:
    """The share of each texton inside the mask, over all zooms: (textons,)."""
    grid = sample_grid(picture, SAMPLES)
    return _shares(_textons(picture, grid, bank)[:, picture.mask_at(grid)], bank)


def _quadrant_histograms(picture: Picture) -> Floats:
    """The texton histogram of each quadrant of a picture, (2, 2, textons)."""
    rows, columns = (2 * max(1, count // 2) for count in sample_grid(picture, SAMPLES))
    halves = np.split(_textons(picture, (rows, columns)), 2, axis=1)
    return np.array([[_shares(q, DEFAULT_BANK) for q in np.split(h, 2, axis=2)] for h in halves])


def _cell_counts(picture: Picture, grid: Grid) -> Floats:
    """How often each texton occurs in each cell, over all zooms: (rows, columns, textons)."""
    samples = grid[0] * _SAMPLES_PER_CELL_SIDE, grid[1] * _SAMPLES_PER_CELL_SIDE
    counts = np.zeros((*grid, len(vocabulary())), np.float32)
    rows, columns = np.indices(samples) // _SAMPLES_PER_CELL_SIDE
    for textons in _textons(picture, samples):
        np.add.at(counts, (rows, columns, textons), 1)
    return counts


def _hellinger(counts: Floats) -> Floats:
    """The square roots of counts' shares, between which L2 is the Hellinger distance."""
    return unit_length(np.sqrt(counts))


def _shares(textons: Integers, bank: str) -> Floats:
    return np.bincount(textons.ravel(), minlength=len(vocabulary(bank))) / textons.size


def _textons(
    picture: Picture, grid: Grid, bank: str = DEFAULT_BANK, zooms: int = ZOOMS
) -> Integers:
    """The nearest texton at each point of a grid, (zooms, rows, columns)."""
    from graindex.indexer.descriptors.filters.quantising import nearest_words  # Imports Numba.

    return nearest_words(weber_responses(picture, bank, grid, zooms=zooms), vocabulary(bank))


@cache
def _texton_colours() -> Floats:
    """An sRGB colour for each texton, (textons, 3): its first three principal components as Lab."""
    centred = vocabulary() - vocabulary().mean(axis=0)
    axes, variances = principal_axes(centred, 3)
    components = centred @ axes / np.sqrt(variances)
    components *= -np.sign(components[0])  # PCA leaves the signs open; fix them.
    return lab_to_srgb(np.tanh(components / 1.5) * [35, 55, 55] + [58, 0, 0])


def _coloured_map(picture: Picture) -> Floats:
    """The texton map in `_texton_colours`, (rows, columns, 3)."""
    height, width = picture.grey.shape
    return _texton_colours()[texton_map(picture, grid=shrunk_size(height, width, _DRAWN_PIXELS))]


def _draw(query: Picture, result: Picture) -> Drawing:
    pictures, colours = (query, result), _texton_colours()
    by_hue = np.argsort([colorsys.rgb_to_hsv(*colour)[0] for colour in colours])
    ours, theirs = (np.sqrt(texton_histogram(picture))[by_hue] for picture in pictures)
    axes = "textons, in the colours of the maps", "square root of the share of the pixels"
    maps = map(PixelMap, map(_coloured_map, pictures), SIDES)
    return Drawing(
        "Each spot is coloured by its texton, the nearest of a fixed set of tiny patterns. "
        "Like textures use the same textons about as often, wherever they lie.",
        [[*maps, Bars(ours, theirs, "Textons", colours[by_hue], axes=axes)]],
    )


def _declare(name: str, bank: str, *invariances: Invariance) -> Descriptor:
    """The texton histogram of one bank, with the invariances that this bank adds."""
    return Descriptor(
        name=name,
        compute=partial(texton_histogram, bank=bank),
        form=Histograms((len(vocabulary(bank)),), bin_positions=partial(vocabulary, bank)),
        parameters={
            "bank": bank,
            "samples": SAMPLES,
            "zooms": ZOOMS,
            "weber_contrast": WEBER_CONTRAST,
            "vocabulary": hashlib.sha256(vocabulary(bank).tobytes()).hexdigest(),
        },
        invariances=("brightness", "contrast", "translation", *invariances),
    )


_WHOLE = _declare("texton", DEFAULT_BANK, "rotation")
_TILES = replace(
    _WHOLE,
    name="texton-tiles",
    compute=_quadrant_histograms,
    form=Histograms((len(vocabulary()),), bits=8),
    facets=[Facet("texton")],
)
DESCRIPTOR = replace(
    _WHOLE,
    title="Textons",
    facets=[
        Facet(
            "texton",
            weight=0.4,
            classifier_weight=0.3,
            nuisance=NuisanceProjection(FROZEN / "nuisance-texton.npz", 15),
        )
    ],
    tiles=_TILES,
    fallback_tiles=True,
    dense=DenseFeatures(_cell_counts, "texton", _hellinger),
    explainer=Explainer(
        _draw,
        of_picture={
            "texton_map": _coloured_map,
            "texton_colours": lambda _: _texton_colours(),
            "texton_histogram": texton_histogram,
        },
    ),
)
# The published banks, offered through this package's entry points.
MR8 = _declare("texton-mr8", "mr8", "rotation")
LEUNG_MALIK = _declare("texton-lm", "lm")
SCHMID = _declare("texton-schmid", "schmid", "rotation")
