import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from imagecodecs import jpeg2k_encode, jpegxl_encode
from PIL import Image

from graindex.core.errors import ImageError
from graindex.indexer.loader import load, load_luma, load_mask, needed_bit_depth, probe


def texture(width=120, height=90, seed=0, grain=1.5):
    noise = np.random.default_rng(seed).standard_normal((height, width, 3), np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), grain)
    return np.clip(128 + 35 * smooth / smooth.std(), 0, 255).astype(np.uint8)


def area_average(pixels, width, height):
    """Exact resampling by area, as two matrices of overlaps."""

    def overlaps(source, target):
        edges = np.linspace(0, source, target + 1)[:, None]
        return np.diff(np.clip(edges - np.arange(source), 0, 1), axis=0) * target / source

    down, across = overlaps(pixels.shape[0], height), overlaps(pixels.shape[1], width)
    return (down @ pixels.transpose(2, 0, 1) @ across.T).transpose(1, 2, 0)


RGB = texture()
Y, X = np.mgrid[:90, :120]
RADIUS = np.hypot(X - 70, Y - 40)
DISC = RADIUS < 30


@pytest.mark.parametrize("max_pixels", [10**6, 500])
def test_file_array_and_pillow_image_agree(tmp_path, max_pixels):
    array = RGB.copy()
    array.flags.writeable = False
    Image.fromarray(array).save(tmp_path / "a.png")
    expected = load(array, max_pixels=max_pixels).pixels
    for source in (tmp_path / "a.png", str(tmp_path / "a.png"), Image.fromarray(array)):
        assert np.array_equal(load(source, max_pixels=max_pixels).pixels, expected)
    wide = array.astype(np.uint16) * 257
    for source in (array / 255, np.asfortranarray(array), wide, wide.astype(">u2")):
        assert np.allclose(load(source, max_pixels=max_pixels).pixels, expected, atol=1 / 255)


def test_inputs_are_neither_changed_nor_shared(tmp_path):
    array = np.float32(RGB / 255)
    array[3, 3], array[4, 4] = np.nan, 1.01
    before = array.copy()
    picture = load(array)
    assert np.array_equal(array, before, equal_nan=True)
    assert not np.shares_memory(picture.pixels, array)
    assert picture.pixels.max() == 1
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        load(image, max_pixels=100)
        assert image.size == (120, 90)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros(5, np.uint8), "shape"),
        (np.zeros((0, 5), np.uint8), "shape"),
        (np.zeros((3, 20, 20), np.uint8), "shape"),
        (np.zeros((5, 5), complex), "not pixels"),
        (RGB.astype(np.int64), "ambiguous"),
        (RGB.astype(float), r"\[0, 1\]"),
        (RGB / 127.5 - 1, r"\[0, 1\]"),
        (np.full((5, 5), np.nan), "no finite"),
        ([[1, 2]], "a list is not"),
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
    ],
)
def test_bad_source_is_named_with_its_cause(source, cause):
    with pytest.raises(ImageError, match=f"^query: .*{cause}"):
        load(source, name="query")


