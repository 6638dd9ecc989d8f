"""Large collections, made from the descriptors of real images.

A made-up image starts from a real one, and moves up to half way to another of the same data set.
Then it is perturbed by half the difference between two real images of its class, so that it varies
along the directions in which real ones do. A signature instead takes that share of its centres
from the other image, and each centre moves by a sixth of the difference between two others.

Every made-up image has 25 tiles. They lie around its own value as the tiles of a real photograph or
plate lie around their mean, up to half way to how those of a second one do.

One real image in `HELD_OUT` goes into no mixture. Those are the queries.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import func, insert, select, update

from benchmarks import inputs
from benchmarks.harness import Bench
from graindex import Collection, Entry, Filter, Histograms, Signature, Signatures
from graindex.core.arrays import batches, unit_length
from graindex.indexer.catalogue import schema
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_crops, stored_images
from graindex.indexer.catalogue.writing.files import UPDATE_FILE
from graindex.indexer.catalogue.writing.images import ImageWriter
from graindex.indexer.descriptors import learned
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.forms import Form
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS
from graindex.indexer.descriptors.base.tiles import tile_boxes
from graindex.indexer.loader import VERSION
from graindex.indexer.pipeline.extraction import Recipe
from graindex.indexer.pipeline.scan import scan
from graindex.search.index.embedder import read_facets

DISTRACTORS = 100_000
HELD_OUT = 50
SIZE = 640, 640
TILES = tile_boxes(*SIZE)
MIXED_SETS = ("fmd", "ambientcg", "rooms", "shop")

_BATCH = 2000
_TILED = learned.DESCRIPTOR.tile_descriptor


class Real(NamedTuple):
    """An image of a data set, with every stored value."""

    set: str
    entry: Entry
    image: Described
    thumbnail: bytes


class Mixtures(NamedTuple):
    """Arrays with an item per made-up image. All but `share` are places among the real ones."""

    base: Any
    other: Any
    share: Any
    plus: Any
    minus: Any


def real_images(bench: Bench, sets: Sequence[str]) -> tuple[list[Real], list[Real]]:
    """Those to mix, and those held out."""
    found = []
    for name in sets:
        library = inputs.indexed(bench, name)
        entries, catalogue = library.entries(), Catalogue(library.folder)
        described = stored_images(
            catalogue, Recipe.of(DEFAULT_DESCRIPTORS).whole, catalogue.image_ids()
        )
        for entry, thumbnail in zip(entries, library.thumbnails(entries), strict=True):
            image = described[entry.image_id]
            found.append(Real(name, entry, Described(image.values, image.size), thumbnail))
    return [one for at, one in enumerate(found) if at % HELD_OUT], found[::HELD_OUT]


def draw(reals: Sequence[Real], count: int, seed: int) -> Mixtures:
    random = np.random.default_rng(seed)
    base = random.integers(len(reals), size=count)

    def fellows(groups: Sequence[str]) -> Any:
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        starts = sizes.cumsum() - sizes
        return group.argsort()[starts[group[base]] + random.integers(sizes[group[base]])]

    classes = [f"{one.set} {one.entry.label}" for one in reals]
    other, share = fellows([one.set for one in reals]), random.random(count, np.float32) / 2
    return Mixtures(base, other, share, fellows(classes), fellows(classes))


def mixed_vectors(vectors: Any, mixtures: Mixtures) -> Any:
    """From a row per real image to a row per made-up one."""
    base, other, share, plus, minus = mixtures
    moved = vectors[base] + share[:, None] * (vectors[other] - vectors[base])
    return moved + (vectors[plus] - vectors[minus]) / 2


def real_tiles(bench: Bench) -> Any:
    """(images, 25, length): the tiles of the rooms and Brodatz plates, each of length one."""
    plates = inputs.collection_of(bench.datasets / "brodatz", bench.work / "plates")
    found = []
    for library in (inputs.indexed(bench, "rooms"), plates):
        catalogue, by_image = Catalogue(library.folder), defaultdict(list)
        crops = catalogue.crops()
        for tile in stored_crops(catalogue, [_TILED], crops.some(~crops.is_whole)):
            by_image[tile.image_id].append(tile.values[_TILED.name])
        found += [tiles for tiles in by_image.values() if len(tiles) == len(TILES)]
    return unit_length(np.array(found))


def mixed_tiles(wholes: Any, tiles: Any, random: Any) -> Any:
    """(n, 25, length) tiles around (n, length) vectors, from (images, 25, length) real ones."""
    offsets = tiles - tiles.mean(axis=1, keepdims=True)
    first, second = offsets[random.integers(len(offsets), size=(2, len(wholes)))]
    share = random.random((len(wholes), len(TILES), 1), np.float32) / 2
    return unit_length(unit_length(wholes)[:, None] + first + share * (second - first))


def large_collection(bench: Bench) -> Collection:
    """UIUC among 100,000 distractors that were made from the other sets."""
    return _collection(bench, "large", DISTRACTORS, among="uiuc")


def small_collection(bench: Bench) -> Collection:
    """1,000 distractors alone."""
    return _collection(bench, "small", 1000)


def _collection(bench: Bench, name: str, count: int, among: str | None = None) -> Collection:
    """A collection of `count` distractors, and perhaps a real set.

    A distractor has the label and the thumbnail of the image that it starts from, and its file is
    a hard link to that thumbnail.
    """
    home = bench.work / name

    def make(files: Path) -> None:
        shutil.rmtree(home, ignore_errors=True)
        if among:
            with inputs.indexed(bench, among) as real:
                pass  # Closing it makes its file complete.
            shutil.copytree(real.folder, home)
        reals, _ = real_images(bench, MIXED_SETS)
        _add_distractors(Catalogue(home), files.resolve(), reals, count)
        _add_tiles(Catalogue(home), files.resolve(), real_tiles(bench))

    version = f"{Recipe.of(DEFAULT_DESCRIPTORS).digest}-{VERSION}"
    files = inputs.made(bench.work / f"{name}-files", make, version)
    library = Collection(home)
    library.index(files, DEFAULT_DESCRIPTORS)
    return library


def _add_distractors(catalogue: Catalogue, root: Path, reals: Sequence[Real], count: int) -> None:
    mixtures, recipe = draw(reals, count, seed=0), Recipe.of(DEFAULT_DESCRIPTORS)
    paths = list(_write_files(root, reals, mixtures.base))
    for _ in scan(catalogue, root):
        pass
    with catalogue.writing() as connection:
        writer = ImageWriter(connection, recipe.digest, recipe.whole, recipe.tiled)
        descriptor_ids = writer.ids_of(recipe.whole)
        file_ids = dict(connection.execute(select(*schema.files.c["path", "id"])).tuples().all())
        first = _next_crop_id(connection)
        connection.execute(update(schema.files).values(state=schema.State.RANKED))
    roots = {
        one.name: _roots(one.form, [r.image.values[one.name] for r in reals])
        for one in recipe.whole
    }
    random, size = np.random.default_rng(0), dict(zip(("width", "height"), SIZE, strict=True))
    for batch in batches(count, _BATCH):
        some, rows = Mixtures(*(part[batch] for part in mixtures)), defaultdict(list)
        values = [list(_stored(one.form, roots[one.name], some, random)) for one in recipe.whole]
        for number, base, stored in zip(
            range(count)[batch], some.base, zip(*values, strict=True), strict=True
        ):
            id_, file_id = first + number, file_ids[os.fsencode(paths[number])]
            key = {"content_hash": random.bytes(16), "page": 0, "bit_depth": 0}
            done = {"whole_recipe": recipe.digest, "tile_recipe": recipe.digest, "loader": VERSION}
            rows[schema.images].append({"id": id_, **key, **size, **done})
            rows[schema.crops].append(
                {"id": id_, "image_id": id_, "is_whole": True, "x": 0, "y": 0, **size}
            )
            rows[schema.values] += [
                {"region_id": id_, "descriptor_id": descriptor_id, "value": value}
                for descriptor_id, value in zip(descriptor_ids, stored, strict=True)
            ]
            rows[schema.thumbnails].append({"image_id": id_, "data": reals[base].thumbnail})
            rows[schema.entries].append({"file_id": file_id, "page": 0, "image_id": id_})
            rows[None].append({"at": file_id, "content_hash": key["content_hash"]})
        with catalogue.writing() as connection:
            for table, added in rows.items():
                connection.execute(UPDATE_FILE if table is None else insert(table), added)


def _add_tiles(catalogue: Catalogue, root: Path, tiles: Any) -> None:
    """Give every image below `root` its tiles. Plain SQL writes these millions of rows faster."""
    image_ids, random = catalogue.image_ids(Filter(folder=root)), np.random.default_rng(1)
    for batch in batches(len(image_ids), _BATCH):
        images = stored_images(catalogue, [learned.DESCRIPTOR], image_ids[batch])
        wholes = read_facets([learned.DESCRIPTOR], list(images.values()))[_TILED.facets[0].name]
        vectors = mixed_tiles(wholes.vectors, tiles, random).reshape(-1, tiles.shape[2])
        with catalogue.writing() as connection:
            [descriptor_id] = ImageWriter(connection, "", [], [_TILED]).ids_of([_TILED])
            ids = range(first := _next_crop_id(connection), first + len(vectors))
            boxes = zip(ids, product(images, TILES), strict=True)
            connection.exec_driver_sql(
                "INSERT INTO regions VALUES (?, ?, 0, ?, ?, ?, ?)",
                [(id_, image, *box) for id_, (image, box) in boxes],
            )
            connection.exec_driver_sql(
                "INSERT INTO descriptor_values VALUES (NULL, ?, ?, ?)",
                list(zip(ids, repeat(descriptor_id), map(_TILED.form.encode, vectors))),
            )


def _next_crop_id(connection: Any) -> int:
    return (connection.scalar(select(func.max(schema.crops.c.id))) or 0) + 1


def _write_files(root: Path, reals: Sequence[Real], bases: Any) -> Iterator[Path]:
    firsts: dict[int, Path] = {}
    for number, base in enumerate(bases.tolist()):
        real = reals[base]
        path = root / f"{real.set}-{real.entry.path.parent.name}" / f"{number:06}.webp"
        if firsts.setdefault(base, path) is path:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(real.thumbnail)
        else:
            path.hardlink_to(firsts[base])
        yield path


def _roots(form: Form, values: list[Any]) -> Any:
    """What is mixed: vectors, the square roots of histograms, and signatures as they are."""
    return values if isinstance(form, Signatures) else np.array(list(map(form.embed, values)))


def _stored(form: Form, roots: Any, mixtures: Mixtures, random: Any) -> Iterator[bytes]:
    if isinstance(form, Signatures):
        for base, other, share, *_ in zip(*mixtures, strict=True):
            channels = zip(roots[base], roots[other], strict=True)
            yield form.encode([_mixed_signature(*pair, share, random) for pair in channels])
    else:
        mixed = mixed_vectors(roots, mixtures)
        yield from map(form.encode, np.square(mixed) if isinstance(form, Histograms) else mixed)


def _mixed_signature(base: Signature, other: Signature, share: float, random: Any) -> Signature:
    draws = random.random((4, len(base.weights)))
    centres, taken = base.centres.copy(), draws[0] < share
    centres[taken] = other.centres[(draws[1, taken] * len(other.weights)).astype(int)]
    plus, minus = centres[(draws[2:] * len(centres)).astype(int)]
    return Signature(base.weights * (0.75 + draws[1] / 2), centres + (plus - minus) / 6)
