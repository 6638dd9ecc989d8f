"""`measure`, on patterns whose answers are known."""

import csv
import io
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pytest import approx  # noqa: PT013
from scipy.spatial import KDTree
from skimage.feature import graycomatrix, graycoprops

from graindex import GraindexError, ImageError, load, measure, segment
from graindex.analysis.measuring import parts
from graindex.analysis.measuring.responses import FILTER_COLUMNS
from graindex.analysis.measuring.tones import HARALICK_COLUMNS
from graindex.data.demo import material_view
from graindex.indexer import loader
from graindex.indexer.descriptors import spectral
from graindex.indexer.descriptors.measures import qualities

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
TEXTURE = ["grain_size", "direction", "direction_strength", "period", "coarseness", "regularity"]


def row(image, **options):
    [only] = measure(image, **options).rows
    return only


def grating(period, angle, shape=(160, 160), pixel=(1, 1)):
    """Stripes of amplitude 0.3 that run at `angle`, in degrees anticlockwise from the right."""
    y, x = np.indices(shape)
    across = x * pixel[0] * np.sin(np.radians(angle)) + y * pixel[1] * np.cos(np.radians(angle))
    return 0.5 + 0.3 * np.sin(2 * np.pi * across / period + 1)


def voronoi(diameter, side=320, seed=0):
    """Labels of cells with a disc's mean area, and each pixel's distance to its cell's centre."""
    count = round((side + 100) ** 2 / (np.pi * diameter**2 / 4))
    centres = np.random.default_rng(seed).uniform(-50, side + 50, (count, 2))
    distances, cells = KDTree(centres).query(np.moveaxis(np.indices((side, side)), 0, 2))
    return cells, distances


def grains(diameter, side=320):
    cells, _ = voronoi(diameter, side)
    return np.random.default_rng(1).uniform(0.3, 0.7, cells.max() + 1)[cells]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def near(value, **tolerance):
    return None if value is None else approx(value, **tolerance)


def degrees_apart(one, other):
    return abs((one - other + 90) % 180 - 90)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * pixels).astype("u1") if pixels.dtype == float else pixels).save(
        path
    )
    return path


@seeded
@given(st.floats(3, 36), st.floats(0, 180))
def test_a_grating_gives_its_period_and_direction(period, angle):
    found = row(grating(period, angle))
    assert found["period"] == approx(period, rel=0.01)
    assert degrees_apart(found["direction"], angle) < 0.3
    assert degrees_apart(found["period_direction"], angle + 90) < 1
    assert 0 <= found["direction"] < 180
    assert (found["direction_strength"], found["period_strength"]) == approx((1, 1), abs=0.03)
    assert found["contrast"] == approx(0.6 / np.sqrt(2), rel=0.03)


@seeded
@given(st.floats(8, 20), st.floats(0, 180), st.floats(0.5, 2))
def test_oblong_pixels_give_the_lengths_and_angles_of_the_specimen(period, angle, height):
    found = row(grating(period, angle, pixel=(1, height)), pixel_size=f"1x{height}mm")
    assert found["period"] == approx(period, rel=0.01)
    assert found["grain_size"] == approx(0.6 * period, rel=0.06)  # J₀ is a half at 0.242 periods.
    assert degrees_apart(found["direction"], angle) < 0.3
    assert found["area"] == approx(160 * 160 * height)


@seeded
@given(st.floats(0.001, 1000))
def test_the_pixel_size_scales_lengths_and_areas_and_nothing_else(size):
    image = grating(9, 20, (64, 64))
    plain, scaled = row(image), row(image, pixel_size=f"{size}nm")
    lengths = ["pixel_width", "pixel_height", "grain_size", "period"]
    powers = dict.fromkeys([*lengths, "bright_intercept", "dark_intercept"], 1) | {"area": 2}
    expected = plain | {name: plain[name] * size**power for name, power in powers.items()}
    assert scaled == {
        name: near(one, rel=1e-4) if isinstance(one, float) else one
        for name, one in expected.items()
    } | {"unit": "nm"}