def test_bad_path_is_named_with_its_cause(tmp_path):
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "notes.tga").write_text("BMW parts, and other things that are not pixels")
    causes = {"missing.png": "", "folder.png": "it is a folder", "notes.tga": ".*damaged"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.png")
        causes["pipe.png"] = "it is not a regular file"
    for name, cause in causes.items():
        for attempt in (load, probe):
            with pytest.raises(ImageError, match=f"{name}: {cause}"):
                attempt(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize("stem", ["木目 é", "\udcff\udcfe", "100%d_'a'\n?b=1", "a.<UDIM>"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_any_name(tmp_path, stem, suffix):
    path = tmp_path / stem / (stem + suffix)
    path.parent.mkdir()
    Image.fromarray(RGB[..., 0].astype(np.uint16) * 16).save(path)
    assert np.allclose(load(path).pixels * 4095, RGB[..., 0] * 16.0)


@pytest.mark.parametrize("size", [(1, 1), (10000, 3), (3, 10000), (1, 2000)])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_extreme_shapes(tmp_path, size, suffix):
    Image.new("RGB", size, (200, 100, 50)).save(tmp_path / f"a.{suffix}")
    for max_pixels in (10**6, 900, 1):
        picture = load(tmp_path / f"a.{suffix}", max_pixels=max_pixels)
        assert picture.size == size
        assert 1 <= picture.grey.size <= max_pixels
        assert np.allclose(picture.pixels * 255, (200, 100, 50), atol=2)


def test_shrinking_by_strips_is_an_area_average():
    whole = texture(2100, 700, grain=12)
    random = np.random.default_rng(1)
    for _ in range(12):
        x, y, width, height = random.integers((0, 0, 200, 200), (500, 250, 1600, 450))
        max_pixels = random.integers(5000, 80000)
        picture = load(whole, box=(x, y, width, height), max_pixels=max_pixels)
        part = whole[y : y + height, x : x + width]
        assert picture.size == (width, height)
        assert 0.95 * min(max_pixels, width * height) < picture.grey.size <= max_pixels
        assert np.array_equal(picture.pixels, load(part, max_pixels=max_pixels).pixels)
        expected = area_average(part, *picture.grey.shape[::-1])
        assert np.abs(picture.pixels * 255 - expected).mean() < 1


@pytest.mark.parametrize("box", [None, (16, 40, 800, 600), (3, 5, 801, 603)])
def test_reduced_jpeg_decoding_matches_a_full_decode(tmp_path, box):
    Image.fromarray(texture(1003, 757)).save(tmp_path / "a.jpg", quality=95, subsampling=0)
    with Image.open(tmp_path / "a.jpg") as image:
        expected = load(np.asarray(image), box=box, max_pixels=15000).pixels
    assert (
        np.abs(load(tmp_path / "a.jpg", box=box, max_pixels=15000).pixels - expected).mean() < 2e-3
    )


def test_small_box_keeps_its_detail():
    picture = load(RGB, box=(50, 20, 20, 10), max_pixels=200)
    assert np.allclose(picture.pixels * 255, RGB[20:30, 50:70])


@pytest.mark.parametrize(
    "box", [(-1, 0, 5, 5), (0, 0, 0, 5), (116, 0, 5, 5), (0, 90, 1, 1), (0, 0, 5), (0.5, 0, 5, 5)]
)
def test_bad_box(box):
    with pytest.raises(ImageError, match="the box"):
        load(RGB, box=box)


@pytest.mark.parametrize("max_pixels", [10**6, 900])
def test_mask_crops_and_hides_the_outside(max_pixels):
    picture = load(RGB, mask=DISC, max_pixels=max_pixels)
    assert picture.size == (59, 59)
    assert 0.4 < picture.mask.mean() < 0.7  # The disc's 0.785, less its rim.
    other = load(np.where(DISC[..., None], RGB, 255), mask=DISC, max_pixels=max_pixels)
    assert np.abs(other.pixels - picture.pixels).max() < 0.02
    steps = np.abs(np.diff(picture.grey, axis=1))
    inside = picture.mask[:, 1:] & picture.mask[:, :-1]
    assert steps[~inside].mean() < steps[inside].mean()


def test_mask_in_any_form(tmp_path):
    expected = load(RGB, mask=DISC)
    assert np.allclose(expected.pixels[expected.mask] * 255, RGB[11:70, 41:100][expected.mask])
    Image.fromarray(DISC).save(tmp_path / "mask.png")
    Image.fromarray(DISC).convert("L").save(tmp_path / "mask.jpg", quality=80)
    white_on_clear = np.dstack([np.ones_like(RGB), DISC])
    for mask in (DISC * 7, white_on_clear, tmp_path / "mask.png", tmp_path / "mask.jpg"):
        assert np.array_equal(load(RGB, mask=mask).mask, expected.mask)
    assert load(RGB, mask=DISC, box=(70, 0, 50, 90)).size == (30, 59)
    assert load(RGB, mask=X < 10).mask is None


@pytest.mark.parametrize("rim", [1, 2])
def test_a_rim_of_the_neighbour_is_not_seen(rim):
    generous = 30 + rim > RADIUS
    on_green, on_red = (
        load(np.where(DISC[..., None], RGB, colour).astype(np.uint8), mask=generous)
        for colour in ((0, 255, 0), (255, 0, 0))
    )
    assert np.array_equal(on_green.pixels, on_red.pixels)
    assert on_green.mask.sum() > 0.8 * DISC.sum()


def test_a_thin_mask_and_the_edge_of_the_image_lose_no_rim():
    assert load(RGB, mask=X % 8 == 0).mask.sum() == (X % 8 == 0).sum()
    assert load(RGB, mask=~DISC).mask[[0, -1]].all()


@pytest.mark.parametrize("lean_pixels", [0, 10**6])
def test_the_ripples_of_a_lossy_mask_do_not_count(tmp_path, monkeypatch, lean_pixels):
    monkeypatch.setattr("graindex.indexer.decoding.decoders._LEAN_PIXELS", lean_pixels)
    Image.fromarray(DISC).convert("L").save(tmp_path / "a.webp", quality=70)
    Image.fromarray(DISC).convert("L").save(tmp_path / "b.tif", compression="jpeg")
    Image.fromarray(DISC.astype(np.uint8)).save(tmp_path / "c.webp", lossless=True)
    (tmp_path / "d.jp2").write_bytes(jpeg2k_encode(DISC * np.uint16(65535), level=50))
    (tmp_path / "e.jxl").write_bytes(jpegxl_encode(DISC.astype(np.float32)))
    for mask in tmp_path.iterdir():
        assert np.array_equal(load_mask(mask, (120, 90)), DISC), mask.name


def test_luma_is_read_at_the_bit_depth_given(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.full((8, 8), 1000, np.uint16))
    assert load_luma(path).max() == pytest.approx(1000 / 1023)
    assert load_luma(path, bit_depth=12).max() == pytest.approx(1000 / 4095)


def test_bad_mask():
    with pytest.raises(ImageError, match="mask is empty"):
        load(RGB, mask=DISC & False)
    with pytest.raises(ImageError, match="empty inside the box"):
        load(RGB, mask=DISC, box=(0, 0, 9, 9))
    with pytest.raises(ImageError, match="mask is 90×120 but the image is 120×90"):
        load(RGB, mask=DISC.T)


def with_alpha(alpha, colour=RGB):
    return np.dstack([colour, np.rint(255 * np.clip(alpha, 0, 1)).astype(np.uint8)])


@pytest.mark.parametrize("suffix", ["png", "tif", "tga", "webp", "dds"])
def test_cut_out_is_a_mask(tmp_path, suffix):
    Image.fromarray(with_alpha(1.0 * DISC)).save(tmp_path / f"a.{suffix}", lossless=True)
    picture = load(tmp_path / f"a.{suffix}")
    assert picture.size == (120, 90)
    assert np.array_equal(picture.mask, DISC)
    assert np.array_equal(
        picture.pixels, load(with_alpha(1.0 * DISC, RGB * DISC[..., None])).pixels
    )
    with pytest.raises(ImageError, match="wholly transparent"):
        load(tmp_path / f"a.{suffix}", box=(0, 0, 9, 9))


def test_soft_fine_and_palette_cut_outs():
    assert load(with_alpha((33 - RADIUS) / 6)).mask[40, 70]
    mesh = (X % 4 < 2) | (Y % 4 < 2)
    assert np.array_equal(load(with_alpha(1.0 * mesh, RGB * mesh[..., None])).mask, mesh)
    image = Image.fromarray(np.maximum(RGB[..., 0], 1) * DISC).convert("P")
    image.info["transparency"] = 0
    assert np.array_equal(load(image).mask, DISC)


@pytest.mark.parametrize(
    "alpha",
    [
        texture(seed=1)[..., 0] / 100 - 0.7,
        X / 119,
        0.0 * X,
        0.5 + 0.5 * DISC,
        np.random.default_rng(0).integers(0, 2, X.shape) * 1.0,
    ],
    ids=["roughness", "ramp", "zero", "two-level", "dither"],
)
def test_packed_alpha_leaves_the_colour_alone(alpha):
    for max_pixels in (10**6, 900):
        picture = load(with_alpha(alpha), max_pixels=max_pixels)
        assert picture.mask is None
        assert np.array_equal(picture.pixels, load(RGB, max_pixels=max_pixels).pixels)


def exposure(path, peak):
    tifffile.imwrite(path, np.rint(X / 119 * peak).astype(np.uint16))
    return path


@pytest.mark.parametrize(("peak", "depth"), [(400, 10), (1024, 12), (9000, 14), (65535, 16)])
def test_a_file_on_its_own_has_the_least_depth_that_holds_it(tmp_path, peak, depth):
    file = exposure(tmp_path / "a.tif", peak)
    exposure(tmp_path / "neighbour.tif", 60000)
    assert needed_bit_depth(file) == load(file, box=(0, 0, 5, 5)).bit_depth == depth
    assert load(file).pixels.max() == pytest.approx(peak / (2**depth - 1))


@pytest.mark.parametrize("white", [65535, 65280])
def test_a_burnt_in_scale_bar_leaves_the_other_pixels_alone(tmp_path, white):
    counts = tifffile.imread(clean := exposure(tmp_path / "clean.tif", 3800))
    counts[-8:] = white
    counts[-9, :40] = 30000  # Its antialiased edge.
    tifffile.imwrite(barred := tmp_path / "barred.tif", counts)
    assert needed_bit_depth(barred) == 12
    for picture in (load(barred), load(barred, bit_depth=12)):
        assert np.array_equal(picture.pixels[:-9], load(clean).pixels[:-9])
        assert (picture.pixels[-8:] == 1).all()


def test_a_nearly_white_16_bit_image_is_not_taken_for_an_annotation(tmp_path):
    counts = np.full((100, 100), 65535, np.uint16)
    counts[0, :50] = 40000
    tifffile.imwrite(tmp_path / "occlusion.tif", counts)
    assert load(tmp_path / "occlusion.tif").pixels.min() == pytest.approx(40000 / 65535)


def test_a_given_depth_holds_unless_most_samples_would_clip(tmp_path):
    assert load(exposure(tmp_path / "a.tif", 400), bit_depth=14).bit_depth == 14
    picture = load(exposure(tmp_path / "a.tif", 5000), bit_depth=12)
    assert np.allclose(picture.pixels, np.minimum(X / 119 * 5000 / 4095, 1), atol=1e-3)
    picture = load(exposure(tmp_path / "a.tif", 9000), bit_depth=12, box=(0, 0, 5, 5))
    assert picture.bit_depth == picture.shrunk(4).bit_depth == 14


def test_declared_depth_is_kept(tmp_path):
    (tmp_path / "dim.pgm").write_bytes(b"P5\n# 1 2 3\n1 1 4095\n\x00\x29")
    tifffile.imwrite(tmp_path / "dim.tif", np.uint16([[41]]), extratags=[(281, "H", 1, 4095)])
    for path in tmp_path.iterdir():
        assert not probe(path).depth_unknown
        assert load(path).bit_depth == 12
        assert load(path).pixels == pytest.approx(41 / 4095, abs=1e-4)


def test_array_spans_its_type_unless_told():
    counts = np.full((4, 4), 1000, np.uint16)
    assert load(counts).pixels == pytest.approx(1000 / 65535)
    assert load(counts, bit_depth=12).pixels == pytest.approx(1000 / 4095)


def test_dim_floats_are_not_stretched(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32(0.1 + X / 1190))
    assert np.allclose(load(tmp_path / "a.tif").pixels, 0.1 + X / 1190)


def test_everyday_formats_import_no_other_decoder(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    script = (
        "import sys; from graindex.indexer.loader import load; load(sys.argv[1]);"
        "assert not {'OpenImageIO', 'pi_heif', 'PIL.EpsImagePlugin'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.jpg"], check=True)
