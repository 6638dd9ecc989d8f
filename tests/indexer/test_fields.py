import operator
import random
import shutil

import pytest
from PIL import Image

from graindex.core.errors import CollectionError, QueryError, UnknownItemError
from graindex.indexer.catalogue.fields.importing import clear_fields, import_fields
from graindex.indexer.catalogue.labels.carrying import orphaned_labels
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.labels.sheets import export_labels
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.pipeline.removal import forget_root

SHEET = "sku,price,face,detail\n007,12.5,a.png,b.png\n8,40,c.png,\n"
SHOWN = {
    "a": [("007", {"sku": "007", "price": 12.5})],
    "b": [("007", {"sku": "007", "price": 12.5})],
    "c": [("8", {"sku": "8", "price": 40})],
}


@pytest.fixture
def shelf(shelf):
    shelf.add("a.png", "b.png", "c.png", "d.png")
    shelf.index(workers=1)
    return shelf


def imported(shelf, content, name="sheet.csv", **options):
    file = shelf.base / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_fields(shelf.catalogue, file, **options)


def shown(shelf):
    return {one.path.stem: list(one.variants) for one in shelf.catalogue.entries() if one.variants}


def passing(shelf, *conditions, **options):
    where = Filter(fields=conditions, **options)
    entries = shelf.catalogue.entries(where=where)
    image_ids = sorted(entry.image_id for entry in entries)
    assert shelf.catalogue.image_ids(where).tolist() == image_ids
    assert shelf.catalogue.count(where) == len(entries)
    assert shelf.catalogue.entries(where=where, image_ids=shelf.catalogue.image_ids()) == entries
    return "".join(entry.path.stem for entry in entries)


def test_a_sheet_is_read_however_it_was_saved(shelf):
    for content in [
        SHEET,
        SHEET.replace(",", "\t").encode("utf-16"),
        "\ufeffsku;price;face;detail\r\n007;12,50;A.PNG;b.png\r\n;;;\r\n8;40,00;c.png\r\n",
        "Tiles, 2024\nExported\t2024-01-01\n\n"
        "face\tsku\tprice\tdetail\t\na.png\t007\t€12.50\tb.png\n"
        "textures\\c.png\t 8 \t€40",
        'sep=,\nsku, price, photos\n007, 12.5, "a.png, b.png"\n8, 40, c.png\n',
        "sku,price,photos\n007,12.5,a.png|b.png|a.png|b.png|a.png\n8,40," + "c.png|" * 4 + "c.png",
        "sku,price,photo\n007,12.5,a.png\n007,,b.png\n8,40,c.png\n",
        "sku,price,photo\n007,12.5,a.png\n007,12.5,b.png\n007,12.5,b.png\n8,40,c.png\n",
    ]:
        clear_fields(shelf.catalogue)
        report = imported(shelf, content, item="SKU")
        assert (shown(shelf), report.unmatched, report.remarks) == (SHOWN, [], []), content


def test_a_column_holds_numbers_or_text(shelf):
    for cells, expected in [
        (["1", "2.50", "-3", "1.5e-3"], [1, 2.5, -3, 0.0015]),
        (["1,5", "1.234,5", "1.234", "1\xa0234"], [1.5, 1234.5, 1234, 1234]),
        (["1.5", "1,234.5", "1,234", "0.125"], [1.5, 1234.5, 1234, 0.125]),
        (["12 mm", "8mm", "", "3"], [12, 8, None, 3]),
        (["5", "(18.50)", "3.5-", "($2)"], [5, -18.5, -3.5, -2]),
        (["5", "n/a", "NaN", "#REF!"], [5, None, None, None]),
        (["5", "6", "on request", "7"], [5, 6, "on request", 7]),
        *(
            (texts, texts)
            for texts in (
                ["00123", "456", "789", "1"],
                ["1e5", "12E3", "7", "8"],
                ["4006381333931", "5", "6", "7"],
                ["1 mm", "2 cm", "3 mm", "4 mm"],
                ["NA", "None", "EU", "1"],
                ["#12", "13", "14", "15"],
            )
        ),
    ]:
        imported(shelf, "file;x\n" + "\n".join(map("{}.png;{}".format, "abcd", cells)))
        values = [entry.fields.get("x") for entry in shelf.catalogue.entries()]
        assert list(map(repr, values)) == list(map(repr, expected))
        assert shelf.catalogue.fields()["x"].kind == ("text" if cells == expected else "number")


