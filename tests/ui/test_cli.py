"""The commands, run in this process through the same `main` as the installed script."""

import csv
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import graindex
from graindex import Collection, Filter
from graindex.ui.cli import cli


def rows_of(path):
    with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def commands(group, *path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, name)
        else:
            yield [*path, name], command


def test_help_lists_every_command_once_and_the_main_ones_first(run):
    listed = re.findall(r"^  ([a-z][a-z-]*)  +[A-Z]", run("--help").out, re.MULTILINE)
    assert listed[:5] == ["demo", "index", "search", "classify", "ui"]
    assert sorted(listed) == sorted(get_command(cli).commands)


def test_help_explains_every_parameter_and_its_examples_parse(run):
    for words, command in commands(get_command(cli)):
        done = run(*words, "--help")
        assert all(one.help for one in command.params), words
        assert (done.code, re.search(r"<(path|list)|x>=", done.out)) == (0, None)
        for example in re.findall(r"^ +graindex (.*)", done.out, re.MULTILINE):
            assert run(*shlex.split(example), "--help").code == 0, example


def test_a_contact_sheet_tells_labels_apart_in_any_script(own_library, textures):
    sheets = set()
    for label in "ŁźЖЯ木目":
        own_library.set_label([textures / "brick/0.png"], label)
        matches = own_library.search(textures / "brick/0.png", k=1, by="spectral")
        sheets.add(graindex.contact_sheet(own_library, matches))
    assert len(sheets) == 6


def test_search_options_mean_what_they_do_in_python(run, library, textures):
    one, two, other = textures / "knit/0.png", textures / "knit/1.png", textures / "brick/0.png"
    mask = Image.new("L", (160, 160))
    mask.paste(255, (10, 10, 120, 150))
    mask.save("mask.png")
    cases = [
        ([], {}),
        (
            ["-k", 3, "--by", "texton", "--metric", "chi2"],
            {"k": 3, "by": "texton", "metric": "chi2"},
        ),
        (["--by", "texton", "--by", "spectral"], {"by": ["texton", "spectral"]}),
        (["--by", "texton", "--box", "5,9,90,80"], {"by": "texton", "box": (5, 9, 90, 80)}),
        (["--by", "texton", "--mask", "mask.png"], {"by": "texton", "mask": "mask.png"}),
        ([two, "--unlike", other], {"image": [one, two], "unlike": [other]}),
        (["--colour", 1], {"colour": 1}),
        (["--direction"], {"direction": True}),
        (["--size"], {"size": True}),
        (["--label", "brick", "--label", "denim"], {"where": Filter(labels=["brick", "denim"])}),
        (["--folder", textures / "marble"], {"where": Filter(folder=textures / "marble")}),
        (["--min-side", 161], {"where": Filter(min_side=161)}),
        (["--max-side", 159], {"where": Filter(max_side=159)}),
    ]
    for arguments, options in cases:
        expected = library.search(**{"image": one} | options)
        found = json.loads(run("search", one, *arguments, "--json").out)
        assert [(r["path"], r["label"]) for r in found] == [
            (str(m.path), m.label) for m in expected
        ]
        distances = [match.distance for match in expected]
        assert [r["distance"] for r in found] == pytest.approx(distances, abs=1e-5)


