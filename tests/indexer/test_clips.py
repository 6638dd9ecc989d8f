"""Indexing the shots of clips, and what then treats a shot as any other image."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import graindex
from graindex import Collection, GraindexError
from graindex.core.text import clock_time
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.processes import LocalPool
from graindex.ui.cli import main
from tests.edited_clips import FRAMES, RATE, SHARP, still, write_clip

SHOTS = ("brick", "knit", "marble")


@pytest.fixture
def library(shelf):
    write_clip(shelf.root / "reel/a.mkv", SHOTS)
    shelf.index(videos=True)
    return Collection(shelf.catalogue.folder)


@pytest.fixture
def scans(monkeypatch):
    """The clips that workers are asked to scan from now on."""
    asked, submit = [], LocalPool.submit

    def noting(pool, call):
        if getattr(call.function, "func", None) is extraction.shots_of:
            asked.append(call.path.name)
        return submit(pool, call)

    monkeypatch.setattr(LocalPool, "submit", noting)
    return asked


def test_each_shot_is_an_entry_by_its_sharpest_frame(library):
    entries = library.entries()
    for number, (entry, label) in enumerate(zip(entries, SHOTS, strict=True)):
        frames = np.array([0, FRAMES, SHARP]) + number * FRAMES
        assert (*entry.shot, entry.time) == pytest.approx(frames / RATE, abs=0.002)
        assert np.array_equal(np.rint(255 * entry.load().rgb), still(label))
        assert len(list(entry.frames(*entry.shot))) == FRAMES
        for time in (entry.shot.start, entry.time, entry.shot.end - 0.01):
            assert library.entry(entry.path, time=time) == entry
        assert library.entry(entry.path, entry.page) == entry
    assert library.entry(entry.path) == entries[0]
    assert library.entry(entry.path, time=60) is None
    with pytest.raises(GraindexError, match="a time applies to a clip"):
        library.entry(entry.path, time=float("nan"))


def test_shots_are_results_of_their_own_with_their_times(library, capsys):
    matches, knit = library.search(still("knit")), library.entries()[1]
    assert (len(matches), matches[0].entry, matches[0].time) == (3, knit, knit.time)
    row = next(csv.DictReader(io.StringIO(graindex.matches_csv(matches).decode("utf-8-sig"))))
    assert [float(row[one]) for one in ("time", "shot_start", "shot_end")] == [
        knit.time,
        *knit.shot,
    ]
    assert library.neighbours(1).columns["time"] == [one.time for one in library.entries()]

    def printed(*options):
        with pytest.raises(SystemExit):
            main(["search", str(knit.path), "-k1", "-c", str(library.folder), *options])
        return "".join(capsys.readouterr())

    assert "0:00.73" in printed("--time", "0.6")
    assert json.loads(printed("--time", "0.6", "--json"))[0]["time"] == knit.time
    assert "a.mkv: ends before 9 s" in printed("--time", "9")


def test_a_later_descriptor_a_move_and_a_copy_scan_nothing_again(library, shelf, scans):
    library.set_label(shelf.root / "reel/a.mkv", "kept")
    before = [(one.shot, one.time, one.image_id) for one in library.entries()]
    shelf.move("reel/a.mkv", "other/b.mkv")
    shutil.copy(shelf.root / "other/b.mkv", shelf.root / "other/c.mkv")
    assert shelf.index().described == 0
    assert shelf.index(descriptors=[shelf.cheap, "lbp"]).described == 3
    entries = library.entries()
    assert [(one.shot, one.time, one.image_id) for one in entries] == before * 2
    assert [one.label for one in entries[:3]] == ["kept"] * 3
    assert library.search(still("knit"), by="lbp")[0].distance == pytest.approx(0, abs=1e-4)
    assert library.duplicates_of(entries[1]) == [entries[4]]
    assert scans == []


def test_copies_that_arrive_together_are_scanned_once(shelf, scans):
    shutil.copy(write_clip(shelf.root / "a.mkv", SHOTS), shelf.root / "b.mkv")
    assert (shelf.index(videos=True).added, shelf.catalogue.count(), len(scans)) == (2, 6, 1)


def test_a_clip_that_is_cut_again_has_only_its_new_shots(library, shelf):
    write_clip(shelf.root / "reel/a.mkv", SHOTS[::-2])
    shelf.index()
    assert len(library) == 2
    assert np.array_equal(np.rint(255 * library.entries()[0].load().rgb), still("marble"))


def test_the_choice_is_remembered_and_can_be_taken_back(library, shelf):
    library.set_label(shelf.root / "reel/a.mkv", "kept")
    write_clip(shelf.base / "elsewhere/b.AVI", SHOTS[:1])
    shelf.add("../elsewhere/still.png")
    assert shelf.index(shelf.base / "elsewhere").added == 2

    report = shelf.index(shelf.base / "elsewhere", videos=False)  # It holds for the other root too.
    assert (report.removed, report.unread_clips, report.offline) == (2, 1, [])
    assert [one.path.name for one in library.entries()] == ["still.png"]
    assert (shelf.index().unread_clips, library.info().videos) == (1, False)

    assert shelf.index(videos=True).described == 0
    assert [one.label for one in library.entries() if one.shot] == ["kept"] * 3


def test_passed_over_clips_point_to_the_option(shelf, capsys):
    write_clip(shelf.root / "a.mkv", SHOTS[:1])
    with pytest.raises(SystemExit):
        main(["index", str(shelf.root), "--descriptors", shelf.cheap, "-c", str(shelf.base / "c")])
    assert "1 .mkv; --videos indexes the shots of 1 clip" in capsys.readouterr().err


def test_damaged_clips_cost_only_themselves(shelf):
    good = write_clip(shelf.root / "good.mp4", SHOTS, "mp4v")
    (shelf.root / "cut.mp4").write_bytes(good.read_bytes()[:2000])
    (shelf.root / "empty.mov").touch()
    (shelf.root / "list.avi").write_text("ffconcat version 1.0\nfile good.mp4\n")
    report = shelf.index(videos=True)
    assert [one.path.name for one in report.skipped] == ["cut.mp4", "empty.mov", "list.avi"]
    assert (report.added, shelf.catalogue.count()) == (1, 3)


def test_a_clip_that_breaks_off_keeps_its_first_shots_and_is_reported(shelf):
    path = write_clip(shelf.root / "half.avi", SHOTS * 2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    shelf.index(videos=True)
    shelf.move("half.avi", "moved.avi")
    [(path, cause)] = shelf.index().skipped
    assert (path.name, "of 3.0 s; it may be damaged" in cause) == ("moved.avi", True)
    assert 1 <= shelf.catalogue.count() <= 3


def test_a_clip_is_never_the_map_of_a_material(shelf):
    shelf.add_maps("Oak_Color.png", "Oak_Normal.png")
    write_clip(shelf.root / "Oak_preview.mkv", SHOTS[:2])
    shelf.index(videos=True)
    assert [len(entry.maps) for entry in shelf.catalogue.entries()] == [2, 0, 0]


def test_the_shots_of_a_forgotten_clip_are_purged(library, shelf):
    library.forget(shelf.root)
    with closing(sqlite3.connect(library.folder / "catalogue.sqlite")) as connection:
        assert connection.execute("SELECT * FROM clips").fetchall() == []


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0:00.00"), (59.999, "1:00.00"), (7265.2, "2:01:05.20")]
)
def test_times_read_as_on_a_player(seconds, text):
    assert clock_time(seconds) == text
