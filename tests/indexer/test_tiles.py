from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from graindex import Descriptor, Picture, Vector
from graindex.core.files import stamp_of
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.base.tiles import describe_tiles, tile_boxes
from graindex.indexer.pipeline import extraction, spool

BRIGHTNESS = Descriptor("brightness", lambda cell: resize(cell.grey, 14, 14), Vector(1))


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


@pytest.mark.parametrize(("invariances", "tolerance"), [(("rotation",), 2e-3), ((), 0.04)])
@pytest.mark.parametrize("shape", [(600, 600), (520, 1040)])
def test_a_tile_has_the_value_of_the_pixels_under_its_box(shape, invariances, tolerance):
    brightness = replace(BRIGHTNESS, invariances=invariances)
    pixels = resize(np.random.default_rng(0).random((7, 7), np.float32), *shape[::-1])
    tiles = describe_tiles(Picture(pixels, shape[::-1]), [brightness])
    assert list(tiles) == tile_boxes(*shape[::-1])
    for (x, y, width, height), stored in tiles.items():
        value = BRIGHTNESS.form.decode(stored[BRIGHTNESS.fingerprint])
        assert value == pytest.approx(pixels[y : y + height, x : x + width].mean(), abs=tolerance)


def test_some_tile_shows_stripes_at_any_angle():
    def direction(cell):
        down, across = np.gradient(cell.grey)
        doubled = np.square(across + 1j * down)
        return resize(np.dstack([doubled.real, doubled.imag]), 14, 14)

    descriptor = Descriptor("direction", direction, Vector(2))
    stripes = np.tile(np.sin(np.arange(600, dtype=np.float32) / 2) / 2 + 0.5, (600, 1))
    tiles = describe_tiles(Picture(stripes, (600, 600)), [descriptor]).values()
    doubled = [complex(*descriptor.form.decode(one[descriptor.fingerprint])) for one in tiles]
    assert np.diff(np.sort(np.angle(doubled, deg=True) / 2), prepend=-90, append=90).max() < 61


def test_tiles_that_are_cut_away_are_left_out():
    mask = np.broadcast_to(np.arange(600) < 290, (600, 600))
    tiles = describe_tiles(
        Picture(np.zeros((600, 600), np.float32), (600, 600), mask), [BRIGHTNESS]
    )
    assert {box.x for box in tiles} == {0, 100}


@pytest.mark.parametrize("shape", [(2048, 2048), (1100, 1301, 4)])
def test_one_decoding_gives_what_two_passes_do(tmp_path, shape):
    path, pixels = tmp_path / "large.tga", np.random.default_rng(0).integers(0, 256, shape, "u1")
    if len(shape) == 3:
        pixels[..., 3] = 255
        pixels[:100] = 0
    Image.fromarray(pixels).save(path)
    source, recipe = (
        extraction.FilePage(path, stamp_of(path), 0, 0),
        extraction.Recipe.of(["texton"]),
    )
    twice, tiled = extraction.describe(source, recipe), extraction.describe_tiles(source, recipe)
    assert len(tiled.values) > 15
    assert extraction.describe(source, recipe, tiling="now").values == twice.values | tiled.values
    first = extraction.describe(source, recipe, tiling="spool")
    assert first.values == twice.values
    assert extraction.describe_tiles(source, recipe, pixels=first.tile_pixels) == tiled


@pytest.mark.parametrize(("room", "spooled"), [(2_000_000, True), (1000, False)])
def test_pixels_wait_for_the_second_pass_if_there_is_room(shelf, monkeypatch, room, spooled):
    taken, take = [], spool.Spool.take
    monkeypatch.setattr(spool, "MAX_BYTES", room)
    monkeypatch.setattr(spool.Spool, "take", lambda *both: taken.append(take(*both)) or taken[-1])
    Image.new("L", (4096, 4096), 90).save(shelf.root / "large.png", compress_level=1)
    shelf.index(descriptors=["texton"])
    assert list(map(bool, taken)) == [spooled]
    assert np.count_nonzero(~shelf.catalogue.crops().is_whole) == len(tile_boxes(4096, 4096))


def test_a_file_that_is_slow_to_decode_gets_its_tiles_in_the_first_pass(shelf):
    Image.new("L", (8192, 4096), 90).save(shelf.root / "vast.png", compress_level=1)
    steps = []
    shelf.index(descriptors=["texton"], progress=steps.append)
    assert np.count_nonzero(~shelf.catalogue.crops().is_whole) == len(tile_boxes(8192, 4096))
    assert "tiling" not in {step.stage for step in steps}