def test_search_saves_a_csv_and_a_sheet(run, textures):
    done = run("search", textures / "brick/0.png", "-k", 7, "--csv", "a.csv", "--sheet", "a.png")
    paths = [line.split(maxsplit=4)[4] for line in done.out.splitlines()[1:]]
    assert [row["path"] for row in rows_of("a.csv")] == paths
    assert len(paths) == 7
    with Image.open("a.png") as sheet, Image.open(paths[0]) as first:
        shown = sheet.crop((14, 14, 222, 222)).resize((1, 1)).getpixel((0, 0))
        assert shown == pytest.approx(first.resize((1, 1)).getpixel((0, 0)), abs=4)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_are_indexed_and_stay_text(run, textures, tmp_path):
    folder = tmp_path.resolve() / "odd" / "=1+1"
    folder.mkdir(parents=True)
    names = ["[bold]a[red].png", "b\x1b[2J\nc.png", os.fsdecode(b"d\xff.png"), "木目.png"]
    for number, name in enumerate(names):
        shutil.copy(textures / f"knit/{number}.png", folder / name)
    (folder / "broken\x07.png").write_bytes(b"no image")
    indexed = run("index", folder.parent, "-c", "c", "--descriptors", "colour", "--workers", 1)
    assert (indexed.code, indexed.out[:7]) == (0, "4 added")
    assert indexed.err.startswith(f"skipped {folder}/broken\\x07.png: ")
    assert "broken\\x07.png" in run("info", "-c", "c").out

    search = "search", folder / names[0], "-c", "c"
    table = run(*search, "--csv", "a.csv", "--sheet", "a.png").out
    assert len(table.splitlines()) == 5
    assert all(name in table for name in (names[0], r"b\x1b[2J\nc.png", r"d\udcff.png", names[3]))
    paths = {str(folder / name) for name in names}
    assert set(run(*search, "--null").out.split("\0")) == {*paths, ""}
    assert {record["path"] for record in json.loads(run(*search, "--json").out)} == paths
    assert len(run(*search, "--paths").out.splitlines()) == 4
    assert {(row["path"], row["label"]) for row in rows_of("a.csv")} == {
        (p, "'=1+1") for p in paths
    }


def test_info_gives_the_command_that_adds_semantic(run, textures):
    run("index", textures / "knit", "-c", "c", "--descriptors", "colour", "--workers", 1)
    command = run("info", "-c", "c").out.split("`")[1].split()
    assert run(*command[1:], "-c", "c", "--workers", 1).code == 0
    assert Collection("c").info().descriptors == {"colour": 8, "semantic": 8}
    assert "`" not in run("info", "-c", "c").out


def test_index_says_once_that_learned_was_left_out(run, textures, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAINDEX_CACHE", str(tmp_path / "networks"))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path / "no weights"))
    options = "-c", "c", "--descriptors", "colour,learned", "--workers", 1, "--json"
    done = run("index", textures / "knit", *options)
    [line] = done.err.splitlines()
    assert line.startswith("left out learned: ")
    assert (done.code, json.loads(done.out)["added"]) == (0, 8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search absent.png", "absent.png: no such file"),
        ("search dark oak", "dark oak: no such file; to search by words, use --text"),
        ("search text.png", "text.png: "),
        ("search a.png -c empty", "no images yet"),
        ("search a.png --box 500,500,9,9", "box"),
        ("search a.png --by spin --metric chi2", "spin has no metric chi2"),
        ("search a.png --by nothing", "unknown descriptor"),
        ("search a.png -k 0", "at least 1"),
        ("search a.png --csv absent/a.csv", "folder does not exist"),
        ("search a.png --csv a.png", "must end in .csv"),
        ("label export a.png", "must end in .csv"),
        ("search a.png --sheet .", "is a folder"),
        ("search a.png --sheet a.png", "one of your images"),
        ("search a.png --json --paths", "either"),
        ("classify a.png --classifier nothing", "unknown classifier"),
        ("classify empty", "holds no images"),
        ("index absent -c empty", "no such folder"),
        ("label set oak a.png", "not in the collection"),
        ("label import absent.csv", "absent.csv"),
        ("evaluate absent", "no such folder"),
        ("evaluate -c empty", "no images yet"),
        ("evaluate --protocol nothing", "unknown protocol"),
        ("evaluate --train 8", "nothing to test"),
        ("evaluate --groups (", "not a regular expression"),
        ("evaluate --report absent/a.html", "folder does not exist"),
    ],
)
def test_a_mistake_is_one_line(run, textures, tmp_path, arguments, cause):
    shutil.copy(textures / "knit/0.png", "a.png")
    (tmp_path / "text.png").write_text("no image")
    Collection("empty")
    done = run(*arguments.split())
    [line] = done.err.splitlines()
    assert (done.code, done.out) == (1, "")
    assert cause in line


