import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from graindex.core.errors import CollectionError
from graindex.indexer.catalogue import connections, database
from graindex.indexer.catalogue.info import count_described
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.reader import Catalogue, Filter

Mount = namedtuple("Mount", "mountpoint fstype")


def test_identity_and_settings_survive_reopening(tmp_path):
    first = Catalogue(tmp_path / "a ?#%")
    first.set_setting("weights", {"spin": 0.5})
    again = Catalogue(tmp_path / "a ?#%")
    assert again.identity == first.identity != Catalogue(tmp_path / "b").identity
    assert again.setting("weights") == {"spin": 0.5}
    assert again.setting("absent") is None


def test_many_may_create_a_collection_at_once(tmp_path):
    with ThreadPoolExecutor(6) as threads:
        assert len({one.identity for one in threads.map(Catalogue, [tmp_path] * 6)}) == 1


def test_a_newer_format_is_refused_untouched(tmp_path):
    Catalogue(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 5")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CollectionError, match=r"format 5.*upgrade"):
        Catalogue(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 999, lambda data: data[:20000]])
def test_a_damaged_file_is_refused_untouched(tmp_path, damage):
    Catalogue(tmp_path).close()
    file = tmp_path / "catalogue.sqlite"
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.raises(CollectionError, match=r"^.*catalogue.sqlite: .*damaged.*$"):
        Catalogue(tmp_path)
    assert file.read_bytes() == damaged


def test_what_is_not_a_collection_is_refused(tmp_path):
    (tmp_path / "oak.jpg").touch()
    with pytest.raises(CollectionError, match="holds other files"):
        Catalogue(tmp_path)
    with pytest.raises(CollectionError, match="cannot use this as a collection"):
        Catalogue(tmp_path / "oak.jpg")
    assert [path.name for path in tmp_path.iterdir()] == ["oak.jpg"]
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as connection:
        connection.execute("CREATE TABLE books (title)")
    with pytest.raises(CollectionError, match="not a Graindex catalogue"):
        Catalogue(tmp_path)


def test_a_second_writer_is_told_but_labels_can_be_edited(shelf, monkeypatch):
    monkeypatch.setattr(database, "WRITER_WAIT_SECONDS", 0.05)
    path = shelf.add("a.png")
    with shelf.catalogue.writer_lock(), ThreadPoolExecutor(1) as thread:
        shelf.index()  # the lock is re-entrant
        with pytest.raises(CollectionError, match="another Graindex is writing"):
            thread.submit(shelf.index).result()
        thread.submit(set_labels, Catalogue(shelf.catalogue.folder), [path], "oak").result()
    assert shelf.labels() == {"a.png": "oak"}


def test_readers_see_the_last_commit_while_a_writer_is_at_work(shelf):
    shelf.add("a.png")
    shelf.index()
    with shelf.catalogue.writing() as connection, ThreadPoolExecutor(4) as threads:
        connection.exec_driver_sql("DELETE FROM entries")
        assert list(threads.map(shelf.catalogue.count, [None] * 8)) == [1] * 8
        assert Catalogue(shelf.catalogue.folder).count() == 1
    assert shelf.catalogue.count() == 0