@pytest.mark.parametrize(
    "cells",
    [
        ("31/01/2024", "01/02/2024"),
        ("1/31/2024", "2/1/2024"),
        ("31.01.2024", "01.02.2024"),
        ("2024/01/31", "2024/02/01"),
        ("31 Jan 2024", "1 Feb 2024"),
    ],
)
def test_dates_are_read_as_a_spreadsheet_saves_them(shelf, cells):
    assert not imported(shelf, "file,added\na.png,{}\nb.png,{}\nc.png,n/a".format(*cells)).remarks
    assert (passing(shelf, "added=2024-01-31"), passing(shelf, "added>2024-01-31")) == ("a", "b")
    with pytest.raises(QueryError, match="holds dates"):
        passing(shelf, f"added={cells[0]}")


def test_dates_that_may_begin_with_the_day_or_the_month_stay_text(shelf):
    [remark] = imported(shelf, "file,added\na.png,01/01/2024\nb.png,01/02/2024").remarks
    assert "01/02/2024 in line 3 may begin with the day or the month" in remark
    assert passing(shelf, "added=01/02/2024") == "b"


def test_a_doubtful_decimal_mark_comes_from_the_sheet_or_the_user(shelf):
    for content, options, value in [
        ("file;x;y\na.png;1.234;0,5", {}, 1234),
        ("file;x;y\na.png;1.234;0.5", {}, 1.234),
        ("file;x\na.png;1.234", {"decimal": ","}, 1234),
        ('file,x\na.png,"1,234"', {}, 1234),
    ]:
        imported(shelf, content, **options)
        assert shown(shelf)["a"][0].fields["x"] == value


def test_headings_urls_and_bare_names(shelf):
    imported(shelf, ",x,X,url\n1,2,3,https://cdn.example/v1/a.png?w=9\n4,5,6,https://b.png/\n")
    url = "https://cdn.example/v1/a.png?w=9"
    assert shown(shelf) == {"a": [(None, {"column 1": 1, "x": 2, "X 2": 3, "url": url})]}
    report = imported(shelf, "file,thumbnail\na.png,https://cdn.example/a_small.png")
    assert (report.image_columns, report.fields, report.unmatched) == (["file"], ["thumbnail"], [])
    report = imported(shelf, "note,specimen,hardness\na,b,1\na,c,2\na,d,3\na,e,4")
    assert report.image_columns == ["specimen"]
    assert report.unmatched == [(5, "e", "fits no indexed file")]
    assert shown(shelf)["d"] == [(None, {"note": "a", "specimen": "d", "hardness": 3})]


def test_a_bad_sheet_names_the_cause_and_changes_nothing(shelf):
    imported(shelf, SHEET, item="sku")
    revision = shelf.catalogue.revision()
    for content, cause in [
        ("", "is empty"),
        ("sku,face\n", "no rows below its headings"),
        ("1,a.png,5\n2,b.png,6", "needs a row of headings"),
        ("code,face\n1,a.png", "no column 'sku'; choose code, face"),
        ("sku,face\n1,x.png", "line 2, x.png, fits no indexed file"),
        ("sku,price\n1,5", "no column names indexed images"),
        ("sku,face\n1,a.png\n2,b.png,dark", "line 3: more cells"),
        ("sku;x;face\n1;1.234;a.png", "line 2: x 1.234 may have decimals or thousands"),
        ("sku,face\nGröße,a.png".encode("cp1252"), "line 2: 'Gr..e' is not UTF-8"),
    ]:
        with pytest.raises(CollectionError, match=cause):
            imported(shelf, content, item="sku")
    assert (shown(shelf), shelf.catalogue.revision()) == (SHOWN, revision)


