"""TIFF files give their true pixels and pages, whatever their palette, turn or layout."""

import cv2
import numpy as np
import OpenImageIO
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from graindex.core.errors import ImageError
from graindex.indexer.loader import load, load_mask, load_original, probe
from tests.indexer.known_pixels import DISC, GREY, LIGHT, RGB, error, texture

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("scale", [1, 257])
@pytest.mark.parametrize("options", [{}, {"tile": (32, 32)}, {"compression": "zstd"}])
def test_palette_of_8_or_16_bits(tmp_path, scale, options):
    image = Image.fromarray(RGB).quantize(256)
    colours = np.uint16(image.getpalette()).reshape(-1, 3).T * scale
    tifffile.imwrite(path := tmp_path / "a.tif", np.asarray(image), colormap=colours, **options)
    assert error(path, np.asarray(image.convert("RGB"))) < 0.01


@pytest.mark.parametrize("mode", ["CMYK", "RGBA", "LA"])
def test_jpeg_tiff_with_an_even_number_of_channels(tmp_path, mode):
    expected = GREY if mode == "LA" else RGB
    Image.fromarray(expected).convert(mode).save(tmp_path / "a.tif", compression="jpeg", quality=95)
    assert error(tmp_path / "a.tif", expected) < 2


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (~GREY, {}),
        (~(GREY * np.uint16(257)), {}),
        (np.uint16(np.rint(~GREY / 255 * 4095)), {"extratags": [(281, "H", 1, 4095)]}),
        (np.float32(~GREY / 255), {}),
        (np.dstack([~GREY, 255 + 0 * GREY]), {"extrasamples": [2]}),
    ],
    ids=["8", "16", "12", "float", "alpha"],
)
def test_min_is_white(tmp_path, compression, stored, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="miniswhite", compression=compression, **options)
    assert error(path, GREY) < 0.05
    assert np.corrcoef(load_original(path).samples[..., 0].ravel(), GREY.ravel())[0, 1] > 0.999


def test_a_tiff_of_no_width_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, compression="zstd")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(0)
    with pytest.raises(ImageError, match="no pixels"):
        load(path)


def test_min_is_white_mask(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16(65535 * ~DISC), photometric="miniswhite")
    assert np.array_equal(load_mask(tmp_path / "a.tif", (100, 72)), DISC)


CODECS = ["lzw", "zlib", "packbits", "jpeg", "zstd", "lzma", "webp", "jpegxl", "jpeg2000", "lerc"]
STORAGE = {codec: (RGB, {"compression": codec}) for codec in CODECS} | {
    "grey-jpeg": (GREY, {"compression": "jpeg"}),
    "ycbcr": (
        np.asarray(Image.fromarray(RGB).convert("YCbCr")),
        {"photometric": "ycbcr", "compression": "zlib"},
    ),
}


@pytest.mark.parametrize(
    "layout", [{"rowsperstrip": 16}, {"tile": (32, 48)}], ids=["strips", "tiles"]
)
@pytest.mark.parametrize("name", STORAGE)
def test_every_orientation_with_every_tiff_compression(tmp_path, name, layout):
    stored, options = STORAGE[name]
    for orientation in range(1, 9):
        path = tmp_path / f"{orientation}.tif"
        tifffile.imwrite(path, stored, extratags=[(274, "H", 1, orientation)], **options, **layout)
        image = Image.fromarray(GREY if stored.ndim == 2 else RGB)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        upright = np.asarray(ImageOps.exif_transpose(image))
        assert error(path, upright) < (3 if name in ("jpeg", "grey-jpeg", "ycbcr") else 0.01)
        assert probe(path)[:2] == upright.shape[1::-1]


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (RGB * np.uint16(257), {"predictor": True, "byteorder": ">"}),
        (GREY * np.uint16(16), {"bigtiff": True, "rowsperstrip": 7}),
        (np.float32(RGB / 255), {"predictor": True, "photometric": "rgb", "tile": (16, 16)}),
        (GREY.astype(np.int16) - 128, {}),
        (GREY > 128, {}),
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2, "rowsperstrip": 16}),
        (np.dstack([RGB, np.uint8(255 * DISC)]), {}),
        (np.dstack([RGB, GREY]), {"photometric": "separated"}),
        (np.dstack([RGB, GREY, GREY]), {"photometric": "rgb", "extrasamples": [0, 0]}),
    ],
)
def test_zstd_gives_what_deflate_gives(tmp_path, stored, options):
    for codec in ("zlib", "zstd"):
        tifffile.imwrite(tmp_path / f"{codec}.tif", stored, compression=codec, **options)
    expected, found = load(tmp_path / "zlib.tif"), load(tmp_path / "zstd.tif")
    assert np.array_equal(found.pixels, expected.pixels)
    assert np.array_equal(found.mask, expected.mask)
    assert probe(tmp_path / "zstd.tif")[:5] == probe(tmp_path / "zlib.tif")[:5]


