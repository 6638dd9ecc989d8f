"""The same picture, saved in every supported way, loads as its plain 8-bit twin."""

import io
import struct
import zlib
from contextlib import nullcontext
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import OpenImageIO
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from graindex.core.errors import ImageError
from graindex.core.walk import IMAGE_SUFFIXES
from graindex.indexer.loader import load, probe


def make_twin():
    y, x = np.mgrid[:72, :96]
    grain = 0.2 * np.sin(x / 2.3 + 2 * np.sin(y / 7)) + 0.12 * np.cos(y / 1.9 + x / 11)
    tint = np.dstack([0.6 + 0 * x, 0.35 + x / 400, 0.33 + y / 300])
    return np.rint(255 * (tint + grain[..., None])).astype(np.uint8)


RGB = make_twin()
GREY = RGB[..., 1].copy()
HEIGHT, WIDTH = GREY.shape
OPAQUE = np.full_like(GREY, 255)
PACKED = np.random.default_rng(0).integers(0, 256, GREY.shape, np.uint8)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A profile whose red and blue primaries have changed places.
BGR_PROFILE = (
    SRGB_PROFILE.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
)


def wide(pixels, depth=16):
    return np.rint(pixels / 255 * (2**depth - 1)).astype(np.uint16)


def linear(pixels):
    value = pixels / 255
    light = np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


def spoiled(light):
    light = light.copy()
    light[5, 5], light[20, 30], light[40, 50] = np.nan, np.inf, 500
    return light


def pillow(pixels, mode=None, **options):
    return lambda path: Image.fromarray(pixels).convert(mode).save(path, **options)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def studio(pixels, stored=None, origin=0, **attributes):
    def write(path):
        image = OpenImageIO.ImageBuf(np.atleast_3d(pixels).copy())
        image.set_origin(origin, origin, 0)
        for key, value in attributes.items():
            image.specmod().attribute(key, value)
        assert image.write(str(path), stored or image.spec().format), image.geterror()

    return write


def raw(content):
    return lambda path: path.write_bytes(content)


def psd(pixels):
    planes = np.atleast_3d(pixels).transpose(2, 0, 1).astype(pixels.dtype.newbyteorder(">"))
    mode = 3 if len(planes) >= 3 else 1
    header = (b"8BPS", 1, len(planes), HEIGHT, WIDTH, 8 * pixels.itemsize, mode)
    return raw(struct.pack(">4sH6xHIIHH14x", *header) + planes.tobytes())


def srgb_dds(path):
    pillow(RGB, pixel_format="DXT1")(path)
    plain = path.read_bytes()
    bc1_srgb = struct.pack("<5I", 72, 3, 0, 1, 0)
    path.write_bytes(plain[:84] + b"DX10" + plain[88:128] + bc1_srgb + plain[128:])


def interlaced_png(pixels):
    # Adam7: the first column and row of each pass, and its steps.
    passes = ["0088", "4088", "0448", "2044", "0224", "1022", "0112"]
    parts = [pixels[int(y) :: int(down), int(x) :: int(across)] for x, y, across, down in passes]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in parts for row in part)
    header = struct.pack(">II5B", WIDTH, HEIGHT, 16, 2, 0, 0, 1)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return raw(b"\x89PNG\r\n\x1a\n" + b"".join(map(png_chunk, chunks)))


def png_chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def orientation_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def animation(path):
    Image.fromarray(GREY).save(path, save_all=True, append_images=[Image.fromarray(~GREY)])


def palette(path):
    Image.fromarray(RGB).quantize(256).save(path)