@pytest.mark.parametrize("period", [3.3, 330])
def test_a_large_image_is_measured_at_its_own_resolution_and_over_its_whole_width(period):
    found = row(grating(period, 70, (1100, 1400)))
    assert found["period"] == approx(period, rel=0.01)
    assert found["direction"] == approx(70, abs=0.3)


def test_a_lattice_gives_its_fundamental_under_noise_and_uneven_light():
    y, x = np.indices((200, 200))
    dots = np.hypot(x % 20 - 10, y % 14 - 7) < 3
    found = row(0.2 * dots + 0.3 * noise(x.shape) + x / 400)
    assert found["period"] == approx(20, rel=0.01)
    assert degrees_apart(found["period_direction"], 0) < 1


def test_random_blots_and_streaks_rarely_have_a_period_in_a_region_of_any_outline():
    periods = []
    for seed in range(20):
        width, length, cut = 1 + seed % 5, (1, 20)[seed % 2], seed // 2 % 3
        blots = cv2.GaussianBlur(noise((160, 160), seed), (0, 0), width, sigmaY=width * length)
        patches = cv2.GaussianBlur(noise((160, 160), 99 + seed) - 0.5, (0, 0), 3)
        rows = [row(blots), *measure(blots, labels=1 + (patches > cut * patches.std())).rows]
        periods += [one["period"] for one in rows]
    assert periods.count(None) >= 0.95 * len(periods)


@pytest.mark.parametrize("diameter", [6, 12, 20])
def test_grain_size_is_the_diameter_of_grains_and_of_discs(diameter):
    clean = row(grains(diameter))
    assert clean["grain_size"] == approx(diameter, rel=0.08)
    assert (clean["direction"], clean["period"]) == (None, None)
    spoilt = grains(diameter) + 0.3 * (noise((320, 320)) - 0.5) + np.linspace(-0.15, 0.15, 320)
    assert row(spoilt)["grain_size"] == approx(clean["grain_size"], rel=0.04)
    discs = voronoi(3.5 * diameter)[1] < diameter / 2
    assert row(discs)["grain_size"] == approx(diameter, rel=0.08)


@seeded
@given(st.floats(0, 180), st.floats(1, 2))
def test_turning_and_enlarging_a_texture_turns_its_direction_and_enlarges_its_grain(angle, zoom):
    streaks = cv2.GaussianBlur(noise((500, 500)), (0, 0), 6, sigmaY=2)
    matrix = cv2.getRotationMatrix2D((250, 250), angle, zoom)
    matrix[:, 2] += 100 * zoom - 250
    side = round(200 * zoom)
    found = row(cv2.warpAffine(streaks, matrix, (side, side)))
    assert degrees_apart(found["direction"], angle) < 4
    assert found["grain_size"] == approx(zoom * row(streaks[150:350, 150:350])["grain_size"], 0.08)


def test_intercepts_give_the_size_of_grains_that_only_their_boundaries_show():
    cells, _ = voronoi(40, 500)
    etched = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    etched |= np.roll(etched, 1, 0) | np.roll(etched, 1, 1)
    found = row(0.7 - 0.4 * etched + 0.1 * noise(cells.shape))
    # The mean intercept of a Poisson–Voronoi mosaic is π/4 times the root of a cell's mean area.
    whole = found["bright_intercept"] + found["dark_intercept"]
    assert whole == approx(np.pi / 4 * np.sqrt(np.pi * 20**2), rel=0.15)
    assert found["bright_share"] == approx(1 - etched.mean(), abs=0.04)
    noisy = row(0.55 * grating(40, 0).round() + 0.45 * noise((160, 160)))
    assert (noisy["bright_share"], noisy["dark_intercept"]) == approx((0.5, 40), rel=0.1)
    assert row(noise((99, 99)))["bright_share"] is None


