import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graindex import Descriptor, Picture, Vector
from graindex.indexer.picture import resize
from graindex.indexer.tiles import describe_tiles, tile_boxes

BRIGHTNESS = Descriptor("brightness", lambda cell: resize(cell.grey, 2, 2), Vector(1))


@settings(derandomize=True, database=None)
@given(st.integers(1, 30_000), st.integers(1, 30_000))
def test_tiles_are_few_and_reach_every_edge(width, height):
    boxes = np.array(tile_boxes(width, height))
    if min(width, height) < 512:
        assert len(boxes) == 0
    else:
        assert 5 < len(boxes) <= 27
        assert boxes[:, :2].min(axis=0).tolist() == [0, 0]
        assert (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist() == [width, height]


@pytest.mark.parametrize("shape", [(600, 600), (520, 1040)])
def test_a_tile_has_the_value_of_the_pixels_under_its_box(shape):
    pixels = resize(np.random.default_rng(0).random((7, 7), np.float32), *shape[::-1])
    tiles = describe_tiles(Picture(pixels, shape[::-1]), [BRIGHTNESS])
    assert list(tiles) == tile_boxes(*shape[::-1])
    for (x, y, width, height), stored in tiles.items():
        value = BRIGHTNESS.form.decode(stored[BRIGHTNESS.fingerprint])
        assert value == pytest.approx(pixels[y : y + height, x : x + width].mean(), abs=2e-3)


def test_tiles_that_are_cut_away_are_left_out():
    mask = np.broadcast_to(np.arange(600) < 290, (600, 600))
    tiles = describe_tiles(
        Picture(np.zeros((600, 600), np.float32), (600, 600), mask), [BRIGHTNESS]
    )
    assert {box.x for box in tiles} == {0, 100}
