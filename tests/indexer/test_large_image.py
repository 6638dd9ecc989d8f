from functools import partial

import numpy as np

from graindex import load
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Box

PIXELS = np.random.default_rng(0).integers(0, 256, (128, 384, 3), np.uint8)
ROW = [Box(x, 32, 96, 64) for x in (16, 80, 272)]


def test_a_part_is_decoded_only_if_the_overview_is_too_coarse():
    decoded = []

    def read(**options):
        decoded.append(options["box"])
        return load(PIXELS, **options)

    image = LargeImage(load(PIXELS, max_pixels=64 * 192), read)
    assert image.part(ROW[0], 2).pixels.shape == (32, 48, 3)
    assert not decoded
    for (_, part), box in zip(image.row(ROW), ROW, strict=True):
        np.testing.assert_array_equal(part.pixels, load(PIXELS, box=box).pixels)
    assert decoded == [Box(16, 32, 352, 64)]


def test_transparent_parts_are_left_out():
    alpha = np.where(np.arange(384) < 200, 255, 0).astype(np.uint8)
    cut_out = np.dstack([PIXELS, np.tile(alpha, (128, 1))])
    image = LargeImage(load(cut_out, max_pixels=64 * 192), partial(load, cut_out))
    assert [index for index, _ in image.row(ROW)] == [0, 1]
    assert image.part(ROW[2]) is None
