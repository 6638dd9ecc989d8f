"""Names propose a material, and pixels decide."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from graindex.data.demo import material_view
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.materials import propose_materials
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.saving import save_image
from graindex.indexer.decoding.sketches import read_sketch
from graindex.indexer.pipeline import confirmation

ORDINARY = [
    "liver_normal_5k.tif liver_normal_10k.tif liver_normal_50k.tif",
    "normal_1024.png normal_2048.png normal_4096.png",
    "weld01.png weld01_normal.png",
    "liver_color_5k.tif liver_color_10k.tif",
    "sheet.png sheet_bump.png sheet_rough.png",
    "cloth_color.png cloth_normal.png cloth_gloss.png",
    "scan_d.png scan_n.png scan_s.png",
    "leaf.png leaf_color_1024.png",
]
SETS = [
    "oak_diff_2k.png oak_diff_1k.jpg oak_nor_gl_2k.png oak_nor_gl_1k.jpg oak_metal_1k.png oak.png",
    "Oak_2K_Color.png Oak_1K_Color.jpg",
    "Oak_Color.png Oak_Metalness.png",
    "Oak_Color.png Oak_Roughness.png Oak_Preview.png",
    "Oak_Height.png Oak_Roughness.png",
    "Oak_Normal.png Oak_Roughness.png",
    "oak.png oak_normal-ogl.png",
    "oak.png oak_height.png",
    "oak_2K/oak_diff_2k.png oak_1K/oak_diff_1k.png oak_1K/oak_nor_gl_1k.png",
]


def listed(shelf):
    """The names of each entry's maps, by the name of its ranked file."""
    return {
        entry.path.name: sorted(path.name for _, path in entry.maps)
        for entry in shelf.catalogue.entries()
    }


def confirmed(folder):
    members = propose_materials(folder, [path.name for path in folder.iterdir()])
    verdict = confirmation.confirm({folder / name: one for name, one in members.items()})
    return sorted(path.name for path in verdict.maps)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("names", [line.split() for line in ORDINARY], ids=ORDINARY)
def test_photographs_that_are_named_like_maps_are_no_material(tmp_path, names, mode):
    for seed, name in enumerate(names):
        photograph = Image.fromarray(material_view("terrazzo", seed=seed, side=96))
        photograph.convert(mode).save(tmp_path / name)
    assert len(propose_materials(tmp_path, names)) == len(names)
    assert confirmed(tmp_path) == []


def test_every_file_is_ranked_or_listed_with_its_material_or_skipped(shelf):
    expected = {}
    for number, line in enumerate(SETS):
        names = [f"set{number}/{name}" for name in line.split()]
        shelf.add_maps(*names, seed=number)
        expected[names[0]] = set(names)
    for number, line in enumerate(ORDINARY):
        names = [f"lab{number}/{name}" for name in line.split()]
        shelf.add(*names)
        expected |= {name: set() for name in names}
    shelf.add("lab2/weld01_height.png").write_bytes(b"broken")
    report = shelf.index()

    def short(path):
        return path.relative_to(shelf.root).as_posix()

    entries = shelf.catalogue.entries()
    assert {short(one.path): {short(path) for _, path in one.maps} for one in entries} == expected
    assert [short(path) for path, _ in report.skipped] == ["lab2/weld01_height.png"]
    assert shelf.labels()["lab0/liver_normal_5k.tif"] == "lab0"


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.jpg", lambda normals: normals),
        ("a.png", lambda normals: normals * np.uint16(257)),
        ("a.png", lambda normals: normals * np.uint8([1, 1, 0])),
        ("a.png", lambda normals: np.pad(normals, ((90, 0), (0, 0), (0, 0)))),
        ("a.png", lambda normals: np.full_like(normals, (128, 128, 255))),
        ("a.exr", lambda normals: normals / np.float32(255)),
        ("a.exr", lambda normals: normals / np.float32(127.5) - 1),
    ],
    ids=["JPEG", "16 bits", "two channels", "atlas", "flat", "float", "signed"],
)
def test_a_normal_map_is_known_in_any_encoding(shelf, name, encode):
    normals = np.asarray(Image.open(shelf.add_maps("a_normal.png")))
    save_image(shelf.root / name, encode(normals))
    assert read_sketch(shelf.root / name, top=False).is_normal_map


def test_a_faint_normal_map_is_known_after_strong_compression(shelf):
    normals = Image.open(shelf.add_maps("a_normal.png", side=32))
    faint = Image.blend(Image.new("RGB", normals.size, (128, 128, 250)), normals, 0.3)
    faint.save(shelf.root / "a.jpg", quality=60)
    assert read_sketch(shelf.root / "a.jpg", top=False).is_normal_map


@pytest.mark.parametrize("stain", [(128, 128, 230), (200, 130, 200), (135, 206, 235)])
def test_a_blue_photograph_is_no_normal_map(tmp_path, stain):
    light = np.random.default_rng(0).uniform(0.85, 1.08, (64, 64, 1))
    save_image(tmp_path / "a.png", np.uint8(light * stain))
    assert not read_sketch(tmp_path / "a.png", top=False).is_normal_map


def test_other_proportions_and_other_pictures_are_left_out_of_a_true_set(shelf):
    shelf.add_maps("Oak_2K_Color.png", "Oak_2K_Normal.png")
    shelf.add_maps("Oak_1K_Color.png", seed=1)
    shelf.add("Oak_Gloss.png", size=(90, 30))
    Image.new("L", (2, 1)).save(shelf.root / "Oak_Metalness.png")
    assert confirmed(shelf.root) == ["Oak_2K_Color.png", "Oak_2K_Normal.png", "Oak_Metalness.png"]


