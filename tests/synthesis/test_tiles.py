"""Tiles of regular patterns, judged against the pattern that the sample was cut from."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage

from graindex import GraindexError, synthesize
from graindex.indexer.decoding.saving import save_image
from graindex.indexer.loader import Original
from graindex.synthesis.cuts import cheapest_boundary
from graindex.synthesis.guide import guide_of
from graindex.synthesis.repeats.correlation import Symmetry
from graindex.synthesis.torus import quilt_tile

SEAMS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/synthesis_seams.py"))


def wallpaper(width, height, drop=0):
    """600×600 of a motif of random blots. Each column of motifs lies `drop` below the last."""
    noise = np.random.default_rng(0).standard_normal((height, width))
    motif = np.where(ndimage.gaussian_filter(noise, 3, mode="wrap") > 0.03, 60, 190)
    y, x = np.mgrid[:600, :600]
    return cv2.blur(motif[(y - x // width * drop) % height, x % width].astype(np.uint8), (3, 3))


def lit(image):
    y, x = np.mgrid[: len(image), : image.shape[1]]
    return np.uint8(image * (0.7 + 0.3 * x / x.max() + 0.15 * y / y.max()))


def askew(image, side):
    """The middle of an image, turned by about 4° and seen at a slight slant."""
    view = np.array([[1, -0.07, 150], [0.07, 1, 150], [6e-5, 4e-5, 1]])
    return cv2.warpPerspective(image, view, (side, side), flags=cv2.WARP_INVERSE_MAP | 2)


def wall(pitch=16):
    """Bricks of many tones and lengths, whose courses slope by 2°."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:256, :256]
    course, within = np.divmod(y + 0.035 * x, pitch)
    course = course.astype(int)
    brick, along = np.divmod(
        x + rng.integers(50, size=30)[course], rng.integers(35, 55, 30)[course]
    )
    tones = rng.uniform(60, 130, (30, 12))[course, brick] + rng.normal(0, 5, x.shape)
    return cv2.blur(np.where((within < 2) | (along < 2), 200, tones).astype(np.uint8), (2, 2))


def grain(shape, blur=1, seed=0):
    """Noise of deviation 10 that wraps around."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise = ndimage.gaussian_filter(noise, blur, mode="wrap")
    return 10 * noise / noise.std()


def slabs(*boxes):
    """A floor of 192×192, from each slab's (x, y, width, height). Joints lie above and left."""
    floor = np.full((192, 192), 40.0)
    for seed, (x, y, width, height) in enumerate(boxes):
        face = 130 + 7 * (seed % 3) + grain((height - 2, width - 2), seed=seed) / 2
        floor[y + 2 : y + height, x + 2 : x + width] = face
    return np.uint8(floor)


def pinwheel():
    """Four planks around a square, whose joints divide no side evenly."""
    planks = (0, 0, 55, 140), (55, 0, 137, 45), (135, 45, 57, 147), (0, 140, 135, 52)
    return slabs(*planks, (55, 45, 80, 95))


def four_squares():
    """A chequerboard of 2×2, whose squares have no joints and share no grain."""
    tones = (70, 150), (160, 80)
    return np.uint8(np.block([[one + grain((64, 64), seed=one) for one in row] for row in tones]))


def short_of_two_periods():
    """256×256 of a grainy tile of 129×129, which has a joint each way."""
    tile = 150 + grain((129, 129)) / 2
    tile[60:66] = tile[:, 40:46] = 70
    return np.uint8(np.tile(tile, (2, 2))[:256, :256])


def fringed():
    """Grain whose outer pixels are lighter, as resizing against white leaves them."""
    image = 120 + grain((160, 160), 2)
    image[[0, -1]] += 25
    image[:, -1] += 25
    return np.uint8(image)


def likeness(tile, pattern):
    return SEAMS["motif_likeness"](np.float32(tile), np.float32(pattern[:260, :260]))


