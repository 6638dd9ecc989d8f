import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from graindex import Collection
from graindex.core.errors import CollectionError, DescriptorError
from graindex.indexer.catalogue import connections
from graindex.indexer.catalogue.info import count_described, count_other_files, count_waiting
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base import tiles
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.loader import load
from graindex.indexer.pipeline.processes import LocalPool
from graindex.indexer.pipeline.run import index_folders


class NoWorkers(LocalPool):
    def submit(self, call):
        pytest.fail("a worker was asked to run")


def counts(report):
    return report.added, report.unchanged, report.removed, report.described


def causes(shelf):
    return {path.name: cause for path, cause in shelf.catalogue.skipped()}


def variant(shelf, name, declaration):
    """A descriptor file like the cheap one, with other last lines."""
    file = shelf.base / f"{name}.py"
    file.write_text(f"{Path(shelf.cheap).read_text()}\n{declaration}\n")
    return str(file)


def test_only_what_changed_is_described(shelf):
    path = shelf.add("oak/a.png", "oak/b.png", "pine/c.png", "pine/d.png")
    assert counts(shelf.index()) == (4, 0, 0, 4)
    assert shelf.values()[path, 0] == find_descriptor(shelf.cheap).stored_value(load(path))
    assert counts(shelf.index(workers=NoWorkers())) == (0, 4, 0, 0)

    shelf.add("oak/a.png", "oak/new.png")
    (shelf.root / "oak/b.png").unlink()
    os.utime(path)
    shutil.copy(path, shelf.root / "pine/copy.png")
    assert counts(shelf.index()) == (3, 2, 1, 2)
    assert shelf.values() == shelf.fresh().values()


def test_a_run_leaves_the_vector_cache_alone_unless_something_changed(shelf):
    shelf.add("a.png", "b.png", "c.png")
    library = Collection(shelf.catalogue.folder)
    library.index(shelf.root, [shelf.cheap], workers=2)
    [cache] = library.folder.glob("*.npz")
    cache.unlink()
    library.index(workers=2)
    assert cache.exists()
    script = "import graindex, sys; graindex.Collection(sys.argv[1]).index(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, library.folder], text=True)
    assert not {"faiss", "loky"} & set(modules.split())


def test_copies_are_described_once_and_listed_each(shelf):
    shelf.add(*(f"{n}.png" for n in range(12)), seed=1)
    assert counts(shelf.index()) == (12, 0, 0, 1)
    assert len(shelf.catalogue.image_ids()) == 1


@pytest.mark.parametrize("length", [None, 200])
def test_many_copies_take_two_rounds_whether_or_not_they_can_be_read(shelf, length):
    class Counting(LocalPool):
        calls = 0

        def submit(self, call):
            self.calls += 1
            return super().submit(call)

    content = shelf.add("0.png").read_bytes()[:length]
    for number in range(60):
        (shelf.root / f"{number}.png").write_bytes(content)
    report = shelf.index(workers=(pool := Counting(2)))
    assert (report.added, len(report.skipped)) == ((0, 60) if length else (60, 0))
    assert pool.calls <= 2 * 60  # What as many distinct files take.


def test_files_of_other_kinds_are_counted(shelf):
    for name in ("raw/a.DNG", "raw/b.dng", "raw/deep/c.zip", "LICENSE", ".hidden"):
        (shelf.root / name).parent.mkdir(parents=True, exist_ok=True)
        (shelf.root / name).touch()
    report = shelf.index()
    assert (report.other_files, report.offline) == ({".dng": 2, ".zip": 1, "": 1}, [])
    revision = shelf.catalogue.revision()
    assert shelf.index(shelf.root / "raw/deep").other_files == {".zip": 1}
    assert shelf.catalogue.revision() == revision
    shelf.add("raw/a.png")
    shutil.rmtree(shelf.root / "raw/deep")
    shelf.index(shelf.root / "raw")
    library = Collection(shelf.catalogue.folder)
    assert library.info().other_files == {".dng": 2, "": 1}
    library.forget(shelf.root)
    assert library.info().other_files == {}


