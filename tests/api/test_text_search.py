"""Searching by text, scores, and the filter on names."""

import json
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, Filter, GraindexError
from graindex.data.demo import material_view
from graindex.search.index import text_index
from graindex.search.ranking.settings import RankingSettings

TINTS = {"red": (1, 0.4, 0.4), "green": (0.4, 1, 0.4), "blue": (0.4, 0.4, 1)}
MATERIALS = ("brick", "knit", "terrazzo")
SPEAKER = """
import numpy as np
from graindex import Descriptor, Facet, Language, Vector

WORDS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1)}
DESCRIPTOR = Descriptor(
    "tint",
    lambda picture: picture.rgb.mean(axis=(0, 1)) / picture.rgb.mean(),
    Vector(3),
    facets=[Facet("tint", weight=0)],
    language=Language(
        lambda values: 10 * (values - 1.4),
        lambda texts: np.array([WORDS.get(text, (1, 1, 1)) for text in texts], "f4"),
        lambda values: [],
        lambda values, labels: np.zeros((len(values), len(labels))),
    ),
)
"""


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    """Three views of three materials in three tints, and a descriptor that knows the tints' names.

    The files are called `<material>/<tint number><view>.png`, so names cannot give a tint away.
    """
    folder = tmp_path_factory.mktemp("tinted").resolve()
    for material in MATERIALS:
        (folder / "images" / material).mkdir(parents=True)
        for seed in range(9):
            grey = material_view(material, seed=seed, side=128).mean(axis=2, keepdims=True)
            pixels = np.uint8(grey * list(TINTS.values())[seed // 3])
            Image.fromarray(pixels).save(folder / "images" / material / f"{seed // 3}{seed}.png")
    (folder / "speaker.py").write_text(SPEAKER)
    library = Collection(folder / "library")
    library.index(folder / "images", ["texton", "spectral", "colour", folder / "speaker.py"], 1)
    return library


def tints(matches):
    return [list(TINTS)[int(match.path.stem[0])] for match in matches]


def test_a_text_finds_what_it_describes(tinted, monkeypatch):
    monkeypatch.setattr(tinted._ranker, "settings", RankingSettings(shortlist=12))
    everything = tinted.search(text="green", k=99)
    assert tints(everything[:9]) == ["green"] * 9
    assert len({match.path for match in everything}) == 27
    assert everything[8].score > 0.9 > 0.1 > everything[9].score
    assert everything.remark is None
    assert tinted.search(text="green", k=4) == everything[:4]
    assert tinted.search(text="green", k=99, min_score=0.5) == everything[:9]


def test_a_text_sees_images_come_and_go_through_its_cache(tinted, tmp_path, monkeypatch):
    monkeypatch.setattr(text_index, "BATCH", 10)
    library = Collection(shutil.copytree(tinted.folder, tmp_path / "library"))
    before = library.search(text="green", k=99)
    (tmp_path / "new").mkdir()
    pixels = np.random.default_rng(0).integers(99, size=(64, 64, 3)) * (0, 2, 0)
    Image.fromarray(np.uint8(pixels)).save(tmp_path / "new" / "1.png")
    library.index(tmp_path / "new", workers=1)
    assert (tmp_path / "new" / "1.png").samefile(library.search(text="green")[0].path)

    library.forget(tmp_path / "new")
    monkeypatch.setattr(text_index, "stored_embeddings", None)
    again = Collection(library.folder).search(text="green", k=99)
    assert [match.path for match in again] == [match.path for match in before]


def test_filters_apply_to_a_text(tinted):
    found = tinted.search(text="blue", k=3, where=Filter(labels=["knit"]))
    assert (tints(found), {match.label for match in found}) == (["blue"] * 3, {"knit"})
    assert tinted.search(text="blue", where=Filter(labels=["none"])) == []


@pytest.mark.parametrize("options", [{}, {"by": "texton", "metric": "chi2"}], ids=str)
def test_a_text_steers_an_example(tinted, options):
    red_knit = tinted.entries(Filter(labels=["knit"]))[0]
    found = tinted.search(red_knit, 3, text="blue", **options)
    assert (tints(found), {match.label for match in found}) == (["blue"] * 3, {"knit"})
    assert sum(found[0].contributions.values()) == pytest.approx(found[0].distance)
    assert "text" in found[0].contributions


def test_a_text_takes_unwanted_examples(tinted):
    first = tinted.search(text="red")[0]
    found = tinted.search(text="red", k=5, unlike=first)
    assert tints(found) == ["red"] * 5
    assert first.path not in [match.path for match in found]


def test_a_text_that_fits_nothing_gets_a_remark(tinted):
    assert tinted.search(text="a dog").remark.startswith("Nothing is close")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "at least one example, or a text"),
        ({"text": " ? "}, "has no words"),
        ({"text": "red", "box": (0, 0, 9, 9)}, "box applies to an example"),
        ({"text": "red", "colour": 0}, "colour applies to an example"),
        ({"text": "red", "flatten": True}, "flatten applies to an example"),
        ({"text": "red", "min_score": 50}, "between 0 and 1"),
    ],
)
def test_a_bad_text_search_is_refused(tinted, options, complaint):
    with pytest.raises(GraindexError, match=complaint):
        tinted.search(**options)


