"""Writing files and caches, under Windows' rules too."""

import errno
import os
import sys
import threading
from pathlib import Path

import psutil
import pytest

from graindex import GraindexError
from graindex.core import files
from graindex.core.caches import load_cache, save_cache
from graindex.core.files import may_write, save_bytes


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on Windows, a file that is open cannot be renamed or replaced."""
    replace = Path.replace

    def refusing(source, target):
        if {str(source), str(target)} & {one.path for one in psutil.Process().open_files()}:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)


def test_a_file_is_replaced_once_its_reader_has_finished(open_files_stay, tmp_path):
    save_bytes(path := tmp_path / "a.csv", b"old")
    threading.Timer(0.3, path.open("rb").close).start()
    save_bytes(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_file_that_stays_open_is_kept_whole(open_files_stay, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "REPLACE_WAIT_SECONDS", 0.1)
    save_bytes(path := tmp_path / "a.csv", b"old")
    with path.open("rb"), pytest.raises(GraindexError, match=r"a\.csv: Access is denied"):
        save_bytes(path, b"new")
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("key", ["first", "another"])
def test_a_cache_is_renewed_while_it_is_open(open_files_stay, tmp_path, key):
    save_cache(path := tmp_path / "index.npz", "first", {"value": 0})
    with path.open("rb"):
        for value in (1, 2):
            save_cache(path, key, {"value": value})
            assert load_cache(path, key)["value"] == value
    assert load_cache(path, key)["value"] == 2
    save_cache(path, key, {"value": 3})
    assert load_cache(path, key)["value"] == 3
    assert list(tmp_path.glob("*.npz")) == [path]


@pytest.mark.parametrize(
    ("error", "expected"), [(errno.EACCES, False), (errno.EROFS, False), (errno.ENOSPC, True)]
)
def test_on_windows_only_trying_tells_what_may_be_written(tmp_path, monkeypatch, error, expected):
    def fail(*_):
        raise OSError(error, os.strerror(error))

    (file := tmp_path / "a").write_bytes(b"kept")
    stamp = files.stamp_of(file)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "access", lambda *_: True)
        assert (may_write(tmp_path), may_write(file)) == (True, True)
        patch.setattr(os, "open", fail)
        assert (may_write(tmp_path), may_write(file)) == (expected, expected)
    assert list(tmp_path.iterdir()) == [file]
    assert files.stamp_of(file) == stamp