@pytest.mark.parametrize(
    "command",
    [
        "info",
        "search a.png",
        "classify a.png",
        "evaluate",
        "index",
        "forget a",
        "label export a.csv",
    ],
)
def test_a_mistyped_collection_is_not_created(run, tmp_path, command):
    done = run(*command.split(), "-c", "mistyped")
    assert (done.code, list(tmp_path.iterdir())) == (1, [])
    assert "no collection here" in done.err


def test_an_unknown_image_is_called_so_in_the_csv(run):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)).save("new.png")
    assert "unknown (nearest: " in run("classify", "new.png", "--csv", "a.csv").out
    assert [(row["label"], row["is_unknown"]) for row in rows_of("a.csv")] == [("unknown", "True")]


def test_classify_carries_on_past_a_bad_file(run, textures):
    done = run("classify", "absent.png", textures / "denim", "--json", "--csv", "a.csv")
    assert (done.code, len(done.err.splitlines())) == (1, 1)
    assert [record["best_guess"] for record in json.loads(done.out)] == ["denim"] * 8
    assert [bool(row["error"]) for row in rows_of("a.csv")] == [True] + [False] * 8
    assert "knit" in run("classify", textures / "knit/3.png").out.splitlines()[1].split("  ")[0]


def test_labels_are_set_exported_imported_and_forgotten(run, own_library, textures, tmp_path):
    own, image = ("-c", own_library.folder), textures / "knit/0.png"
    run("label", "set", "wool", image, *own)
    run("label", "export", "a.csv", *own)
    assert {"path": str(image), "label": "wool"} in rows_of("a.csv")
    run("label", "set", "", image, *own)
    assert own_library.entry(image).label == "knit"

    (tmp_path / "b.csv").write_text(f"path,label\n{image},yarn\nabsent.png,yarn\n")
    assert "line 3: absent.png" in run("label", "import", "b.csv", *own).err
    assert json.loads(run("info", "--json", *own).out)["labels"]["yarn"] == 1
    assert run("forget", textures, *own).out == "forgot 48 files\n"
    assert image.exists()


def test_evaluate_prints_scores_beside_their_source(run, library, textures, tmp_path):
    options = "--by", "texton", "--by", "spectral", "--splits", 2, "--no-curve"
    expected = library.evaluate(by="texton", classifier=[]).retrieval[0].mean_ap
    table = run("evaluate", *options, "--per-class", "--report", "a.html").out
    assert table.startswith(f"48 images in 6 classes of 8, from {textures}\n")
    assert f"{100 * expected:.2f}" in table
    assert f"{100 * expected:.2f}" in (tmp_path / "a.html").read_text(encoding="utf-8")
    record = json.loads(run("evaluate", *options, "--classifier", "none", "--json").out)
    assert [one["name"] for one in record["retrieval"]] == ["texton", "spectral"]
    assert record["retrieval"][0]["mean_ap"] == pytest.approx(expected)


def test_tune_export_and_duplicates(run, textures, tmp_path, monkeypatch):
    for label in ("brick", "knit"):
        shutil.copytree(textures / label, tmp_path / "images" / label)
    with Image.open("images/knit/0.png") as image:
        image.transpose(Image.Transpose.ROTATE_90).save("images/knit/turned.jpg", quality=95)
    run("index", "images", "-c", "c", "--descriptors", "spectral", "--workers", 1)

    [copies] = json.loads(run("duplicates", "-c", "c", "--json", "--csv", "a.csv").out)
    assert {Path(one["path"]).name for one in copies} == {"0.png", "turned.jpg"}
    assert len(rows_of("a.csv")) == 2
    assert run("duplicates", "-c", "c", "--label", "brick").out == "No duplicates.\n"
    scored = run("evaluate", "-c", "c", "--no-curve", "--splits", 5, "--json")
    assert "duplicate in training, not scored" in scored.err
    assert any(json.loads(scored.out)["duplicates_across_splits"])

    run("export", "a.npz", "-c", "c", "--label", "brick")
    with np.load("a.npz") as exported:
        assert len(exported["spectral"]) == 8
    for kept in (False, True):
        monkeypatch.setattr(graindex.TuneReport, "kept", kept)
        assert json.loads(run("tune", "-c", "c", "--json").out)["kept"] is kept
        assert Collection("c").is_tuned is kept
    assert run("tune", "-c", "c", "--undo").out == "Search is untuned.\n"
    assert not Collection("c").is_tuned