def test_a_read_only_collection_is_read_and_left_as_it_is(shelf, monkeypatch):
    path, folder = shelf.add("a.png"), shelf.catalogue.folder
    shelf.index()
    shelf.catalogue.close()
    names = sorted(folder.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(database, "may_write", lambda _: False)  # Permissions would not stop root.
        guest = Catalogue(folder)
    assert guest.entry_at(path).label is None
    with pytest.raises(CollectionError, match="is read-only"):
        set_labels(guest, [path], "oak")
    with guest.reading():
        assert sorted(folder.iterdir()) == names

    set_labels(shelf.catalogue, [path], "oak")
    assert guest.entry_at(path).label == "oak"  # from the owner's log
    shelf.catalogue.close()
    assert guest.entry_at(path).label == "oak"
    with pytest.raises(CollectionError, match="changed while"), guest.reading():
        set_labels(shelf.catalogue, [path], "pine"), shelf.catalogue.close()


GUEST = """
import os, sys
from graindex.indexer.catalogue.reader import Catalogue

Catalogue("own").count()  # Imports all that is needed, while Python's files can still be read.
os.access = lambda *_: True  # As for any folder on Windows.
if os.getuid() == 0:
    os.setuid(65534)
guest = Catalogue(sys.argv[1])
print(guest.read_only, guest.count())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_folder_that_only_seems_writable_is_read_only(shelf, tmp_path):
    shelf.add("a.png")
    shelf.index()
    shelf.catalogue.close()
    with tempfile.TemporaryDirectory() as home:  # Other users cannot enter `tmp_path`.
        folder = shutil.copytree(shelf.catalogue.folder, Path(home, "shared"))
        for path in (folder, folder.parent):
            path.chmod(0o555)
        changed = folder.stat().st_mtime_ns
        command = [sys.executable, "-c", GUEST, folder]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == "True 1\n", done.stderr
        assert folder.stat().st_mtime_ns == changed


def test_an_old_sqlite_is_refused_before_anything_is_created(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(CollectionError, match=r"has SQLite 3\.34\.1, and Graindex needs 3\.35 "):
        Catalogue(tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("is_new", [True, False])
def test_on_a_network_share_there_is_no_log(shelf, monkeypatch, is_new):
    shelf.catalogue.close()
    folder = shelf.base / "new" if is_new else shelf.catalogue.folder
    mounts = [Mount("/", "ext4"), Mount(str(folder), "autofs"), Mount(str(folder), "nfs4")]
    monkeypatch.setattr(connections.psutil, "disk_partitions", lambda all: mounts)
    assert not connections.is_on_share(shelf.root)
    shelf.catalogue = Catalogue(folder)
    shelf.add("a.png")
    assert shelf.index().added == 1
    assert not list(folder.glob("*-wal"))


def test_the_revision_changes_exactly_when_something_does(shelf):
    path = shelf.add("a.png")
    revisions = [shelf.catalogue.revision()]
    for step in (shelf.index, shelf.index, lambda: set_labels(shelf.catalogue, [path], "oak")):
        step()
        revisions.append(shelf.catalogue.revision())
    assert revisions[0] < revisions[1] == revisions[2] < revisions[3]


def test_filters_agree_across_entries_count_and_image_ids(shelf):
    shelf.add("a_b/1.png", size=(40, 10))
    shelf.add("a_b/deep/2.png", size=(20, 20))
    shelf.add("axb/3.png", "a_b2/4.png", "5.png", size=(30, 30))
    shelf.index()
    (shelf.base / "alias").symlink_to(shelf.root)
    for where, expected in [
        (Filter(), "12345"),
        (Filter(folder=shelf.root / "a_b"), "12"),
        (Filter(folder=shelf.base / "alias/a_b"), "12"),
        (Filter(labels=["axb", None]), "35"),
        (Filter(labels=[]), ""),
        (Filter(min_side=20), "2345"),
        (Filter(max_side=30, folder=shelf.root / "a_b"), "2"),
    ]:
        found = shelf.catalogue.entries(where=where)
        assert "".join(sorted(entry.path.stem for entry in found)) == expected
        assert shelf.catalogue.count(where) == len(expected)
        assert shelf.catalogue.image_ids(where).tolist() == sorted(e.image_id for e in found)
    assert shelf.catalogue.entries(offset=1, limit=2) == shelf.catalogue.entries()[1:3]
    assert shelf.catalogue.label_counts() == {"a_b": 1, "a_b/deep": 1, "a_b2": 1, "axb": 1}
    assert len(shelf.catalogue.entries(image_ids=range(100_000))) == 5


def test_an_image_is_known_by_path_and_by_content(shelf, monkeypatch):
    path = shelf.add("a.png")
    shelf.index()
    catalogue, copy = shelf.catalogue, shutil.copy(path, shelf.base / "copy.png")
    monkeypatch.chdir(shelf.root)
    entry = catalogue.entry_at("../textures/a.png")
    assert (entry.path, entry.width, entry.height, entry.root) == (path, 24, 16, shelf.root)
    assert catalogue.entry_at(copy) is catalogue.entry_at(path, page=1) is None
    assert catalogue.image_id_of(path) == catalogue.image_id_of(copy) == entry.image_id
    shelf.add("a.png")
    assert catalogue.image_id_of(path) is catalogue.image_id_of("missing.png") is None


def test_a_cache_can_follow_serials_through_deletion_and_return(shelf):
    catalogue = shelf.catalogue
    shelf.add("a.png", "b.png")
    shelf.index()
    serial, before = catalogue.last_serial(), shelf.values()
    last_crop = catalogue.crops().id[-1]
    assert catalogue.crops_changed_since(0).tolist() == catalogue.crops().id.tolist()

    shelf.move("b.png", "../b.png")
    shelf.index()
    assert len(catalogue.crops().id) == len(list(catalogue.all_values(shelf.fingerprint))) == 1
    assert count_described(catalogue)[shelf.fingerprint] == 1

    shelf.move("../b.png", "b.png")
    assert shelf.index().described == 0
    returned = catalogue.crops(ids=range(last_crop + 1, 99))
    assert returned.image_id.tolist() == [catalogue.entry_at(shelf.root / "b.png").image_id]
    assert returned.box.tolist() == [[0, 0, 24, 16]]
    assert catalogue.crops_changed_since(serial).tolist() == returned.id.tolist()
    assert shelf.values() == before


def test_only_the_catalogue_imports_a_database_library():
    imports = re.compile(r"^\s*(from|import) (sqlalchemy|sqlite3)\b", re.MULTILINE)
    project = Path(__file__).parents[2]
    importers = {
        path.relative_to(project).parts[:2]
        for folder in ("analysis", "api", "core", "data", "indexer", "search", "synthesis", "ui")
        for path in (project / folder).rglob("*.py")
        if imports.search(path.read_text(encoding="utf-8"))
    }
    assert importers == {("indexer", "catalogue")}
