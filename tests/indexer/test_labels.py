import csv
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from graindex.core.errors import CollectionError
from graindex.core.text import csv_bytes, read_csv
from graindex.data.demo import material_view
from graindex.indexer.catalogue.labels.carrying import orphaned_labels
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.labels.sheets import export_labels, import_labels
from graindex.indexer.pipeline import removal
from graindex.indexer.pipeline.removal import forget_root


@pytest.fixture
def shelf(shelf):
    shelf.add("oak/a.png", "oak/é.png", "pine/a.png")
    shelf.index()
    return shelf


def imported(shelf, content):
    file = shelf.base / "labels.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_labels(shelf.catalogue, file)


def retouch(path, edit=lambda image: image.point(lambda value: value * 0.9)):
    edit(Image.open(path)).save(path)


def explicit(shelf):
    """The labels that are no folder's, by path from the folder that holds the roots."""
    return {
        entry.path.relative_to(shelf.base).as_posix().removeprefix("textures/"): entry.label
        for entry in shelf.catalogue.entries()
        if entry.label not in (None, entry.path.parent.name)
    }


def test_an_edit_beats_an_import_which_beats_the_folder(shelf):
    path = shelf.root / "oak/a.png"
    set_labels(shelf.catalogue, [path], "edited")
    imported(shelf, "path,label\noak/a.png,imported")
    assert shelf.labels()["oak/a.png"] == "edited"
    set_labels(shelf.catalogue, [path], None)
    assert shelf.labels()["oak/a.png"] == "imported"
    imported(shelf, "path,label\noak/a.png,")
    assert shelf.labels()["oak/a.png"] == "oak"


def test_an_edit_with_an_unknown_path_changes_nothing(shelf):
    with pytest.raises(CollectionError, match=r"b\.png: not in the collection"):
        set_labels(shelf.catalogue, [shelf.root / "oak/a.png", shelf.root / "b.png"], "mine")
    assert shelf.catalogue.label_counts() == {"oak": 2, "pine": 1}


def test_explicit_labels_stick_and_folder_labels_follow(shelf):
    set_labels(shelf.catalogue, [shelf.root / "oak/a.png"], "mine")
    shelf.move("oak/a.png", "pine/b.png")
    shelf.move("oak/é.png", "pine/c.png")
    assert shelf.index().described == 0
    assert shelf.labels() == {"pine/a.png": "pine", "pine/b.png": "mine", "pine/c.png": "pine"}

    retouch(shelf.root / "pine/b.png")
    shelf.index()
    shutil.copy(shelf.root / "pine/b.png", shelf.root / "pine/copy.png")
    for old, new in ("bt", "ab", "ta"):
        shelf.move(f"pine/{old}.png", f"pine/{new}.png")
    shelf.index()
    assert shelf.catalogue.label_counts() == {"mine": 1, "pine": 3}
    assert shelf.labels()["pine/b.png"] == "pine"


@pytest.fixture
def mine(shelf):
    """The path of a file with the edited label "mine"."""
    set_labels(shelf.catalogue, shelf.root / "oak/a.png", "mine")
    return shelf.root / "oak/a.png"


def test_a_retouched_file_keeps_its_label_from_its_backup_and_when_restored(shelf, mine):
    shutil.copy(mine, mine.with_name("backup.png"))
    retouch(mine)
    shelf.index()
    assert explicit(shelf) == {"oak/a.png": "mine"}
    mine.with_name("backup.png").replace(mine)
    shelf.index()
    assert explicit(shelf) == {"oak/a.png": "mine"}


