"""The pyramid of patches: its parts against brute force, and its three uses."""

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from graindex import GraindexError, blend, synthesize
from graindex.data.demo import material_view
from graindex.synthesis.patch_match import PATCH, Field
from graindex.synthesis.pyramid import rearrange
from graindex.synthesis.sample import Sample

TERRAZZO = material_view("terrazzo", side=128)


def discs():
    """Scattered discs of one size, each in a shade of its own, on a grainy ground."""
    rng, image, centres = np.random.default_rng(0), np.zeros((192, 192), np.uint8), []
    for centre in rng.integers(20, 172, (500, 2)):
        if all(np.hypot(*(centre - other)) > 40 for other in centres):
            centres.append(centre)
            cv2.circle(image, centre.tolist(), 16, 130 + 7 * len(centres), -1)
    return np.where(image, image, rng.integers(20, 60, image.shape, np.uint8))


@pytest.mark.parametrize("wraps", [False, True])
def test_patch_match_finds_the_nearest_patches_and_votes_an_image_back(wraps):
    rng = np.random.default_rng(0)
    sample, image = (
        ndimage.gaussian_filter(rng.random((*shape, 2), np.float32), (2, 2, 0))
        for shape in ((24, 27), (21, 18))
    )
    field = Field(sample, image.shape[:2], wraps)
    errors = [field.search(image, rng, draws=64) for _ in range(12)]
    ours, theirs = (
        sliding_window_view(one, (PATCH, PATCH, 2))[:, :, 0]
        for one in (np.tile(image, (2, 2, 1)), sample)
    )
    least = [
        np.square(theirs - ours[y, x]).sum(axis=(2, 3, 4)).min()
        for y, x in field.corners.reshape(-1, 2)
    ]
    assert errors[-1] == pytest.approx(np.mean(least), rel=0.01)

    field = Field(np.tile(image, (2, 2, 1)), image.shape[:2], wraps)
    field.place(field.corners + (3, 5))  # noqa: RUF005
    rolled = np.roll(image, (-3, -5), (0, 1))
    np.testing.assert_allclose(field.vote(), rolled, atol=1e-5)
    assert (field.sample.reshape(-1, 2)[field.sources()] == rolled).all()


def test_the_default_keeps_discs_whole_that_quilting_cuts():
    def whole(pixels):
        """The share of the discs' area, away from the edges, that lies in discs of full size."""
        areas = []
        for shade in np.unique(pixels[pixels > 100]):
            pieces = ndimage.label(pixels == shade)[0]
            pieces[np.isin(pieces, np.r_[pieces[[0, -1]].ravel(), pieces[:, [0, -1]].ravel()])] = 0
            areas += np.bincount(pieces.ravel())[1:].tolist()
        return sum(area for area in areas if area > 0.95 * np.pi * 16**2) / sum(areas)

    usual, quilted = (synthesize(discs(), method=m, copy_only=True) for m in ("auto", "quilt"))
    assert "pyramid" in usual.remarks[0]
    assert whole(usual.pixels) > 0.93 > 0.85 > whole(quilted.pixels)


@pytest.mark.parametrize("label", ["brick", "planks", "knit", "denim"])
def test_the_default_quilts_what_is_regular_or_has_a_direction(label):
    sample = material_view(label, side=160)
    assert (synthesize(sample, 96).pixels == synthesize(sample, 96, method="quilt").pixels).all()


@pytest.mark.parametrize("size", [(128, 128), (300, 200)])
def test_all_of_the_sample_is_used_and_no_large_part_verbatim(size):
    y, x = np.divmod(rearrange(Sample(TERRAZZO).guide(), size).sources, 128)
    quarters = np.bincount((2 * (y // 64) + x // 64).ravel()) / y.size
    assert np.abs(quarters - 0.25).max() < 0.12
    moves = (np.array([y, x]) - np.indices(y.shape)).reshape(2, -1)
    assert np.unique(moves, axis=1, return_counts=True)[1].max() < 128**2 / 3


def test_a_tile_has_no_seam():
    tile = synthesize(material_view("marble", side=96), (150, 101), method="pyramid", tileable=True)
    for lines in (tile.pixels.astype(float), tile.pixels.swapaxes(0, 1).astype(float)):
        steps = np.abs(lines - np.roll(lines, 1, axis=0)).mean(axis=(1, 2))
        assert steps[0] < 1.5 * np.median(steps)


def test_a_picture_keeps_its_layout_when_it_is_varied_or_reshaped():
    picture = np.vstack([material_view("marble", side=128)[:48] // 4 + 190, TERRAZZO[:80] // 2])
    assert (synthesize(picture, variation=0).pixels == picture).all()
    varied = synthesize(picture, variation=0.5).pixels
    assert np.mean(varied == picture) < 0.6
    for made in (varied, synthesize(picture, (256, 110), variation=0).pixels):
        assert np.mean(made[:24] > 150) > 0.9 > 0.1 > np.mean(made[-48:] > 150)


def test_a_piece_is_blended_in_and_keeps_as_much_as_is_asked():
    picture = material_view("marble", side=128)
    piece = np.dstack([TERRAZZO[:64, :64] // (1, 3, 3), np.zeros((64, 64))]).astype(np.uint8)
    piece[8:56, 8:56, 3] = 255
    pasted = picture.copy()
    pasted[38:86, 28:76] = piece[8:56, 8:56, :3]
    made = [blend(picture, piece, (20, 30), strength=one).pixels for one in (0, 0.5, 1)]
    core, around = np.s_[52:72, 42:62], np.ones((128, 128), bool)
    around[30:94, 20:84] = False
    losses = [np.abs(one[core] - pasted[core].astype(int)).mean() for one in made]
    assert losses[0] > 2 * losses[1] > losses[2] == 0

    def join(image):
        return np.abs(np.diff(image[37:39, 28:76].astype(int), axis=0)).mean()

    for one in made:
        assert (one[around] == picture[around]).all()
        assert join(one) < join(pasted) / 4


def test_a_piece_of_the_same_picture_is_found_again_also_over_its_edge():
    made = blend(TERRAZZO, TERRAZZO, (-10, 70), box=(60, 10, 60, 50), copy_only=True).pixels
    assert (made[85:105, 5:35] == TERRAZZO[25:45, 75:105]).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: synthesize(TERRAZZO[:15], method="pyramid"), "sample, 128×15, is smaller"),
        (lambda: synthesize(TERRAZZO, (9, 99), method="pyramid"), "result, 9×99, is smaller"),
        (lambda: synthesize("unread.png", 4097, method="pyramid"), "past the limit"),
        (lambda: synthesize(TERRAZZO, variation=float("nan")), "from 0 to 1"),
        (lambda: synthesize(TERRAZZO, variation=0, block=20), "takes variation, not block"),
        (lambda: blend(TERRAZZO, TERRAZZO, (128, 0)), "nothing of the piece shows"),
        (lambda: blend(TERRAZZO, TERRAZZO, (-500, 0)), "nothing of the piece shows"),
        (lambda: blend(TERRAZZO, TERRAZZO, (1.5, 0)), "whole pixels"),
    ],
)
def test_a_refusal_names_its_cause(call, cause):
    with pytest.raises(GraindexError, match=cause):
        call()
