"""Flattening a surface that was photographed at an angle."""

import csv
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from benchmarks import costs
from benchmarks.harness import Bench, average_precision, table
from benchmarks.inputs import images, indexed, made
from benchmarks.retrieval_sets import ROOM_ANSWERS
from graindex import Box, Collection, Flattened, flatten, load
from graindex.analysis.shape.planes import Plane
from graindex.core.arrays import Floats
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from graindex.data.rooms import Room, room

PLATES = (2, 4, 5, 9, 28, 29, 32, 57, 66, 92)
FLOORS = (
    "Carpet",
    "Concrete",
    "Marble",
    "PavingStones",
    "Planks",
    "Terrazzo",
    "Tiles",
    "WoodFloor",
)
WALL_FACE = Box(100, 120, 700, 480)
"""The part of the wall's first view that lies on its main face in every view."""

_VIEWS_PER_PLATE, _ROOMS_PER_FLOOR, _WALL_VIEWS = 10, 12, range(2, 6)

_Row = tuple[str, object, str]


class _Surface(NamedTuple):
    """A box in one of the `rooms` photographs."""

    photograph: Path
    box: Box
    kind: str
    plane: str
    lines: bool


def quality(bench: Bench) -> str:
    parts = (_real_rooms, _wall, _rendered_rooms, _slanted, _frontal)
    return table(("Measure", "Result", "Target"), [row for part in parts for row in part(bench)])


def search(bench: Bench) -> str:
    plates, windows = Collection(bench.work / "plates"), indexed(bench, "brodatz")
    plates.index(bench.datasets / "brodatz")
    materials, scores = indexed(bench, "ambientcg"), dict[str, list[list[float]]]()

    def record(measure: str, without: float, flattened: float) -> None:
        scores.setdefault(measure, []).append([100 * without, 100 * flattened])

    def precision(kind: str, image: Path, box: Box) -> Iterator[float]:
        for flattened in (False, True):
            found = materials.search(image, 5, box=box, flatten=flattened)
            yield float(np.mean([m.path.parent.name in ROOM_ANSWERS[kind].split() for m in found]))

    for one in _surfaces(bench):
        record("`rooms` against ambientCG, precision at 5", *precision(one.kind, *one[:2]))
    for number in _WALL_VIEWS:
        record("`wall`, the same", *precision("brick", *_wall_view(bench, number)[:2]))
    for name, _, image in list(_slanted_views(bench))[::2]:
        firsts = (plates.search(image, 1, flatten=f)[0].path.stem == name for f in (False, True))
        record("Slanted plates: the source is first of 111", *firsts)
        rankings = (windows.search(image, len(windows), flatten=f) for f in (False, True))
        precisions = (average_precision([m.label == name for m in one]) for one in rankings)
        record("Slanted plates: mAP among 999 windows", *precisions)
    for path in images(bench, "brodatz"):
        # A plate that is left alone is searched as usual, so it need not be flattened again.
        hits = (
            [m.label == path.stem for m in windows.search(path, 9, flatten=f)]
            for f in (False, bool(flatten(path).plane))
        )
        record("Frontal plates: precision at 9 windows", *(float(np.mean(one)) for one in hits))
    rows = []
    for measure, pairs in scores.items():
        before, after = np.transpose(pairs)
        changes = f"{np.count_nonzero(after > before)} / {np.count_nonzero(after < before)}"
        rows.append((measure, len(pairs), before.mean(), after.mean(), changes))
    return table(("Search, %", "Queries", "Without", "With `--flatten`", "Better / worse"), rows)


def speed(bench: Bench) -> str:
    report, folder = costs.Report(), made(bench.work / "floors", _photographs, version="2")
    for work, function, name in (
        ("Search after flattening", partial(_search, indexed(bench, "brodatz").folder), "floor"),
        ("Flatten, at full size,", _flatten, "floor"),
        ("Flatten the floor of a room in", _flatten_bottom, "room"),
    ):
        pair = (folder / f"{name}-{size}.jpg" for size in ("large", "small"))
        ours, peer = (costs.apart(costs.each, function, [image]) for image in pair)
        report.within(f"{work} a 12-megapixel JPEG; the peer is ours at 512×512", ours, peer, 5)
        report.fact(
            "Its peak memory", costs.megabytes(ours.memory), "≤ 2 GB", met=ours.memory <= 2e9
        )
    return str(report)