def test_haralicks_features_are_those_of_scikit_image_across_blocks_and_in_a_region(monkeypatch):
    monkeypatch.setattr(parts, "BLOCK_SIDE", 40)
    image = material_view("cork", side=96)[:90, :, 0]
    inside = np.hypot(*(np.indices(image.shape) - 45)) < 40
    edges = np.quantile(image[inside], np.arange(1, 16) / 16, method="lower")
    levels = np.where(inside, np.searchsorted(edges, image), 16)
    counts = graycomatrix(levels, [1, 2, 4, 8], np.arange(4) * np.pi / 4, 17, symmetric=True)
    found = row(image, labels=inside)
    for column in HARALICK_COLUMNS:
        _, name, distance = column.split("_")
        expected = graycoprops(counts[:16, :16], name)[int(distance).bit_length() - 1].mean()
        assert found[column] == approx(expected, rel=1e-5), column


def test_filter_statistics_follow_from_the_kernels_gains():
    """A filter turns a sinusoid into a sinusoid, whose magnitude has a mean of 2/π of its peak."""
    found = row(grating(7.3, 90))
    _, laplacians, oriented = (one.kernels for one in spectral.BANK)
    wave = np.exp(2j * np.pi * np.arange(9) / 7.3)
    sets = laplacians[1:], *np.split(oriented, 3)
    for kind, kernels in zip(("spots", "edges", "bars", "ripples"), sets, strict=True):
        peak = 0.3 * np.sqrt(np.mean(np.abs(kernels.sum(axis=1) @ wave) ** 2))
        assert found[f"{kind}_1_mean"] == approx(peak * 2 / np.pi, rel=0.02)
        assert found[f"{kind}_1_deviation"] == approx(peak * np.sqrt(0.5 - 4 / np.pi**2), rel=0.03)
    assert row(grating(4 * 7.3, 90, (320, 320)))["edges_4_mean"] == approx(
        found["edges_1_mean"], 0.15
    )


def test_blocks_leave_no_trace(monkeypatch):
    image, labels = grains(8, 200), voronoi(60, 200)[0] % 2
    whole = row(image, labels=labels)
    monkeypatch.setattr(parts, "BLOCK_SIDE", 64)
    cut = row(image, labels=labels)
    exact = [*FILTER_COLUMNS, "intercept", "direction_strength", "bright_intercept", "coarseness"]
    assert [cut[name] for name in exact] == [near(whole[name], rel=1e-4) for name in exact]
    assert cut["grain_size"] == approx(whole["grain_size"], rel=0.03)


def test_the_qualities_of_an_image_are_those_that_a_collection_stores():
    image = material_view("brick", side=200)[:150]
    stored = qualities.measure(load(image))._asdict()
    found = row(image)
    assert {name: found[name] for name in stored} == approx(stored, abs=1e-4)


@pytest.mark.parametrize("outline", ["band", "disc", "stripes"])
def test_a_region_is_measured_as_its_texture_whatever_its_outline_and_surroundings(outline):
    y, x = np.indices((320, 320))
    inside = {"band": abs(x - y) < 50, "disc": np.hypot(x - 120, y - 190) < 100}
    inside = inside.get(outline, x % 64 < 40)
    for texture in (grains(6), 0.8 * grating(9, 70, x.shape) + 0.2 * noise(x.shape)):
        found = row(np.where(inside, texture, 0), labels=inside)
        assert found == row(np.where(inside, texture, noise(x.shape)), labels=inside)
        whole = row(texture)
        for name in ("grain_size", "period", "direction", "edges_1_mean", "haralick_contrast_2"):
            assert found[name] == near(whole[name], rel=0.06), name
        for name in ("coarseness", "directionality", "direction_strength"):
            assert found[name] == approx(whole[name], abs=0.06), name
        # It is a maximum over lags, so chance lifts it where there are fewer pixels.
        assert -0.03 < found["regularity"] - whole["regularity"] < 0.1
        assert found["seamlessness"] is None


