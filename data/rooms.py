"""Renders a furnished room with a textured floor, through a known camera."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.indexer.decoding.picture import Box, resize

_SUPERSAMPLING, _CEILING, _FURNITURE = 2, 2.6, 9


class Room(NamedTuple):
    """A rendered photograph and the truth about it.

    Attributes:
        image: (height, width, 3) from 0 to 1.
        box: A part of the image that shows only floor.
        from_floor: (3, 3), from metres along the texture's axes to pixels of the image.
        normal: (3,) the floor's: x to the right, y up, z towards the camera.
    """

    image: Floats
    box: Box
    from_floor: Floats
    normal: Floats


def room(
    texture: Floats,
    rng: np.random.Generator,
    *,
    millimetres: float = 24,
    yaw: float = 30,
    pitch: float = 0,
    roll: float = 0,
    turn: float = 0,
    size: tuple[int, int] = (1024, 683),
) -> Room:
    """Render a random room, from 1.2 to 1.7 m above its floor.

    It has pictures on its walls, and blocks for furniture, of which a third stand askew.

    Args:
        texture: (height, width, 3) from 0 to 1. One copy covers 1.2 m of the floor.
        millimetres: The lens, as a 35 mm equivalent.
        yaw: Degrees that the camera is turned from facing a wall.
        pitch: Degrees that the camera looks down.
        roll: Degrees that it leans.
        turn: Degrees between the texture's axes and the walls.
        size: (width, height) of the image.
    """
    focal_length = millimetres * math.hypot(*size) / math.hypot(36, 24)
    lens = np.array([[focal_length, 0, size[0] / 2], [0, focal_length, size[1] / 2], [0, 0, 1]])
    # The room's x runs right, y down and z forward, from the point of the floor under the camera.
    facing = _rotation(2, roll) @ _rotation(0, pitch) @ _rotation(1, yaw)
    height = rng.uniform(1.2, 1.7)
    camera = lens @ facing @ np.column_stack([np.eye(3), [0, height, 0]])
    laid = _rotation(1, turn)
    from_floor = np.column_stack([camera[:, :3] @ laid[:, ::2], camera[:, 3]])
    nearest = height / math.tan(math.atan(size[1] / 2 / focal_length) + math.radians(pitch))
    far = np.array([nearest + rng.uniform(1.5, 3.5), _CEILING, nearest + rng.uniform(2.5, 4.5)])

    image = _floor(texture, from_floor, size)
    covered = np.zeros(image.shape[:2], np.uint8)
    for face, colour in [*_walls(far, rng), *_furniture(far, height, rng)]:
        if len(outline := _projected(face, camera)):
            cv2.fillConvexPoly(image, outline, colour.tolist(), shift=4)
            cv2.fillConvexPoly(covered, outline, (1,), shift=4)
    light = resize(rng.uniform(0.75, 1.1, (2, 3, 1)).astype(np.float32), *size)
    seen = cv2.GaussianBlur(resize(image, *size), (0, 0), 0.5) * light
    seen += 0.005 * rng.standard_normal(seen.shape, np.float32)
    box = _free_box(resize(covered.astype(np.float32), *size) > 0)
    return Room(seen.clip(0, 1), box, from_floor, facing[:, 1] * [-1, 1, 1])


def _rotation(axis: int, degrees: float) -> Floats:
    return np.asarray(cv2.Rodrigues(np.eye(3)[axis] * math.radians(degrees))[0], np.float64)


def _floor(texture: Floats, from_floor: Floats, size: tuple[int, int]) -> Floats:
    """The texture tiled over the whole floor, at the supersampled size."""
    enlarge = np.array([[_SUPERSAMPLING, 0, -0.5], [0, _SUPERSAMPLING, -0.5], [0, 0, 1]])
    step = 1.2 / texture.shape[1]
    to_texture = np.linalg.inv(enlarge @ from_floor @ np.diag([step, step, 1])).astype(np.float32)
    columns, rows = (np.arange(side * _SUPERSAMPLING, dtype=np.float32) for side in size)
    x, y, nearness = (a * columns + (b * rows + c)[:, None] for a, b, c in to_texture)
    nearness = np.maximum(nearness, 1e-3)
    x, y = x / nearness % texture.shape[1], y / nearness % texture.shape[0]
    return np.asarray(cv2.remap(texture, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP), np.float32)


def _panel(face: Floats, left: float, top: float, right: float, bottom: float) -> Floats:
    """A rectangle within a (4, 3) face, between shares of its sides."""
    shares = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return np.asarray(face[0] + shares @ (face[[1, 3]] - face[0]))


def _block(half_width: float, height: float, half_depth: float) -> Floats:
    """The four sides and the top of a block that stands on the origin, as (5, 4, 3) corners."""
    base = np.array([(-1, 0, 1), (1, 0, 1), (1, 0, -1), (-1, 0, -1)]) * [half_width, 0, half_depth]
    top = base - [0, height, 0]
    return np.array([*([top[n - 1], top[n], base[n], base[n - 1]] for n in range(4)), top])


def _walls(far: Floats, rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """The ceiling and walls with their skirting and pictures, as faces and their colours."""
    *walls, ceiling = _block(*far)
    paint, faces = rng.uniform(0.7, 0.9, 3), [(ceiling, np.full(3, 0.95))]
    for wall in walls:
        faces.append((wall, paint * rng.uniform(0.75, 1.05)))
        faces.append((_panel(wall, 0, 0.96, 1, 1), np.full(3, 0.95)))
        for left in rng.uniform(0, 0.9, 4):
            top, bottom = rng.uniform(0.15, 0.3), rng.uniform(0.45, 0.7)
            faces.append((_panel(wall, left, top, left + 0.08, bottom), rng.uniform(0.1, 1, 3)))
    return faces


def _furniture(far: Floats, eye: float, rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """Blocks near the walls, as faces and their colours, from the farthest to the nearest."""
    bearings = rng.uniform(-1.4, 1.4, _FURNITURE)
    places = np.column_stack([np.sin(bearings), 0 * bearings, np.cos(bearings)])
    places *= far * rng.uniform(0.75, 0.95, (_FURNITURE, 1))
    faces: list[tuple[Floats, Floats]] = []
    for place in sorted(places, key=lambda place: -float(place @ place)):
        askew = _rotation(1, rng.uniform(0, 90) if rng.random() < 1 / 3 else 0)
        block = _block(*rng.uniform([0.25, 0.4, 0.25], [0.7, 1.6, 0.5])) @ askew + place
        colour, middle = rng.uniform(0.15, 0.8, 3), block[:4].mean(axis=(0, 1))
        for face in block:
            centre = face.mean(axis=0)
            if (centre - middle) @ (centre + np.array([0, eye, 0])) < 0:
                shade = colour * rng.uniform(0.6, 1.2)
                faces += [(face, shade), (_panel(face, 0.1, 0.1, 0.9, 0.45), 0.8 * shade)]
    return faces


def _projected(face: Floats, camera: Floats) -> Integers:
    """The part of a face before the camera, as a polygon in sixteenths of supersampled pixels."""
    corners, kept = face @ camera[:, :3].T + camera[:, 3], []
    for start, end in zip(np.roll(corners, 1, axis=0), corners, strict=True):
        if (start[2] > 0.3) != (end[2] > 0.3):
            kept.append(start + (end - start) * (0.3 - start[2]) / (end[2] - start[2]))
        if end[2] > 0.3:
            kept.append(end)
    points = np.reshape(kept, (-1, 3))
    pixels = _SUPERSAMPLING * points[:, :2] / points[:, 2:] - 0.5
    return np.asarray(np.rint(16 * pixels), np.int32)


def _free_box(covered: Flags) -> Box:
    """The largest uncovered box that stands on the bottom edge and is 40% of the image wide."""
    height, width = covered.shape
    free = np.where(covered.any(axis=0), covered[::-1].argmax(axis=0), height)
    across = round(0.4 * width)
    heights = np.lib.stride_tricks.sliding_window_view(free, across).min(axis=1)
    tall = int(np.clip(heights.max(), 1, 0.4 * height))
    return Box(int(heights.argmax()), height - tall, across, tall)