def _real_rooms(bench: Bench) -> Iterator[_Row]:
    results = [(one, flatten(one.photograph, box=one.box)) for one in _surfaces(bench)]
    floors = [(one, flat) for one, flat in results if one.plane == "floor"]
    found = [flat.remark.endswith("floor") for _, flat in floors]
    yield "`rooms`: floors, drives and worktops flattened as such", _share(found), "≥ 90%"
    others = [flat.remark.endswith(one.plane) for one, flat in results if one.plane == "roof"]
    yield "Roofs flattened as such", _share(others), ""
    others = [
        flat.remark.endswith("wall") or "no slant" in flat.remark
        for one, flat in results
        if one.plane == "wall"
    ]
    yield "Walls flattened as such, or found to be frontal", _share(others), ""
    lined = [flat.picture.grey for one, flat in floors if one.lines]
    title = "Floors with lines: three quarters of the segments' length is within 3° of an axis"
    yield title, _share([_aligned(grey) >= 0.75 for grey in lined]), "≥ 80%"
    title = "The same, of segments longer than a fifth of the swatch's side"
    yield title, _share([_aligned(grey, 0.2) >= 0.75 for grey in lined]), ""
    frontal = [
        load(path).grey
        for path in images(bench, "ambientcg")
        if path.parent.name in ("PavingStones", "Tiles", "WoodFloor")
    ]
    title = "For comparison, all segments of ambientCG's frontal paving, tiles and wood floors"
    yield title, _share([_aligned(grey) >= 0.75 for grey in frontal]), ""


def _wall(bench: Bench) -> Iterator[_Row]:
    x, y, width, height = WALL_FACE
    grid = np.reshape(
        np.meshgrid(np.linspace(x, x + width, 9), np.linspace(y, y + height, 9)), (2, -1)
    ).T
    errors = []
    for number in _WALL_VIEWS:
        image, box, from_first = _wall_view(bench, number)
        seen = _mapped(flatten(image, box=box).homography @ from_first, grid) @ [1, 1j]
        # A similarity is a linear function of a complex number.
        squares = np.linalg.lstsq(np.vander(seen, 2), grid @ [1, 1j])[1][0]
        errors.append(f"{100 * np.sqrt(squares / len(grid)) / width:.1f}")
    yield "`wall`, views 2 to 5: RMS error of a grid, % of its width", ", ".join(errors), "≤ 3"


def _rendered_rooms(bench: Bench) -> Iterator[_Row]:
    for title, tilted in ("Rendered rooms, level", False), ("Tilted by 5° to 35°, portrait", True):
        normals, proportions = np.transpose([_room_errors(one) for one in _rooms(bench, tilted)])
        for measure, errors, target in (
            (f"{title}: median error of the normal, ° (90th percentile)", normals, "≤ 3"),
            ("The same, of the proportions, %", proportions, "≤ 8"),
        ):
            result = "{:.1f} ({:.1f})".format(*np.percentile(errors, [50, 90]))
            yield measure, result, "" if tilted else target


def _slanted(bench: Bench) -> Iterator[_Row]:
    errors = [
        _normal_error(flatten(image, focal_length=image.shape[1]), plane.normal)
        for _, plane, image in _slanted_views(bench)
    ]
    result = "{:.1f} ({:.1f})".format(*np.percentile(errors, [50, 90]))
    yield "Slanted plates: median error of the normal, ° (90th percentile)", result, "≤ 7"


def _frontal(bench: Bench) -> Iterator[_Row]:
    for name, title in ("brodatz", "Brodatz plates"), ("ambientcg", "ambientCG images"):
        alone = [flatten(path).plane is None for path in images(bench, name)]
        yield f"Frontal {title} left alone", _share(alone), "≥ 97%"


def _share(flags: list[bool]) -> str:
    return f"{sum(flags):,} of {len(flags):,}, {np.mean(flags):.1%}"


def _mapped(homography: Floats, points: Floats) -> Floats:
    return np.asarray(cv2.perspectiveTransform(np.array([points], np.float64), homography)[0])


def _aligned(grey: Floats, shortest: float = 0) -> float:
    """The share of the length of LSD's segments that lies within 3° of an axis; 0 if none.

    Args:
        shortest: Segments under this share of the image's mean side are left out.
    """
    found = cv2.createLineSegmentDetector().detect(np.rint(255 * grey).astype(np.uint8))[0]
    steps = np.reshape([] if found is None else found, (-1, 4)) @ [-1, -1j, 1, 1j]
    lengths = np.abs(steps) * (np.abs(steps) > shortest * np.sqrt(grey.size))
    return float(lengths @ (np.abs(np.angle(steps**4, deg=True)) <= 4 * 3) / max(lengths.sum(), 1))


