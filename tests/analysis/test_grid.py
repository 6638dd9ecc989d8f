import cv2
import numpy as np
import pytest
from scipy.ndimage import uniform_filter

from graindex import DenseFeatures, load
from graindex.analysis.grid import OVERLAP, WINDOW, FeatureGrid
from graindex.analysis.pooling import read_cells
from graindex.analysis.position import position_axes, without_position
from graindex.core.arrays import unit_length
from graindex.data.demo import material_view
from graindex.indexer.descriptors.base.registry import find_descriptor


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
    picture = load(noise(4 * shape[0], 4 * shape[1]))
    grid = FeatureGrid(picture, LOCAL, shape)
    np.testing.assert_allclose(grid.features(), local_means(picture, shape), atol=1e-6)
    covered = np.zeros(shape, int)
    for window in grid.windows():
        covered[window.place] += 1
        assert window.inside.size <= WINDOW**2
    assert (covered == 1).all()


@pytest.mark.parametrize("scale", [9.7, 50])
def test_cells_lie_where_they_should_at_any_scale(scale):
    y, x = np.ogrid[:1700, :2100]
    image = (0.5 + np.sin(x / 90) * np.cos(y / 70) / 2).astype(np.float32)
    grid = FeatureGrid(
        load(image, max_pixels=image.size), MEANS, (round(1700 / scale), round(2100 / scale))
    )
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
    grid = FeatureGrid(load(image), MEANS, (100, 100))
    expected = np.zeros((100, 100), bool)
    expected[60:, 60:] = True
    np.testing.assert_array_equal(grid.features()[..., 0] > 0, expected)


def test_features_that_ignore_place_lose_nothing():
    assert position_axes(MEANS).shape == (1, 0)


def test_a_known_position_signal_is_cancelled_and_the_rest_is_kept():
    def with_place(picture, grid):
        row, column = np.indices(grid) / np.reshape(grid, (2, 1, 1))
        return np.dstack([cell_means(picture, grid), row, column])

    cells = read_cells(load(noise(280, 280)), DenseFeatures(with_place, "place"))
    cancelled = without_position(cells.features, cells.inside, cells.dense)
    assert (cancelled.std(axis=0) / cells.features.std(axis=0)) == pytest.approx(
        [1, 0, 0], abs=0.03
    )
    np.testing.assert_allclose(cancelled.mean(axis=0), cells.features.mean(axis=0), atol=1e-5)


def test_pooled_tokens_of_one_texture_hardly_tell_their_place(learned):
    """Two unrelated textures agree on where their cells lie, unless position is cancelled."""
    dense = find_descriptor("learned").dense
    two = [read_cells(load(material_view(name, side=224)), dense) for name in ("terrazzo", "knit")]

    def agreement(one, other):
        return np.vdot(*(unit_length((v - v.mean(axis=0)).ravel()) for v in (one, other)))

    assert agreement(*(one.features for one in two)) > 0.1
    assert agreement(*(one.gaussian() for one in two)) < agreement(*(one.features for one in two))