# File name: how to write it, its twin, and the mean error allowed in 8-bit levels.
EXACT, LOSSY = 0.05, 5
VARIANTS = {
    "plain.jpg": (pillow(RGB, quality=95), RGB, 2),
    "progressive.jpg": (pillow(RGB, quality=95, progressive=True), RGB, 2),
    "cmyk.jpg": (pillow(RGB, "CMYK", quality=95), RGB, 2),
    "broken-exif.jpg": (pillow(RGB, quality=95, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff?"), RGB, 2),
    "no-tiff-in-exif.jpg": (pillow(RGB, quality=95, exif=b"Exif\0\0nonsense"), RGB, 2),
    "profile.jpg": (pillow(RGB[..., ::-1], quality=95, icc_profile=BGR_PROFILE), RGB, 2),
    "plain.png": (pillow(RGB), RGB, 0),
    "grey-as-rgb.png": (pillow(GREY, "RGB"), GREY, 0),
    "palette.png": (palette, RGB, LOSSY),
    "1-bit.png": (pillow(GREY > 128), 255 * (GREY > 128), 0),
    "grey-alpha.png": (pillow(np.dstack([GREY, OPAQUE])), GREY, 0),
    "packed-alpha.png": (pillow(np.dstack([RGB, PACKED])), RGB, 0),
    "16-grey.png": (pillow(wide(GREY)), GREY, EXACT),
    "16-rgb.png": (studio(wide(RGB)), RGB, EXACT),
    "16-packed.png": (
        raw(cv2.imencode(".png", wide(np.dstack([RGB[..., ::-1], PACKED])))[1].tobytes()),
        RGB,
        EXACT,
    ),
    "interlaced.png": (interlaced_png(wide(RGB)), RGB, EXACT),
    "12-in-16.png": (pillow(wide(GREY, 12)), GREY, EXACT),
    "srgb-profile.png": (pillow(RGB, icc_profile=SRGB_PROFILE), RGB, 0),
    "profile.png": (pillow(RGB[..., ::-1], icc_profile=BGR_PROFILE), RGB, 0.5),
    "broken-profile.png": (pillow(RGB, icc_profile=b"nonsense" * 40), RGB, 0),
    "animated.png": (animation, GREY, 0),
    "lzw.tif": (pillow(RGB, compression="tiff_lzw"), RGB, 0),
    "jpeg.tif": (pillow(RGB, "YCbCr", compression="jpeg", quality=95), RGB, 2),
    "cmyk.tif": (pillow(RGB, "CMYK"), RGB, EXACT),
    "palette.tif": (palette, RGB, LOSSY),
    "1-bit.tif": (pillow(GREY > 128, compression="group4"), 255 * (GREY > 128), 0),
    "white-is-zero.tif": (tiff(~GREY, photometric="miniswhite"), GREY, 0),
    "little.tif": (tiff(wide(RGB), byteorder="<"), RGB, EXACT),
    "big.tif": (tiff(wide(GREY), byteorder=">"), GREY, EXACT),
    "12-in-16.tif": (tiff(wide(GREY, 12)), GREY, EXACT),
    "14-stated.tif": (tiff(wide(GREY, 14), extratags=[(281, "H", 1, 16383)]), GREY, EXACT),
    "12-packed.tif": (studio(wide(GREY), **{"oiio:BitsPerSample": 12}), GREY, 0.1),
    "float.tif": (tiff(np.float32(RGB / 255), photometric="rgb"), RGB, EXACT),
    "double.tif": (tiff(GREY / 255), GREY, EXACT),
    "float-counts.tif": (tiff(np.float32(GREY)), GREY, EXACT),
    "float-signed.tif": (tiff(np.float32(GREY / 127.5 - 1)), GREY, EXACT),
    "int16.tif": (tiff(wide(GREY, 12).astype(np.int16)), GREY, EXACT),
    "int32.tif": (tiff(wide(GREY).astype(np.int32)), GREY, EXACT),
    "tiled.tif": (tiff(wide(RGB), tile=(48, 64), compression="zlib"), RGB, EXACT),
    "planar.tif": (tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig=2), RGB, 0),
    "bigtiff.tif": (tiff(RGB, bigtiff=True, byteorder=">"), RGB, 0),
    "packed-alpha.tif": (pillow(np.dstack([RGB, PACKED])), RGB, 0),
    "profile.tif": (tiff(wide(RGB[..., ::-1]), iccprofile=BGR_PROFILE), RGB, 0.5),
    "lossless.webp": (pillow(RGB, lossless=True), RGB, 0),
    "lossy.webp": (pillow(RGB, quality=90), RGB, LOSSY),
    "plain.avif": (pillow(RGB, quality=90, speed=10), RGB, LOSSY),
    # `make_twin()`, encoded once: the HEIF library that Graindex uses cannot write.
    "plain.heic": (raw(Path(__file__).with_name("twin.heic").read_bytes()), RGB, LOSSY),
    "palette.gif": (palette, RGB, LOSSY),
    "animated.gif": (animation, GREY, 0),
    "plain.bmp": (pillow(RGB), RGB, 0),
    "plain.ppm": (pillow(RGB), RGB, 0),
    "plain.pgm": (pillow(GREY), GREY, 0),
    "1-bit.pbm": (pillow(GREY > 128), 255 * (GREY > 128), 0),
    "16.pgm": (raw(b"P5 96 72 65535\n" + wide(GREY).astype(">u2").tobytes()), GREY, EXACT),
    "12.pgm": (raw(b"P5 96 72 4095\n" + wide(GREY, 12).astype(">u2").tobytes()), GREY, EXACT),
    "text.pgm": (raw(b"P2 96 72 255\n" + b"".join(b"%d\n" % v for v in GREY.flat)), GREY, 0),
    "float.pfm": (pillow(np.float32(GREY / 255)), GREY, EXACT),
    "plain.tga": (pillow(RGB), RGB, 0),
    "zero-alpha.tga": (pillow(np.dstack([RGB, 0 * OPAQUE]), compression="tga_rle"), RGB, 0),
    "plain.dds": (pillow(RGB), RGB, 0),
    "packed-alpha.dds": (pillow(np.dstack([RGB, PACKED]), pixel_format="DXT5"), RGB, 8),
    "srgb.dds": (srgb_dds, RGB, 8),
    "plain.psd": (psd(RGB), RGB, 0),
    "grey.psd": (psd(GREY), GREY, 0),
    "16.psd": (psd(wide(RGB)), RGB, EXACT),
    "extra-channel.psd": (psd(np.dstack([RGB, PACKED])), RGB, 0),
    "half.exr": (studio(linear(RGB), "half"), RGB, EXACT),
    "one-channel.exr": (studio(linear(GREY)), GREY, EXACT),
    "offset.exr": (studio(linear(RGB), origin=7), RGB, EXACT),
    "over-one.exr": (studio(8 * linear(RGB)), RGB, EXACT),
    "nan.exr": (studio(spoiled(linear(RGB))), RGB, 0.1),
    "plain.hdr": (studio(linear(RGB)), RGB, 1),
    "over-one.hdr": (studio(64 * linear(RGB)), RGB, 1),
    "zstd.tif": (tiff(wide(RGB), compression="zstd", rowsperstrip=16), RGB, EXACT),
    "plain.tx": (tiff(RGB, tile=(64, 64)), RGB, 0),
    "plain.jp2": (pillow(RGB), RGB, 0),
    "bare.j2k": (pillow(GREY), GREY, 0),
    "16.jp2": (raw(imagecodecs.jpeg2k_encode(wide(RGB))), RGB, EXACT),
    "12.jp2": (raw(imagecodecs.jpeg2k_encode(wide(GREY, 12), bitspersample=12)), GREY, 0.1),
    "packed-alpha.jp2": (pillow(np.dstack([RGB, PACKED])), RGB, 0),
    "grey-alpha.jp2": (pillow(np.dstack([GREY, PACKED])), GREY, 0),
    "plain.jxl": (studio(RGB), RGB, LOSSY),
    "lossless.jxl": (raw(imagecodecs.jpegxl_encode(RGB, lossless=True)), RGB, 0),
    "grey-alpha.jxl": (raw(imagecodecs.jpegxl_encode(np.dstack([GREY, PACKED]))), GREY, 0.5),
    "16.jxl": (raw(imagecodecs.jpegxl_encode(wide(255 * linear(RGB)))), RGB, 1),
    "12.jxl": (
        raw(imagecodecs.jpegxl_encode(wide(255 * linear(RGB), 12), bitspersample=12)),
        RGB,
        1,
    ),
    "float.jxl": (raw(imagecodecs.jpegxl_encode(linear(RGB))), RGB, EXACT),
    "animated.jxl": (raw(imagecodecs.jpegxl_encode(np.stack([~RGB, RGB]))), RGB, 0),
    "10.dpx": (studio(wide(RGB), **{"oiio:BitsPerSample": 10}), RGB, 0.2),
    "plain.sgi": (pillow(RGB), RGB, 0),
    "16.rgb": (studio(wide(RGB)), RGB, EXACT),
    "plain.iff": (studio(RGB), RGB, 0),
    "plain.qoi": (pillow(RGB), RGB, 0),
    "plain.pcx": (pillow(RGB), RGB, 0),
    "plain.ras": (raw(cv2.imencode(".ras", RGB[..., ::-1])[1].tobytes()), RGB, 0),
}
WITH_UNUSED_END = {"animated.png", "animated.gif", "animated.jxl", "extra-channel.psd"}


def written(folder, name):
    VARIANTS[name][0](folder / name)
    return folder / name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_its_twin(tmp_path, name, capfd):
    _, twin, tolerance = VARIANTS[name]
    path = written(tmp_path, name)
    assert path.suffix in IMAGE_SUFFIXES
    picture = load(path)
    assert picture.pixels.dtype == np.float32
    assert picture.pixels.shape == twin.shape
    assert picture.mask is None
    assert 0 <= picture.pixels.min() <= picture.pixels.max() <= 1
    assert np.abs(picture.pixels * 255 - twin).mean() <= tolerance + 1e-4
    assert probe(path)[:3] == (WIDTH, HEIGHT, 1)
    assert np.array_equal(load(path.read_bytes()).pixels, picture.pixels)
    misnamed = path.rename(tmp_path / ("x.TGA" if name.endswith(".jpg") else "x.JPG"))
    assert np.array_equal(load(misnamed).pixels, picture.pixels)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", sorted(VARIANTS.keys() - WITH_UNUSED_END))
def test_truncated_file_is_refused_whole(tmp_path, name):
    path = written(tmp_path, name)
    content = path.read_bytes()
    for length in (3, 20, len(content) // 2, len(content) * 9 // 10):
        path.write_bytes(content[:length])
        with pytest.raises(ImageError, match=name) as raised:
            load(path, box=(0, 0, 8, 8))
        assert "\n" not in str(raised.value)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(tmp_path, suffix, orientation):
    path = tmp_path / f"turned.{suffix}"
    Image.fromarray(RGB).save(path, exif=orientation_exif(orientation), speed=10)
    with Image.open(path) as image:
        assert np.array_equal(load(image).pixels, load(path).pixels)
        upright = np.asarray(ImageOps.exif_transpose(image)) / np.float32(255)
    assert upright.shape[:2] == ((WIDTH, HEIGHT) if orientation > 4 else (HEIGHT, WIDTH))
    assert np.array_equal(load(path).pixels, upright)
    assert np.array_equal(load(path, box=(3, 10, 40, 21)).pixels, upright[10:31, 3:43])
    assert probe(path)[:2] == load(path).size == upright.shape[1::-1]


def test_tiff_pages_leave_out_reduced_copies(tmp_path):
    path = tmp_path / "stack.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB)
        writer.write(RGB[::2, ::2], subfiletype=1)
        writer.write(GREY[:50])
    assert probe(path).pages == 2
    assert probe(path, page=1)[:2] == (WIDTH, 50)
    assert np.allclose(load(path, page=1).pixels * 255, GREY[:50])
    for page in (-1, 2):
        with pytest.raises(ImageError, match=f"no page {page}"):
            load(path, page=page)


def test_tiff_cut_between_pages_reports_the_lost_page(tmp_path):
    path = tmp_path / "stack.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(GREY)
        writer.write(RGB)
    with tifffile.TiffFile(path) as file:
        second = file.pages[1].offset
    path.write_bytes(path.read_bytes()[:second])
    assert probe(path).pages == 2
    with pytest.raises(ImageError, match="damaged"):
        load(path, page=1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(
            (name, write)
            for name, (write, _, _) in VARIANTS.items()
            if name.endswith(("png", "webp"))
        ),
        ("turned.png", pillow(RGB, exif=orientation_exif(6))),
        ("turned.webp", pillow(RGB, exif=orientation_exif(7))),
        ("profile.webp", pillow(RGB, icc_profile=BGR_PROFILE)),
        ("packed.webp", pillow(np.dstack([RGB, PACKED]), lossless=True, exact=True)),
        ("keyed.png", pillow(np.pad(GREY, 20), transparency=0)),
        ("keyed-palette.png", pillow(np.pad(GREY, 20), "P", transparency=0)),
    ],
)
def test_large_files_take_another_decoder_to_the_same_pixels(tmp_path, monkeypatch, name, write):
    path = tmp_path / name
    write(path)
    expected = load(path)
    monkeypatch.setattr("graindex.indexer.decoding.decoders._LEAN_PIXELS", 0)
    assert np.array_equal(load(path).pixels, expected.pixels)
    assert np.array_equal(load(path).mask, expected.mask)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(ImageError):
        load(path)


def png_claiming(width, height):
    file = io.BytesIO()
    Image.fromarray(RGB).save(file, "PNG")
    content = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:8] + png_chunk(header) + content[33:]