@pytest.mark.parametrize(
    ("drop", "shape", "repeat"),
    [
        (0, (130, 150), (90, 70, False)),
        (0, (95, 120), (90, 70, False)),
        (35, (130, 150), (180, 70, True)),
    ],
)
@pytest.mark.parametrize("size", [None, (360, 280)])
def test_under_two_repeats_in_uneven_light_tile_with_whole_motifs(drop, shape, repeat, size):
    pattern = wallpaper(90, 70, drop)
    sample = lit(pattern[11:, 23:][: shape[0], : shape[1]])
    made = synthesize(sample, size, tileable=True)
    assert made.repeat[:2] == pytest.approx(repeat[:2], abs=1)
    assert made.repeat.staggered == repeat[2]
    assert f"repeat of {repeat[0]}×70 pixels" in made.remarks[-1]
    assert likeness(made.pixels, pattern) > 0.95 > 0.7 > likeness(sample, pattern)
    assert SEAMS["wrap_rank"](np.float32(made.pixels)) < 0.6


def test_copying_cuts_whole_periods_of_the_very_pixels():
    pattern = wallpaper(90, 70)
    tile = synthesize(pattern[:160, :200], tileable=True, copy_only=True).pixels
    assert tile.shape == (140, 180)
    repeated = np.tile(tile, (2, 2))[1:, 1:]
    assert cv2.matchTemplate(pattern[:400, :500], repeated, cv2.TM_SQDIFF_NORMED).min() < 1e-4


def test_a_turned_and_slanted_pattern_is_straightened():
    pattern = wallpaper(90, 70)
    made = synthesize(askew(pattern, 200), tileable=True)
    assert made.repeat.straightened
    assert likeness(made.pixels, pattern) > 0.9


def test_a_sample_that_nearly_tiles_keeps_its_size_and_all_its_repeats():
    pattern = wallpaper(90, 70)
    made = synthesize(pattern[:137, :176], tileable=True)
    assert made.size == (176, 137)
    assert likeness(made.pixels, pattern) > 0.95


def test_a_chequerboard_of_under_three_squares_keeps_them_square():
    y, x = np.mgrid[:150, :170]
    board = np.where((x // 62 + y // 62) % 2, 40, 210).astype(np.uint8)
    tile = synthesize(lit(board), tileable=True).pixels
    assert tile.shape == pytest.approx((124, 124), abs=2)
    assert (tile > 100).mean(axis=0) == pytest.approx(0.5, abs=0.03)


def test_two_motifs_that_alternate_are_not_mixed():
    sample = wallpaper(90, 70)[:140, :180].copy()
    sample[15:60, 20:75] = 250 - sample[15:60, 20:75]
    tile = synthesize(sample, (540, 420), tileable=True, method="quilt").pixels
    assert (tile == np.tile(tile[:140, :180], (3, 3))).all()


def test_faint_joints_between_tiles_that_all_differ_stay_evenly_spaced():
    faces = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 50, (200, 200)), 1)
    joints = np.arange(200) % 56 < 2
    sample = np.uint8(120 + faces + 30 * (joints | joints[:, None]))
    assert synthesize(sample, 336, tileable=True).repeat[:2] == pytest.approx((56, 56), abs=0.7)


def test_a_glint_in_a_photograph_is_not_repeated():
    y, x = np.mgrid[:160, :160]
    stone = np.random.default_rng(0).normal(90, 12, x.shape)
    sample = np.where(np.hypot(x - 70, y - 60) < 6, 255, stone).astype(np.uint8)
    corners = [(0, 0), (160, 0), (160, 160), (0, 160)]
    made, kept = (
        synthesize(sample, 400, tileable=True, corners=corners, aspect=1, even_light=even).pixels
        for even in (None, False)
    )
    assert made.max() < 170 < 240 < kept.max()


