"""Files that a plain reader shows blank, inverted, turned or in part give their true pixels."""

import io
import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import OpenImageIO
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from graindex import Collection
from graindex.analysis.shape.camera import camera_of
from graindex.core.errors import ImageError
from graindex.indexer.loader import load, load_mask, load_original, probe

pytestmark = pytest.mark.filterwarnings("error")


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


def brush(ink, alpha):
    return np.dstack([np.broadcast_to(np.uint8(ink), RGB.shape), alpha])


def write_exr(path, parts):
    """`parts` maps each part's name to its channels by name."""
    specs = []
    for name, channels in parts.items():
        specs.append(OpenImageIO.ImageSpec(100, 72, len(channels), "float"))
        specs[-1].channelnames = tuple(channels)
        specs[-1].attribute("name", name)
    output = OpenImageIO.ImageOutput.create(str(path))
    assert output.open(str(path), tuple(specs))
    for index, channels in enumerate(parts.values()):
        assert not index or output.open(str(path), specs[index], "AppendSubimage")
        assert output.write_image(np.dstack(list(channels.values())).astype(np.float32))
    output.close()
    return path


def layer(prefix, light):
    return {prefix + name: light[..., index] for index, name in enumerate("RGB")}


@pytest.mark.parametrize("suffix", ["png", "tga", "tif", "webp", "dds"])
@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0), ((200, 0, 30), 255)])
@pytest.mark.parametrize("alpha", [GREY, np.uint8(255 * (GREY > 128))], ids=["soft", "hard"])
def test_a_pattern_in_alpha_is_shown_on_a_contrasting_ground(tmp_path, suffix, ink, ground, alpha):
    image = Image.fromarray(brush(ink, alpha))
    image.save(path := tmp_path / f"a.{suffix}", lossless=True)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, (ground,) * 3), image)
    picture = load(path)
    assert picture.mask is None
    assert np.abs(picture.rgb * 255 - np.asarray(expected)[..., :3]).max() < 1


def test_other_ways_to_store_a_brush(tmp_path):
    stamp = np.uint8(255 * (GREY > 128))
    assert error(np.dstack([0 * GREY, GREY]), 255 - GREY) < 0.01
    assert error(brush(0, GREY).astype(np.uint16) * 257, 255 - GREY) < 0.01
    assert error(np.dstack([stamp] * 4), stamp) < 0.01  # White, and black where it is clear.
    faded = GREY * DISC | np.uint8(255 * (GREY > 170) * DISC)
    premultiplied = load(np.dstack([faded] * 4))
    assert premultiplied.mask is None
    assert np.allclose(premultiplied.pixels * 255, faded)
    rounded = Image.fromarray(brush((200, 90, 30), GREY)).convert("RGBa").convert("RGBA")
    assert error(rounded, load(brush((200, 90, 30), GREY)).pixels * 255) < 1


def test_a_texture_under_a_packed_map_is_no_brush():
    metal = np.random.default_rng(0).random(GREY.shape) < 0.5
    colour = np.where(metal[..., None], 200, RGB)
    assert error(np.dstack([colour, np.uint8(255 * metal)]), colour) < 0.01


def test_duplicates_tells_brushes_apart(tmp_path):
    (folder := tmp_path / "brushes").mkdir()
    for seed in range(6):
        Image.fromarray(brush(0, texture(seed))).save(folder / f"brush{seed}.png")
    Image.fromarray(brush(0, texture(3))).save(folder / "copy.tga")
    collection = Collection(tmp_path / "collection")
    collection.index(folder, "colour", workers=1)
    groups = [sorted(entry.path.name for entry in group) for group in collection.duplicates()]
    assert groups == [["brush3.png", "copy.tga"]]


WHITE = np.ones_like(LIGHT)
LUMINANCE = LIGHT @ np.float32([0.2126, 0.7152, 0.0722])
EXR_LAYOUTS = {
    "blender": {"": layer("ViewLayer.AO.", WHITE) | layer("ViewLayer.Combined.", LIGHT)},
    "with-alpha": {"": layer("a.", WHITE) | {"a.A": DISC} | layer("beauty.", LIGHT)},
    "unprefixed": {"": layer("", LIGHT) | layer("beauty.", WHITE) | {"Z": ONES}},
    "no-render": {"": layer("AO.", WHITE) | layer("Emit.", WHITE) | layer("albedo.", LIGHT)},
    "unknown-name": {"": layer("Depth.", WHITE) | layer("stone.", LIGHT)},
    "depth-first": {"depth": {"Z": ONES}, "rgba": layer("", LIGHT)},
    "named-parts": {"diffuse": layer("", WHITE), "beauty": layer("", LIGHT)},
    "blender-parts": {"a": layer("View.AO.", WHITE), "b": layer("View.Combined.", LIGHT)},
    "full-chroma": {
        "": {
            "Y": LUMINANCE,
            "RY": LIGHT[..., 0] / LUMINANCE - 1,
            "BY": LIGHT[..., 2] / LUMINANCE - 1,
        }
    },
}


