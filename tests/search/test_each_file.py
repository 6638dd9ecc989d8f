import gc
import threading
import time
import weakref

import numpy as np
import pytest
from PIL import Image

from graindex import ImageError, for_each_file, load
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.pipeline import extraction
from graindex.search.classification import each_file


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(each_file, "FILES_AT_ONCE", 4)
    for number in range(4):
        noise = np.random.default_rng(number).integers(0, 256, (64, 64), np.uint8)
        Image.fromarray(noise).save(tmp_path / f"{number}.png")
    return tmp_path


def test_ordinary_files_are_asked_about_at_once_and_answered_in_order(folder):
    together = threading.Barrier(4, timeout=30)
    found = for_each_file(lambda path: (together.wait(), path.stem)[1], folder, "", None)
    assert list(found.values()) == list("0123")


def test_vast_files_go_one_at_a_time(folder, monkeypatch):
    monkeypatch.setattr(extraction, "_HUGE_PIXELS", 1000)
    open_files = set()

    def ask(path):
        open_files.add(path)
        time.sleep(0.02)
        count = len(open_files)
        open_files.remove(path)
        return count

    assert set(for_each_file(ask, folder, "", None).values()) == {1}


def test_no_pixels_outlive_their_answer_or_error(folder):
    pictures = []

    def ask(path):
        pictures.append(weakref.ref(picture := load(path)))
        describe(picture, map(find_descriptor, ["texton", "colour"]))
        if path.stem == "0":
            raise ImageError("no good")

    gc.disable()  # The commands and the workers collect only after very many objects.
    try:
        found = for_each_file(ask, folder, "", None)
        assert [one() for one in pictures] == [None] * 4
    finally:
        gc.enable()
    assert str(found[folder / "0.png"]) == "no good"


def test_an_interruption_leaves_the_other_files_unread(folder):
    asked = []

    def interrupt(_):
        raise KeyboardInterrupt

    def ask(path):
        asked.append(path)
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        for_each_file(ask, [folder] * 500, "", interrupt)
    assert len(asked) < 1000