def test_an_image_renamed_onto_a_deleted_one_does_not_take_its_label(shelf, mine):
    content = mine.read_bytes()
    shelf.move("oak/é.png", "oak/a.png")
    assert shelf.index().orphaned == orphaned_labels(shelf.catalogue) == [(mine, "mine")]
    assert explicit(shelf) == {}
    (shelf.root / "pine/found.png").write_bytes(content)
    assert shelf.index().orphaned == orphaned_labels(shelf.catalogue) == []
    assert explicit(shelf) == {"pine/found.png": "mine"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: ImageEnhance.Brightness(image.crop((10, 30, 170, 160))).enhance(1.3),
        lambda image: ImageOps.mirror(image).convert("L").resize((120, 120)),
        lambda image: ImageOps.invert(image).rotate(90),
        lambda image: image.rotate(7).crop((15, 15, 177, 177)),
    ],
)
def test_a_retouch_keeps_a_label_and_another_picture_under_its_name_does_not(shelf, edit):
    def save(name, material):
        Image.fromarray(np.asarray(material_view(material, side=192))).save(shelf.root / name)

    for name, material in [("1.png", "brick"), ("2.png", "terrazzo"), ("3.png", "planks")]:
        save(name, material)
        shelf.index()
        set_labels(shelf.catalogue, shelf.root / name, material)
    retouch(shelf.root / "1.png", edit)
    shelf.move("2.png", "4.png")
    save("2.png", "denim")
    save("3.png", "marble")
    assert shelf.index().orphaned == [(shelf.root / "3.png", "planks")]
    assert explicit(shelf) == {"1.png": "brick", "4.png": "terrazzo"}


def test_the_label_of_a_deleted_original_passes_to_the_most_similar_copy(shelf, mine):
    shutil.copytree(mine.parent, shelf.root / "ash")
    shutil.copy(mine, shelf.root / "ash/0.png")
    shelf.index()
    assert explicit(shelf) == {"oak/a.png": "mine"}
    shutil.rmtree(mine.parent)
    assert shelf.index().orphaned == []
    assert explicit(shelf) == {"ash/a.png": "mine"}


@pytest.mark.parametrize(("own", "shown"), [("edited", "theirs"), ("imported", "mine")])
def test_a_passing_edit_yields_only_to_an_edit(shelf, mine, own, shown):
    copy = shutil.copy(mine, shelf.root / "pine/copy.png")
    shelf.index()
    if own == "edited":
        set_labels(shelf.catalogue, copy, "theirs")
    else:
        imported(shelf, "path,label\ncopy.png,theirs")
    mine.unlink()
    assert shelf.index().orphaned == [(mine, "mine")] * (shown != "mine")
    assert explicit(shelf) == {"pine/copy.png": shown}


def test_labels_set_in_the_old_root_after_a_copy_pass_on_when_it_is_forgotten(shelf, mine):
    shelf.index(shutil.copytree(shelf.root, shelf.base / "new"))
    assert explicit(shelf) == {"oak/a.png": "mine", "new/oak/a.png": "mine"}
    set_labels(shelf.catalogue, [mine, shelf.root / "pine/a.png"], "later")
    forget_root(shelf.catalogue, shelf.root)
    assert explicit(shelf) == {"new/oak/a.png": "later", "new/pine/a.png": "later"}
    assert orphaned_labels(shelf.catalogue) == []


def test_a_material_in_two_roots_keeps_its_label_when_one_is_forgotten(shelf):
    paths = [
        shelf.add_maps(f"../M_{n}K/M_{n}K_Color.png", f"../M_{n}K/M_{n}K_Normal.png") for n in "12"
    ]
    small, large = (path.parent.resolve() for path in paths)
    shelf.index(small, large)
    set_labels(shelf.catalogue, large / "M_2K_Color.png", "mine")
    forget_root(shelf.catalogue, large)
    shelf.index(small)
    assert shelf.catalogue.entry_at(small / "M_1K_Color.png").label == "mine"


def test_a_damaged_file_keeps_its_label_for_when_it_is_repaired(shelf, mine):
    content = mine.read_bytes()
    shutil.copy(mine, shelf.root / "pine/copy.png")
    for written, expected in [(content, 1), (b"broken", 0), (content, 1)]:
        mine.write_bytes(written)
        assert shelf.index().orphaned == []
        assert list(explicit(shelf)) == ["oak/a.png"] * expected