def test_regions_have_their_area_share_box_and_intercept():
    labels = np.zeros((100, 200), np.int64)
    labels[10:30, 50:90], labels[np.hypot(*(np.indices((100, 200)) - 65)) < 30] = 70_000, 3
    disc, box = measure(noise((100, 200)), labels=labels, pixel_size="0.5um").rows
    assert [box[name] for name in ("region", "x", "y", "width", "height")] == [
        70_000,
        50,
        10,
        40,
        20,
    ]
    assert (box["pixels"], box["area"], box["share"], box["unit"]) == (800, 200, 0.04, "um")
    assert box["intercept"] == approx(0.5 * 2 / (1 / 40 + 1 / 20), rel=1e-5)
    assert disc["intercept"] == approx(0.5 * 60 * np.pi / 4, rel=0.02)


def test_a_segmentation_gives_its_regions():
    image = np.hstack([material_view(name, side=96) for name in ("denim", "terrazzo")])
    found = segment(image, regions=2)
    rows = measure(image, labels=found).rows
    assert [one["share"] for one in rows] == approx([region.share for region in found.regions])


def test_a_window_is_measured_as_its_crop_and_may_hold_regions():
    image = np.hstack([grating(6, 0, (64, 64)), grating(10, 45, (64, 90))])
    rows = measure(image, window=64).rows
    assert [(one["x"], one["width"]) for one in rows] == [(0, 64), (64, 64), (128, 26)]
    assert rows[1] == row(image[:, 64:128]) | {"x": 64}
    assert [one["x"] for one in measure(image, window="32um", pixel_size="500nm").rows] == [
        0,
        64,
        128,
    ]
    labels = np.broadcast_to(1 + (np.arange(154) >= 80), image.shape)
    shares = [
        (r["x"], r["region"], r["share"]) for r in measure(image, labels=labels, window=64).rows
    ]
    assert shares == [(0, 1, 1), (64, 1, 0.25), (64, 2, 0.75), (128, 2, 1)]


def test_what_cannot_be_measured_is_empty():
    ramp = np.tile(np.linspace(50, 70, 200).round().astype("u1"), (99, 1))
    for image in (np.full((99, 99), 0.5), ramp, noise((5, 5)), noise((1, 1))):
        found = row(image)
        assert {found[name] for name in [*TEXTURE, *FILTER_COLUMNS, *HARALICK_COLUMNS]} == {None}
        assert found["brightness"] == approx(load(image).grey.mean(), abs=1e-4)
    white = row(noise((128, 128)))
    assert (white["grain_size"], white["direction"], white["period"]) == (None, None, None)
    [cells] = csv.DictReader(io.StringIO(measure(ramp).csv().decode("utf-8-sig")))
    assert (cells["period"], cells["pixels"]) == ("", "19800")


@seeded
@given(st.integers(1, 700), st.integers(1, 40), st.integers(1, 4), st.booleans())
def test_any_shape_gives_finite_numbers_or_none(length, width, regions, transposed):
    shape = (width, length) if transposed else (length, width)
    labels = np.random.default_rng(0).integers(1, regions + 1, shape)
    for found in measure(noise(shape), labels=labels).rows:
        assert all(np.isfinite(one) for one in found.values() if isinstance(one, float))


def test_transparent_pixels_are_left_out():
    pixels = np.rint(255 * grating(8, 30)).astype("u1")
    inside = np.hypot(*(np.indices(pixels.shape) - 80)) < 60
    found = row(np.dstack([pixels * inside] * 3 + [np.uint8(255) * inside]))
    assert (found["pixels"], found["period"]) == (inside.sum(), approx(8, rel=0.01))
    assert found["direction_strength"] > 0.99


