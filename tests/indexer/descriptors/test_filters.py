"""Filtering, textons, spectral histograms and palettes, against SciPy, scikit-image and by hand."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab

from graindex import load
from graindex.data.demo import material_view
from graindex.indexer.descriptors import colour, spectral, texton
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.banks import BANKS
from graindex.indexer.descriptors.filters.filtering import Filters, normalised_intensity, respond
from graindex.indexer.descriptors.filters.quantising import nearest_words


@pytest.fixture(scope="module")
def picture():
    return load(material_view("pebbles", side=128))


def test_responses_are_correlations_at_the_grid_points():
    rng = np.random.default_rng(0)
    image, bank = rng.random((30, 45), np.float32), rng.normal(size=(3, 5, 5)).astype(np.float32)
    expected = np.array([ndimage.correlate(image, kernel, mode="reflect") for kernel in bank])
    for grid, part in [((30, 45), expected), ((10, 9), expected[:, 1::3, 2::5])]:
        np.testing.assert_allclose(respond(image, [Filters(bank, (0,))], grid)[0], part, atol=1e-5)


@pytest.mark.parametrize(("level", "sigma"), [(2, 3), (4, 6)])
def test_a_kernel_up_the_pyramid_acts_as_a_larger_one(picture, level, sigma):
    small = Filters(kernels.laplacian_of_gaussian(6, 1.5)[None], (level,))
    found = respond(picture.grey, [small], picture.grey.shape)[0, 0]
    expected = ndimage.gaussian_laplace(picture.grey, sigma)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("bank", "filters", "responses"),
    [("mr8", 38, 8), ("mr9", 36, 9), ("lm", 48, 48), ("schmid", 13, 13)],
)
def test_the_banks_have_their_published_sizes(picture, bank, filters, responses):
    assert sum(len(group.kernels) * len(group.levels) for group in BANKS[bank]) == filters
    assert texton.weber_responses(picture, bank, (4, 5)).shape == (texton.ZOOMS, 4, 5, responses)


def test_weber_normalisation_keeps_direction_and_compresses_length(picture):
    raw = respond(normalised_intensity(picture), BANKS["mr9"], (8, 8))[0].reshape(9, -1).T
    length = np.linalg.norm(raw, axis=1, keepdims=True)
    found = texton.weber_responses(picture, "mr9", (8, 8), zooms=1).reshape(-1, 9)
    np.testing.assert_allclose(found, raw / length * np.log(1 + length / 0.03), atol=1e-4)


def test_the_texton_map_holds_the_nearest_texton_of_each_pixel(picture):
    responses = texton.weber_responses(picture, "mr9", (128, 128), zooms=1).reshape(-1, 9)
    distances = cdist(responses, texton.vocabulary())
    chosen = distances[np.arange(128 * 128), texton.texton_map(picture).ravel()]
    np.testing.assert_allclose(chosen, distances.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("count", [1, 700])
def test_points_get_their_nearest_word(count):
    rng = np.random.default_rng(0)
    points, words = rng.random((count, 9), np.float32), rng.random((40, 9), np.float32)
    np.testing.assert_array_equal(nearest_words(points, words), cdist(points, words).argmin(axis=1))


def test_spectral_histograms_count_responses_in_fixed_bins():
    picture = load(material_view("cork", side=96))
    steps = np.linspace(-1, 1, spectral.BINS + 1)[1:-1]
    edges = [-np.inf, *(0.08 * steps / (1 - np.abs(steps))), np.inf]
    responses = spectral.spectral_responses(picture, (96, 96))
    expected = [np.histogram(response, edges)[0] / 96**2 for response in responses]
    np.testing.assert_allclose(spectral.spectral_histogram(picture), expected, atol=3e-4)


def test_window_statistics_are_the_moments_of_the_same_responses():
    picture = load(material_view("cork", side=96))
    windows = spectral.spectral_responses(picture, (96, 96)).reshape(-1, 2, 48, 3, 32)
    mean, deviation = spectral.window_statistics(picture, (2, 3))
    np.testing.assert_allclose(mean, windows.mean(axis=(2, 4)), atol=1e-5)
    np.testing.assert_allclose(deviation, windows.std(axis=(2, 4)), atol=1e-4)


def test_a_palette_holds_each_colour_with_its_share():
    pixels = np.zeros((40, 40, 3), np.uint8)
    pixels[:30], pixels[30:] = (200, 30, 30), (20, 40, 160)
    [(weights, centres)] = colour.palette(load(pixels))
    np.testing.assert_allclose(weights, [0.25, 0.75])
    np.testing.assert_allclose(centres, rgb2lab(pixels[[-1, 0], 0]), atol=0.6)


def test_only_a_picture_without_colour_is_grey(picture):
    form = colour.DESCRIPTOR.form
    faint = np.clip(picture.grey[..., None] + np.array([0.01, 0, -0.01]), 0, 1)
    grey, tinted = (colour.DESCRIPTOR.stored_value(load(one)) for one in (picture.grey, faint))
    assert not colour.has_colour(form.decode(grey))
    assert colour.has_colour(form.decode(tinted))
