"""Large collections, made from the descriptors of real images.

A made-up image starts from a real one, and moves up to half way to another of the same data set.
Then it is perturbed by half the difference between two real images of its class, so that it varies
along the directions in which real ones do. A signature instead takes that share of its centres
from the other image, and each centre moves by a sixth of the difference between two others.

One real image in `HELD_OUT` goes into no mixture. Those are the queries.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import func, insert, select, update

from benchmarks import inputs
from benchmarks.harness import Bench
from graindex import Collection, Entry, Histograms, Signature, Signatures
from graindex.indexer.catalogue import schema
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.catalogue.writing.files import UPDATE_FILE
from graindex.indexer.catalogue.writing.images import ImageWriter
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.forms import Form
from graindex.indexer.descriptors.base.registry import DEFAULT_DESCRIPTORS
from graindex.indexer.loader import VERSION
from graindex.indexer.pipeline.extraction import Recipe
from graindex.indexer.pipeline.scan import scan

DISTRACTORS = 100_000
HELD_OUT = 50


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


def large_collection(bench: Bench) -> Collection:
    """UIUC among distractors that were made from the other sets.

    A distractor has the label and the thumbnail of the image that it starts from, and its file is
    a hard link to that thumbnail.
    """
    home, files = bench.work / "large", bench.work / "large-files"
    if not home.exists() or not _has_distractors(Catalogue(home)):
        for folder in (home, files):
            shutil.rmtree(folder, ignore_errors=True)
        files.mkdir()
        with inputs.indexed(bench, "uiuc") as uiuc:
            pass
        shutil.copytree(uiuc.folder, home)
        reals, _ = real_images(bench, [name for name in inputs.SETS if name != "uiuc"])
        _add_distractors(Catalogue(home), files.resolve(), reals)
    library = Collection(home)
    library.index()
    return library


def _has_distractors(catalogue: Catalogue) -> bool:
    """Whether they are all there, with values of the descriptors as these are now."""
    with closing(catalogue):
        descriptors = Recipe.of(DEFAULT_DESCRIPTORS).whole
        return all(catalogue.count_described(one.fingerprint) > DISTRACTORS for one in descriptors)


def _add_distractors(catalogue: Catalogue, root: Path, reals: Sequence[Real]) -> None:
    mixtures, recipe = draw(reals, DISTRACTORS, seed=0), Recipe.of(DEFAULT_DESCRIPTORS)
    paths = list(_write_files(root, reals, mixtures.base))
    for _ in scan(catalogue, root):
        pass
    with catalogue.writing() as connection:
        writer = ImageWriter(connection, recipe.digest, recipe.whole, recipe.tiled)
        descriptor_ids = writer.ids_of(recipe.whole)
        file_ids = dict(connection.execute(select(*schema.files.c["path", "id"])).tuples().all())
        first = connection.scalar(select(func.max(schema.crops.c.id))) + 1
        connection.execute(update(schema.files).values(state=schema.State.RANKED))
    roots = {
        one.name: _roots(one.form, [r.image.values[one.name] for r in reals])
        for one in recipe.whole
    }
    random = np.random.default_rng(0)
    for batch in np.array_split(np.arange(DISTRACTORS), 50):
        some, rows = Mixtures(*(part[batch] for part in mixtures)), defaultdict(list)
        values = [list(_stored(one.form, roots[one.name], some, random)) for one in recipe.whole]
        for number, base, stored in zip(
            batch.tolist(), some.base, zip(*values, strict=True), strict=True
        ):
            id_, file_id = first + number, file_ids[os.fsencode(paths[number])]
            size = dict(zip(("width", "height"), reals[base].image.size, strict=True))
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