def test_a_true_set_costs_the_tops_of_one_normal_map_and_of_its_colour_maps(shelf, monkeypatch):
    kinds = ("Color", "NormalGL", "NormalDX", "Roughness", "Displacement")
    shelf.add_maps(*(f"Oak_{size}_{kind}.jpg" for size in ("1K", "2K") for kind in kinds), side=512)
    read = []

    def spy(path, *, top):
        read.append((path.stem, top))
        return read_sketch(path, top=top)

    monkeypatch.setattr(confirmation, "read_sketch", spy)
    assert len(confirmed(shelf.root)) == 10
    assert sorted(read) == [
        (f"Oak_{name}", True) for name in ("1K_Color", "1K_NormalDX", "2K_Color")
    ]


def test_only_a_group_that_changed_is_checked_again(shelf):
    def checked():
        steps = []
        shelf.index(progress=steps.append)
        return max((step.total for step in steps if step.stage == "grouping"), default=0)

    shelf.add_maps("Oak_Color.png", "Oak_Normal.png", "Elm_Color.png", "Elm_Normal.png")
    shelf.add("weld.png", "weld_normal.png")
    assert (checked(), checked()) == (3, 0)
    shelf.add("other.png")
    assert checked() == 0
    shelf.add_maps("Oak_Roughness.png")
    assert checked() == 1


def test_a_run_that_stops_while_grouping_is_finished_by_the_next(shelf):
    def stop(step):
        if step.stage == "grouping" and step.done:
            raise KeyboardInterrupt

    shelf.add_maps(*(f"M{n}_{kind}.png" for n in range(20) for kind in ("Color", "Normal")))
    with pytest.raises(KeyboardInterrupt):
        shelf.index(progress=stop)
    shelf.index()
    assert listed(shelf) == {
        f"M{n}_Color.png": [f"M{n}_Color.png", f"M{n}_Normal.png"] for n in range(20)
    }


@pytest.mark.parametrize("colour", ["A_COL_VAR{}_3K.png", "a_col_{}_3k.png", "a_coll{}_3k.png"])
def test_each_colour_variation_is_searchable_with_the_other_maps(shelf, colour):
    first, second, shared = colour.format(1), colour.format(2), ["A_GLOSS_3K.png", "A_NRM_3K.png"]
    path = shelf.add_maps(*shared, second, first)
    shelf.index()
    assert listed(shelf) == {name: sorted([name, *shared]) for name in (first, second)}
    set_labels(shelf.catalogue, [path], "first")
    path.unlink()
    assert shelf.index().described == 0
    assert listed(shelf) == {second: sorted([second, *shared])}
    assert shelf.labels() == {second: None}


def test_labels_survive_a_merge_and_a_split(shelf):
    labels = {"Oak_Height.png": "deep", "Oak_Roughness.png": "matt"}
    shelf.add(*labels, size=(64, 64))
    shelf.index()
    for name, label in labels.items():
        set_labels(shelf.catalogue, [shelf.root / name], label)
    normal = shelf.add_maps("Oak_Normal.png")
    assert [label for _, label in shelf.index().orphaned] == ["matt"]
    assert shelf.labels() == {"Oak_Height.png": "deep"}
    normal.unlink()
    shelf.index()
    assert shelf.labels() == labels


def test_a_material_in_two_roots_is_whole_again_when_one_comes_back(shelf):
    colour = shelf.add_maps("oak_1K/oak_nor_gl_1k.png", "oak_2K/oak_diff_2k.png")
    roots = [shelf.root / "oak_1K", colour.parent]
    shelf.index(*roots)
    before = listed(shelf)
    assert len(before) == 1
    shutil.move(roots[0], shelf.base / "away")
    shelf.add_maps("oak_2K/oak_diff_2k.png", seed=1)
    shelf.index(*roots)
    shutil.move(shelf.base / "away", roots[0])
    shelf.index(*roots)
    assert listed(shelf) == before


def test_a_format_1_collection_is_grouped_anew_without_describing_anything_twice(shelf):
    shelf.add("weld.png")
    shelf.add_maps("Oak_Color.png", "Oak_Normal.png", "Elm_albedo.png")
    shelf.index()
    set_labels(shelf.catalogue, [shelf.root / "weld.png", shelf.root / "Elm_albedo.png"], "mine")
    swallowed = shelf.add("weld_normal.png")
    shelf.add_maps("Elm_normal-ogl.png")
    shelf.index()
    expected = listed(shelf)
    shelf.catalogue.close()
    # The state that format 1 has: grouped by name, with every listing to be compared again.
    with closing(sqlite3.connect(shelf.catalogue.folder / "catalogue.sqlite")) as old, old:
        old.executescript("""
            DELETE FROM proposals;
            UPDATE folders SET listing = x'';
            INSERT INTO materials (id, key, name) VALUES (99, x'00', 'weld');
            UPDATE files SET material_id = 99, role = 'colour', priority = 0
                WHERE CAST(path AS TEXT) LIKE '%/weld.png';
            UPDATE files SET material_id = 99, role = 'normal', priority = 2000000, state = 'spare'
                WHERE CAST(path AS TEXT) LIKE '%/weld_normal.png';
            DELETE FROM entries WHERE file_id IN (SELECT id FROM files WHERE state = 'spare');
            UPDATE files SET material_id = NULL WHERE CAST(path AS TEXT) LIKE '%/Elm_%';
        """)
    shelf.catalogue = Catalogue(shelf.catalogue.folder)
    assert swallowed.name not in listed(shelf)
    assert shelf.index().described == 0
    assert listed(shelf) == expected
    assert [name for name, label in shelf.labels().items() if label] == [
        "Elm_albedo.png",
        "weld.png",
    ]
