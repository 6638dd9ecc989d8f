import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter

from graindex import DenseFeatures, GraindexError, load
from graindex.analysis.grid import OVERLAP, WINDOW, FeatureGrid, grid_shape
from graindex.analysis.pooling import read_cells


def cell_means(picture, grid):
    return cv2.resize(picture.grey, grid[::-1], interpolation=cv2.INTER_AREA)[..., None]


def local_means(picture, grid):
    """Features that depend on exactly as many cells around as windows overlap."""
    return uniform_filter(cell_means(picture, grid), 2 * OVERLAP + 1, axes=(0, 1))


MEANS, LOCAL = DenseFeatures(cell_means, "means"), DenseFeatures(local_means, "local")


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("shape", [(33, 33), (56, 57), (81, 130), (3, 400), (1100, 1), (20, 20)])
def test_windows_give_what_the_whole_image_would(shape):
    image, scale = noise(4 * shape[0], 4 * shape[1]), 4
    picture = load(image)
    whole = local_means(picture, shape)
    for grid in (
        FeatureGrid.of_image(image, LOCAL, scale),
        FeatureGrid.of_picture(picture, LOCAL, shape),
    ):
        np.testing.assert_allclose(grid.features(), whole, atol=1e-6)
        covered = np.zeros(shape, int)
        for window in grid.windows():
            covered[window.place] += 1
            assert window.inside.size <= WINDOW**2
        assert (covered == 1).all()


@pytest.mark.parametrize("scale", [9.7, 50])
def test_cells_lie_where_they_should_at_any_scale(scale):
    y, x = np.ogrid[:1700, :2100]
    image = (0.5 + np.sin(x / 90) * np.cos(y / 70) / 2).astype(np.float32)
    grid = FeatureGrid.of_image(image, MEANS, scale)
    assert grid.shape == (round(1700 / scale), round(2100 / scale))
    expected = cv2.resize(image, grid.shape[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(grid.features()[..., 0], expected, atol=0.012)


@pytest.mark.parametrize("shape", [(640, 640), (480, 850), (20, 9000), (9000, 34)])
def test_a_working_size_picture_is_one_window(shape):
    calls = []
    dense = DenseFeatures(lambda p, grid: calls.append(grid) or cell_means(p, grid), "means")
    assert [read_cells(load(noise(*shape)), dense).grid] == calls


def test_transparent_parts_have_no_features():
    image = np.dstack([noise(400, 400, 3), np.zeros((400, 400), np.uint8)])
    image[240:, 240:, 3] = 255
    image[image[..., 3] == 0] = 0
    grid = FeatureGrid.of_image(image, MEANS, 4)
    expected = np.zeros((100, 100), bool)
    expected[60:, 60:] = True
    np.testing.assert_array_equal(grid.features()[..., 0] > 0, expected)


def test_memory_does_not_grow_with_the_height_of_a_file(tmp_path):
    wide = DenseFeatures(lambda p, grid: cell_means(p, grid).repeat(384, axis=2), "wide")

    def peak(height):
        Image.fromarray(noise(height, 1024)).save(tmp_path / "image.tif")
        grid = FeatureGrid.of_image(tmp_path / "image.tif", wide, 16)
        tracemalloc.start()
        try:
            assert grid.map(lambda window: window.features.max(axis=2)).shape == grid.shape
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Whole, the taller image would take 34 MB as floats, and its features 50 MB.
    short, tall = peak(2048), peak(8192)
    assert tall < 1.25 * short < 25e6


@pytest.mark.parametrize("scale", [0, 0.5, -3, float("nan")])
def test_a_cell_is_at_least_a_pixel(scale):
    with pytest.raises(GraindexError, match="at least one pixel"):
        grid_shape((100, 100), scale)
