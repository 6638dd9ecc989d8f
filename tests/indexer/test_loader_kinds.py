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
from PIL import ExifTags, Image

from graindex import Collection
from graindex.analysis.shape.camera import camera_of
from graindex.core.errors import ImageError
from graindex.indexer.loader import load, probe
from tests.indexer.known_pixels import DISC, GREY, LIGHT, ONES, RGB, error, texture

pytestmark = pytest.mark.filterwarnings("error")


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


@pytest.mark.parametrize("software", [None, "an editor"])
def test_the_sensors_size_gives_the_focal_length_of_an_unedited_file(tmp_path, software):
    tag, exif = ExifTags.Base, Image.Exif()
    exif[ExifTags.IFD.Exif] = {  # A sensor of 18×12 mm.
        tag.FocalLength: 12.0,
        tag.FocalPlaneXResolution: 2540.0,
        tag.ExifImageWidth: 1800,
        tag.ExifImageHeight: 1200,
    }
    if software:
        exif[tag.Software] = software
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg", exif=exif.tobytes())
    expected = None if software else pytest.approx(24 * np.hypot(100, 72) / np.hypot(36, 24))
    assert camera_of(path, page=0, focal_length=None).focal_length == expected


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
