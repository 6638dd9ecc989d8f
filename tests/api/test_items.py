"""Items, pages and materials as search results, and fields wherever a filter applies."""

import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import graindex
from graindex import Collection, Filter
from graindex.search.ranking.grouping import best_of_groups


@pytest.fixture(scope="module")
def shop(library, tmp_path_factory):
    """Each class has two items, of six images and of two. `knit-2` shares an image of `knit-0`."""
    home = tmp_path_factory.mktemp("shop")
    shop = Collection(shutil.copytree(library.folder, home / "shop"))
    rows = [
        (f"{one.label}-{int(one.path.stem) // 6}", 10 + 40 * (int(one.path.stem) // 6), one.path)
        for one in shop.entries()
    ]
    rows.append(("knit-2", 5, "knit/0.png"))
    (home / "shop.csv").write_bytes(graindex.csv_bytes([("sku", "score", "photo"), *rows]))
    shop.import_fields(home / "shop.csv", item="sku")
    return shop


def test_the_best_of_each_group_is_that_of_a_plain_loop():
    random = np.random.default_rng(0)
    for _ in range(50):
        image_ids, groups = np.sort(random.integers(0, 20, 30)), random.integers(-5, 5, 30)
        ranked, best = random.permutation(25)[: random.integers(25)], {}
        for place, image_id in enumerate(ranked):
            for member in np.flatnonzero(image_ids == image_id):
                best.setdefault(groups[member], (place, member))
        assert list(zip(*best_of_groups(ranked, image_ids, groups), strict=True)) == [
            *best.values()
        ]


@pytest.mark.parametrize("options", [{}, {"by": "colour"}])
def test_an_item_is_one_result_shown_by_its_best_image(shop, library, textures, options):
    query, best = textures / "brick/1.png", {}
    for match in library.search(query, 48, **options):
        for variant in shop.entry(match.path).variants:
            best.setdefault(variant.item, match.path)
    for k in (1, 3, 13, 20):
        found = shop.search(query, k, **options)
        assert [(one.item, one.path) for one in found] == list(best.items())[:k]
    assert len(shop.search(query, 48, every_image=True, **options)) == 48


def test_a_search_by_item_uses_its_images_and_leaves_it_out(shop):
    own = shop.entries(Filter(item="marble-0"))
    expected = [one.item for one in shop.search(own, 9) if one.item != "marble-0"]
    assert [one.item for one in shop.search(item="marble-0", k=8)] == expected
    assert (len(own), expected[0]) == (6, "marble-1")
    assert shop.search(item="knit-2", k=1)[0].item == "knit-0"
    steered = shop.search(own[0], item="brick-0", text="red", where=Filter(fields=["score<40"]))
    assert {one.fields["score"] for one in steered} == {5, 10}
    assert len(steered) == 6
    with pytest.raises(graindex.UnknownItemError, match="no item is named 'oak'"):
        shop.search(item="oak")
    for options in ({"box": (0, 0, 50, 50)}, {"flatten": True}):
        with pytest.raises(graindex.GraindexError):
            shop.search(item="knit-0", **options)


@pytest.mark.parametrize("text", [None, "red"])
def test_the_best_k_start_the_best_of_more_also_past_the_shortlist(shop, text):
    narrow = Collection(shop.folder)
    narrow._ranker.settings = replace(narrow._ranker.settings, shortlist=5)
    every = narrow.search(item="denim-0", text=text, k=20)
    assert len(every) == 12
    assert [one.score for one in every] == sorted((one.score for one in every), reverse=True)
    for k in range(1, 12, 2):
        found = narrow.search(item="denim-0", text=text, k=k)
        assert [one.entry for one in found] == [one.entry for one in every[:k]]


def test_fields_filter_everything_that_takes_a_filter(shop, textures, tmp_path):
    where, query = Filter(fields=["score>=50"]), textures / "knit/0.png"
    for entries in (
        [one.entry for one in shop.search(query, 20, where=where, every_image=True)],
        shop.shuffled(where),
        shop.sorted_by("contrast", where),
        [entry for group in shop.groups(2, where) for entry in group],
    ):
        assert sorted(entry.path.stem for entry in entries) == ["6"] * 6 + ["7"] * 6
    found = [one.entry.item for one in shop.find(query, 20, where=where, heat_maps=0)]
    assert sorted(found) == [f"{label}-1" for label in shop.label_counts()]
    assert shop.export(tmp_path / "some.npz", by="colour", where=where) == 12
    cheap = Filter(fields=["score<8"])
    assert shop.search(query, where=cheap)[0].item == shop.shuffled(cheap)[0].item == "knit-2"


def test_exports_carry_items_and_fields(shop, textures, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"no image")
    answers = shop.search_all([textures / "knit", tmp_path / "bad.png"], 2)
    first, *_, bad = graindex.query_records(answers)
    assert first["query"] == str(textures / "knit/0.png")
    assert [one["fields"]["score"] for one in first["matches"]] == [10, 5]
    rows = list(csv.DictReader(io.StringIO(graindex.matches_csv(answers).decode("utf-8-sig"))))
    assert len(rows) == 17
    assert (rows[1]["item"], rows[1]["field_score"], rows[1]["score"][0]) == ("knit-2", "5", "1")
    assert rows[-1]["error"] == bad["error"]


def test_an_item_can_be_the_groups_of_an_evaluation(shop):
    with pytest.raises(graindex.GraindexError, match="is no field"):
        shop.evaluate(groups="maker", classifier="none")
    for name in ("item", "SKU"):
        sample = shop.evaluate(groups=name, classifier="none", queries=6).sample
        assert sorted(np.bincount(sample.groups)) == [2] * 6 + [6] * 6


def test_the_pages_of_a_file_are_one_result_and_its_copy_is_another(textures, tmp_path):
    (root := tmp_path / "stacks").mkdir()
    first, *others = (Image.open(path) for path in sorted(textures.glob("knit/*")))
    first.save(root / "stack.tif", save_all=True, append_images=others)
    for name in ("a.png", "b.png"):
        shutil.copy(textures / "brick/0.png", root / name)
    library = Collection(tmp_path / "library")
    library.index(root, "texton", workers=1)
    found = [(one.path.name, one.entry.page) for one in library.search(others[2], 3)]
    assert found == [("stack.tif", 3), ("a.png", 0), ("b.png", 0)]
    assert len(library.search(others[2], 20, every_image=True)) == 10