def test_an_import_changes_only_what_differs(shelf):
    assert imported(shelf, SHEET, item="sku", label="sku")[:5] == (3, 0, 0, 0, 2)
    revision = shelf.catalogue.revision()
    assert imported(shelf, SHEET, item="sku", label="sku")[:4] == (0, 0, 3, 0)
    assert (shelf.catalogue.revision(), passing(shelf, "price<20")) == (revision, "ab")

    later = "sku,price,face\n007,12.5,a.png\n8,19,c.png\n9,,d.png"
    assert imported(shelf, later, item="sku", label="sku")[:4] == (1, 1, 1, 1)
    assert passing(shelf, "price<20") == "ac"
    assert shelf.labels() == {"a.png": "007", "b.png": None, "c.png": "8", "d.png": "9"}

    set_labels(shelf.catalogue, shelf.root / "a.png", "mine")
    imported(shelf, "face,finish,sale\na.png,matt,")
    assert shown(shelf) == {"a": [(None, {"finish": "matt"})]}
    assert (list(shelf.catalogue.fields()), passing(shelf, "sale<5")) == (["finish", "sale"], "")
    assert clear_fields(shelf.catalogue, "sheet.csv") == 1
    assert (shown(shelf), shelf.catalogue.fields()) == ({}, {})
    assert shelf.catalogue.label_counts() == {"mine": 1}


def test_another_sheet_adds_and_a_newer_version_replaces(shelf):
    imported(shelf, SHEET, "monday.csv", item="sku")
    imported(shelf, "sku,price,face\n9,1,d.png", "supplier/monday.csv", item="sku")
    imported(shelf, "sku,stock,price\n007,3,11", "stock.csv", item="sku")
    assert shown(shelf)["b"] == [("007", {"sku": "007", "price": 11, "stock": 3})]
    assert passing(shelf, "price<12") == "abd"

    report = imported(shelf, SHEET.partition("8,")[0], "tuesday.csv", item="sku")
    assert (report[:4], passing(shelf, "stock=3", "price=11")) == ((0, 0, 2, 1), "ab")
    assert imported(shelf, "sku,stock,price\n007,2,11", "stock2.csv", item="sku").changed == 2
    clear_fields(shelf.catalogue, shelf.base / "stock2.csv")
    assert (shown(shelf)["a"], passing(shelf, "sku!=")) == (SHOWN["a"], "abd")


def test_variants_keep_all_their_rows_and_pass_a_filter_one_at_a_time(shelf):
    sheet = "tile,name,size,price,photo\nT,Oak,30,10,a.png\nT,,60,50,\nT,,,,b.png\nU,Ash,90,5,a.png"
    assert imported(shelf, sheet, item="tile").remarks
    assert [(one.item, *one.fields.values()) for one in shown(shelf)["a"]] == [
        ("T", "T", "Oak", 30, 10),
        ("T", "T", "Oak", 60, 50),
        ("U", "U", "Ash", 90, 5),
    ]
    assert (passing(shelf, "size=60", "price<40"), passing(shelf, "size=60")) == ("", "ab")
    [entry] = shelf.catalogue.entries(where=Filter(item="u"))
    assert (entry.item, entry.fields["price"]) == ("U", 5)
    export_labels(shelf.catalogue, shelf.base / "out.csv")
    assert (shelf.base / "out.csv").read_text().count("a.png") == 3


def test_a_note_on_one_image_stays_off_the_others_of_its_item(shelf):
    imported(shelf, "id,file,note\n1,a.png,bent\n1,b.png,\n2,c.png,\n2,d.png,worn", item="id")
    assert passing(shelf, "note!=") == "ad"