def test_a_root_of_other_files_survives_a_partial_run_and_merges_into_an_outer_root(shelf):
    (empty := shelf.root / "raw/empty").mkdir(parents=True)
    (shelf.root / "raw/a.dng").touch()
    shelf.index(empty.parent)
    shelf.index(empty)
    assert count_other_files(shelf.catalogue) == {".dng": 1}
    shelf.add("a.png")
    shelf.index()
    shelf.index(empty.parent)
    assert [root.path for root in shelf.catalogue.roots()] == [shelf.root]
    assert count_other_files(shelf.catalogue) == {".dng": 1}


def test_files_that_trade_names_are_noticed_despite_equal_size_and_time(shelf):
    for name in ("a.bmp", "b.bmp"):
        os.utime(shelf.add(name), (1e9, 1e9))
    shelf.index()
    for old, new in ("at", "ba", "tb"):
        shelf.move(f"{old}.bmp", f"{new}.bmp")
    assert shelf.index().described == 0
    assert shelf.values() == shelf.fresh().values()


def test_a_bad_file_costs_only_itself(shelf):
    whole = shelf.add("good.png").read_bytes()
    (shelf.root / "empty.png").touch()
    (shelf.root / "text.jpg").write_text("no image")
    (shelf.root / "cut.png").write_bytes(whole[: len(whole) // 2])
    (shelf.root / "dangling.png").symlink_to("../later.png")
    report = shelf.index()
    assert list(shelf.labels()) == ["good.png"]
    assert report.skipped == shelf.catalogue.skipped()
    assert causes(shelf).keys() == {"empty.png", "text.jpg", "cut.png", "dangling.png"}
    assert "empty" in causes(shelf)["empty.png"]
    assert "No such file" in causes(shelf)["dangling.png"]
    assert shelf.index(workers=NoWorkers()).skipped == report.skipped

    shelf.add("cut.png", "../later.png")
    (shelf.root / "text.jpg").unlink()
    (shelf.root / "good.png").write_bytes(b"overwritten")
    shelf.index()
    assert list(shelf.labels()) == ["cut.png", "dangling.png"]
    assert causes(shelf).keys() == {"empty.png", "good.png"}


def test_a_file_that_kills_its_worker_costs_only_itself(shelf):
    shelf.add(*(f"{n}.png" for n in range(10)))
    shelf.add("3 fatal.png", size=(17, 17))
    assert shelf.index().added == 10
    assert list(causes(shelf)) == ["3 fatal.png"]
    assert "crashed" in causes(shelf)["3 fatal.png"]
    assert shelf.index(workers=NoWorkers()).unchanged == 10


def test_a_descriptor_that_raises_costs_one_value_until_it_is_mended(shelf):
    shelf.add("fine.png")
    shelf.add("unlucky.png", size=(13, 13))
    other = variant(shelf, "other", "DESCRIPTOR = Descriptor('other', lambda p: [1], Vector(1))")
    mine = variant(shelf, "mine", "")
    assert shelf.index(descriptors=[mine, other]).added == 2
    cause = "descriptor cheap: ZeroDivisionError in line 16: an unlucky width"
    assert causes(shelf) == {"unlucky.png": cause}
    assert count_described(shelf.catalogue)[find_descriptor(mine).fingerprint] == 1
    assert count_described(shelf.catalogue)[find_descriptor(other).fingerprint] == 2
    shelf.index(descriptors=None, workers=NoWorkers())

    variant(shelf, "mine", "compute.__globals__['RAISES_AT_WIDTH'] = 0")
    assert shelf.index(descriptors=None).described == 2
    assert count_described(shelf.catalogue)[find_descriptor(mine).fingerprint] == 2
    assert causes(shelf) == {}


def test_a_descriptor_that_cannot_be_prepared_is_added_by_a_later_run(shelf):
    weights = shelf.base / "weights"
    late = variant(
        shelf,
        "late",
        "from graindex.core.errors import DescriptorError\n"
        "def prepare():\n"
        f"    if not os.path.exists({str(weights)!r}): raise DescriptorError('no network')\n"
        "DESCRIPTOR = Descriptor('late', compute, Vector(8), prepare=prepare)",
    )
    shelf.add("a.png", "b.png")
    report = shelf.index(descriptors=[shelf.cheap, late])
    assert (report.added, report.left_out) == (2, {late: "no network"})
    assert shelf.catalogue.descriptor_sources() == [shelf.cheap, late]
    weights.touch()
    assert index_folders(shelf.catalogue, workers=2).left_out == {}
    assert count_described(shelf.catalogue)[find_descriptor(late).fingerprint] == 2


def test_a_changed_descriptor_replaces_its_old_values(shelf):
    shelf.add("a.png")
    shelf.index()
    newer = variant(
        shelf, "newer", "DESCRIPTOR = Descriptor('cheap', compute, Vector(8), {'v': 2})"
    )
    assert shelf.index(descriptors=[newer]).described == 1
    assert count_described(shelf.catalogue)[shelf.fingerprint] == 0
    assert count_described(shelf.catalogue)[find_descriptor(newer).fingerprint] == 1
    assert shelf.catalogue.descriptor_sources() == [newer]


def test_mistaken_requests_change_nothing(shelf):
    path, revision = shelf.add("a.png"), shelf.catalogue.revision()
    with pytest.raises(CollectionError, match="no such folder"):
        shelf.index(shelf.base / "typo")
    with pytest.raises(CollectionError, match="not a folder"):
        shelf.index(path)
    with pytest.raises(DescriptorError, match="unknown descriptor"):
        shelf.index(descriptors=["textron"])
    with pytest.raises(CollectionError, match="at least 1"):
        shelf.index(workers=0)
    assert shelf.catalogue.revision() == revision


def test_every_page_of_a_stack_is_indexed(shelf):
    pages = [Image.new("L", (20 + n, 20), 50 * n) for n in range(3)]
    pages[0].save(shelf.root / "stack.tif", save_all=True, append_images=pages[1:])
    shelf.index()
    assert [(e.page, e.width) for e in shelf.catalogue.entries()] == [(0, 20), (1, 21), (2, 22)]
    pages[1].save(shelf.root / "stack.tif")
    shelf.index()
    assert [(e.page, e.width) for e in shelf.catalogue.entries()] == [(0, 21)]


def test_odd_names_round_trip(shelf):
    names = ["木目/é.png", "木目/e\u0301.png", "100%_/'\".PNG", "two\nlines/a b.png"]
    names.append(os.fsdecode(b"caf\xe9/\xff.png"))
    shelf.add(*names)
    assert shelf.index().added == 5
    assert sorted(shelf.labels()) == sorted(names)
    assert shelf.labels()[names[-1]] == "caf\ufffd"
    assert all(shelf.catalogue.entry_at(shelf.root / name) for name in names)


def test_image_folders_are_never_written_and_a_collection_may_lie_inside_one(shelf):
    shelf.catalogue = Catalogue(shelf.root / "library.graindex")
    shelf.add("oak/a.png", "library.graindex/cache/map.png")
    (shelf.root / "oak").chmod(0o555)
    before = (shelf.root / "oak").stat().st_mtime_ns
    for lock in shelf.catalogue.folder.glob("*.lock"):
        lock.unlink()  # As filelock does on Windows.
    assert shelf.index().other_files == {}
    assert list(shelf.labels()) == ["oak/a.png"]
    assert (shelf.root / "oak").stat().st_mtime_ns == before


def test_an_interrupted_run_keeps_its_work(shelf):
    def interrupt(progress):
        if progress.stage == "describing" and progress.done >= 5:
            raise KeyboardInterrupt

    shelf.add(*(f"{n}.png" for n in range(40)))
    with pytest.raises(KeyboardInterrupt):
        shelf.index(progress=interrupt)
    kept = shelf.catalogue.count()
    assert 5 <= kept < 40
    assert shelf.index().described == 40 - kept
    assert shelf.values() == shelf.fresh().values()


def test_a_root_that_goes_offline_before_any_file_is_read_is_still_listed(shelf):
    def interrupt(progress):
        if progress.stage == "describing":
            raise KeyboardInterrupt

    shelf.add("a.png")
    with pytest.raises(KeyboardInterrupt):
        shelf.index(progress=interrupt)
    shelf.root.rename(shelf.base / "away")
    shelf.index()
    assert count_waiting(shelf.catalogue) == 1
    assert shelf.catalogue.roots() == [(shelf.root, False, 0)]


def test_tiles_are_a_second_pass_that_resumes(shelf):
    def interrupt(progress):
        if progress.stage == "tiling":
            raise KeyboardInterrupt

    shelf.add("small.png")
    path = shelf.add("large.bmp", size=(800, 600))
    with pytest.raises(KeyboardInterrupt):
        shelf.index(descriptors=["texton"], progress=interrupt)
    assert shelf.catalogue.crops().is_whole.tolist() == [True, True]

    assert shelf.index(descriptors=None).described == 0
    crops = shelf.catalogue.crops(image_ids=[shelf.catalogue.entry_at(path).image_id])
    assert {*map(tuple, crops.box[~crops.is_whole])} == {*tiles.tile_boxes(800, 600)} != set()
    for descriptor in tiles.tile_descriptors([find_descriptor("texton")]):
        stored = shelf.catalogue.values(descriptor.fingerprint, crops.id)
        assert stored.keys() >= {*crops.id[~crops.is_whole]}
    shelf.index(descriptors=None, workers=NoWorkers())


@pytest.mark.parametrize("spare_pages", [0, 12])
def test_a_full_disk_keeps_finished_work(shelf, monkeypatch, spare_pages):
    shelf.add("first.png")
    shelf.index()
    shelf.add(*(f"{n}.png" for n in range(60)), size=(96, 96))
    with shelf.catalogue.reading() as connection:
        limit = connection.exec_driver_sql("PRAGMA page_count").scalar() + spare_pages
    connect = connections._connect

    def cramped(*how):  # SQLite then fails just as it does when the disk has no room
        connection = connect(*how)
        connection.execute(f"PRAGMA max_page_count = {limit}")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(connections, "_connect", cramped)
        patch.setattr("graindex.indexer.pipeline.run._WRITES_PER_COMMIT", 6)
        shelf.catalogue = Catalogue(shelf.catalogue.folder)
        with pytest.raises(CollectionError, match=r"^.*disk is full; finished work is kept.*$"):
            shelf.index()
    shelf.catalogue = Catalogue(shelf.catalogue.folder)
    kept = shelf.catalogue.count()
    assert kept > spare_pages // 12
    assert shelf.index().described == 61 - kept
    assert shelf.values() == shelf.fresh().values()


def test_a_folder_is_one_root_however_it_is_typed_on_a_case_blind_disk(shelf, monkeypatch):
    def case_blind(function):
        def call(path, *args, **options):
            if isinstance(path, str | Path):
                path = re.sub("(?i)/textures(/.*)?$", lambda found: found[0].lower(), str(path))
            return function(path, *args, **options)

        return call

    file = shelf.add("oak/a.png")
    for name in ("stat", "lstat", "open", "listdir"):
        monkeypatch.setattr(os, name, case_blind(getattr(os, name)))
    shelf.index(shelf.base / "Textures")
    shelf.index(shelf.base / "TEXTURES/Oak", shelf.root)
    assert [root.path for root in shelf.catalogue.roots()] == [shelf.root]
    assert shelf.catalogue.entry_at(shelf.base / "Textures/OAK/A.png").path == file
    assert Collection(shelf.catalogue.folder).forget(shelf.base / "texTures") == 1