def test_memory_does_not_grow_with_the_image(monkeypatch):
    monkeypatch.setattr(loader, "_LUMA_PIXELS_IN_MEMORY", 0)
    peaks = []
    for rows in (1024, 4096):
        image = np.random.default_rng(0).integers(0, 256, (rows, 512), np.uint8)
        tracemalloc.start()
        measure(image)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 3072 * 512  # A quarter of what its luma would add.


def test_label_maps_pair_by_stem_and_a_fault_costs_only_its_file(tmp_path):
    halves = np.repeat(np.uint8([[1, 2]]), 16, 1).repeat(32, 0)
    for name in ("a/1", "b/1", "colour", "small", "lossy", "lone"):
        save(tmp_path / f"{name}.tif", noise((32, 32)))
    (tmp_path / "broken.png").write_bytes(b"no picture")
    maps = {"a/1.png": halves, "b/1.png": 3 * halves, "small.png": halves[:9], "lossy.jpg": halves}
    maps["colour.png"] = np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 9]])[halves]
    for name, labels in maps.items():
        save(tmp_path / "maps" / name, labels)
    found = measure(tmp_path, labels=tmp_path / "maps")
    assert [one["region"] for one in found.rows] == ["#000009", "#ff0000", 1, 2, 3, 6]
    causes = ["broken.png: ", "no label map named lone", "is lossy", "32×9 but the image is 32×32"]
    assert [cause in str(one) for cause, one in zip(causes, found.errors, strict=True)] == [
        True
    ] * 4
    with pytest.raises(ImageError, match=r"broken\.png"):
        measure(tmp_path / "broken.png")


def test_pages_and_files_of_different_units_come_out_in_one(tmp_path):
    pages = np.uint8([255 * grating(period, 0, (64, 64)) for period in (8, 12)])
    for name, unit in {"a": "nm", "b": "mm"}.items():
        options = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": unit}}
        tifffile.imwrite(tmp_path / f"{name}.tif", pages, **options)
    save(tmp_path / "c.png", pages[0])

    def periods(**options):
        rows = measure(tmp_path, **options).rows
        return [one["unit"] for one in rows], approx([one["period"] for one in rows], rel=0.01)

    assert periods() == (["um"] * 4 + ["px"], [0.004, 0.006, 4000, 6000, 8])
    assert periods(unit="px") == (["px"] * 5, [8, 12, 8, 12, 8])
    assert periods(pixel_size="254dpi") == (["mm"] * 5, [0.8, 1.2, 0.8, 1.2, 0.8])
    assert periods(unit="nm") == (["nm"] * 4, [4, 6, 4e6, 6e6])
    assert "c.png: it states no pixel size" in str(measure(tmp_path, unit="nm").errors)


def test_16_bit_files_and_pages_are_measured_at_one_depth(tmp_path):
    dim, bright = (np.uint16(top * grating(8, 0, (32, 32))) for top in (1000, 4000))
    save(tmp_path / "a.png", dim)
    tifffile.imwrite(tmp_path / "b.tif", np.stack([dim, bright]), photometric="minisblack")
    labels = save(tmp_path / "labels.png", np.full((32, 32), 60_000, np.uint16))
    rows = measure(tmp_path, labels=labels).rows
    expected = [one.mean() / 4095 for one in (dim, dim, bright)]
    assert [one["brightness"] for one in rows] == approx(expected, rel=1e-3)
    for alone in (tmp_path / "a.png", dim):
        assert row(alone, bit_depth=12)["brightness"] == rows[0]["brightness"]


@pytest.mark.parametrize(
    "options",
    [
        *({"pixel_size": text} for text in (0.25, "0um", "-1um", "1 furlong", "1umx2mm", "1x99um")),
        *({"window": size} for size in (0, 4, "big", "5um", "1e999")),
        {"unit": "furlong"},
        {"bit_depth": 0},
        {"labels": np.full((16, 16), 0.5)},
        {"labels": np.zeros((16, 16), int)},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(GraindexError):
        measure(noise((16, 16)), **options)
