"""Classifying by words and naming images, through the public names."""

import shutil

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, GraindexError, ImageError, WordClassifier, load
from graindex.data.demo import material_view
from graindex.indexer.descriptors import semantic
from graindex.indexer.descriptors.concepts import labels, word_list
from graindex.indexer.networks.siglip import TextTower


@pytest.fixture(autouse=True)
def _forgetting_labels():
    labels._candidates.cache_clear()
    yield
    labels._candidates.cache_clear()


@pytest.fixture
def _real(real_siglip, monkeypatch):
    image, text = real_siglip
    monkeypatch.setattr(semantic, "SIGLIP_IMAGE", image)
    monkeypatch.setattr(word_list, "SIGLIP_TEXT", text)
    monkeypatch.setattr(labels, "save_cache", lambda *_: None)  # The cache is now the user's own.


@pytest.mark.usefixtures("_real")
def test_the_real_model_names_materials_and_knows_when_no_label_fits(tmp_path):
    views = {name: material_view(name, seed=1, side=224) for name in ("brick", "planks", "knit")}
    by_words = WordClassifier("Bricks,WoodFloor,knitted_wool")
    found = [by_words.classify(view) for view in views.values()]
    assert [one.label for one in found] == ["Bricks", "WoodFloor", "knitted_wool"]
    assert min(one.confidence for one in found) > 0.7
    assert WordClassifier(["water", "glass"]).classify(views["brick"]).is_unknown

    vector = semantic.image_vector(load(views["planks"]))
    [[material, *_]] = semantic.DESCRIPTOR.language.best_concepts(vector[None])
    wood = word_list.listed_words()["materials"][0]
    assert (material.kind, material.word in wood) == ("material", True)


def test_any_collection_or_none_gives_the_same_prediction(library, textures, tmp_path):
    path, words = textures / "knit/0.png", ["wood", " stone", "", "Wood", "PavingStones"]
    alone = WordClassifier(words).classify(path)
    assert set(alone.probabilities) == {"wood", "stone", "PavingStones"}
    assert sum(alone.probabilities.values()) == pytest.approx(1)
    for collection in (library, Collection(tmp_path / "empty")):
        found = collection.classify(path, labels="wood,stone,PavingStones")
        assert found.probabilities == pytest.approx(alone.probabilities, abs=1e-4)
        assert found.neighbours == ()
    assert WordClassifier(words).classify(path, box=(0, 0, 60, 60)) != alone


def test_a_bad_file_stops_no_others(library, textures, tmp_path):
    (tmp_path / "bad.png").write_text("no image")
    shutil.copy(textures / "knit/0.png", tmp_path / "good.png")
    for found in (
        library.classify_all(tmp_path, labels=["wood", "stone"]),
        library.concepts_of_all(tmp_path),
    ):
        assert [isinstance(one, ImageError) for one in found.values()] == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": []}, "two different labels"),
        ({"labels": "wood,WOOD,"}, "two different labels"),
        ({"labels": ["wood", "T07"]}, "'T07' holds no word"),
        ({"labels": ["wood", 7]}, "is text, not 7"),
        ({"labels": ["bark1", "bark2"]}, "both read as 'bark'"),
        ({"labels": ["wood", "stone " * 80]}, "too long"),
        ({"labels": ["wood", "stone"], "classifier": "svm"}, "words alone"),
    ],
)
def test_bad_labels_are_refused(library, textures, options, message):
    with pytest.raises(GraindexError, match=message):
        library.classify(textures / "knit/0.png", **options)


def test_labels_are_embedded_once_for_all_processes(textures, monkeypatch):
    first = WordClassifier("moss,ivy").classify(textures / "knit/0.png")
    labels._candidates.cache_clear()
    monkeypatch.delattr(TextTower, "embed_texts")
    again = WordClassifier("ivy,moss").classify(textures / "knit/0.png")
    assert again.probabilities == pytest.approx(first.probabilities, abs=1e-5)


def test_labels_may_name_a_whole_group_of_the_list():
    colours = word_list.word_groups()["colours"]
    logits = labels.label_logits(colours.vectors, colours.words)
    assert np.isfinite(logits).all()


def test_concepts_are_exported_and_name_groups(library, tmp_path, monkeypatch):
    # At the usual temperatures, the tiny network is sure of nothing.
    monkeypatch.setitem(semantic._KINDS, "colours", ("colour", 0.001))
    library.export(tmp_path / "all.npz")
    expected = [", ".join(one.word for one in library.concepts(e)) for e in library.entries()]
    assert np.load(tmp_path / "all.npz")["concepts"].tolist() == expected
    assert all(expected)
    assert all(group.name for group in library.groups(3))


def test_without_semantic_there_are_no_concepts_but_labels_work(tmp_path):
    (tmp_path / "images").mkdir()
    for seed in range(3):
        view = material_view("knit", seed=seed, side=64)
        Image.fromarray(view).save(tmp_path / f"images/{seed}.png")
    plain = Collection(tmp_path / "plain")
    plain.index(tmp_path / "images", "colour", workers=1)
    assert [group.name for group in plain.groups(2)] == ["", ""]
    assert plain.classify(plain.entries()[0], labels="wood,wool").best_guess in ("wood", "wool")
    with pytest.raises(GraindexError, match="need the semantic descriptor"):
        plain.concepts(view)
    with pytest.raises(GraindexError, match="lacks semantic"):
        plain.classify(plain.example(view), labels="wood,wool")