@pytest.mark.parametrize("name", EXR_LAYOUTS)
def test_an_exr_shows_its_finished_colour(tmp_path, name):
    path = write_exr(tmp_path / "a.exr", EXR_LAYOUTS[name])
    assert error(path, RGB) < 0.05
    assert load(path).mask is None


def test_luminance_chroma_exr():
    """The fixture is a 16×16 ramp of one orange, with RY and BY at half the resolution."""
    light = np.linspace(0.2, 1, 16)[None, :, None] * np.full((16, 1, 3), (0.8, 0.4, 0.1))
    path = Path(__file__).with_name("luminance-chroma.exr")
    assert error(path, 255 * (1.055 * light ** (1 / 2.4) - 0.055)) < 0.5
    assert OpenImageIO.get_int_attribute("openexr:core") == 1


HEIGHTS = {
    "tiny": np.float32(GREY * 1e-9),
    "tiny-signed": np.float32((GREY - 128.0) * 1e-9),
    "millimetres": np.float32(GREY * 4e-6),
    "tiny-offset": np.float32(1e-3 + GREY * 1e-9),
    "around-half": np.float32(0.5 + GREY * 1e-6),
    "terrain": np.float32(1500 + GREY / 50),
    "sea-floor": np.float32(-4000 + GREY / 50),
    "double": 1e6 + GREY * 1e-6,
    "integer": 2_000_000_000 + GREY.astype(np.int32),
}


@pytest.mark.parametrize(
    ("name", "suffix"),
    [(name, "tif") for name in HEIGHTS]
    + [(name, suffix) for name in list(HEIGHTS)[:-2] for suffix in ("exr", "pfm")],
)
def test_measurements_of_any_scale_show_the_same_relief(tmp_path, name, suffix):
    path, heights = tmp_path / f"a.{suffix}", HEIGHTS[name]
    if suffix == "tif":
        tifffile.imwrite(path, heights)
    elif suffix == "exr":
        write_exr(path, {"": {"Y": heights}})
    else:
        Image.fromarray(heights).save(path)
    low, high = np.percentile(GREY, [1, 99])
    expected = 255 * np.clip(0.1 + 0.8 * (GREY - low) / (high - low), 0, 1)
    assert error(path, expected) < 0.5
    assert error(path, expected[5:25, 10:40], box=(10, 5, 30, 20)) < 0.5


@pytest.mark.parametrize("kind", [np.float32, np.int16])
def test_the_no_data_value_of_a_geotiff_does_not_set_the_range(tmp_path, kind):
    heights = np.where(DISC, 1500 + GREY.astype(kind) // 4, kind(-9999))
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, "-9999")])
    pixels = load(tmp_path / "a.tif").pixels
    assert pixels[DISC].std() > 0.1
    assert np.corrcoef(pixels[DISC], GREY[DISC])[0, 1] > 0.99


def test_holes_in_tiny_heights_are_filled(tmp_path):
    heights = HEIGHTS["tiny"].copy()
    tifffile.imwrite(tmp_path / "whole.tif", heights)
    heights[3, 3], heights[9, 9] = np.nan, -3e38
    tifffile.imwrite(tmp_path / "holes.tif", heights)
    assert error(tmp_path / "holes.tif", load(tmp_path / "whole.tif").pixels * 255) < 0.1


@pytest.mark.parametrize(
    "plain", [0.5 + 1e-7 * (GREY > 128), 0.5 + GREY / 20000, 0 * RGB + (1e-3, 2e-3, 0), 0.0 * GREY]
)
def test_plain_float_surfaces_stay_plain(tmp_path, plain):
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.float32(plain), photometric=2 if plain.ndim > 2 else 1
    )
    assert error(path, 255 * plain) < 1e-3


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


@pytest.mark.parametrize("has_composite", [True, False])
def test_a_psd_needs_its_flattened_image(has_composite):
    def section(content):
        return struct.pack(">I", len(content)) + content

    header = struct.pack(">4sH6xHIIHH", b"8BPS", 1, 1, 72, 100, 8, 1)
    caption = b"8BIM" + struct.pack(">H", 4000) + b"\2ab\0" + section(b"odd") + b"\0"
    version = b"8BIM" + struct.pack(">H2x", 1057) + section(struct.pack(">I?13x", 1, has_composite))
    record = struct.pack(">h4IHhI", 1, 0, 0, 72, 100, 1, 0, 2 + GREY.size) + b"8BIMnorm\xff\0\0\0"
    plane = b"\0\0" + GREY.tobytes()
    layers = section(record + section(bytes(12)) + plane) + section(b"")
    content = header + section(b"") + section(caption + version) + section(layers) + plane
    if has_composite:
        assert error(content, GREY) < 0.01
    else:
        with pytest.raises(ImageError, match='no flattened image; save it with "Maximize'):
            load(content)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp", "avif"])
