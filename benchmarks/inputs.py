"""Folders and collections that the speed benchmarks need. Each is made once, under `work`."""

import os
import shutil
from collections.abc import Callable, Iterable
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.harness import Bench
from graindex import Collection, csv_bytes
from graindex.core.walk import image_files
from graindex.data.datasets import read_data_set
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS
from graindex.search.evaluation.protocols import find_protocol
from graindex.search.index import cache

_FOLDERS = {"kth": "kth-tips", "fmd": "fmd/image"}
"""The sets whose images do not lie in the folder of their name."""


def indexed(bench: Bench, name: str) -> Collection:
    """A data set with the default descriptors, brought up to date."""
    if name == "brodatz":
        folder = bench.work / "brodatz-windows"
        if not folder.exists():
            read_data_set(find_protocol(name), bench.datasets / name, bench.work)
    else:
        folder = bench.datasets / _FOLDERS.get(name, name)
    return collection_of(folder, bench.work / name)


def collection_of(folder: Path, place: Path) -> Collection:
    """A folder with the default descriptors, even if an earlier run indexed it with others."""
    library = Collection(place)
    library.index(folder, DEFAULT_DESCRIPTORS)
    return library


def without_caches(library: Collection, place: Path) -> Path:
    """A copy of a collection as `index` leaves it: the catalogue and the search index alone."""
    with library:
        pass  # Closing it makes its file complete.
    place.mkdir(parents=True)
    for name in ("catalogue.sqlite", cache.FILE_NAME):
        shutil.copy2(library.folder / name, place)
    os.sync()  # Or the disk would still be busy with the copy.
    return place


def product_sheet(library: Collection, sheet: Path) -> list[str]:
    """Write a sheet in which each two files are one product, and return the products' names."""
    rows = [(f"S{n // 2}", n // 2 % 100, entry.path) for n, entry in enumerate(library.entries())]
    sheet.write_bytes(csv_bytes([("sku", "price", "image"), *rows]))
    return list(dict.fromkeys(row[0] for row in rows))


def images(bench: Bench, name: str) -> list[Path]:
    return sorted(image_files(bench.datasets / _FOLDERS.get(name, name)))


def made(path: Path, make: Callable[[Path], object], version: str = "") -> Path:
    """`make` fills the folder, unless an earlier run has finished this version of it."""
    if not (mark := path / f".made{version}").exists():
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        make(path)
        mark.touch()
    return path


def copied(files: Iterable[Path], folder: Path) -> Path:
    """Each file goes into a subfolder named as its own is."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.parent.name)
    return folder


def photographs(bench: Bench) -> Path:
    """Thirty of FMD's photographs as 640×480 JPEG files, which no collection holds."""

    def make(folder: Path) -> None:
        for path in images(bench, "fmd")[::34]:
            photograph = ImageOps.fit(Image.open(path).convert("RGB"), (640, 480))
            photograph.save(folder / path.name, quality=90)

    return made(bench.work / "photographs", make)


def large_textures(bench: Bench, side: int, suffix: str) -> Path:
    """Two square files, patched from FMD's photographs at their own size: detail in every pixel."""

    def make(folder: Path) -> None:
        random, paths = np.random.default_rng(side), images(bench, "fmd")
        for number in range(2):
            canvas = _patchwork((side, side), paths, random)
            canvas.save(folder / f"{number}.{suffix}", quality=90, compress_level=2)

    return made(bench.work / f"large-{side}-{suffix}", make)


def room_sized(bench: Bench, count: int) -> Path:
    """Different files in the sizes of the `rooms` photographs, patched from FMD's."""

    def make(folder: Path) -> None:
        random, paths = np.random.default_rng(0), images(bench, "fmd")
        for number, room in zip(range(count), cycle(images(bench, "rooms"))):
            canvas = _patchwork(Image.open(room).size, paths, random)
            canvas.save(folder / f"{number}.jpg", quality=85)

    return made(bench.work / f"room-sized-{count}", make)


def _patchwork(
    size: tuple[int, int], paths: list[Path], random: np.random.Generator
) -> Image.Image:
    """Random ones of some 512×384 photographs, side by side."""
    canvas = Image.new("RGB", size)
    for y in range(0, size[1], 384):
        for x in range(0, size[0], 512):
            canvas.paste(Image.open(paths[random.integers(len(paths))]), (x, y))
    return canvas


def vast_textures(bench: Bench) -> Path:
    """16384 pixels square, in a format that is read by strips and in the two that need most."""

    def make(folder: Path) -> None:
        canvas = Image.open(images(bench, "fmd")[0]).convert("RGB").resize((16384, 16384))
        canvas.save(folder / "strips.png", compress_level=1)
        canvas.save(folder / "progressive.jpg", progressive=True, subsampling="4:4:4")
        canvas.save(folder / "planes.avif", speed=10)

    return made(bench.work / "vast", make)


def small_crops(bench: Bench, count: int) -> Path:
    """Different crops of FMD's photographs, 48 pixels square."""

    def make(folder: Path) -> None:
        for path in images(bench, "fmd")[: count // 10]:
            (folder / path.parent.name).mkdir(exist_ok=True)
            photograph = Image.open(path)
            for at in range(10):
                crop = photograph.crop((40 * at, 160, 40 * at + 48, 208))
                crop.save(folder / path.parent.name / f"{path.stem}-{at}.jpg")

    return made(bench.work / f"crops-{count}", make)
