import math

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from graindex import GraindexError, flatten, load
from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.frontal_view import frontal_view
from graindex.analysis.shape.planes import Plane
from graindex.data.planes import slanted_view


@pytest.fixture(scope="module")
def grain():
    noise = np.random.default_rng(0).standard_normal((700, 700), np.float32)
    band = cv2.GaussianBlur(noise, (0, 0), 1.5) - cv2.GaussianBlur(noise, (0, 0), 3)
    return np.clip(0.5 + 0.15 * band / band.std(), 0, 1)


def degrees_between(first, second):
    return np.degrees(np.arccos(np.minimum(np.vecdot(first, second), 1)))


@pytest.mark.parametrize(("slant", "tilt"), [(25, 10), (40, 90), (55, 230)])
def test_a_plane_is_recovered(grain, slant, tilt):
    flat = flatten(slanted_view(grain, slant, tilt, side=384))
    assert degrees_between(flat.plane.normal, Plane(slant, tilt).normal) < 5
    assert flat.samples().shape == (384, 384)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1)])
def test_the_focal_length_is_read_from_exif(grain, tmp_path, orientation, turns):
    """A 24 mm lens: 400 pixels, over a diagonal of 721."""
    wide = slanted_view(grain, 40, 90, side=600, focal_length=400)[100:500]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photograph = Image.fromarray(np.rot90(np.uint8(255 * wide), turns))
    for millimetres, expected in [(0, 600), (1, 600), (24, 400)]:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = millimetres
        photograph.save(tmp_path / "floor.jpg", exif=exif, quality=95)
        flat = flatten(tmp_path / "floor.jpg", box=(200, 50, 400, 350))
        assert flat.focal_length == pytest.approx(expected, abs=1)
    assert degrees_between(flat.plane.normal, Plane(40, 90).normal) < 5
    stated = flatten(tmp_path / "floor.jpg", focal_length="48 mm").focal_length
    assert stated == pytest.approx(48 * np.hypot(600, 400) / np.hypot(36, 24))
    assert flatten(tmp_path / "floor.jpg", focal_length=500).focal_length == 500


def test_the_frontal_view_undoes_a_projection_by_rotation_matrices():
    """The picture holds the plane's own coordinates, which must come out as a square grid."""
    plane, focal_length = Plane(50, 30), 400
    axis = np.cross([0, 0, 1], plane.normal)
    turn = cv2.Rodrigues(axis / np.linalg.norm(axis) * math.radians(plane.slant))[0]
    y, x = np.mgrid[:200, :300] + 0.5
    rays = np.dstack([x - 150, 100 - y, np.full_like(x, -focal_length)])
    points = rays * (-plane.normal[2] / (rays @ plane.normal))[..., None] + [0, 0, 1]
    picture = load((0.5 + points @ turn / 6).astype(np.float32))
    seen = frontal_view(picture, Camera(focal_length, 150, 100), plane)[0].pixels[5:-5, 5:-5]
    right, down = np.diff(seen, axis=1), np.diff(seen, axis=0)
    step = right[..., 0].mean()
    assert np.abs(right / step - [1, 0, 0]).max() < 0.1
    assert np.abs(down / step - [0, -1, 0]).max() < 0.1


def test_too_little_evidence_leaves_the_image_alone(grain):
    streaks = cv2.resize(grain[:100, :300], (300, 300))  # Foreshortened to all appearances.
    for image in (np.full((300, 300), 0.5), grain[:300, :300], grain[:20, :20], streaks):
        flat = flatten(image)
        assert flat.plane is None
        assert "left as it is" in flat.remark
        np.testing.assert_allclose(flat.picture.pixels, image, atol=1e-6)
        assert flat.overlay().shape == (*image.shape, 3)


def test_needles_follow_a_cylinder(grain):
    y, x = (np.mgrid[:400, :400].astype(np.float32) - 200) / 210
    flat = flatten(cv2.remap(grain, 350 + 260 * np.arcsin(x), 350 + 260 * y, cv2.INTER_LINEAR))
    places, normals = flat.needles()
    sideways = (places[:, 0] - 200) / 210
    truth = np.column_stack([sideways, 0 * sideways, np.sqrt(1 - sideways**2)])
    assert flat.plane is None
    assert np.median(degrees_between(normals, truth)[np.abs(sideways) > 0.5]) < 12


def test_depth_and_transparency_are_kept(grain):
    grey = (slanted_view(grain, 40, 90, side=256) * 65535).astype(np.uint16)
    alpha = np.full_like(grey, 65535)
    alpha[100:130, 100:130] = 0
    samples = flatten(np.dstack([grey, grey, grey, alpha])).samples()
    assert samples.dtype == np.uint16
    assert set(np.unique(samples[..., -1])) == {0, 65535}


@pytest.mark.parametrize("focal_length", [0, -1, 35, float("nan"), "wide"])
def test_an_impossible_focal_length_is_refused(grain, focal_length):
    with pytest.raises(GraindexError, match="35 mm equivalent"):
        flatten(grain, focal_length=focal_length)
