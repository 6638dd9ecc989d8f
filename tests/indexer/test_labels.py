import csv
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graindex.core.errors import CollectionError
from graindex.core.text import csv_bytes, read_csv
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.labels.sheets import export_labels, import_labels


@pytest.fixture
def shelf(shelf):
    shelf.add("oak/a.png", "oak/é.png", "pine/a.png")
    shelf.index()
    return shelf


def imported(shelf, content):
    file = shelf.base / "labels.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_labels(shelf.catalogue, file)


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

    shelf.add("pine/b.png")  # retouched
    shelf.index()
    shutil.copy(shelf.root / "pine/b.png", shelf.root / "pine/copy.png")
    for old, new in ("bt", "ab", "ta"):
        shelf.move(f"pine/{old}.png", f"pine/{new}.png")
    shelf.index()
    assert shelf.catalogue.label_counts() == {"mine": 1, "pine": 3}
    assert shelf.labels()["pine/b.png"] == "pine"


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
    assert imported(shelf, content.format(root=shelf.root)) == (2, [])
    assert shelf.labels() == {"oak/a.png": "x", "oak/é.png": "Größe", "pine/a.png": "pine"}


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
        ("path,label\noak/a.png,x".encode("utf-16"), "CSV UTF-8"),
        ("path,label\noak/a.png,Größe".encode("cp1252"), "line 2: not UTF-8"),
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
    assert import_labels(other.catalogue, file) == (8, [])
    assert other.labels() == shelf.labels()


def test_numbers_stay_numbers():
    assert csv_bytes([["=A1", -0.5, None]]).decode("utf-8-sig") == "'=A1,-0.5,\r\n"


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text("'=+-@\t\r\n\",;aé").filter(str.strip))
def test_any_text_survives_a_csv(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "round trip.csv"
    file.write_bytes(csv_bytes([[text, text]]))
    assert [cells for _, cells in read_csv(file, delimiter=",")] == [[text, text]]
