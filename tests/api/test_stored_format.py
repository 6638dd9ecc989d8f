"""Collections that 0.1.0 stored in format 1, of demo images whose folder is gone.

`format-2.sqlite` and `format-3.sqlite` are `format-1.sqlite`, as the last version with each format
upgraded it. `format-1-tuned.sqlite` also has an offline root, and a tuning that was kept by force.
Never make these files again with a later version.
"""

import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from graindex import Collection, Filter
from graindex.core.errors import CollectionError, QueryError
from graindex.data.demo import material_view
from graindex.indexer.catalogue.database import Database


def test_a_format_1_collection_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.sqlite"), tmp_path / "catalogue.sqlite")
    library = Collection(tmp_path)
    entries = library.entries()
    assert [(entry.path.parent.name, entry.path.name, entry.label) for entry in entries] == [
        ("brick", "0.png", "brick"),
        ("brick", "1.png", "edited"),
        ("knit", "0.png", "knit"),
        ("knit", "1.png", "imported"),
        ("planks", "Oak_1K_Color.png", "planks"),
        ("planks", "large.png", "planks"),
    ]
    assert [role for role, _ in entries[4].maps] == ["colour", "roughness"]
    assert all(Image.open(io.BytesIO(data)).width >= 96 for data in library.thumbnails(entries))
    assert [one.path.name for one in library.info().skipped] == ["empty.png"]
    assert set(library.describe(entries[0])) == {"texton", "spectral", "spin", "colour", "learned"}
    assert library.search(entries[2])[0].entry == entries[2]
    assert library.search(material_view("knit", side=96), by="texton")[0].entry == entries[2]


def test_format_1_edits_imports_tuning_and_offline_root_are_as_they_were(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1-tuned.sqlite"), tmp_path / "catalogue.sqlite")
    library = Collection(tmp_path)
    roots = [(root.path.name, root.online, root.entries) for root in library.roots()]
    assert roots == [("drive", False, 12), ("textures", True, 12)]
    by_name = {entry.path.stem: entry for entry in library.entries()}
    assert library.label_counts() == {"a": 10, "b": 10, "edited": 2, "imported": 2}
    assert {name: (one.label, one.online) for name, one in by_name.items() if one.label[1:]} == {
        "brick2": ("edited", True),
        "cork2": ("edited", False),
        "planks2": ("imported", True),
        "denim2": ("imported", False),
    }
    assert all(library.thumbnails(list(by_name.values())))

    assert library.is_tuned
    found = {match.path.stem: match.distance for match in library.search(by_name["brick0"], 4)}
    as_released = {"brick0": 0, "brick2": 0.0735, "cork2": 0.0746, "brick1": 0.0764}
    assert found == pytest.approx(as_released, abs=2e-4)

    library.relabel({by_name["brick2"]: None})  # The import beneath the edit was kept too.
    assert library.refreshed([by_name["brick2"]])[0].label == "hidden"
    assert not library.index().tuning_lapsed
    assert (len(library), library.is_tuned) == (24, True)


@pytest.fixture(params=[1, 2, 3])
def stored(request):
    return request.param


@pytest.fixture
def released(stored, tmp_path):
    """The folder of a collection of an earlier format."""
    (tmp_path / "old").mkdir()
    file = Path(__file__).with_name(f"format-{stored}.sqlite")
    return shutil.copy(file, tmp_path / "old/catalogue.sqlite").parent


def sql(folder, query):
    with closing(sqlite3.connect(folder / "catalogue.sqlite")) as connection:
        return connection.execute(query).fetchall()


def irreplaceable(folder):
    return [
        sql(folder, f"SELECT {columns} FROM {table}")
        for table, columns in {
            "labels": "file_id, path, edited, imported",
            "descriptor_values": "*",
            "thumbnails": "*",
            "entries": "id, file_id, page, image_id",
        }.items()
    ]


def test_an_upgrade_keeps_everything_and_gives_the_tables_of_a_new_collection(released, tmp_path):
    before = irreplaceable(released)
    with Collection(released) as library, Collection(tmp_path / "new"):
        assert library.index().described == 0
    assert irreplaceable(released) == before
    assert sql(released, "PRAGMA user_version") == [(4,)]
    assert sql(released, "PRAGMA integrity_check") == [("ok",)]
    columns = """SELECT m.name, c.name, c.type, c."notnull", c.dflt_value
        FROM sqlite_master m, pragma_table_info(m.name) c"""
    for query in (columns, "SELECT name FROM sqlite_master"):
        assert set(sql(tmp_path / "new", query)) <= set(sql(released, query))


def test_an_upgraded_collection_takes_fields_and_keeps_its_labels(released, tmp_path):
    (tmp_path / "sheet.csv").write_text("sku,photo\nA,brick/1.png\nA,Oak_1K_Roughness.png")
    library = Collection(released)
    library.import_fields(tmp_path / "sheet.csv", item="sku")
    assert [entry.label for entry in library.entries(Filter(item="A"))] == ["edited", "planks"]
    assert len(library.search(library.entries()[0])) == 5


def test_an_upgrade_that_is_killed_leaves_the_old_format(released, stored):
    before = irreplaceable(released)
    script = (
        "import os, sys, graindex\n"
        "from graindex.indexer.catalogue import migrations\n"
        "upgrade = migrations.upgrade\n"
        "migrations.upgrade = lambda connection: (upgrade(connection), os._exit(9))\n"
        "graindex.Collection(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, released]).returncode == 9
    assert sql(released, "PRAGMA user_version") == [(stored,)]
    assert len(Collection(released)) == 6
    assert irreplaceable(released) == before


def test_an_old_collection_that_cannot_be_written_is_read_as_it_is(released, stored, monkeypatch):
    def refuse(*_):
        raise CollectionError("is read-only")

    monkeypatch.setattr(Database, "_holding", refuse)
    library = Collection(released)
    entries = library.entries()
    assert (library.info().images, library.entry(entries[4].maps[1].path)) == (6, entries[4])
    assert library.search(entries[2])[0].entry == entries[2]
    assert library.classify(entries[2]).neighbours
    assert library.duplicates() == library.orphaned_labels() == library.sheets() == []
    assert (library.fields(), entries[0].item, entries[0].fields) == ({}, None, {})
    assert len(library.search(entries[2], where=Filter(labels=["knit"]))) == 1
    for where in (Filter(fields=["price<4"]), Filter(item="a")):
        with pytest.raises(QueryError, match="there are none yet"):
            library.count(where)
    assert sql(released, "PRAGMA user_version") == [(stored,)]