def test_fields_follow_their_files_and_a_stale_name_still_updates_them(shelf):
    imported(shelf, SHEET, item="sku")
    shelf.move("a.png", "moved/x.png")
    Image.open(shelf.root / "b.png").point(lambda value: value * 0.9).save(shelf.root / "b.png")
    content = (shelf.root / "c.png").read_bytes()
    (shelf.root / "c.png").unlink()
    assert shelf.index(workers=1).orphaned == orphaned_labels(shelf.catalogue) == []
    assert shown(shelf) == {"x": SHOWN["a"], "b": SHOWN["b"]}
    assert imported(shelf, SHEET.replace("12.5", "9"), item="sku")[:4] == (0, 2, 0, 0)
    assert passing(shelf, "price=9") == "bx"

    forget_root(shelf.catalogue, shelf.root)
    (shelf.root / "y.png").write_bytes(content)
    shelf.index(workers=1)
    assert (passing(shelf, item="007"), passing(shelf, item="8")) == ("bx", "y")


def test_fields_pass_to_a_copied_root_and_stay_with_an_offline_one(shelf):
    sheet = SHEET.replace("a.png", "textures/a.png").replace("b.png", "").partition("8,")[0]
    imported(shelf, sheet, item="sku")
    shelf.index(shutil.copytree(shelf.root, shelf.base / "copy"), workers=1)
    shelf.root.rename(shelf.base / "away")
    shelf.index(workers=1)
    assert imported(shelf, sheet.replace("12.5", "9"), item="sku")[:4] == (0, 2, 0, 0)
    entries = shelf.catalogue.entries(where=Filter(fields="price=9"))
    assert [entry.online for entry in entries] == [True, False]


def test_conditions(shelf):
    rows = [
        'file,Product name,"a<b",price,added',
        'a.png,"Oak, dark",x=1,19.99,2024-01-31 10:30',
        'b.png,"12"" Ash",\'; DROP TABLE files;--,on request,2024-02-01',
        "c.png,Élan,,5,",
    ]
    imported(shelf, "\n".join(rows))
    for condition, expected in {
        "Product name=Oak, dark": "a",
        'product_name = "oak, dark", E\u0301LAN': "ac",
        'PRODUCTNAME!="12"" Ash"': "acd",
        '"a<b"=x=1': "a",
        '"a<b"=': "cd",
        "price=19.99,5.0": "ac",
        "price>0": "ac",
        "price=On request": "b",
        "added<=2024-01-31": "a",
        "added>2024-01-31": "b",
    }.items():
        assert passing(shelf, condition) == expected, condition
    for entry in shelf.catalogue.entries():
        for name, value in entry.fields.items():
            assert (
                passing(shelf, shelf.catalogue.fields()[name].condition("=", value))
                == entry.path.stem
            )
    for condition, cause in {
        "cost<4": "unknown field 'cost': choose Product name, a<b, price, added",
        "price": "is no condition",
        "price<cheap": "price holds numbers, and 'cheap' is none",
        "price=<4": "'<4' is none",
        "price<nan": "'nan' is none",
        "price<4,5": "takes one value",
        "product name<4": "holds text such as",
        "added<soon": "holds dates",
        'price="4': "quotes do not pair",
        "price=" + "1," * 5000: "at most",
    }.items():
        with pytest.raises(QueryError, match=cause):
            passing(shelf, condition)
    with pytest.raises(UnknownItemError):
        passing(shelf, item="a")


def test_random_filters_agree_with_python(shelf):
    draw = random.Random(0)
    rows = [(name, *draw.choices([None, -1, 0.1, 2, 10], k=2)) for name in "aabbbcc"]
    lines = [f"{name}.png,{x or ''},{y or ''}" for name, x, y in rows]
    imported(shelf, "\n".join(["file,1st,2nd", *lines]))
    relations = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
    for _ in range(60):
        tests = [
            (draw.choice([1, 2]), draw.choice(list(relations)), draw.choice([-1, 0.1, 2, 9]))
            for _ in range(draw.randint(1, 3))
        ]
        expected = {
            row[0]
            for row in [*rows, ("d", None, None)]
            if all(relations[op](row[at] or float("nan"), value) for at, op, value in tests)
        }
        conditions = [f"{('1st', '2nd')[at - 1]}{op}{value}" for at, op, value in tests]
        side = draw.choice([None, 1])
        assert passing(shelf, *conditions, min_side=side) == "".join(sorted(expected)), conditions
