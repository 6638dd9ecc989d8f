"""Roots: offline, moved, nested and forgotten."""

import shutil

import pytest

from graindex.core.errors import CollectionError
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.pipeline import removal
from graindex.indexer.pipeline.removal import forget_root
from graindex.indexer.pipeline.run import index_folders


@pytest.fixture
def shelf(shelf):
    shelf.add("oak/a.png", "oak/b.png", "pine/c.png")
    shelf.index()
    set_labels(shelf.catalogue, [shelf.root / "oak/a.png"], "mine")
    return shelf


LABELS = {"oak/a.png": "mine", "oak/b.png": "oak", "pine/c.png": "pine"}


@pytest.mark.parametrize("left_behind", [None, "", ".DS_Store", "oak/notes.txt"])
def test_an_unplugged_root_is_offline_and_comes_back(shelf, left_behind):
    values = shelf.values()
    shelf.root.rename(shelf.base / "away")
    if left_behind is not None:
        (shelf.root / left_behind).mkdir(parents=True)
    for report in (index_folders(shelf.catalogue), shelf.index(), shelf.index(shelf.root / "oak")):
        assert (report.offline, report.removed) == ([shelf.root], 0)
    assert shelf.catalogue.roots() == [(shelf.root, False, 3)]
    assert not any(entry.online for entry in shelf.catalogue.entries())
    assert len(shelf.catalogue.thumbnails(shelf.catalogue.image_ids())) == 3
    assert shelf.values() == values

    shutil.rmtree(shelf.root, ignore_errors=True)
    (shelf.base / "away").rename(shelf.root)
    report = shelf.index()
    assert (report.unchanged, report.described, report.offline) == (3, 0, [])
    assert shelf.labels() == LABELS


@pytest.mark.parametrize("leaves_link", [False, True])
def test_a_moved_library_keeps_labels_and_values(shelf, leaves_link):
    old, shelf.root = shelf.root, shelf.root.rename(shelf.base / "new home")
    if leaves_link:
        old.symlink_to(shelf.root)
    report = shelf.index(old if leaves_link else shelf.root)
    assert (report.described, report.offline) == (0, [])
    assert shelf.labels() == LABELS
    assert shelf.catalogue.roots() == [(shelf.root, True, 3)]

    old.unlink(missing_ok=True)
    shelf.root = shelf.root.rename(old)
    assert shelf.index().described == 0
    assert shelf.labels() == LABELS


def test_a_library_copied_and_then_forgotten_keeps_its_labels(shelf):
    old, shelf.root = shelf.root, shutil.copytree(shelf.root, shelf.base / "new disk")
    assert shelf.index().described == 0
    assert forget_root(shelf.catalogue, old) == 3
    assert shelf.labels() == LABELS


def test_one_file_copied_from_an_offline_root_takes_nothing_from_it(shelf):
    (shelf.base / "desk").mkdir()
    shutil.copy(shelf.root / "oak/a.png", shelf.base / "desk")
    shelf.root.rename(shelf.base / "away")
    shelf.index(shelf.base / "desk")
    assert shelf.catalogue.count() == 4
    assert shelf.catalogue.entry_at(shelf.root / "oak/a.png").label == "mine"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_file_moved_between_roots_is_followed_across_runs(shelf, order):
    shelf.move("oak/a.png", "../other/renamed.png")
    roots = [shelf.root, shelf.base / "other"]
    assert [shelf.index(roots[i]).described for i in order] == [0, 0]
    assert shelf.catalogue.entry_at(shelf.base / "other/renamed.png").label == "mine"
    assert shelf.catalogue.count() == 3


def test_a_folder_inside_a_root_refreshes_only_itself(shelf):
    shelf.add("oak/new.png", "pine/unseen.png")
    assert shelf.index(shelf.root / "oak").added == 1
    assert shelf.labels() == LABELS | {"oak/new.png": "oak"}
    shutil.rmtree(shelf.root / "oak")
    assert shelf.index(shelf.root / "oak").removed == 3
    assert shelf.catalogue.roots() == [(shelf.root, True, 1)]


def test_a_folder_above_a_root_takes_it_over_unless_it_is_offline(shelf):
    shelf.add("../more/d.png")
    shelf.root.rename(shelf.base / ".away")
    assert shelf.index(shelf.base).offline == [shelf.root]
    assert shelf.catalogue.roots() == [(shelf.base, True, 1), (shelf.root, False, 3)]
    (shelf.base / ".away").rename(shelf.root)
    assert index_folders(shelf.catalogue, workers=2).described == 0
    assert shelf.catalogue.roots() == [(shelf.base, True, 4)]


def test_a_folder_that_cannot_be_listed_keeps_its_entries(shelf):
    shelf.add("../drive/deep/d.png")
    (shelf.root / "linked").symlink_to(shelf.base / "drive")
    shelf.index()
    (shelf.base / "drive").rename(shelf.base / "away")
    assert [path.name for path, _ in shelf.index().skipped] == ["linked"]
    assert shelf.catalogue.count() == 4
    (shelf.base / "away").rename(shelf.base / "drive")
    assert shelf.index().skipped == []
    assert shelf.catalogue.count() == 4


def test_forgetting_drops_everything_but_the_files(shelf):
    image_ids = shelf.catalogue.image_ids()
    with pytest.raises(CollectionError, match="not a root"):
        forget_root(shelf.catalogue, shelf.root / "oak")
    assert forget_root(shelf.catalogue, shelf.root) == 3
    assert (shelf.catalogue.roots(), shelf.catalogue.thumbnails(image_ids)) == ([], {})
    assert shelf.index().described == 3
    assert shelf.catalogue.image_ids().min() > image_ids.max()


@pytest.mark.parametrize("count", [2, 40])
def test_a_forgotten_thumbnail_is_not_left_in_the_file(shelf, tmp_path, count):
    kept, file = shelf.catalogue.image_ids(), shelf.catalogue.folder / "catalogue.sqlite"
    shelf.add(*(f"private/{number}.png" for number in range(count)), size=(96, 96))
    shelf.index((shelf.root / "private").rename(tmp_path / "private"))
    private = shelf.catalogue.thumbnails(set(shelf.catalogue.image_ids()) - set(kept)).values()
    shelf.catalogue.close()
    before = file.read_bytes()
    assert forget_root(shelf.catalogue, tmp_path / "private") == count
    shelf.catalogue.close()
    after = file.read_bytes()
    assert any(one[-200:] in before for one in private)
    assert not any(one[-200:] in after for one in private)
    assert (len(after) < len(before)) == (count > len(kept))
    assert len(shelf.catalogue.thumbnails(kept)) == len(kept)


def test_values_of_deleted_files_are_purged_in_time(shelf, monkeypatch):
    image_ids = shelf.catalogue.image_ids()
    monkeypatch.setattr(removal, "KEEP_SECONDS", 0)
    (shelf.root / "oak/b.png").unlink()
    shelf.index()
    assert len(shelf.catalogue.thumbnails(image_ids)) == 2