def test_stripes_repeat_one_way_and_keep_their_widths():
    noise = np.random.default_rng(0).normal(0, 4, (120, 200))
    stripes = np.uint8(np.where(np.arange(200) % 55 < 20, 60, 190) + noise)
    made = synthesize(lit(stripes), 330, tileable=True)
    assert (round(made.repeat.width), made.repeat.height, made.repeat.columns) == (55, 0, True)
    dark = made.pixels.mean(axis=0) < 110
    assert set(np.diff(np.flatnonzero(dark != np.roll(dark, 1)))) <= {19, 20, 21, 34, 35, 36}


@pytest.mark.parametrize("size", [None, 600])
def test_courses_meet_everywhere(size):
    assert SEAMS["course_slip"](synthesize(wall(), size, tileable=True).pixels, 16) < 0.1


def test_the_measure_sees_courses_that_miss_away_from_the_edge():
    sample = wall()
    blind = sample.take(
        quilt_tile(guide_of(Original(sample[..., None])), (600, 600), 80, Symmetry()).sources
    )
    assert SEAMS["wrap_rank"](np.float32(blind)) < 0.5
    assert SEAMS["course_slip"](blind, 16) > 0.3


@pytest.mark.parametrize("shift", [0, 17])
def test_what_tiles_already_comes_back_bit_for_bit(shift):
    y, x = np.mgrid[:128, :128]
    glow = 20 * np.sin(2 * np.pi * x / 128)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 60, x.shape), 1, mode="wrap")
    board = np.where((x // 32 + y // 32) % 2, 40, 210)
    for image in (120 + glow + noise, board, wallpaper(90, 70)[1:141, 1:181]):
        sample = np.roll(image, (shift, shift), (0, 1)).astype(np.uint8)
        made = synthesize(sample, tileable=True)
        np.testing.assert_array_equal(made.pixels, sample, strict=True)
        assert made.remarks[0] == "the sample tiles already"
        assert "the sample tiles already" not in synthesize(lit(sample), tileable=True).remarks


@pytest.mark.parametrize(
    "sample",
    [pinwheel(), four_squares(), fringed(), short_of_two_periods()],
    ids=["joints on both edges", "four squares", "a fringe", "two pixels short"],
)
def test_a_step_at_the_edge_need_not_be_a_seam(sample):
    np.testing.assert_array_equal(synthesize(sample, tileable=True).pixels, sample, strict=True)
    for crop in sample[9:-14, 21:-6], sample[9:-14]:
        assert "the sample tiles already" not in synthesize(crop, tileable=True).remarks


def test_a_faint_repeat_is_no_reason_to_cut_a_sample():
    overlay = np.tile(grain((128, 128), seed=1), (2, 2))
    sample = np.uint8(120 + grain((256, 256)) + 0.7 * overlay)[:215, :205]
    made = synthesize(sample, tileable=True)
    assert (made.size, made.repeat) == ((205, 215), None)


@pytest.mark.parametrize("sample", [pinwheel(), four_squares(), wallpaper(90, 70)[:140, :180]])
def test_a_layout_that_tiles_already_is_enlarged_by_repeating_it(sample):
    height, width = sample.shape
    copies = np.tile(sample, (4, 4))
    assert (synthesize(sample, (400, 300)).pixels == copies[:300, :400]).all()
    tile = synthesize(sample, (4 * width, 4 * height), tileable=True)
    assert (tile.pixels == copies).all()
    assert "repeated it" in tile.remarks[1]
    assert "repeated it" not in str(synthesize(sample, method="quilt").remarks)


def test_a_tile_of_another_size_is_whole_copies_unless_it_may_only_copy():
    copies = cv2.resize(np.tile(pinwheel(), (3, 3)), (512, 512), interpolation=cv2.INTER_CUBIC)
    tile = synthesize(pinwheel(), 512, tileable=True).pixels
    assert np.corrcoef(tile.flat, copies.flat)[0, 1] > 0.99
    copied = synthesize(pinwheel(), 512, tileable=True, copy_only=True)
    assert copied.size == (512, 512)
    assert np.isin(copied.pixels, pinwheel()).all()


def test_grain_that_tiles_already_is_enlarged_without_repeating():
    made = synthesize(np.uint8(120 + grain((128, 128))), 256, tileable=True).pixels
    assert (made[:128] == made[128:]).mean() < 0.2


def test_plain_edges_do_not_pass_for_a_tile_if_the_repeat_breaks():
    y, x = np.mgrid[:180, :180]
    dots = np.where(np.hypot(x % 50 - 15, y % 50 - 15) < 6, 30, 220).astype(np.uint8)
    assert synthesize(dots, tileable=True).size == (150, 150)


def test_the_maps_of_a_material_are_straightened_and_cut_alike(tmp_path):
    colour = askew(wallpaper(90, 70), 200)
    save_image(tmp_path / "Paper_Color.png", np.dstack([colour] * 3))
    save_image(
        tmp_path / "Paper_Height.png", cv2.resize(colour, (400, 400)).astype(np.uint16) * 257
    )
    made = synthesize(tmp_path / "Paper_Color.png", (360, 280), tileable=True)
    height = made.maps["Height"].pixels
    assert (height.shape, height.dtype) == ((560, 720), np.uint16)
    assert np.corrcoef(cv2.resize(height, made.size).flat, made.pixels[..., 0].flat)[0, 1] > 0.97


@pytest.mark.parametrize("green", [1, -1], ids=["DirectX", "OpenGL"])
def test_straightening_turns_the_vectors_of_a_normal_map(tmp_path, green):
    turn = cv2.getRotationMatrix2D((300, 300), 12, 1)
    colour = cv2.warpAffine(wallpaper(90, 70), turn, (600, 600))[180:420, 180:420]
    relief = ndimage.gaussian_filter(np.float32(colour), 2)
    down, across = np.gradient(-relief / 60)
    normals = np.dstack([across, green * down, np.ones_like(down)])
    save_image(tmp_path / "Paper_Color.png", np.dstack([colour] * 3))
    save_image(tmp_path / "Paper_Height.exr", relief)
    save_image(tmp_path / "Paper_Normal.png", np.uint8(128 + 127 * normals))
    made = synthesize(tmp_path / "Paper_Color.png", tileable=True)
    assert made.repeat.straightened
    down, across = np.gradient(-made.maps["Height"].pixels)
    x, y = (made.maps["Normal"].pixels[..., channel] - 127.5 for channel in (0, 1))
    assert abs(np.angle(np.vdot(across + 1j * green * down, x + 1j * y), deg=True)) < 1


@pytest.mark.parametrize("loop", [False, True])
def test_a_cut_runs_sideways_around_a_motif(loop):
    errors = np.full((12, 20), 0.01, np.float32)
    errors[3:5, :17] = errors[7:9, 3:] = 9
    cut = cheapest_boundary(errors, loop=loop)
    assert errors[range(12), cut].max() < 1


def test_a_photograph_and_four_corners_give_a_flat_tile(tmp_path):
    pattern = wallpaper(90, 70)
    square = np.float32([(0, 0), (300, 0), (300, 250), (0, 250)])
    corners = np.float32([(150, 60), (400, 60), (500, 280), (30, 280)])
    photograph = cv2.warpPerspective(
        pattern, cv2.getPerspectiveTransform(square, corners), (540, 300)
    )
    save_image(path := tmp_path / "room.png", lit(photograph))
    made = synthesize(path, (360, 280), tileable=True, corners=corners, aspect=1.2)
    assert made.size == (360, 280)
    assert made.repeat.width / made.repeat.height == pytest.approx(9 / 7, rel=0.02)
    assert likeness(made.pixels, pattern) > 0.9
    with pytest.raises(GraindexError, match="is one of the inputs"):
        made.save(path)


def test_without_a_plane_the_box_is_used_as_it_is_and_the_result_says_so():
    sample, box = wallpaper(90, 70), (20, 20, 200, 160)
    made = synthesize(sample, 200, tileable=True, box=box, flatten=True)
    assert "left as it is" in made.remarks[0]
    assert (made.pixels == synthesize(sample, 200, tileable=True, box=box).pixels).all()
