from pathlib import PurePath

import pytest

from graindex.indexer.catalogue.labels.from_folders import folder_labels

# A folder is "root:path below it", with "=name" if it holds just one material.
CASES = [
    {"r:oak": "oak", "r:pine": "pine", "r:": None},
    {"r:": None},
    {"r:oak": "oak"},
    {"r:images": None},
    {"r:steel/images": "steel", "r:brass/images": "brass"},
    {"r:data/v1/oak": "oak", "r:data/v1/pine": "pine"},
    {"r:wood/dark": "wood/dark", "r:stone/dark": "stone/dark", "r:wood/pale": "wood/pale"},
    {"r:wood": "wood", "r:wood/oak": "wood/oak"},
    {"r:train/oak": "oak", "r:test/oak": "oak", "r:train/pine": "pine"},
    {"r:train": "train", "r:car": "car"},
    {"r:2K": "2K", "r:4K": "4K"},
    {"x/oak:": "oak", "y/z/pine:": "pine"},
    {"steel/images:": "steel", "brass/images:": "brass"},
    {"steel:images": "steel", "brass:images": "brass"},
    {"steel/scans:": "steel", "brass/scans:": "brass"},
    {"a/oak:": "a/oak", "b/oak:": "b/oak", "b/pine:": "pine"},
    {"a:oak": "oak", "a:pine": "pine", "b:oak": "oak", "b:ash": "ash"},
    {"r:Wood049_2K-JPG=Wood049": None, "r:Metal001=Metal001": None},
    {"r:one=Oak": None, "r:two=Granite": None},
    {"r:wood/Oak=Oak": "wood", "r:wood/Ash/2K=Ash": "wood", "r:stone/s_4k/textures=s": "stone"},
    {"r:wood=Wood049": "wood", "r:metal=Metal001": "metal"},
    {"r:wood=Oak": "wood", "r:stone": "stone"},
    {"Wood049:=Wood049": None, "Metal001:=Metal001": None},
]


@pytest.mark.parametrize("expected", CASES, ids=lambda case: " ".join(case))
def test_the_label_is_what_tells_classes_apart(expected):
    roots, wanted = {}, {}
    for folder, label in expected.items():
        root, below = folder.split(":")
        below, _, material = below.partition("=")
        path = PurePath("/home", root, below).parts
        roots.setdefault(PurePath("/home", root).parts, {})[path] = material or None
        wanted[path] = label
    assert folder_labels(roots) == wanted