def test_ui_and_demo_hand_their_collection_to_the_app(run, library, monkeypatch):
    calls = []
    launch = SimpleNamespace(serve=lambda folder, **options: calls.append((folder, options)) or 3)
    monkeypatch.setitem(sys.modules, "graindex.ui.launch", launch)
    monkeypatch.setattr("graindex.demo_collection", lambda _: library)
    assert run("demo", "--no-app").code == 0
    assert [run("ui").code, run("demo", "--port", 8123, "--no-browser").code] == [3, 3]
    assert calls == [
        (None, {"port": None, "host": "127.0.0.1", "token": None, "open_browser": True}),
        (library.folder, {"port": 8123, "host": "127.0.0.1", "token": None, "open_browser": False}),
    ]


def test_the_demo_has_its_own_collection_and_downloads_nothing(monkeypatch, textures, tmp_path):
    def write_one_image(folder):
        folder.mkdir(exist_ok=True)
        shutil.copy(textures / "knit/0.png", folder)

    monkeypatch.delenv("GRAINDEX_WEIGHTS", raising=False)
    monkeypatch.setattr("graindex.core.locations.user_data_path", tmp_path.joinpath)
    monkeypatch.setattr("graindex.data.demo_collection.write_demo_images", write_one_image)
    monkeypatch.setenv("GRAINDEX_CACHE", str(tmp_path / "networks"))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(
        "huggingface_hub.get_hf_file_metadata", lambda *_, **__: pytest.fail("download")
    )
    info = graindex.demo_collection().info()
    assert info.folder == tmp_path.resolve() / "graindex/demo/collection"
    assert info.descriptors == dict.fromkeys(["texton", "spectral", "spin", "colour"], 1)


