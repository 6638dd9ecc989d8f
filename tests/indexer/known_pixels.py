"""Small images to store in odd ways, and how far the loader's reading is from them."""

import cv2
import numpy as np

from graindex.indexer.loader import load


def texture(seed, width=100, height=72):
    noise = np.random.default_rng(seed).standard_normal((height, width), np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), 2)
    return np.clip(128 + 40 * smooth / smooth.std(), 0, 255).astype(np.uint8)


GREY = texture(0)
RGB = np.dstack([GREY, GREY // 2 + texture(1) // 2, GREY // 2])
LIGHT = np.float32(np.where(RGB <= 10, RGB / 255 / 12.92, ((RGB / 255 + 0.055) / 1.055) ** 2.4))
ONES = np.ones(GREY.shape, np.float32)
DISC = np.hypot(*(np.mgrid[:72, :100] - 36)) < 30


def error(source, expected, **options):
    """The mean difference in 8-bit levels."""
    pixels = load(source, **options).pixels
    assert pixels.shape == expected.shape
    return np.abs(pixels * 255 - expected).mean()