def _normal_error(flat: Flattened, truth: Floats) -> float:
    """In degrees. An image that was left alone counts as frontal."""
    return float(np.degrees(np.arccos(min((flat.plane or Plane(0, 0)).normal @ truth, 1))))


def _room_errors(scene: Room) -> tuple[float, float]:
    """That of the normal in degrees, and by how many percent a circle on the floor is stretched."""
    flat = flatten(scene.image, box=scene.box)
    centre = _mapped(np.linalg.inv(scene.from_floor), flat.corners).mean(axis=0)
    points = _mapped(flat.homography @ scene.from_floor, centre + 0.01 * np.eye(3, 2, -1))
    return _normal_error(flat, scene.normal), 100 * (np.linalg.cond(points[1:] - points[0]) - 1)


def _surfaces(bench: Bench) -> Iterator[_Surface]:
    folder = bench.datasets / "rooms"
    for row in csv.DictReader((folder / "boxes.csv").read_text("utf-8").splitlines()):
        box = Box(*(int(row[name]) for name in Box._fields))
        yield _Surface(folder / row["photo"], box, row["kind"], row["plane"], row["lines"] == "yes")


def _wall_view(bench: Bench, number: int) -> tuple[Path, Box, Floats]:
    """A view of the wall, a box within `WALL_FACE`, and the homography from the first view."""
    image = bench.datasets / f"wall/img{number}.jpg"
    from_first, (x, y, width, height) = np.loadtxt(image.with_name(f"H1to{number}p.txt")), WALL_FACE
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    _, low, high, _ = np.sort(_mapped(from_first, corners), axis=0).astype(int)
    return image, Box(*low, *(high - low)), from_first


def _rooms(bench: Bench, tilted: bool) -> Iterator[Room]:
    """Rooms that face any way, with a third of their floors laid diagonally."""
    rng = np.random.default_rng(1 + tilted)
    for name in FLOORS:
        paths = sorted((bench.datasets / "ambientcg" / name).glob("*.jpg"))
        for number in rng.choice(len(paths), _ROOMS_PER_FLOOR // (1 + tilted)):
            texture = cv2.resize(load(paths[number]).rgb, (384, 384), interpolation=cv2.INTER_CUBIC)
            yield room(
                np.asarray(texture, np.float32),
                rng,
                millimetres=rng.uniform(16, 35),
                yaw=rng.uniform(-45, 45),
                pitch=tilted * rng.uniform(5, 35),
                roll=tilted * rng.normal(0, 3),
                turn=rng.choice([0, 0, 45]),
                size=(768, 1024) if tilted else (1024, 683),
            )


def _slanted_views(bench: Bench) -> Iterator[tuple[str, Plane, np.ndarray]]:
    """Views of Brodatz plates that fill the image, each with the plate's name and its plane."""
    rng = np.random.default_rng(0)
    for number in PLATES:
        texture = load(bench.datasets / f"brodatz/D{number}.gif").grey
        for _ in range(_VIEWS_PER_PLATE):
            plane = Plane(rng.uniform(20, 60), rng.uniform(0, 360))
            seen = slanted_view(texture, plane.slant, plane.tilt, turn=rng.uniform(0, 360))
            yield f"D{number}", plane, np.rint(seen * 255).astype(np.uint8)


def _photographs(folder: Path) -> None:
    """A floor that fills the view, and a room, each at 12 megapixels and at 512×512."""
    texture = material_view("terrazzo", side=512).astype(np.float32) / 255
    for name, pixels in {
        "floor": slanted_view(texture, 45, 90, side=1024),
        "room": room(texture, np.random.default_rng(0), size=(1024, 1024)).image,
    }.items():
        image = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
        large = image.crop((0, 128, 1024, 896)).resize((4000, 3000))
        large.save(folder / f"{name}-large.jpg", quality=90)
        image.resize((512, 512)).save(folder / f"{name}-small.jpg", quality=90)


_opened = cache(Collection)


def _search(folder: Path, image: Path) -> None:
    _opened(folder).search(image, flatten=True)


def _flatten(image: Path) -> None:
    assert flatten(image).plane


def _flatten_bottom(image: Path) -> None:
    width, height = Image.open(image).size
    assert flatten(image, box=(width // 4, height * 7 // 8, width // 2, height // 8)).plane
