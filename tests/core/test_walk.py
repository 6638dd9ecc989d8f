import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from graindex.core.walk import image_files, image_names, walk


def found(root):
    return sorted(
        Path(listing.folder, name).relative_to(root).as_posix()
        for listing in walk(root, root=root)
        for name in listing.stamps
    )


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_hidden_files_and_what_is_no_file_are_passed_over(tmp_path):
    touch(tmp_path, "a.png", "B.PNG", "._a.png", "@eaDir/a.png/t.png", "Thumbs.db", "png")
    touch(tmp_path, "__MACOSX/a.png", ".Trashes/a.png", "folder.png/c.png", "notes.txt")
    os.mkfifo(tmp_path / "pipe.png")
    assert found(tmp_path) == ["B.PNG", "a.png", "folder.png/c.png"]


def test_one_folder_is_listed_by_the_rule_of_a_walk(tmp_path):
    touch(tmp_path, "b.png", "A.TIF", "._b.png", "folder.png/c.png", "notes.txt")
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "broken.jpg").symlink_to(tmp_path / "nowhere")
    walked = [path.name for path in image_files(tmp_path) if path.parent == tmp_path]
    assert image_names(tmp_path) == walked == ["A.TIF", "b.png", "broken.jpg"]


def test_links_are_followed_but_nothing_is_listed_twice(tmp_path):
    root = tmp_path / "root"
    touch(tmp_path, "root/real/a.png", "outside/b.png", "outside/deep/c.png", "unrelated.png")
    for link, target in {
        "root/alias": "root/real",
        "root/real/loop": "root",
        "root/up": ".",
        "root/self": "root/self",
        "root/x": "outside/deep",
        "root/y": "outside",
        "root/z": "outside",
        "outside/back": "outside",
        "root/link.png": "unrelated.png",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert found(root) == ["link.png", "real/a.png", "x/c.png", "y/b.png"]


def test_a_junction_is_a_link(tmp_path, monkeypatch):
    """Windows lists a junction as a plain folder, which only `readlink` tells apart."""

    class Entry:
        def __init__(self, entry):
            self.name, self.stat, self.is_dir = entry.name, entry.stat, entry.is_dir

        def is_symlink(self):
            return False

    @contextmanager
    def scandir(folder, real=os.scandir):
        with real(folder) as entries:
            yield map(Entry, entries)

    touch(tmp_path, "real/a.png")
    (tmp_path / "real/loop").symlink_to(tmp_path)
    with monkeypatch.context() as windows:
        windows.setattr(os, "scandir", scandir)
        assert found(tmp_path) == ["real/a.png"]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_users_own_database_hides_no_image_and_is_not_written(tmp_path, journal):
    touch(tmp_path, "a.png", "sub/b.png", "commit.lock")
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE tiles (price)")
    before = tmp_path.stat().st_mtime_ns
    assert found(tmp_path) == ["a.png", "sub/b.png"]
    assert tmp_path.stat().st_mtime_ns == before