def test_without_a_descriptor_of_words_the_cure_is_named(textures, tmp_path):
    library = Collection(tmp_path)
    library.index(textures / "knit", "colour", 1)
    with pytest.raises(GraindexError, match="index --add semantic"):
        library.search(text="wool")


def test_a_flat_query_is_said_to_hold_no_texture_and_matched_by_colour(tinted):
    assert tinted.search(tinted.entries()[0]).remark is None
    pink = tinted.search(np.array([[[255, 0, 255]]], np.uint8), 27)
    assert "no texture" in pink.remark
    assert "Nothing is close" in pink.remark
    assert tints(tinted.search(np.full((50, 50, 3), (60, 60, 150), np.uint8), 3)) == ["blue"] * 3


def test_words_filter_names_below_the_root_and_labels(tmp_path):
    root = tmp_path / "oak shop"
    names = ["Dark_Oak/a", "pine/OAK 100%", "pine/b", unicodedata.normalize("NFD", "pine/CHÊNE")]
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(material_view("planks", seed=seed, side=32)).save(root / f"{name}.png")
    library = Collection(tmp_path / "library")
    library.index(root, "colour", 1)
    library.set_label(root / "pine" / "b.png", "Spruce")

    def named(words):
        where = Filter(words=words)
        found = sorted(match.path.stem[0] for match in library.search(np.eye(9), where=where))
        assert len(found) == library.count(where) == len(library.entries(where))
        return "".join(found)

    expected = {"oak": "Oa", "oak dark": "a", "spruce": "b", "chêne": "C", "%": "O", "shop": ""}
    assert {words: named(words) for words in expected} == expected


@pytest.mark.usefixtures("real_siglip")
def test_the_published_model_finds_materials_by_name_and_by_their_surroundings(textures, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", "from graindex.ui.cli import main; main()", *arguments]
        done = subprocess.run([*command, "-c", tmp_path / "c"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    def labels(*arguments):
        return {one["label"] for one in json.loads(run("search", *arguments, "--json").stdout)}

    few = shutil.copytree(textures, tmp_path / "few", ignore=shutil.ignore_patterns("[4-7].png"))
    run("index", few, "--descriptors", "spectral,colour,semantic")
    assert labels("--text", "a brick wall", "-k", "3") == {"brick"}
    assert labels("--text", "knitted wool", "-k", "3") == {"knit"}
    assert "Nothing is close" in run("search", "--text", "a bowl of soup").stderr

    Image.fromarray(material_view("brick", seed=50, side=320)).save(tmp_path / "wall.png")
    assert labels(tmp_path / "wall.png", "--box", "140,140,24,24", "-k", "3") == {"brick"}
