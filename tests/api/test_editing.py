"""Label edits that spare later ones and can be undone, confirmed labels, and idle controls."""

import shutil

import pytest
from PIL import Image

from graindex import Collection, Filter, GraindexError
from graindex.data.demo import material_view


def labels(collection, entries):
    return [entry.label for entry in collection.refreshed(entries)]


def test_relabelling_spares_an_entry_that_changed_and_undoing_restores_each_edit(own_library):
    own_library.set_label(own_library.entries()[0].path, "edited")
    entries = own_library.entries()[:4]
    own_library.set_label(entries[1].path, "meanwhile")
    edits = own_library.relabel(dict.fromkeys(entries, " KNIT "))
    assert labels(own_library, entries) == ["knit", "meanwhile", "knit", "knit"]

    own_library.set_label(entries[2].path, "later")
    assert own_library.undo(edits) == 2
    assert labels(own_library, entries) == ["edited", "meanwhile", "later", "brick"]
    edits = own_library.relabel(dict.fromkeys(entries), if_unchanged=False)
    assert [edit.before for edit in edits] == ["edited", "meanwhile", "later", None]
    assert labels(own_library, entries) == ["brick"] * 4


def test_a_new_label_that_is_typed_in_two_cases_makes_one_class(own_library):
    entries = own_library.entries()[:2]
    own_library.relabel(dict(zip(entries, ["Ash", "ash"], strict=True)))
    assert labels(own_library, entries) == ["Ash", "Ash"]


def test_a_confirmed_label_is_not_doubted_until_it_changes(own_library, textures):
    def is_doubted():
        listed = Collection(own_library.folder).likely_mislabels()
        return path in [one.entry.path for one in listed]

    own_library.set_label(path := textures / "denim/0.png", "marble")
    entry = own_library.entry(path)
    own_library.confirm_labels([entry])
    assert not is_doubted()
    own_library.set_label(path, "brick")
    assert is_doubted()
    own_library.set_label(path, "marble")
    own_library.confirm_labels([entry], confirmed=False)
    assert is_doubted()


def test_a_selection_with_copies_has_every_file_that_passed_its_filter(textures, tmp_path):
    folder = shutil.copytree(textures / "knit", tmp_path / "images")
    for name, original in ("a", 0), ("b", 0), ("c", 5), ("d", 7):
        shutil.copy(folder / f"{original}.png", folder / f"{name}.png")
    collection, where = Collection(tmp_path / "collection"), Filter(labels=[None])
    collection.index(folder, "colour", workers=1)
    assert not collection.is_unfinished
    collection.set_label([folder / "0.png", folder / "7.png"], "left out")
    passing, images = collection.entries(where), collection.shuffled(where)
    expected = [one.id for image in images for one in passing if one.image_id == image.image_id]
    files = images.with_copies()
    collection.set_label([one.path for one in passing], "all")
    assert [one.id for one in files] == [one.id for one in files.with_copies()] == expected


@pytest.mark.parametrize("by", [None, "spin", "learned", "colour", "texton,colour"])
@pytest.mark.parametrize("is_grey", [False, True])
def test_the_idle_controls_are_those_that_change_nothing_or_are_refused(library, by, is_grey):
    def distances(**options):
        return [match.distance for match in library.search(example, 5, by, **options)]

    pixels = material_view("planks", seed=40, side=96)
    example, idle = library.example(pixels[..., 1] if is_grey else pixels), set()
    for name, value in ("colour", 0.9), ("direction", True), ("size", True):
        try:
            idle |= {name} if distances(**{name: value}) == distances() else set()
        except GraindexError:
            idle.add(name)
    assert set(library.idle_controls(example, by)) == idle


def test_a_run_that_stops_before_the_tiles_is_unfinished(tmp_path):
    def stop(step):
        if step.stage == "tiling":
            raise KeyboardInterrupt

    (folder := tmp_path / "images").mkdir()
    Image.fromarray(material_view("knit", side=256)).resize((1024, 1024)).save(folder / "a.jpg")
    collection = Collection(tmp_path / "collection")
    with pytest.raises(KeyboardInterrupt):
        collection.index(folder, "texton", workers=1, progress=stop)
    assert (len(collection), collection.waiting, collection.is_unfinished) == (1, 0, True)
    collection.index(workers=1)
    assert not collection.is_unfinished
