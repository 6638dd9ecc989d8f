"""The vector cache: whatever happens to it, answers come from the catalogue."""

import shutil
import threading

import numpy as np
import pytest
from PIL import Image

from graindex import Collection
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.index import cache
from graindex.search.index import faiss_index as vectors
from graindex.search.index.embedder import Embedded
from graindex.search.index.vector_table import VectorTable

CHEAP = "texton,spectral"


def names(library, query, k=48, **options):
    return [f"{m.path.parent.name}/{m.path.name}" for m in library.search(query, k, **options)]


@pytest.fixture
def growing(textures, tmp_path):
    """A collection of all but the planks, and a function that brings in some of those."""
    root = shutil.copytree(textures, tmp_path / "root", ignore=shutil.ignore_patterns("planks"))
    library = Collection(tmp_path / "library")
    library.index(root, CHEAP)

    def add_planks():
        shutil.copytree(textures / "planks", root / "planks")
        Collection(library.folder).index()

    return library, root, add_planks


def test_the_shipped_nuisance_projections_are_of_the_current_descriptors():
    fitted = [(f.nuisance, one) for one in default_descriptors() for f in one.facets if f.nuisance]
    assert fitted
    for nuisance, descriptor in fitted:
        with np.load(nuisance.file) as stored:
            assert stored["fingerprint"] == descriptor.fingerprint


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "flipped", "foreign"])
def test_a_faulty_file_is_rebuilt(library, own_library, textures, request, fault):
    path = own_library.folder / cache.FILE_NAME
    content = bytearray(path.read_bytes())
    content[len(content) // 2 :: 5000] = bytes(len(content[len(content) // 2 :: 5000]))
    faults = {
        "empty": b"",
        "truncated": content[: len(content) // 3],
        "flipped": content,
    }
    if fault == "foreign":
        other, *_ = request.getfixturevalue("growing")
        faults[fault] = (other.folder / cache.FILE_NAME).read_bytes()
    path.unlink() if fault == "missing" else path.write_bytes(faults[fault])
    query = textures / "knit" / "0.png"
    assert names(own_library, query) == names(library, query)
    assert path.read_bytes() != faults.get(fault)


def test_a_few_new_images_and_a_label_edit_rebuild_nothing(growing, textures):
    library, root, add_planks = growing
    path = library.folder / cache.FILE_NAME
    before = path.stat().st_mtime_ns
    assert "planks/1.png" not in names(library, textures / "planks" / "1.png")
    add_planks()
    library.set_label(root / "planks" / "1.png", "oak")
    for reader in (library, Collection(library.folder)):
        assert reader.search(textures / "planks" / "1.png")[0].label == "oak"
    assert path.stat().st_mtime_ns == before


@pytest.mark.parametrize("limit", [10, 10_000], ids=["inverted", "exhaustive"])
def test_compaction_and_removal_keep_the_right_images(growing, textures, monkeypatch, limit):
    monkeypatch.setattr(vectors, "EXHAUSTIVE_LIMIT", limit)
    monkeypatch.setattr(cache, "_MOST_PENDING", 2)
    library, root, add_planks = growing
    (library.folder / cache.FILE_NAME).unlink()
    library.index()
    (root / "knit" / "3.png").unlink()
    add_planks()
    reader = Collection(library.folder)
    assert len(reader._ranker.index().images.delta) == 0
    everything = {f"{path.parent.name}/{path.name}" for path in root.glob("*/*")}
    assert sorted(names(reader, textures / "knit" / "3.png", 100)) == sorted(everything)


def test_a_catalogue_restored_from_a_backup_is_not_given_newer_vectors(growing, textures, tmp_path):
    library, _, add_planks = growing
    with library:
        expected = names(library, textures / "knit" / "0.png")
    backup = shutil.copytree(library.folder, tmp_path / "backup")
    (library.folder / cache.FILE_NAME).unlink()
    add_planks()
    shutil.copy(library.folder / cache.FILE_NAME, backup)
    assert names(Collection(backup), textures / "knit" / "0.png") == expected


def test_searches_are_right_while_another_writer_indexes(growing, textures):
    library, _, add_planks = growing
    writer = threading.Thread(target=add_planks)
    writer.start()
    firsts = set()
    while writer.is_alive():
        firsts.add(names(library, textures / "knit" / "0.png", 3)[0])
    assert firsts == {"knit/0.png"}
    assert names(library, textures / "planks" / "5.png")[0] == "planks/5.png"


def test_a_collection_grown_from_three_images_matches_one_indexed_at_once(textures, tmp_path):
    whole, grown = Collection(tmp_path / "whole"), Collection(tmp_path / "grown")
    whole.index(textures, "texton")
    paths, root = sorted(textures.glob("*/*")), tmp_path / "root"
    for stop in (3, 12, 30, 40, 48):
        for path in paths[:stop]:
            (root / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, root / path.parent.name)
        grown.index(root, "texton")
    for path in paths:
        np.testing.assert_array_equal(
            grown.describe(path)["texton"], whole.describe(path)["texton"]
        )

    def mean_average_precision(library):
        hits = np.array(
            [[m.label == p.parent.name for m in library.search(p, 48, "texton")[1:]] for p in paths]
        )
        return ((hits.cumsum(axis=1) / np.arange(1, 48))[hits]).mean()

    assert mean_average_precision(grown) == pytest.approx(mean_average_precision(whole), abs=0.01)


def test_the_second_image_of_a_collection_is_told_from_the_first(textures, tmp_path):
    library, root = Collection(tmp_path / "library"), tmp_path / "root"
    root.mkdir()
    for label in ("brick", "knit", "marble"):
        shutil.copy(textures / label / "0.png", root / f"{label}.png")
        library.index(root, "glcm")
        assert library.search(Image.open(root / f"{label}.png"))[0].path.stem == label


@pytest.mark.parametrize("wanted", [0, 3, 150])
def test_a_table_finds_the_rows_of_few_images_or_of_many(wanted):
    random = np.random.default_rng(wanted)
    owners = random.integers(200, size=400).repeat(random.integers(1, 5, 400))
    points = np.ones((len(owners), 2), np.float32)
    table = VectorTable.of(owners, Embedded(points, points[:, :1] > 0))
    ids = random.integers(250, size=wanted)
    np.testing.assert_array_equal(table.belongs_to(ids), np.isin(owners, ids))
