"""Selecting a surface by a point, and the focal length in a camera's own JPEG file."""

from itertools import product

import numpy as np
import pytest

import graindex
from graindex.analysis.shape.selection import _largest_box
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from tests.cameras import ADAPTED_LENS, COMPACT, PHONE, REFLEX, camera_jpeg

DIAGONAL, FILM_DIAGONAL = 500, 43.267


def floor(millimetres):
    """400 × 300 pixels of a floor at a slant of 50°, through a lens of this 35 mm equivalent."""
    texture = material_view("terrazzo", side=700) / np.float32(255)
    pixels = millimetres * DIAGONAL / FILM_DIAGONAL
    seen = slanted_view(texture, 50, 90, side=400, focal_length=pixels)[50:350]
    return np.rint(seen * 255).astype(np.uint8)


@pytest.mark.parametrize(("camera", "turns"), [(PHONE._replace(orientation=6), 1), (COMPACT, 0)])
def test_a_cameras_equivalent_focal_length_is_used(camera, turns, tmp_path):
    stored = np.rot90(floor(camera.equivalent), turns)
    (path := tmp_path / "IMG_0001.JPG").write_bytes(camera_jpeg(stored, camera))
    flat = graindex.flatten(path)
    assert flat.focal_length == pytest.approx(camera.equivalent * DIAGONAL / FILM_DIAGONAL, 1e-4)
    assert (flat.plane.slant, flat.plane.tilt) == pytest.approx((50, 90), abs=6)


def test_without_an_equivalent_the_focal_length_is_estimated():
    files = [camera_jpeg(floor(29), camera) for camera in (REFLEX, ADAPTED_LENS)]
    without_exif = b"\xff\xd8" + files[0][4 + int.from_bytes(files[0][4:6]) :]
    assert len({graindex.flatten(file).focal_length for file in [*files, without_exif]}) == 1


def test_a_point_selects_its_own_surface(learned):
    room = material_view("brick", side=320)
    room[160:, 96:] = material_view("terrazzo", side=320)[160:, 96:]
    x, y, width, height = graindex.surface_at(room, (200, 250))
    assert (96 <= x < 140, 160 <= y < 200, x + width, y + height) == (True, True, 320, 320)
    x, y, width, height = graindex.surface_at(room, (319, 0))
    assert (x + width, y, height <= 170, width * height > 320 * 80) == (320, 0, True, True)
    assert graindex.surface_at(room[:3, :5], (4, 2)) == (0, 0, 5, 3)
    with pytest.raises(graindex.GraindexError, match="outside 320×320"):
        graindex.surface_at(room, (320, 5))


@pytest.mark.parametrize("seed", range(10))
def test_the_box_is_the_largest_of_all_around_the_cell(seed):
    inside = np.random.default_rng(seed).random((6, 7)) < 0.85
    inside[2, 4] = True
    boxes = product(range(3), range(5), range(3, 7), range(5, 8))
    areas = {(t, a, b, z): (b - t) * (z - a) for t, a, b, z in boxes if inside[t:b, a:z].all()}
    assert areas[_largest_box(inside, (2, 4))] == max(areas.values())
