"""The retrieval protocols: for each a collection, its queries, and their right answers.

The real sets are photographs, micrographs and catalogues. The synthetic ones ask whether a warped
crop finds its source. Their warps come from `graindex.data.views`, which also made the views that
the shipped nuisance projections were fitted to, so they favour Graindex.
"""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import Bench
from benchmarks.inputs import collection_of, copied, images, indexed, made
from graindex import Collection, Described, Entry
from graindex.core.arrays import Pixels
from graindex.core.threads import in_threads
from graindex.data.views import as_jpeg, light_gradient, view
from graindex.search.evaluation.measures import average_precision

ROOM_ANSWERS = {
    "wood-floor": "WoodFloor Planks Wood",
    "tile": "Tiles GlazedTerracotta",
    "carpet": "Carpet",
    "granite": "Granite Marble Terrazzo Onyx Travertine",
    "brick": "Bricks",
    "paving": "PavingStones",
    "grass": "Grass Moss",
    "gravel": "Gravel Rocks",
    "roof": "RoofingTiles",
    "concrete": "Concrete Asphalt Road",
}
"""For each kind of surface in `rooms`, the ambientCG categories that count as right."""

_PIECES = 4
_PLATES_PER_SIDE = 7


class Question(NamedTuple):
    """A query.

    Attributes:
        kind: its class. Sorted by name, the classes fall into a first and a second half.
        is_right: (entries,), true for its right answers.
        own: its place among the entries, if it is one of them. It is no answer to itself.
    """

    path: Path
    kind: str
    is_right: np.ndarray
    own: int | None = None
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True, eq=False)
class RetrievalSet:
    """A protocol.

    Attributes:
        depth: the score is the precision among so many results; None for mAP over all.
    """

    title: str
    library: Collection
    entries: Sequence[Entry]
    questions: Sequence[Question]
    depth: int | None = None

    @property
    def heading(self) -> str:
        measure = {None: "mAP", 1: "first is right"}.get(self.depth, f"precision at {self.depth}")
        return f"{self.title}, {measure}"

    @cached_property
    def examples(self) -> list[Described]:
        """Each question's descriptor values."""
        return in_threads(lambda one: self.library.example(one.path, box=one.box), self.questions)

    @cached_property
    def second_half(self) -> np.ndarray:
        """(questions,), true for those of the classes that no constant is chosen on."""
        kinds = sorted({one.kind for one in self.questions})
        return np.isin([one.kind for one in self.questions], kinds[len(kinds) // 2 :])

    def score(self, question: Question, order: np.ndarray) -> float:
        """In percent, from the places of the results among the entries, best first."""
        is_right = question.is_right[order[order != question.own]]
        if self.depth:
            return 100 * float(is_right[: self.depth].mean())
        return 100 * average_precision(is_right)

    def places(self, image_ids: Sequence[int]) -> np.ndarray:
        """Where these images are among the entries."""
        return np.array([self._place[image_id] for image_id in image_ids])

    @cached_property
    def _place(self) -> dict[int, int]:
        return {entry.image_id: place for place, entry in enumerate(self.entries)}


def real_sets(bench: Bench) -> list[RetrievalSet]:
    return [rooms(bench), shop(bench), *(labelled(bench, name) for name in LABELLED)]


def synthetic_sets(bench: Bench) -> list[RetrievalSet]:
    return [warped_previews(bench), pieces(bench), details(bench), small_among_large(bench)]


LABELLED = {
    "fmd": "FMD",
    "dtd": "DTD",
    "steel": "Steel",
    "brodatz": "Brodatz",
    "uiuc": "UIUC",
    "kth": "KTH-TIPS",
}


@cache
def labelled(bench: Bench, name: str) -> RetrievalSet:
    """Every image against all the others."""
    library = indexed(bench, name)
    entries = _distinct(library)
    labels = np.array([entry.label for entry in entries])
    questions = [
        Question(entry.path, entry.label, labels == entry.label, own)
        for own, entry in enumerate(entries)
    ]
    return RetrievalSet(LABELLED[name], library, entries, questions)


@cache
def rooms(bench: Bench) -> RetrievalSet:
    """Boxes on the surfaces of real rooms and gardens, against ambientCG."""
    library, folder = indexed(bench, "ambientcg"), bench.datasets / "rooms"
    entries = _distinct(library)
    categories = [entry.path.parent.name for entry in entries]
    questions = [
        Question(
            folder / row["photo"],
            row["kind"],
            np.isin(categories, ROOM_ANSWERS[row["kind"]].split()),
            box=tuple(int(row[name]) for name in ("x", "y", "width", "height")),
        )
        for row in _rows(folder / "boxes.csv")
    ]
    return RetrievalSet("Rooms", library, entries, questions, depth=5)


@cache
def shop(bench: Bench) -> RetrievalSet:
    """Each product's detail picture, against the face pictures of all."""
    folder = bench.datasets / "shop"
    rows = _rows(folder / "catalog.csv")
    faces = made(
        bench.work / "shop-faces", partial(copied, [folder / r["face_image"] for r in rows])
    )
    library = collection_of(faces, bench.work / "faces-of-shop")
    entries = _distinct(library)
    names = np.array([entry.path.name for entry in entries])
    questions = [
        Question(folder / row["detail_image"], row["sku"], names == Path(row["face_image"]).name)
        for row in rows
    ]
    return RetrievalSet("Shop", library, entries, questions, depth=1)


@cache
def warped_previews(bench: Bench) -> RetrievalSet:
    """A warped view of each ambientCG preview whose grey deviation is at least 8."""
    paths = images(bench, "ambientcg")
    sources = [path for path in paths if np.std(Image.open(path).convert("L")) >= 8]
    library = indexed(bench, "ambientcg")
    return _source_finding(bench, "Warped previews", library, sources, _warped, 1)


@cache
def pieces(bench: Bench) -> RetrievalSet:
    """Four pieces of each Brodatz plate, against the whole plates."""
    library = collection_of(bench.datasets / "brodatz", bench.work / "plates")
    plates = [entry.path for entry in library.entries()]
    return _source_finding(bench, "Pieces of plates", library, plates, _piece, _PIECES)


@cache
def details(bench: Bench) -> RetrievalSet:
    """Four pieces of each 4K image, among small ones."""
    library, folder = _mixed_sizes(bench)
    sheets = sorted(folder.glob("*.jpg"))
    return _source_finding(bench, "Details of 4K sheets", library, sheets, _piece, _PIECES)


@cache
def small_among_large(bench: Bench) -> RetrievalSet:
    """Two warped views of each small image, with which the tiles of the 4K ones compete."""
    library, folder = _mixed_sizes(bench)
    small = sorted(folder.glob("*.png"))
    return _source_finding(bench, "Small among 4K sheets", library, small, _warped, 2)


@cache
def _mixed_sizes(bench: Bench) -> tuple[Collection, Path]:
    """A collection of 4K images and small ones, and its folder of images.

    There is no set of real 4K textures here. Each stand-in is a sheet of 7 × 7 randomly turned
    copies of a plate. Every fourth plate gets one, and the others join as 256-pixel crops.
    """

    def make(folder: Path) -> None:
        random = np.random.default_rng(0)
        for number, path in enumerate(sorted((bench.datasets / "brodatz").glob("*.gif"))):
            plate = np.asarray(Image.open(path).convert("L"))
            if number % 4:
                Image.fromarray(plate[:256, :256]).save(folder / f"{path.stem}.png")
                continue
            turns = 2 * random.integers(2, size=(_PLATES_PER_SIDE, _PLATES_PER_SIDE))
            sheet = np.block([[np.rot90(plate, turn) for turn in row] for row in turns])
            Image.fromarray(sheet[:4096, :4096]).save(folder / f"{path.stem}.jpg", quality=90)
        copied(images(bench, "ambientcg")[::20], folder)

    folder = made(bench.work / "mixed-images", make)
    return collection_of(folder, bench.work / "mixed"), folder


def _warped(image: Pixels, rng: np.random.Generator) -> Pixels:
    """A crop of 60–90% of the side: turned, slanted up to 30°, unevenly lit, tinted, as JPEG 70."""
    side = min(image.shape[:2])
    extent = rng.uniform(0.6, 0.9) * side
    seen = view(image, rng, extent=extent, side=side, slant=rng.uniform(0, 30))
    lit = np.atleast_3d(seen) * light_gradient(side, 0.2, rng)
    return as_jpeg(lit * rng.uniform(0.9, 1.1, 3), quality=70)


def _piece(image: Pixels, rng: np.random.Generator) -> Pixels:
    """A crop of a quarter to a half of the side, at any rotation, rescaled by 0.5 to 2."""
    extent = rng.uniform(0.25, 0.5) * min(image.shape[:2])
    return view(image, rng, extent=extent, side=round(extent * 2 ** rng.uniform(-1, 1)), slant=0)


def _source_finding(
    bench: Bench,
    title: str,
    library: Collection,
    sources: Sequence[Path],
    warp: Callable[[Pixels, np.random.Generator], Pixels],
    each: int,
) -> RetrievalSet:
    """Seeded warps of some images, whose one right answer is the image that they came from."""

    def make(folder: Path) -> None:
        random = np.random.default_rng(2027)
        for path in sources:
            image = Image.open(path)
            pixels = np.asarray(image.convert("RGB" if image.mode == "RGB" else "L"))
            (folder / path.stem).mkdir()
            for number in range(each):
                seen = Image.fromarray(warp(pixels, random))
                seen.save(folder / path.stem / f"{number}.png", compress_level=1)

    paths = sorted(made(bench.work / f"{title}-queries", make).glob("*/*.png"))
    entries = _distinct(library)
    stems = np.array([entry.path.stem for entry in entries])
    questions = [
        Question(path, path.parent.name.partition("_")[0], stems == path.parent.name)
        for path in paths
    ]
    return RetrievalSet(title, library, entries, questions, depth=1)


def _distinct(library: Collection) -> list[Entry]:
    """One entry for each image."""
    return list({entry.image_id: entry for entry in library.entries()}.values())


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
