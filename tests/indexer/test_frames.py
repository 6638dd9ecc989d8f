"""The frame around a product shot, and the surroundings of a box."""

import numpy as np
import pytest

from graindex import load
from graindex.data.demo import material_view
from graindex.data.views import as_jpeg
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.loader import load_surroundings

MARBLE = material_view("marble", side=240)


def framed(pixels, *layers):
    """With borders from the inside out, each a grey level and (top, bottom, left, right) widths."""
    for level, (top, bottom, left, right) in layers:
        pixels = np.pad(pixels, [(top, bottom), (left, right), (0, 0)], constant_values=level)
    return pixels


FRAMES = {
    "hairline": [(90, (1, 1, 1, 1))],
    "three sides": [(90, (0, 2, 2, 2))],
    "shadow": [(100, (1, 3, 1, 2)), (255, (4, 8, 0, 2))],
    "wide ground": [(0, (60, 90, 150, 150))],
}


@pytest.mark.parametrize("layers", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("quality", [None, 85])
def test_a_frame_is_left_out(layers, quality):
    pixels = framed(MARBLE, *layers)
    inner = load(as_jpeg(pixels, quality=quality) if quality else pixels).unframed
    assert all(210 <= side <= 240 for side in inner.size)
    assert inner.grey.min() > load(MARBLE).grey.min() - 0.1


def test_a_frame_hardly_changes_a_pale_surface_s_descriptor():
    pale = (250 - (255 - MARBLE) // 6).astype(np.uint8)
    spectral = find_descriptor("spectral")
    pictures = load(pale), load(framed(pale, *FRAMES["shadow"]))
    bare, described = (spectral.form.decode(spectral.stored_value(one)) for one in pictures)
    with_frame = spectral.compute(pictures[1])
    assert np.abs(described - bare).sum() < 0.25 * np.abs(with_frame - bare).sum()


@pytest.mark.parametrize(
    "pixels",
    [
        MARBLE,
        np.full((99, 99), 200, np.uint8),
        np.tile(framed(MARBLE[:56, :56], (40, (2, 2, 2, 2))), (4, 4, 1)),
        np.tile(np.uint8(np.arange(240) // 5 % 2 * 255), (240, 1)),
        np.tile(np.linspace(0, 1, 60), (60, 1)),
        framed(MARBLE, (0, (0, 0, 3, 0))),
    ],
    ids=["marble", "flat", "tiles with joints", "stripes", "gradient", "one dark side"],
)
def test_a_pattern_s_own_lines_are_no_frame(pixels):
    picture = load(pixels)
    assert picture.unframed is picture


def test_the_surroundings_of_a_box_are_the_image_s_own_pixels():
    view = load_surroundings(MARBLE, box=(10, 100, 100, 25))  # The margin is 25.
    np.testing.assert_array_equal(view.pixels, load(MARBLE[75:150, :135]).pixels)
    expected = np.zeros((75, 135), bool)
    expected[25:50, 10:110] = True
    np.testing.assert_array_equal(view.mask, expected)


def test_the_surroundings_of_a_mask_keep_its_shape():
    mask = np.zeros((240, 240), bool)
    mask[100:140, 100:140] = np.tri(40)
    view = load_surroundings(MARBLE, mask=mask)
    np.testing.assert_array_equal(view.mask[20:60, 20:60], load(MARBLE, mask=mask).mask)
    assert not (view.mask & ~mask[80:160, 80:160]).any()
    np.testing.assert_array_equal(view.pixels, load(MARBLE[80:160, 80:160]).pixels)


def test_a_whole_image_has_no_surroundings():
    assert load_surroundings(MARBLE, box=(0, 0, 240, 240)) is None
