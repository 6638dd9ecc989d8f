"""Every command as a whole process, on usual inputs and on far larger ones.

`neighbours`, `ui` and `serve` have sections of their own.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.costs import Cost, graindex, megabytes
from benchmarks.harness import Bench, table
from benchmarks.mixtures import large_collection
from graindex import Collection
from graindex.data.demo import material_view
from graindex.indexer.decoding.video import Clip

_ON_A_COLLECTION = {
    "`info`": "info",
    "`index`, with nothing new": "index",
    "`search`": "search {query}",
    "`search --text`, the first time": "search --text 'dark herringbone oak'",
    "`search --text` again": "search --text 'white marble'",
    "`search --by spin`, the first time": "search {query} --by spin",
    "`search --by spin` again": "search {query} --by spin",
    "`find`": "find {query}",
    "`classify`, the first time": "classify {query}",
    "`classify`, 30 files": "classify {photographs}",
    "`concepts`": "concepts {query}",
    "`name-materials`, the first time": "name-materials {query}",
    "`name-materials` again": "name-materials {query}",
    "`duplicates`": "duplicates",
    "`evaluate`, 200 queries and one split": "evaluate --queries 200 --splits 1 --no-curve",
    "`export` as `.npz`": "export {out}/vectors.npz",
    "`export` as Parquet": "export {out}/vectors.parquet",
    "`tune`": "tune",
    "`label export`": "label export {out}/labels.csv",
    "`label import` of that file": "label import {out}/labels.csv",
    "`label set`": "label set other {indexed}",
    "`classify` after that edit": "classify {query}",
    "`label orphans`": "label orphans",
    "`fields import`, a row for each file": "fields import {out}/catalog.csv --item sku",
    "`fields list`": "fields list",
    "`search --item --where`": "search --item S7 --where price<40",
    "`fields clear`": "fields clear",
    "`forget` of the largest folder": "forget {root}",
}
_ON_AN_IMAGE = {
    "`segment`": "segment {image} -o {out}/segments.png",
    "`measure`": "measure {image}",
    "`flatten`": "flatten {image} -o {out}/flat.png",
    "`inspect`, with no model": "inspect {image}",
    "`learn defects`": "learn defects {image} -o {out}/defects.npz",
    "`inspect --model`": "inspect {image} --model {out}/defects.npz",
    "`learn regions`": "learn regions {out}/image {out}/labels -o {out}/regions.npz",
    "`segment --model`": "segment {image} --model {out}/regions.npz -o {out}/regions.png",
    "`synthesize --size 4K --tileable`": "synthesize {image} --size 4K --tileable -o {out}/4k.png",
    "`synthesize --tileable`": "synthesize {image} --tileable -o {out}/tile.png",
    "`fill`, a hole of a fifth of the side": "fill {image} --mask {mask} -o {out}/filled.png",
    "`transfer`": "transfer {image} {query} -o {out}/painted.png",
    "`blend`": "blend {image} {query} --box 0,0,200,200 --at 50,50 -o {out}/blended.png",
}
_ON_A_CLIP = {
    "`video shots`": "video shots {clip}",
    "`video background`": "video background {clip} -o {out}/background.png",
    "`video foreground`": "video foreground {clip} -o {out}/masks",
}
_SIDES = 1100, 3500
_FRAMES = 300, 3000


def on_collections(bench: Bench) -> str:
    collections = [inputs.indexed(bench, "fmd"), large_collection(bench)]
    _on_a_collection(bench, collections[0])  # Numba compiles once per machine, which is not timed.
    columns = [_on_a_collection(bench, one) for one in collections]
    return _table([f"{len(one):,} images" for one in collections], columns)


def on_files(bench: Bench) -> str:
    _on_an_image(bench, 300), _on_a_clip(bench, 30)  # For Numba again.
    by_image = [_on_an_image(bench, side) for side in _SIDES]
    by_clip = [_on_a_clip(bench, frames) for frames in _FRAMES]
    pixels = [f"{side * side / 1e6:.1f} megapixels" for side in _SIDES]
    lengths = [f"{frames:,} frames" for frames in _FRAMES]
    return f"{_table(pixels, by_image)}\n\n{_table(lengths, by_clip)}"


def _on_a_collection(bench: Bench, library: Collection) -> dict[str, Cost]:
    """On a copy, with its search index but no other cache."""
    with TemporaryDirectory(dir=bench.work) as out:
        copy = inputs.without_caches(library, Path(out, "collection"))
        inputs.product_sheet(library, Path(out, "catalog.csv"))
        largest = max(library.roots(), key=lambda root: root.entries)
        files = {"indexed": library.entries(limit=1)[0].path, "root": largest.path}
        return _run(bench, _ON_A_COLLECTION, Path(out), files, "-c", copy)


def _on_an_image(bench: Bench, side: int) -> dict[str, Cost]:
    with TemporaryDirectory(dir=bench.work) as name:
        out = Path(name)
        image, labels, mask = out / "image/0.jpg", out / "labels/0.png", out / "mask.png"
        image.parent.mkdir(), labels.parent.mkdir()
        pebbles = material_view("pebbles", seed=77, side=side)
        Image.fromarray(pebbles).save(image, quality=92)
        is_light = cv2.blur(pebbles[..., 1], (9, 9)) > np.median(pebbles[..., 1])
        Image.fromarray(1 + is_light.view(np.uint8)).save(labels)
        Image.fromarray(np.pad(np.ones((side // 5,) * 2, bool), 2 * side // 5)).save(mask)
        return _run(bench, _ON_AN_IMAGE, out, {"image": image, "mask": mask})


def _on_a_clip(bench: Bench, frames: int) -> dict[str, Cost]:
    """`highway`, played forwards and backwards until it has that length."""
    filmed = [
        one.bgr for one in Clip(bench.datasets / "video/still-camera/highway/clip.mp4").frames()
    ]
    filmed += filmed[::-1]
    with TemporaryDirectory(dir=bench.work) as out:
        clip, size = Path(out, "clip.mp4"), filmed[0].shape[1::-1]
        writer = cv2.VideoWriter(str(clip), cv2.VideoWriter.fourcc(*"mp4v"), 25, size)
        for number in range(frames):
            writer.write(filmed[number % len(filmed)])
        writer.release()
        return _run(bench, _ON_A_CLIP, Path(out), {"clip": clip})


def _run(
    bench: Bench, lines: Mapping[str, str], out: Path, files: dict[str, Path], *options: object
) -> dict[str, Cost]:
    """Run each line in turn, with its `{names}` replaced by the files."""
    photographs = inputs.photographs(bench)
    files |= {"out": out, "photographs": photographs, "query": min(photographs.glob("*.jpg"))}
    return {
        title: graindex(*(w.format_map(files) for w in shlex.split(line)), *options, interval=0.2)
        for title, line in lines.items()
    }


def _table(sizes: Sequence[str], columns: Sequence[dict[str, Cost]]) -> str:
    def cell(cost: Cost) -> str:
        return f"{cost.seconds:.1f} s, {megabytes(cost.memory)}"

    rows = ([title, *(cell(column[title]) for column in columns)] for title in columns[0])
    return table(["Command", *sizes], rows)
