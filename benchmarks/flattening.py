"""Flattening a surface that was photographed at an angle."""

from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import costs
from benchmarks.harness import Bench, average_precision, table
from benchmarks.inputs import indexed, made
from graindex import Collection, flatten, load
from graindex.analysis.shape.planes import Plane
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view

PLATES = (2, 4, 5, 9, 28, 29, 32, 57, 66, 92)
_VIEWS_PER_PLATE = 10


def quality(bench: Bench) -> str:
    plates, windows = Collection(bench.work / "plates"), indexed(bench, "brodatz")
    plates.index(bench.datasets / "brodatz")
    rng, errors, refused, retrieval = np.random.default_rng(0), [], 0, []
    for number in PLATES:
        texture, name = load(bench.datasets / f"brodatz/D{number}.gif").grey, f"D{number}"
        for _ in range(_VIEWS_PER_PLATE):
            plane = Plane(rng.uniform(20, 60), rng.uniform(0, 360))
            seen = slanted_view(texture, plane.slant, plane.tilt, turn=rng.uniform(0, 360))
            image = np.rint(seen * 255).astype(np.uint8)
            flat = flatten(image, focal_length=image.shape[1])
            refused += flat.plane is None
            cosine = (flat.plane or Plane(0, 0)).normal @ plane.normal
            errors.append(np.degrees(np.arccos(min(cosine, 1))))
            views = [plates.example(image), plates.example(flat.samples())]
            for query in (*views, views if flat.plane else views[0]):
                hits = [match.label == name for match in windows.search(query, len(windows))]
                is_first = plates.search(query, 1)[0].path.stem == name
                retrieval.append((is_first, average_precision(hits)))
    firsts, precisions = 100 * np.reshape(retrieval, (-1, 3, 2)).mean(axis=0).T
    rows = [
        ("Median error of the normal, °", float(np.median(errors)), "≤ 7"),
        ("The same, last five plates", float(np.median(errors[len(errors) // 2 :])), ""),
        ("90th percentile, °", float(np.percentile(errors, 90)), ""),
        ("Left alone, and counted as frontal", refused, ""),
    ]
    return (
        f"Shape from texture, on {len(errors)} views of ten Brodatz plates: 512×512, slants of 20° "
        "to 60°, any tilt and turn.\n\n"
        + table(("Measure", "Result", "Target"), rows)
        + "\n\n"
        + table(
            ("Search with", "The view", "Its swatch alone", "Both, as `--flatten` does"),
            [("Source first of 111 plates, %", *firsts), ("mAP among 999 windows", *precisions)],
        )
    )


def speed(bench: Bench) -> str:
    report, floors = costs.Report(), made(bench.work / "floors", _floors)
    for work, function in (
        ("Search after flattening", partial(_search, indexed(bench, "brodatz").folder)),
        ("Flatten, at full size,", _flatten),
    ):
        ours, peer = (
            costs.apart(costs.each, function, [one]) for one in sorted(floors.glob("*.jpg"))
        )
        report.within(f"{work} a 12-megapixel JPEG; the peer is ours at 512×512", ours, peer, 5)
        report.fact(
            "Its peak memory", costs.megabytes(ours.memory), "≤ 2 GB", met=ours.memory <= 2e9
        )
    return str(report)


def _floors(folder: Path) -> None:
    """One view of a floor, at 12 megapixels and at 512×512."""
    texture = material_view("terrazzo", side=512).astype(np.float32) / 255
    floor = Image.fromarray(
        np.rint(slanted_view(texture, 45, 90, side=1024) * 255).astype(np.uint8)
    )
    floor.crop((0, 128, 1024, 896)).resize((4000, 3000)).save(folder / "large.jpg", quality=90)
    floor.resize((512, 512)).save(folder / "small.jpg", quality=90)


_opened = cache(Collection)


def _search(folder: Path, image: Path) -> None:
    _opened(folder).search(image, flatten=True)


def _flatten(image: Path) -> None:
    flat = flatten(image)
    assert flat.plane
    assert flat.picture.pixels.shape[1::-1] == Image.open(image).size