@pytest.mark.parametrize("lean_pixels", [0, 10**6])
def test_the_focal_length_is_read_from_every_format(tmp_path, monkeypatch, suffix, lean_pixels):
    monkeypatch.setattr("graindex.indexer.decoding.decoders._LEAN_PIXELS", lean_pixels)
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}", exif=exif.tobytes(), speed=10)
    camera = camera_of(path, page=0, focal_length=None)
    assert camera.focal_length == pytest.approx(24 * np.hypot(100, 72) / np.hypot(36, 24))


@pytest.mark.parametrize("megabytes", [2, 20])
@pytest.mark.parametrize("at", [33, -12], ids=["before", "after"])
@pytest.mark.parametrize("start", [b"iTXtXML:com.adobe.xmp\0\1\0\0\0", b"zTXtComment\0\0"])
def test_png_with_much_metadata(capfd, megabytes, at, start):
    Image.fromarray(RGB).save(file := io.BytesIO(), "PNG")
    chunk = start + zlib.compress(b"<x>" + b" " * megabytes * 2**20 + b"</x>")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    assert error(file.getvalue()[:at] + chunk + file.getvalue()[at:], RGB) < 0.01
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("fault", ["alpha has no size", "two association boxes"])
def test_avif_of_early_encoders(fault, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    cut_out = Image.fromarray(np.dstack([RGB, np.uint8(255 * DISC)]))
    cut_out.save(file := io.BytesIO(), "AVIF", speed=10, exif=exif)
    good = file.getvalue()
    start = good.index(b"ipma") - 4
    end = start + int.from_bytes(good[start : start + 4])
    second = start + 19 + good[start + 18]  # The entry of the alpha item.
    if fault == "alpha has no size":
        assert good[second + 3] == 1  # The first property is the size; 0 stands for none.
        early = good[: second + 3] + b"\0" + good[second + 4 :]
    else:
        two = b"".join(
            struct.pack(">I4s4xI", 16 + len(entry), b"ipma", 1) + entry
            for entry in (good[start + 16 : second], good[second:end])
        )
        # Make room by dropping 16 bytes of brands, so that the pixel data stays in place.
        early = bytearray(good[:start] + two + good[end:])
        for kind, change in [(b"meta", 16), (b"iprp", 16), (b"ftyp", -16)]:
            at = early.index(kind) - 4
            struct.pack_into(">I", early, at, int.from_bytes(early[at : at + 4]) + change)
        early = bytes(early[:12] + early[12:16] + early[32:])
    with pytest.raises((OSError, RuntimeError)):
        Image.open(io.BytesIO(early))
    assert np.array_equal(load(early).pixels, load(good).pixels)
    assert np.array_equal(load(early).mask, load(good).mask)


@pytest.mark.parametrize("size", [(64, 64), (96, 72), (256, 128), (701, 3), (9, 9000)])
@pytest.mark.parametrize("encode", [imagecodecs.jpegxl_encode, imagecodecs.jpeg2k_encode])
def test_codestream_sizes_come_from_the_header(tmp_path, monkeypatch, size, encode):
    (path := tmp_path / "a").write_bytes(encode(cv2.resize(RGB, size)))
    assert load(path).size == size
    monkeypatch.delattr("graindex.indexer.decoding.codestreams.open_studio")
    assert probe(path)[:4] == (*size, 1, 8)


def test_a_turned_jpeg_xl():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RGB).save(file := io.BytesIO(), "JPEG", exif=exif, quality=95, subsampling=0)
    assert error(bytes(imagecodecs.jpegxl_encode_jpeg(file.getvalue())), np.rot90(RGB, -1)) < 2


def test_codestreams_past_the_limits_are_not_decoded():
    bare = bytes(imagecodecs.jpeg2k_encode(RGB, codecformat="j2k"))
    with pytest.raises(ImageError, match=r"needs .* GB, past the limit"):
        load(bare[:8] + struct.pack(">II", 30000, 30000) + bare[16:])
    square = 2 << 1 | (40000 - 1) << 3 | 1 << 21 | 1 << 24  # 18 bits of height, 1:1, all default.
    with pytest.raises(ImageError, match="40000×40000 is past the limit"):
        load(b"\xff\x0a" + square.to_bytes(8, "little"))
