import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from graindex import GraindexError, flatten
from graindex.analysis.shape.planes import Plane
from graindex.data.planes import slanted_view
from graindex.data.rooms import room


@pytest.fixture(scope="module")
def grain():
    noise = np.random.default_rng(0).standard_normal((700, 700), np.float32)
    band = cv2.GaussianBlur(noise, (0, 0), 1.5) - cv2.GaussianBlur(noise, (0, 0), 3)
    return np.clip(0.5 + 0.15 * band / band.std(), 0, 1)


def tiles(columns=4, rows=4):
    """1.2 m of pale tiles with dark joints."""
    y, x = np.mgrid[:384, :384]
    joints = (x % (384 // columns) < 4) | (y % (384 // rows) < 4)
    return np.where(joints[..., None], 0.3, [0.75, 0.7, 0.6]).astype(np.float32)


def mapped(homography, points):
    return cv2.perspectiveTransform(np.array([points], float), homography)[0]


def floor_axes(flat, scene):
    """Steps of equal length along the floor's own axes, in the swatch, as complex numbers."""
    x, y, width, height = scene.box
    centre = mapped(np.linalg.inv(scene.from_floor), [(x + width / 2, y + height / 2)])
    points = mapped(flat.homography @ scene.from_floor, centre + 0.2 * np.eye(3, 2, -1)) @ [1, 1j]
    return points[1:] - points[0]


def degrees_off_axis(steps):
    return np.abs(np.angle(steps**4, deg=True) / 4).max()


def degrees_between(first, second):
    return np.degrees(np.arccos(np.minimum(np.vecdot(first, second), 1)))


@pytest.mark.parametrize(("slant", "tilt"), [(25, 10), (40, 90), (55, 230)])
def test_a_plane_is_recovered(grain, slant, tilt):
    flat = flatten(slanted_view(grain, slant, tilt, side=384))
    assert degrees_between(flat.plane.normal, Plane(slant, tilt).normal) < 5
    assert flat.samples().size > 0.3 * 384**2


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


@pytest.mark.parametrize(
    "view",
    [
        {"millimetres": 17},
        {"millimetres": 28, "turn": 45},
        {"millimetres": 26, "pitch": 25, "roll": 4, "size": (768, 1024)},
    ],
    ids=["level", "laid diagonally", "portrait and tilted"],
)
def test_a_rooms_floor_gets_true_proportions_and_straight_joints(view):
    scene = room(tiles(2, 4), np.random.default_rng(1), **view)
    flat = flatten(scene.image, box=scene.box)
    across, down = steps = floor_axes(flat, scene)
    assert degrees_between(flat.plane.normal, scene.normal) < 1.5
    assert abs(across / down) == pytest.approx(1, abs=0.06)
    assert degrees_off_axis(steps) < 1
    assert flat.remark.endswith("as a floor")


def test_square_tiles_give_the_depth_of_a_room_that_is_faced_squarely():
    scene = room(tiles(), np.random.default_rng(1), millimetres=17, yaw=0)
    across, down = floor_axes(flatten(scene.image, box=scene.box), scene)
    assert abs(across / down) == pytest.approx(1, abs=0.04)


def test_a_floor_with_no_texture_is_flattened_by_the_room():
    scene = room(np.full((8, 8, 3), 0.5, np.float32), np.random.default_rng(1), millimetres=17)
    flat = flatten(scene.image, box=scene.box)
    across, down = floor_axes(flat, scene)
    assert degrees_between(flat.plane.normal, scene.normal) < 1.5
    assert abs(across / down) == pytest.approx(1, abs=0.08)
    assert flat.focal_length == pytest.approx(17 * np.hypot(1024, 683) / np.hypot(36, 24), rel=0.08)


def test_a_box_and_the_same_pixels_alone_both_straighten_the_joints():
    scene = room(tiles(), np.random.default_rng(1), millimetres=17)
    x, y, width, height = scene.box
    flat = flatten(scene.image[y : y + height, x : x + width])
    shift = np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])
    alone = scene._replace(box=(0, 0, width, height), from_floor=shift @ scene.from_floor)
    across, down = steps = floor_axes(flat, alone)
    assert degrees_off_axis(steps) < 1
    assert abs(across / down) == pytest.approx(1, abs=0.06)


def test_a_whole_room_is_not_taken_for_one_surface():
    flat = flatten(room(tiles(), np.random.default_rng(1)).image)
    assert flat.plane is None
    assert "corners" in flat.remark


@pytest.mark.parametrize(("rows", "aspect"), [(4, 1), (12, None)], ids=["squares", "oblongs"])
def test_square_tiles_settle_a_focal_length_that_perspective_cannot(rows, aspect):
    """One family of joints stays parallel, so every focal length makes them perpendicular."""
    flat = flatten(slanted_view(tiles(4, rows), 50, 90, side=512, focal_length=380))
    grey = flat.picture.grey
    across, down = (
        np.median(np.diff(np.flatnonzero(np.diff(1.0 * (grey.mean(axis) < 0.5)) > 0)))
        for axis in (0, 1)
    )
    assert across / down == pytest.approx(1, abs=0.04) if aspect else across / down > 2


