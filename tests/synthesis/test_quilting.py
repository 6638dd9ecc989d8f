from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from graindex import synthesize
from graindex.data.demo import material_view
from graindex.indexer.loader import Original
from graindex.synthesis.collage import Collage
from graindex.synthesis.cuts import cheapest_path, inside_cuts
from graindex.synthesis.guide import guide_of
from graindex.synthesis.levelling import level
from graindex.synthesis.matching import Matcher
from graindex.synthesis.quilting import quilt
from graindex.synthesis.repeats.correlation import Symmetry
from graindex.synthesis.scale import choose_block, grain_and_period
from graindex.synthesis.torus import quilt_tile


def lattice(period, repeats):
    """Every pixel of a period has its own value, so any slip in phase shows."""
    cell = np.random.default_rng(0).permutation(period**2).reshape(period, period)
    return np.tile(cell.astype(np.uint8), (repeats, repeats))


def torus(guide, size):
    return quilt_tile(guide, size[::-1], choose_block(guide[0]), Symmetry())


def clouds(sigma, side=128):
    noise = np.random.default_rng(0).standard_normal((side, side))
    smooth = ndimage.gaussian_filter(noise, sigma, mode="wrap")
    return (smooth / smooth.std()).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_the_cheapest_of_all_connected_paths(seed):
    errors = np.random.default_rng(seed).random((6, 4), np.float32)
    paths = [p for p in product(range(4), repeat=6) if np.abs(np.diff(p)).max() <= 1]
    assert tuple(cheapest_path(errors)) == min(paths, key=lambda p: errors[range(6), p].sum())


@pytest.mark.parametrize(("edge", "turns"), [(0, 0), (1, -1), (2, 2), (3, 1)])
def test_each_edge_is_cut_where_old_and_new_agree(edge, turns):
    old = np.ones((12, 12), np.float32)
    old[:, 2:4] = 0
    old = np.rot90(old, turns)[None]
    taken = inside_cuts(old, 0 * old, np.ones((12, 12), bool), [5 * (e == edge) for e in range(4)])
    assert (np.rot90(taken, -turns) == (np.arange(12) >= 3)).all()


def test_the_search_finds_a_block_by_its_rim():
    guide = clouds(2)[None]
    matcher, weights = Matcher(guide, 48), np.zeros((1, 48, 48), np.float32)
    weights[:, :16] = weights[:, :, :16] = 1
    for y, x in np.random.default_rng(0).integers(81, size=(10, 2)):
        template = guide[:, y : y + 48, x : x + 48]
        level = np.ones(matcher.allowed.shape, np.float32)
        places, errors = matcher.candidates(template, weights, matcher.window(0, 0), level)
        assert tuple(places[errors.argmin()]) == (y, x)


def test_blocks_follow_grain_and_period():
    y, x = np.mgrid[:256, :256]
    weave = (np.sin(2 * np.pi * x / 32) + np.sin(2 * np.pi * y / 20)).astype(np.float32)
    assert grain_and_period(weave)[1] == pytest.approx(32, rel=0.2)
    assert grain_and_period(clouds(1, 256))[1] == 0
    assert choose_block(clouds(1, 256)) < choose_block(weave) < choose_block(clouds(6, 256)) <= 128


@pytest.mark.parametrize("options", [{}, {"tileable": True}, {"method": "pixels", "window": 7}])
def test_a_lattice_goes_on_without_a_fault(options):
    made = synthesize(lattice(6, 8), (90, 60), **options).pixels
    assert made.shape == (60, 90)
    assert len(np.unique(made)) == 36
    assert (made == np.tile(made[:6, :6], (10, 15))).all()


@pytest.mark.parametrize("make", [quilt, torus])
def test_no_piece_is_larger_than_a_block(make):
    guide = clouds(3)[None]
    sources = make(guide, (300, 200)).sources
    shifts = np.divmod(sources, 128) - np.indices(sources.shape)
    codes = shifts[0] * 1000 + shifts[1]
    pieces = [ndimage.find_objects(ndimage.label(codes == code)[0]) for code in np.unique(codes)]
    sides = [span.stop - span.start for found in pieces for piece in found for span in piece]
    assert sources.min() >= 0
    assert max(sides) <= choose_block(guide[0]) <= 64


