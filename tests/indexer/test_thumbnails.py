import io

import numpy as np
import pytest
from PIL import Image

from graindex.indexer.decoding.thumbnails import THUMBNAIL_MIME, thumbnail
from graindex.indexer.loader import load

Y, X = np.mgrid[:480, :640]
WAVES = 0.5 + 0.5 * np.sin(X / 20) * np.cos(Y / 30)


def shown(source, **options):
    return Image.open(io.BytesIO(thumbnail(load(source, **options))))


def test_keeps_colour_and_proportions():
    image = shown(np.dstack([WAVES, 0.2 + 0 * X, 0.7 + 0 * X]))
    assert image.get_format_mimetype() == THUMBNAIL_MIME
    assert image.size == (208, 156)
    assert np.allclose(np.mean(image, axis=(0, 1)) / 255, (0.5, 0.2, 0.7), atol=0.02)


def test_busy_texture_stays_small():
    noise = np.random.default_rng(0).integers(0, 256, (208, 208, 3), np.uint8)
    assert len(thumbnail(load(noise))) <= 9000


@pytest.mark.parametrize(("shape", "size"), [((1, 1), (1, 1)), ((3, 10000), (208, 1))])
def test_extreme_shapes(shape, size):
    assert shown(np.zeros(shape, np.uint16)).size == size


def test_cut_out_is_transparent():
    image = shown(WAVES, mask=np.hypot(X - 320, Y - 240) < 200)
    assert image.getpixel((2, 2))[3] == 0
    assert image.getpixel((104, 104))[3] == 255


@pytest.mark.parametrize(
    ("pixels", "stretched"),
    [
        (np.uint16(3000 * WAVES), True),
        (np.uint16(30000 + 900 * WAVES), True),
        (np.uint16(20000 + 9000 * WAVES), False),
        (np.uint8(12 * WAVES), False),
    ],
)
def test_only_faint_measurements_are_stretched(pixels, stretched):
    assert (np.ptp(np.asarray(shown(pixels))) > 200) == stretched