def test_files_of_other_kinds_are_never_passed_over_in_silence(run, textures, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for name in ("a.dng", "b.DNG", "c.zip"):
        (raw / name).touch()
    assert "not read as images: 2 .dng, 1 .zip" in run("index", raw, "-c", "new").err
    assert ["2", ".dng"] in map(str.split, run("info", "-c", "new").out.splitlines())
    assert "holds no images, only 2 .dng, 1 .zip" in run("classify", raw).err
    shutil.copy(min((textures / "brick").iterdir()), raw)
    for command in (["classify"], ["search"], ["segment", "-o", "out", "--regions", 2]):
        done = run(*command, raw)
        assert (done.code, "not read as images: 2 .dng, 1 .zip" in done.err) == (0, True)


def test_info_says_how_many_files_wait(run, textures):
    def stop(progress):
        if progress.stage == "describing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Collection("half").index(textures / "brick", "colour", progress=stop)
    assert "with 8 files still to be read" in run("info", "-c", "half").out
    run("index", "-c", "half")
    assert "still" not in run("info", "-c", "half").out


def test_label_commands_say_what_they_did_and_what_lost_its_image(run, textures, tmp_path):
    root = tmp_path / "library"
    for name in ("brick", "knit"):
        shutil.copytree(textures / name, root / name)
    run("index", root, "-c", "own", "--descriptors", "colour", "--workers", 1)
    assert run("label", "set", "KNIT", root / "brick/0.png", "-c", "own").out.endswith("as knit\n")

    sheet = "path,label\nbrick/0.png,wall\nbrick/1.png,wall\nknit/0.png,knit\n2.png,x\nb.png,x\n"
    Path("sheet.csv").write_text(sheet)
    result = run("label", "import", "sheet.csv", "-c", "own")
    assert result.out == "1 label changed, 1 already so, 1 overridden by edits, 2 rows unmatched\n"
    assert result.err.splitlines() == [
        "sheet.csv, line 2: brick/0.png: keeps its edited label 'knit'",
        "sheet.csv, line 5: 2.png: fits 2 files; add its folder",
        "sheet.csv, line 6: b.png: fits no indexed file",
    ]

    (root / "brick/1.png").unlink()
    assert "kept 1 label of deleted" in run("index", "-c", "own").err
    orphans = json.loads(run("label", "orphans", "-c", "own", "--json").out)
    assert orphans == [{"path": str(root / "brick/1.png"), "label": "wall"}]
    assert "kept 2 labels of deleted" in run("forget", root, "-c", "own").err


def test_classifying_by_words_needs_no_collection(run, textures, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAINDEX_COLLECTION", str(tmp_path / "none"))
    done = run("classify", textures / "knit", "--labels", "wood,stone", "--labels=wool", "--json")
    offered = [sorted(one["probabilities"]) for one in json.loads(done.out)]
    assert offered == [["stone", "wood", "wool"]] * 8
    assert not (tmp_path / "none").exists()
    for labels in ("wood", ""):
        assert "two different labels" in run("classify", textures, "--labels", labels).err


def test_concepts_are_listed_by_kind(run, library, textures):
    image = textures / "knit/0.png"
    [found] = json.loads(run("concepts", image, "--json", "--csv", "words.csv").out)
    assert found["concepts"] == [one._asdict() for one in library.concepts(image)]
    assert list(rows_of("words.csv")[0]) == ["material", "pattern", "finish", "colour", "path"]


def test_fields_are_imported_listed_searched_by_and_cleared(
    run, own_library, textures, monkeypatch
):
    monkeypatch.setenv("GRAINDEX_COLLECTION", str(own_library.folder))
    Path("shop.csv").write_text(
        "sku,price,kind,photo\nA,9,KNIT,knit/0.png\nB,50,=1+1,knit/1.png\nC,20,Fired,brick/0.png\n"
        "D,1,,lost.png"
    )
    done = run("fields", "import", "shop.csv", "--item", "sku", "--label", "kind")
    assert "3 fields of 3 items: 3 files added" in done.out
    assert "shop.csv, line 5: lost.png: fits no indexed file" in done.err
    assert own_library.entry(textures / "knit/0.png").label == "knit"
    assert "9 to 50" in run("fields", "list").out
    assert json.loads(run("fields", "list", "--json").out)["sheets"][0]["item"] == "sku"

    found = run("search", "--item", "A", "--where", "price>5", "--json", "--csv", "found.csv")
    assert [(one["item"], one["label"]) for one in json.loads(found.out)] == [
        ("B", "=1+1"),
        ("C", "Fired"),
    ]
    assert rows_of("found.csv")[0]["kind"] == "'=1+1"
    for command in (["export", "x.npz"], ["duplicates"], ["find", textures / "knit/0.png"]):
        assert "choose sku, price, kind" in run(*command, "--where", "cost<5").err
    assert run("fields", "clear").out == "cleared the fields of 3 files\n"


def test_each_image_of_a_folder_is_a_query(run, textures):
    shutil.copytree(textures / "knit", "queries")
    Path("queries/bad.png").write_bytes(b"no image")
    done = run("search", "queries", "-k", 1, "--json", "--csv", "found.csv")
    *good, bad = json.loads(done.out)
    assert [Path(one["matches"][0]["path"]).name for one in good] == [f"{n}.png" for n in range(8)]
    assert (done.code, bad["error"] in done.err) == (1, True)
    assert [row["query"] for row in rows_of("found.csv")] == [one["query"] for one in [*good, bad]]
    assert run("search", "--each", "queries/0.png", "queries/1.png").out.count("rank") == 2