@pytest.mark.parametrize("method", ["quilt", "pixels"])
def test_a_tile_has_no_seam(method):
    def worst_step(tileable):
        made = synthesize(clouds(3, 64), (100, 80), method=method, tileable=tileable).pixels
        return max(np.abs(made - np.roll(made, 1, axis)).mean(1 - axis).max() for axis in (0, 1))

    assert worst_step(True) < 0.6 < worst_step(False)


def test_a_quilt_keeps_the_share_of_busy_and_flat_parts():
    sample = material_view("terrazzo", side=128)
    assert np.std(synthesize(sample, 400)) == pytest.approx(sample.std(), rel=0.05)


def test_a_map_of_twice_the_resolution_gets_the_same_cuts():
    sample = material_view("brick", side=64)
    collage = torus(guide_of(Original(sample)), (100, 70))

    def doubled(image):
        return image.repeat(2, 0).repeat(2, 1)

    larger = collage.rescaled((128, 128)).render(doubled(sample))
    assert (larger == doubled(collage.render(sample))).all()
    assert collage.rescaled((32, 32)).sources.shape == (35, 50)


@pytest.mark.parametrize("shape", [(128, 128), (16, 127), (97, 45)])
def test_a_tile_without_a_size_is_the_sample_with_its_edges_joined(shape):
    sample = clouds(3, 200)[: shape[0], : shape[1]]
    copied, tile = (synthesize(sample, tileable=True, copy_only=on).pixels for on in (True, False))
    middle = tuple(slice(side // 4 + 1, -side // 4) for side in shape)
    assert (copied[middle] == sample[middle]).all()
    for axis in (0, 1):
        step = np.abs(tile.take(0, axis) - tile.take(-1, axis)).mean()
        assert step < 1.5 * np.abs(np.diff(sample, axis=axis)).mean()


@pytest.mark.parametrize("size", [None, 300])
@pytest.mark.parametrize("period", [23, 25])
def test_a_lattice_closes_though_its_period_does_not_divide_the_size(size, period):
    wave = np.sin(np.arange(170, dtype=np.float32) * 2 * np.pi / period)
    tile = synthesize(wave + wave[:, None], size, tileable=True).pixels
    assert tile.shape == (size or 170,) * 2
    # All of a tile that closes lies in one frequency each way.
    power = np.square(np.abs(np.fft.fft2(tile)))
    assert np.sort(power, axis=None)[-4:].sum() > 0.98 * power.sum()


@pytest.mark.parametrize("size", [None, 400])
def test_thin_joints_stay_straight_among_tiles_of_many_tones(size):
    tones = np.random.default_rng(0).uniform(0, 0.6, (9, 9)).astype(np.float32)
    sample = np.kron(tones, np.ones((37, 37), np.float32))
    joints = np.arange(333) % 37 < 2
    sample[joints] = sample[:, joints] = 1
    made = synthesize(sample[:320, :320], size, tileable=not size, copy_only=bool(size)).pixels
    assert np.count_nonzero((made > 0.65).all(axis=0)) >= len(made) // 37


def test_a_sample_that_tiles_already_is_left_alone():
    assert (synthesize(clouds(3), tileable=True).pixels == clouds(3)).all()


def test_a_grainy_tile_loses_a_slope_of_light():
    sample = clouds(0.5) + np.linspace(-2, 2, 128, dtype=np.float32)
    tones = synthesize(sample, tileable=True).pixels.reshape(128, 8, 16).mean(axis=(0, 2))
    assert np.ptp(tones) < 1


@pytest.mark.parametrize("wraps", [False, True])
def test_levelling_undoes_a_step_between_pieces_of_a_smooth_image(wraps):
    whole = clouds(4, 60)[..., None]
    # The right half comes from a second copy, which is raised.
    samples = np.hstack(
        [np.pad(one, ((0, 0), (1, 1), (0, 0)), "wrap") for one in (whole, whole + 1)]
    )
    y, x = np.indices((60, 60), np.int32)
    collage = Collage(y * 124 + x + np.where(x < 30, 1, 63), (60, 124), 1000, wraps)
    pixels = collage.render(samples)
    level(pixels, samples, collage)
    assert np.ptp((pixels - whole)[5:-5]) < 0.2