@pytest.mark.parametrize(("subsampling", "fits"), [("4:2:0", True), ("4:4:4", False)])
def test_an_avif_is_judged_by_its_planes(tmp_path, subsampling, fits):
    Image.fromarray(RGB).save(path := tmp_path / "a.avif", subsampling=subsampling, speed=10)
    size = b"ispe" + struct.pack(">4xII", WIDTH, HEIGHT)
    path.write_bytes(path.read_bytes().replace(size, b"ispe" + struct.pack(">4xII", 16384, 16384)))
    with nullcontext() if fits else pytest.raises(ImageError, match="past the limit"):
        assert probe(path).width == 16384


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "L", {}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.avif", "RGB", {"speed": 10}),
    ],
)
def test_a_file_past_the_limit_of_pillow_is_read(tmp_path, monkeypatch, name, mode, options):
    Image.fromarray(RGB).resize((2000, 2100)).convert(mode).save(path := tmp_path / name, **options)
    header, expected = probe(path), load(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2**20)
    assert probe(path) == header
    assert np.array_equal(load(path).pixels, expected.pixels)


def test_limits_are_judged_from_the_header(tmp_path):
    path = tmp_path / "claim.png"
    pillow_limit = Image.MAX_IMAGE_PIXELS
    path.write_bytes(png_claiming(16384, 16384) + bytes(2**20))
    assert probe(path).decode_bytes < 2**28
    assert pillow_limit == Image.MAX_IMAGE_PIXELS < 16384**2
    path.write_bytes(png_claiming(40000, 40000))
    for attempt in (probe, load):
        with pytest.raises(ImageError, match="40000×40000 is past the limit"):
            attempt(path)
    path.write_bytes(struct.pack("<2xB9xHHBx", 2, 30000, 30000, 24) + bytes(100))  # A TGA.
    for attempt in (probe, load):
        with pytest.raises(ImageError, match=r"needs 3\.6 GB"):
            attempt(path)


@pytest.mark.parametrize(
    "name", ["zstd.tif", "tiled.tif", "planar.tif", "offset.exr", "16.pgm", "palette.gif"]
)
def test_strip_height_does_not_matter(tmp_path, monkeypatch, name):
    path = written(tmp_path, name)
    options = {"box": (3, 5, 90, 61), "max_pixels": 100}
    expected = load(path, **options).pixels
    monkeypatch.setattr("graindex.indexer.decoding.raster.Raster.strip_rows", 7)
    assert np.allclose(load(path, **options).pixels, expected, atol=1e-6)
