import os

import numpy as np
import pytest
from PIL import Image, ImageCms, JpegImagePlugin

from graindex.core.errors import GraindexError, ImageError
from graindex.indexer.decoding.saving import (
    LOSSY_SUFFIXES,
    encode_image,
    save_image,
    suffixes_holding,
)
from graindex.indexer.loader import load_original


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_every_format_offered_gives_back_the_same_samples(tmp_path, dtype, channels):
    values = np.random.default_rng(0).random((9, 13, channels))
    pixels = (values * (40 if dtype == "float32" else np.iinfo(dtype).max)).astype(dtype)
    suffixes = set(suffixes_holding(pixels)) - set(LOSSY_SUFFIXES)
    assert suffixes
    for suffix in suffixes:
        save_image(tmp_path / f"木目 é{suffix}", pixels)
        found = load_original(tmp_path / f"木目 é{suffix}").samples
        np.testing.assert_array_equal(found, pixels, suffix, strict=True)
    assert len(list(tmp_path.iterdir())) == len(suffixes)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_the_profile_is_kept(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    save_image(tmp_path / f"a{suffix}", np.zeros((8, 8, 3), np.uint8), profile=profile)
    with Image.open(tmp_path / f"a{suffix}") as image:
        assert image.info["icc_profile"] == profile


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    source, link = tmp_path / "a.png", tmp_path / "b.png"
    source.write_bytes(before := encode_image(np.zeros((4, 4), np.uint8)))
    os.link(source, link)
    for path in (source, link):
        with pytest.raises(ImageError, match="one of the inputs"):
            save_image(path, np.ones((4, 4), np.uint8), inputs=[None, source])
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.jpg", "would lose depth"), ("a.xyz", "cannot be written"), ("no/a.png", "No such file")],
)
def test_a_refusal_names_the_cause_and_leaves_nothing(tmp_path, name, cause):
    with pytest.raises(GraindexError, match=cause):
        save_image(tmp_path / name, np.zeros((4, 4), np.uint16))
    assert not list(tmp_path.iterdir())


def test_a_jpeg_keeps_the_slopes_of_a_normal_map_at_full_resolution(tmp_path):
    ribs = np.tile(np.uint8([[90, 140, 250], [166, 116, 250]]), (16, 8, 1))
    save_image(tmp_path / "normal.jpg", ribs)
    with Image.open(tmp_path / "normal.jpg") as saved:
        assert JpegImagePlugin.get_sampling(saved) == 0
        assert np.abs(np.int16(saved) - ribs).max() <= 6
