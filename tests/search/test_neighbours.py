import csv
import json

import numpy as np
import pytest
from pyarrow.parquet import read_table

from graindex import Filter, GraindexError, csv_bytes
from graindex.search.browsing import neighbours
from graindex.search.ranking.shared_graph import similarity_order
from graindex.ui.cli import main


@pytest.fixture
def shop(own_library, tmp_path):
    """Items of two images each. The marble is in none, and one item's name is a formula."""
    rows = [
        (f"={e.label}-{int(e.path.stem) // 2}", e.path, int(e.path.stem) // 2)
        for e in own_library.entries()
        if e.label != "marble"
    ]
    (sheet := tmp_path / "shop.csv").write_bytes(csv_bytes([("sku", "image", "price"), *rows]))
    own_library.import_fields(sheet, item="sku")
    return own_library


def by_source(table):
    found = {}
    for row in zip(*table.columns.values(), strict=True):
        row = dict(zip(table.columns, row, strict=True))
        found.setdefault(row["item"] or row["path"], []).append(row)
    return found


@pytest.mark.parametrize("where", [None, Filter(fields="price<2")])
def test_every_item_gets_what_a_search_gives_it(shop, where):
    found = by_source(shop.neighbours(5, where=where))
    assert len(found) == 20 + 8
    for name, rows in found.items():
        if name.startswith("="):
            matches = shop.search(item=name, k=5, where=where)
        else:
            matches = [m for m in shop.search(name, 6, where=where) if str(m.path) != name][:5]
        assert [(r["rank"], r["neighbour"], r["neighbour_path"]) for r in rows] == [
            (rank, m.item, str(m.path)) for rank, m in enumerate(matches, 1)
        ]
        assert [r["score"] for r in rows] == pytest.approx([m.score for m in matches], abs=1e-4)


@pytest.mark.parametrize("where", [None, Filter(fields="price<2")])
def test_shared_graphs_give_nearly_the_same_neighbours(shop, monkeypatch, where):
    alone = by_source(shop.neighbours(3, where=where))
    monkeypatch.setattr(neighbours, "MOST_RANKED_ALONE", 0)
    shared = by_source(shop.neighbours(3, where=where))
    assert list(shared) == list(alone)

    def names(rows):
        return [row["neighbour"] or row["neighbour_path"] for row in rows]

    assert all(len(set(names(rows)) - {name}) == 3 for name, rows in shared.items())
    assert np.mean([np.isin(names(alone[one]), names(shared[one])) for one in alone]) > 0.8


def test_ordering_by_likeness_brings_a_material_together(library):
    entries = sorted(library.entries(), key=lambda entry: entry.path.name)
    order = similarity_order(library._ranker.index(), np.array([one.image_id for one in entries]))
    labels = np.array([one.label for one in entries])[order]
    assert sorted(order) == list(range(48))
    assert (labels[1:] == labels[:-1]).mean() > 0.7


def test_more_than_there_are_and_none_at_all(shop, tmp_path):
    assert len(shop.neighbours(100).columns["rank"]) == 28 * 27
    nothing = shop.neighbours(where=Filter(fields="price>9"))
    nothing.save(tmp_path / "none.parquet")
    assert (nothing.items, read_table(tmp_path / "none.parquet").num_rows) == (28, 0)
    with pytest.raises(GraindexError, match="at least 1"):
        shop.neighbours(0)
    with pytest.raises(GraindexError, match=r"\.csv or \.parquet"):
        nothing.save(tmp_path / "photo.jpg")


def test_the_command_writes_both_formats_and_keeps_text_as_text(shop, tmp_path, capsys):
    for name in ("best.csv", "best.parquet"):
        with pytest.raises(SystemExit, match="0"):
            main(["neighbours", str(tmp_path / name), "-k", "2", "-c", str(shop.folder), "--json"])
        assert json.loads(capsys.readouterr().out) == {"items": 28, "rows": 56}
    assert read_table(tmp_path / "best.parquet").to_pydict() == shop.neighbours(2).columns
    with (tmp_path / "best.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file))[-1]["item"] == "'=terrazzo-3"
