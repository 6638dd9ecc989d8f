"""Every command as a whole process, on usual inputs and on far larger ones."""

import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.costs import Cost, graindex, megabytes
from benchmarks.harness import Bench, table
from benchmarks.mixtures import large_collection
from graindex.data.demo import material_view

_ON_A_COLLECTION = {
    "`info`": "info",
    "`index`, with nothing new": "index",
    "`search`": "search {query}",
    "`search --by spin`": "search {query} --by spin",
    "`find`": "find {query}",
    "`classify`, the first time": "classify {query}",
    "`classify`, 30 files": "classify {photographs}",
    "`name-materials`, the first time": "name-materials {query}",
    "`name-materials` again": "name-materials {query}",
    "`duplicates`": "duplicates",
    "`label export`": "label export {out}/labels.csv",
    "`export`": "export {out}/vectors.npz",
    "`evaluate`, 200 queries and one split": "evaluate --queries 200 --splits 1 --no-curve",
    "`tune`": "tune",
}
_ON_AN_IMAGE = {
    "`segment`": "segment {image} -o {out}/labels.png",
    "`flatten`": "flatten {image} -o {out}/flat.png",
    "`synthesize --size 4K --tileable`": "synthesize {image} --size 4K --tileable -o {out}/4k.png",
    "`synthesize --tileable`": "synthesize {image} --tileable -o {out}/tile.png",
    "`fill`, a hole of a fifth of the side": "fill {image} --mask {mask} -o {out}/filled.png",
    "`transfer`": "transfer {image} {query} -o {out}/painted.png",
}
_SIDES = 1100, 3500


def speed(bench: Bench) -> str:
    photographs = inputs.photographs(bench)
    query = min(photographs.glob("*.jpg"))
    collections = [inputs.indexed(bench, "fmd"), large_collection(bench)]
    with TemporaryDirectory(dir=bench.work) as out:
        files = {"out": Path(out), "query": query, "photographs": photographs}
        _on_an_image(300, files)  # Numba compiles once per machine, which is not timed.
        by_image = [_on_an_image(side, files) for side in _SIDES]
        by_collection = [_on_a_collection(one.folder, files) for one in collections]
    images = [f"{len(one):,} images" for one in collections]
    pixels = [f"{side * side / 1e6:.1f} megapixels" for side in _SIDES]
    return f"{_table(images, by_collection)}\n\n{_table(pixels, by_image)}"


def _on_a_collection(folder: Path, files: dict[str, Path]) -> dict[str, Cost]:
    """On a copy, without what earlier runs have learnt."""
    learnt = shutil.ignore_patterns("classifier.*", "naming-*")
    copy = shutil.copytree(folder, files["out"] / folder.name, ignore=learnt)
    return {
        title: graindex(*_arguments(line, files), "-c", copy, interval=0.2)
        for title, line in _ON_A_COLLECTION.items()
    }


def _on_an_image(side: int, files: dict[str, Path]) -> dict[str, Cost]:
    files = files | {"image": files["out"] / "image.jpg", "mask": files["out"] / "mask.png"}
    Image.fromarray(material_view("pebbles", seed=77, side=side)).save(files["image"], quality=92)
    Image.fromarray(np.pad(np.ones((side // 5,) * 2, bool), 2 * side // 5)).save(files["mask"])
    return {
        title: graindex(*_arguments(line, files), interval=0.2)
        for title, line in _ON_AN_IMAGE.items()
    }


def _arguments(line: str, files: dict[str, Path]) -> list[str]:
    return [word.format_map(files) for word in shlex.split(line)]


def _table(sizes: list[str], columns: list[dict[str, Cost]]) -> str:
    def cell(cost: Cost) -> str:
        return f"{cost.seconds:.1f} s, {megabytes(cost.memory)}"

    rows = ([title, *(cell(column[title]) for column in columns)] for title in columns[0])
    return table(["Command", *sizes], rows)