def test_an_import_during_a_run_leaves_a_label_with_its_picture(shelf, mine, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    shelf.move("oak/a.png", "oak/moved.png")
    shelf.move("oak/é.png", "oak/a.png")
    monkeypatch.setattr(removal, "carry_labels", interrupt)
    with pytest.raises(KeyboardInterrupt):
        shelf.index()
    monkeypatch.undo()
    imported(shelf, "path,label\noak/a.png,x")
    shelf.index()
    assert explicit(shelf) == {"oak/a.png": "x", "oak/moved.png": "mine"}


def test_a_typed_label_joins_the_class_that_differs_only_in_case(shelf):
    assert set_labels(shelf.catalogue, shelf.root / "pine/a.png", " OAK") == "oak"
    assert set_labels(shelf.catalogue, shelf.root / "oak/a.png", "Oak") == "oak"
    assert shelf.catalogue.label_counts() == {"oak": 3}
    assert set_labels(shelf.catalogue, shelf.root.glob("*/*"), "Oak") == "Oak"
    assert shelf.catalogue.label_counts() == {"Oak": 3}


def test_an_import_reports_what_changed_what_did_not_and_why(shelf, mine):
    sheet = "path,label\noak/a.png,x\né.png,x\npine/a.png,pine\nb.png,x\nc.png,x"
    report = imported(shelf, sheet)
    assert (report.changed, report.unchanged, report.labelled) == (1, 1, 2)
    assert report.overridden == [(2, "oak/a.png", "x", "mine")]
    assert [row.line for row in report.unmatched] == [5, 6]
    assert imported(shelf, sheet)[2:4] == (0, 2)
    assert imported(shelf, "path,label\né.png,\npine/a.png,")[:5] == (0, [], 1, 1, [])


@pytest.mark.parametrize("old", [None, "/Volumes/disk/lib/", "D:\\Art\\Lib\\", "\\\\nas\\art\\"])
@pytest.mark.parametrize("roots", [[""], ["oak", "pine"]])
def test_an_export_labels_a_moved_library(shelf, mine, old, roots):
    shelf.add("oak/A.png", "oak/lost.png", "oak/b.png", "pine/b.png", "pine/c.png")
    shelf.index()
    set_labels(shelf.catalogue, [shelf.root / "oak/lost.png", shelf.root / "pine/b.png"], "other")
    export_labels(shelf.catalogue, sheet := shelf.base / "out.csv")
    text = sheet.read_text("utf-8")
    if old:
        text = text.replace("/", old[-1]).replace(f"{shelf.root}/".replace("/", old[-1]), old)
    shelf.root = shelf.root.rename(shelf.base / "new home")
    (shelf.root / "oak/lost.png").unlink()
    shelf.add("pine/lost.png")  # Another picture, with only the name in common.
    moved = shelf.fresh(*(shelf.root / root for root in roots))
    report = imported(moved, text)
    assert explicit(moved) == {"new home/oak/a.png": "mine", "new home/pine/b.png": "other"}
    assert (report.changed, report.unchanged) == (2, 5)
    assert [row.path[-8:] for row in report.unmatched] == ["lost.png"]


def test_a_moved_library_that_fits_in_two_ways_is_not_guessed(shelf):
    shelf.index(shutil.copytree(shelf.root, shelf.base / "second"))
    with pytest.raises(CollectionError, match=r"line 2, /old/oak/a\.png, fits 2 files"):
        imported(shelf, "path,label\n/old/oak/a.png,x\n/old/pine/a.png,y")
    forget_root(shelf.catalogue, shelf.base / "second")
    with pytest.raises(CollectionError, match="several folders in the sheet fit"):
        imported(shelf, "path,label\n/2025/oak/a.png,x\n/2026/oak/a.png,y")
    assert explicit(shelf) == {}


def test_a_sheet_of_another_library_with_one_path_in_common_labels_nothing(shelf):
    with pytest.raises(CollectionError, match=r"no row labels anything.* and 1 more"):
        imported(shelf, "path,label\n" + "".join(f"/other/oak/{n}.png,x\n" for n in "abcd"))


@pytest.mark.parametrize(
    "content",
    [
        "path,label\noak/a.png,x\noak/é.png,Größe\n",
        "\ufeffPath;Label\r\n;\r\n\r\noak\\a.png;x\r\nOAK\\É.PNG;Größe\r\n",
        '"path";"label"\n"oak/a.png";"x"\n"oak/é.png";"Größe"',
        "My labels\n\nnote\tClass\tFile name\n1,5\tx\t./oak/a.png\n\tGröße\te\u0301.png",
        'sep=,\n"path", "label"\n"textures/oak/a.png", "\xa0x "\n{root}/oak/é.png,Größe,\n',
    ],
)
def test_a_csv_is_read_however_a_spreadsheet_saved_it(shelf, content):
    assert imported(shelf, content.format(root=shelf.root))[:2] == (2, [])
    assert shelf.labels() == {"oak/a.png": "x", "oak/é.png": "Größe", "pine/a.png": "pine"}


def test_excels_unicode_text_is_read(shelf):
    assert imported(shelf, "path\tlabel\r\noak/é.png\tGröße\r\n".encode("utf-16"))[:2] == (1, [])
    assert shelf.labels()["oak/é.png"] == "Größe"


def test_rows_that_fit_no_file_or_several_are_reported(shelf):
    report = imported(shelf, "path,label\na.png,x\n\nak/a.png,x\npine/a.png,x\n")
    assert report.labelled == 1
    assert report.unmatched == [
        (2, "a.png", "fits 2 files; add its folder"),
        (4, "ak/a.png", "fits no indexed file"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("oak/a.png,x", "needs the headings.* begins with 'oak/a.png,x'"),
        ("path,label\nb.png,x", "no row labels anything; line 2, b.png, fits no indexed file"),
        ("path,label\noak/a.png,Ash\npine/a.png,ash", "'Ash' and 'ash' differ only in case"),
        ("path,label\noak/a.png,Pine", "line 2: the labels 'Pine' and 'pine'"),
        ("path,label\noak/a.png,Größe".encode("cp1252"), "line 2: 'Gr..e' is not UTF-8"),
        ("path,label\noak/é.png,x".encode("cp1252"), "line 2, .*, is not UTF-8"),
        ("path,label\noak/a.png,x\noak/a.png,y", "lines 2 and 3"),
        ("path,label\noak/a.png,oak, dark", "line 2: more cells"),
        ('path,label\noak/a.png,"x\npine/a.png,y\n', "line 3"),
    ],
)
def test_a_doubtful_csv_names_the_cause_and_changes_nothing(shelf, content, cause):
    with pytest.raises(CollectionError, match=cause):
        imported(shelf, content)
    assert shelf.catalogue.label_counts() == {"oak": 2, "pine": 1}


def test_a_lab_sheet_names_samples_without_their_extension(shelf):
    assert imported(shelf, "Sample,Material\né,Oak\noak/a,Oak").labelled == 2
    assert shelf.labels() == {"oak/a.png": "Oak", "oak/é.png": "Oak", "pine/a.png": "pine"}


def test_an_export_is_safe_to_open_and_imports_back_the_same(shelf):
    names = ["A.png", "a.png", 'x,"\n.png', os.fsdecode(b"\xff.png"), "back\\slash.png"]
    shelf.add(*names)
    shelf.index()
    for name, label in zip(names, ["=1+1", "'=x", "-a;b", "@home", "'t"], strict=True):
        set_labels(shelf.catalogue, [shelf.root / name], label)
    file = shelf.base / "out.csv"
    assert export_labels(shelf.catalogue, file) == 8
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        assert not any(cell[0] in "=+-@" for row in csv.reader(text) for cell in row)
    other = shelf.fresh()
    assert import_labels(other.catalogue, file)[:2] == (8, [])
    assert other.labels() == shelf.labels()


def test_numbers_stay_numbers():
    assert csv_bytes([["=A1", -0.5, None]]).decode("utf-8-sig") == "'=A1,-0.5,\r\n"


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text("'=+-@\t\r\n\",;aé").filter(str.strip))
def test_any_text_survives_a_csv(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "round trip.csv"
    file.write_bytes(csv_bytes([[text, text]]))
    assert [cells for _, cells in read_csv(file, delimiter=",")] == [[text, text]]