LARGE = cv2.resize(RGB, (400, 288), interpolation=cv2.INTER_CUBIC)
NOISE = np.random.default_rng(0).integers(0, 256, (99, 99), np.uint8)
OTHER = cv2.resize(texture(5), (200, 144))


def shrunk(factor):
    return np.asarray(Image.fromarray(LARGE).reduce(factor))


@pytest.mark.parametrize(
    ("stored", "pages"),
    [
        ([RGB[:40, :40], LARGE], [LARGE]),
        ([shrunk(2), LARGE], [LARGE]),
        ([LARGE, shrunk(8)], [LARGE]),
        ([LARGE, shrunk(2), shrunk(4), shrunk(7)], [LARGE]),
        ([LARGE, LARGE[::2, ::2], LARGE[::4, ::4], OTHER], [LARGE, OTHER]),
        ([NOISE, NOISE[::2, ::2], NOISE[::4, ::4]], [NOISE]),
        ([LARGE, OTHER], [LARGE, OTHER]),
        ([OTHER, LARGE, LARGE], [OTHER, LARGE, LARGE]),
    ],
)
def test_unmarked_thumbnails_and_pyramid_levels_are_not_pages(tmp_path, stored, pages):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for image in stored:
            writer.write(image, metadata=None)
    assert probe(path).pages == len(pages)
    for number, expected in enumerate(pages):
        assert error(path, expected, page=number) < 0.01


def test_the_image_under_a_thumbnail(tmp_path):
    for name, image, options in [("a.tif", LARGE, {}), ("a.dng", GREY, {"photometric": "cfa"})]:
        with tifffile.TiffWriter(tmp_path / name) as writer:
            writer.write(shrunk(8), subfiletype=1, subifds=1)
            writer.write(image, **options)
    assert error(tmp_path / "a.tif", LARGE) < 0.01
    with pytest.raises(ImageError, match="camera raw file; develop it"):
        load(tmp_path / "a.dng")


@pytest.mark.parametrize(("stored", "kind"), [(RGB, "uint8"), (LIGHT, "float")])
def test_a_mipmapped_texture_is_one_image(tmp_path, stored, kind):
    path, source = str(tmp_path / "a.tx"), OpenImageIO.ImageBuf(stored)
    assert OpenImageIO.ImageBufAlgo.make_texture(OpenImageIO.MakeTxTexture, source, path)
    assert probe(path).pages == 1
    assert error(path, RGB) < 0.05


@pytest.mark.parametrize("imagej", [True, False])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)])
def test_a_stack_with_one_directory(tmp_path, imagej, byteorder, white):
    planes = np.stack([texture(seed) for seed in range(6)])
    stored = (planes * (white / 255.0)).astype(white.dtype).reshape(3, 2, 72, 100)
    options = {"imagej": imagej, "byteorder": byteorder, "photometric": "minisblack"}
    tifffile.imwrite(path := tmp_path / "a.tif", stored, truncate=True, **options)
    assert probe(path).pages == 6
    for number, expected in enumerate(planes):
        assert error(path, expected, page=number) < 0.05
    path.write_bytes(path.read_bytes()[: -stored.nbytes // 4])
    assert probe(path).pages == 5
    with pytest.raises(ImageError, match="ends early"):
        load(path, page=4)


def test_one_plane_with_the_description_of_its_stack(tmp_path):
    description = "ImageJ=1.53\nimages=6\nslices=6\n"
    tifffile.imwrite(tmp_path / "a.tif", GREY, description=description, metadata=None)
    assert probe(tmp_path / "a.tif").pages == 1