def test_rough_courses_are_straightened():
    """Noise hides these joints from a line detector."""
    noise = np.random.default_rng(0).standard_normal((384, 384), np.float32)
    courses = 0.5 + 0.15 * noise + 0.25 * (tiles(12, 16)[..., 0] - 0.7)
    flat = flatten(slanted_view(courses.clip(0, 1), 30, 10, turn=20), focal_length=512)
    assert degrees_between(flat.plane.normal, Plane(30, 10).normal) < 2
    grey = flat.picture.grey
    assert grey.mean(axis=1).std() > 0.25 * grey.std()


@pytest.mark.parametrize("box", [None, (40, 200, 300, 170)])
def test_a_frontal_lattice_is_left_alone_at_any_angle(box):
    for shear in ([[1, 0, 0], [0, 1, 0]], [[1, 0.5, 0], [-0.3, 1, 0]]):
        image = cv2.warpAffine(
            tiles(8, 8), np.array(shear, float), (384, 384), borderMode=cv2.BORDER_WRAP
        )
        assert flatten(image, box=box).plane is None


@pytest.mark.parametrize("max_pixels", [10**6, 200**2])
@pytest.mark.parametrize("slant", [0, 45])
def test_the_homography_maps_the_image_to_the_swatch(grain, slant, max_pixels):
    image = slanted_view(cv2.resize(grain[:300, :300], (700, 700)), slant, 60)
    flat = flatten(image, box=(60, 100, 400, 380), max_pixels=max_pixels)
    assert bool(flat.plane) == bool(slant)
    y, x = np.indices(flat.picture.grey.shape) + 0.5
    sources = cv2.perspectiveTransform(np.dstack([x, y]), np.linalg.inv(flat.homography))
    assert ((sources > (60, 100)) & (sources < (460, 480))).all()
    expected = cv2.remap(image, np.float32(sources - 0.5), None, cv2.INTER_LINEAR)
    assert np.corrcoef(expected.ravel(), flat.picture.grey.ravel())[0, 1] > 0.97


def test_corners_give_the_rectangle_its_true_proportions():
    scene = room(np.full((8, 8, 3), 0.5, np.float32), np.random.default_rng(1), millimetres=17)
    x, y, width, height = scene.box
    centre = mapped(np.linalg.inv(scene.from_floor), [(x + width / 2, y + height / 2)])
    rectangle = np.array([(-0.45, 0.3), (0.45, 0.3), (0.45, -0.3), (-0.45, -0.3)])
    corners = mapped(scene.from_floor, centre + rectangle)
    for image in (scene.image, np.zeros_like(scene.image)):  # With the room's help, and without.
        flat = flatten(image, corners=corners)
        assert np.divide(*flat.picture.size) == pytest.approx(1.5, rel=0.05)
        assert degrees_between(flat.plane.normal, scene.normal) < 3
    np.testing.assert_allclose(flat.corners, corners, atol=0.01)
    stated = flatten(scene.image, corners=corners, aspect=0.5)
    assert np.divide(*stated.picture.size) == pytest.approx(0.5, rel=0.02)


def test_the_images_own_corners_change_nothing_in_either_order(grain):
    corners = np.array([(0, 0), (300, 0), (300, 200), (0, 200)])
    for order in ([0, 1, 2, 3], [0, 3, 2, 1]):
        flat = flatten(grain[:200, :300], corners=corners[order])
        np.testing.assert_allclose(flat.picture.pixels, grain[:200, :300], atol=1e-3)


def test_detail_too_fine_for_the_swatch_is_averaged():
    stripes = np.tile(np.float32([0, 1]), (900, 450))
    flat = flatten(stripes, corners=[(0, 0), (900, 0), (900, 900), (0, 900)], aspect=1 / 11)
    assert flat.picture.pixels.std() < 0.1


SQUARE = [(10, 10), (90, 10), (90, 90), (10, 90)]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"corners": SQUARE[:3]}, "four points"),
        ({"corners": [*SQUARE[:3], (1, np.nan)]}, "four points"),
        ({"corners": [*SQUARE[:3], (1,)]}, "four points"),
        ({"corners": [*SQUARE[:3], (10, 701)]}, "10,701 is outside 700×700"),
        ({"corners": [*SQUARE[:3], (90, 90)]}, "same place"),
        ({"corners": [*SQUARE[:3], (50, 50)]}, "one line"),
        ({"corners": [*SQUARE[:3], (70, 30)]}, "inside the other three"),
        ({"corners": [SQUARE[n] for n in (0, 1, 3, 2)]}, "cross"),
        ({"corners": SQUARE, "aspect": 0}, "aspect ratio of 0"),
        ({"corners": SQUARE, "box": (0, 0, 9, 9)}, "not both"),
        ({"aspect": 1}, "needs corners"),
    ],
)
def test_impossible_corners_are_refused(grain, options, complaint):
    with pytest.raises(GraindexError, match=complaint):
        flatten(grain, **options)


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
