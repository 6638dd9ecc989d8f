import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors import spin
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace
from graindex.indexer.descriptors.affine.rings import (
    RINGS,
    SPOKES,
    polar_patches,
    rift,
    spin_images,
)
from graindex.search.distances.emd import SignatureSet

SIDE = 400
TURN = np.array([[np.cos(0.6), -np.sin(0.6)], [np.sin(0.6), np.cos(0.6)]])
WARP = TURN @ np.diag([1.7, 1.0])
SHIFT = (np.eye(2) - WARP) @ [SIDE / 2, SIDE / 2]


def emd(first, second):
    return SignatureSet([second]).distances(first)[0]


def picture(grey, mask=None):
    return Picture(grey.astype(np.float32), grey.shape[::-1], mask)


def spots(seed):
    rng = np.random.default_rng(seed)
    grey = np.full((SIDE, SIDE), 0.5, np.float32)
    for _ in range(500):
        centre, radius = rng.integers(SIDE, size=2).tolist(), int(rng.integers(3, 9))
        cv2.circle(grey, centre, radius, rng.random(), -1)
    return cv2.GaussianBlur(grey, (0, 0), 1)


def clouds(seed):
    noise = np.random.default_rng(seed).random((SIDE, SIDE), np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 2)


def warped(grey):
    return cv2.warpAffine(
        grey, np.column_stack([WARP, SHIFT]), (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT
    )


def distance(first, second):
    return emd(spin.spin_signatures(first), spin.spin_signatures(second))


def elongation(axes):
    lengths = np.linalg.svd(axes, compute_uv=False)
    return lengths[..., 0] / lengths[..., 1]


@pytest.mark.parametrize("channel", [0, 1], ids=spin.CHANNELS)
def test_regions_and_spin_images_follow_an_affine_warp(channel):
    before, after = picture(spots(0)), picture(warped(spots(0)))
    regions, found = (spin.find_regions(one)[channel] for one in (before, after))
    moved = Ellipses(regions.centres @ WARP.T + SHIFT, WARP @ regions.axes)
    inside = np.flatnonzero((np.abs(moved.centres - SIDE / 2) < SIDE / 2 - 40).all(axis=1))

    def place_and_size(regions):
        return np.column_stack([regions.centres, 12 * np.log(regions.radii)])

    apart, partners = KDTree(place_and_size(found)).query(place_and_size(moved)[inside])
    assert np.mean(apart < 3) > 0.5
    ours, theirs = inside[apart < 3], partners[apart < 3]
    # Circles would be off by the warp's whole 1.7.
    assert np.median(elongation(np.linalg.solve(moved.axes[ours], found.axes[theirs]))) < 1.25

    first = spin.region_spin_images(before, regions)[ours].reshape(len(ours), -1)
    second = spin.region_spin_images(after, found)[theirs].reshape(len(ours), -1)
    differences = cdist(first, second)
    assert np.median(differences.diagonal()) < 0.3 * np.median(differences)


@pytest.mark.parametrize("sigma", [3, 5, 8])
def test_a_blob_sets_its_region_s_place_size_and_shape(sigma):
    y, x = np.mgrid[:200, :200]
    blob = np.exp(-(((x - 90.3) / 1.3) ** 2 + ((y - 110.6) * 1.3) ** 2) / (2 * sigma**2))
    regions = spin.find_regions(picture(blob))[1]
    np.testing.assert_allclose(regions.centres[0], [90.3, 110.6], atol=0.3)
    assert regions.radii[0] / sigma == pytest.approx(5.4, rel=0.15)
    width, height = np.ptp(regions.outlines()[0], axis=0)
    assert width / height == pytest.approx(1.3**2, rel=0.2)


def test_signatures_and_embeddings_know_a_warped_texture_from_another():
    one, same, other = (
        spin.spin_signatures(picture(grey)) for grey in (spots(0), warped(spots(1)), clouds(0))
    )
    assert emd(one, same) < 0.8 * emd(one, other)
    one, same, other = (spin.embed(value) for value in (one, same, other))
    assert np.linalg.norm(one - same) < 0.6 * np.linalg.norm(one - other)


def test_a_spin_image_of_rings_has_a_bin_for_each_intensity():
    patch = np.repeat(np.float32([-9, 0.25]), RINGS // 2 * SPOKES).reshape(1, RINGS, SPOKES)
    [image] = spin_images(patch)
    np.testing.assert_allclose(image[0], [1, 0, 0, 0, 0, 0, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(image[-1], [0, 0, 0, 0, 0.5, 0.5, 0, 0, 0], atol=1e-6)


def test_rift_of_a_cone_points_outwards_and_of_a_ramp_every_way():
    y, x = np.float32(np.mgrid[-50:51, -50:51])
    circle = Ellipses(np.array([[50.0, 50.0]]), 16 * np.eye(2)[None])
    cone, ramp = (rift(polar_patches(circle, ScaleSpace(grey)))[0] for grey in (np.hypot(x, y), x))
    assert (cone[:, 0] > 0.95 * cone.sum(axis=1)).all()
    np.testing.assert_allclose(ramp, ramp.mean(), rtol=0.05)


def test_a_faint_texture_is_described_like_a_strong_one():
    strong, faint = picture(spots(0)), picture(0.9 + spots(0) / 200)
    assert distance(strong, faint) < 0.3 * distance(strong, picture(spots(1)))


def test_only_what_is_under_the_mask_counts():
    mask = np.zeros((SIDE, SIDE), bool)
    mask[:, :200] = True
    masked = picture(np.where(mask, clouds(0), spots(0)), mask)
    assert all(regions.centres[:, 0].max() < 200 for regions in spin.find_regions(masked))
    assert distance(masked, picture(clouds(1))) < distance(masked, picture(spots(1)))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 4000), (40000, 1), (9, 9), (64, 64)])
@pytest.mark.parametrize("kind", ["flat", "noise", "stripes", "one pixel unmasked"])
def test_awkward_pictures_get_a_signature(shape, kind):
    grey, mask = np.random.default_rng(0).random(shape), None
    if kind == "flat":
        grey[:] = 0.3
    elif kind == "stripes":
        grey[:] = grey[0]
    elif kind == "one pixel unmasked":
        mask = grey == grey[-1, -1]
    form = spin.DESCRIPTOR.form
    value = form.decode(spin.DESCRIPTOR.stored_value(picture(grey, mask)))
    assert emd(value, value) < 1e-9
    assert np.isfinite(form.embed(value)).all()


def test_flat_pictures_are_alike():
    assert distance(picture(np.full((90, 70), 0.3)), picture(np.full((5, 5), 0.9))) < 0.01


def test_a_fitted_whitening_whitens():
    pictures = [picture(spots(0)), picture(clouds(0))]
    columns = spin.fit_whitening(pictures)
    assert columns.shape == np.load(spin.WHITENING).shape
    points = np.concatenate([found for one in pictures for found in spin._appearances(one)])
    whitened = (points - columns[:, 0]) @ columns[:, 1:]
    np.testing.assert_allclose(whitened.T @ whitened / len(points), np.eye(32), atol=0.25)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 1), (20, 30)])
def test_patches_are_bilinear_samples_of_the_mirrored_picture(shape):
    rng = np.random.default_rng(0)
    space, grid = ScaleSpace(rng.random(shape, np.float32)), rng.uniform(-1, 1, (2, 50))
    ellipses = Ellipses(rng.uniform(0, 9, (3, 2)), np.tile([[40.0, 9], [-5, 30]], (3, 1, 1)))
    x, y = (ellipses.axes @ grid + ellipses.centres[..., None]).swapaxes(0, 1)
    expected = ndimage.map_coordinates(space.levels[0], [y, x], order=1, mode="mirror")
    np.testing.assert_allclose(space.patches(ellipses, grid, detail=99), expected, atol=1e-5)
