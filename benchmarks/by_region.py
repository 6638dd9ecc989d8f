"""A catalogue of people, indexed whole and by their tops: does a piece of cloth find its wearer?"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import graindex
from benchmarks.harness import Bench, table
from benchmarks.regions_peers import Array

_TOP = 3
_SHOWN = 5


def quality(bench: Bench) -> str:
    folder = bench.datasets / "regions" / "clothes"
    if not (model := bench.work / "by-region.npz").exists():
        graindex.learn_regions(folder / "examples", folder / "examples-labels").save(model)
    whole, by_top = (graindex.Collection(bench.work / f"clothes-{one}") for one in ("all", "top"))
    whole.index(folder / "test")
    lacking = by_top.index(folder / "test", model=model, region=_TOP).without_region

    people, others = (graindex.image_files(folder / part) for part in ("test", "examples"))
    crops = [_largest_square(*_with_top(path)) for path in people]
    worn = [_worn(crop, *_with_top(others[at % len(others)])) for at, crop in enumerate(crops)]
    rows = [
        (title, *_found(library, crops, people), *_found(library, worn, people))
        for title, library in (("Whole images", whole), ("**By the learnt top**", by_top))
    ]
    columns = ("first", f"in the first {_SHOWN}")
    header = ["Indexed", *(f"{query}: {one}, %" for query in ("Crop", "Worn") for one in columns)]
    return (
        f"{table(header, rows)}\n\nThe catalogue is the {len(people)} test photographs, and the "
        f"model learns from the examples. It finds a top in {len(people) - len(lacking)} of them. "
        "*Crop* searches with the largest square inside a person's true top. *Worn* searches with "
        "one of the examples, whose true top is painted over with that square. Neither has a box."
    )


def _with_top(path: Path) -> tuple[Array, Array]:
    """A photograph's pixels, and the mask of its true top."""
    labels = path.parent.with_name(f"{path.parent.name}-labels") / f"{path.stem}.png"
    return np.array(Image.open(path).convert("RGB")), np.asarray(Image.open(labels)) == _TOP


def _largest_square(pixels: Array, mask: Array) -> Array:
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    (y, x), reach = np.unravel_index(depth.argmax(), depth.shape), int(depth.max()) - 1
    return pixels[y - reach : y + reach + 1, x - reach : x + reach + 1]


def _worn(cloth: Array, pixels: Array, mask: Array) -> Array:
    """A photograph with its mask filled by mirrored repeats of some cloth."""
    height, width = mask.shape
    repeated = np.pad(cloth, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    return np.where(mask[..., None], repeated, pixels)


def _found(
    library: graindex.Collection, queries: Sequence[Array], answers: Sequence[Path]
) -> tuple[float, float]:
    """How often, in percent, a query's answer comes first, and among the first few."""
    hits = np.array(
        [
            [match.path == answer for match in library.search(query, _SHOWN)]
            for query, answer in zip(queries, answers, strict=True)
        ]
    )
    return 100 * float(hits[:, 0].mean()), 100 * float(hits.any(axis=1).mean())
