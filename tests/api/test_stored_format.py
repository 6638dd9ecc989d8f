"""Collections that 0.1.0 stored in format 1, of demo images whose folder is gone.

Never make these files again with a later version.
"""

import io
import shutil
from pathlib import Path

import pytest
from PIL import Image

from graindex import Collection
from graindex.data.demo import material_view


def test_a_format_1_collection_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1.sqlite"), tmp_path / "catalogue.sqlite")
    library = Collection(tmp_path)
    entries = library.entries()
    assert [(entry.path.parent.name, entry.path.name, entry.label) for entry in entries] == [
        ("brick", "0.png", "brick"),
        ("brick", "1.png", "edited"),
        ("knit", "0.png", "knit"),
        ("knit", "1.png", "imported"),
        ("planks", "Oak_1K_Color.png", "planks"),
        ("planks", "large.png", "planks"),
    ]
    assert [role for role, _ in entries[4].maps] == ["colour", "roughness"]
    assert all(Image.open(io.BytesIO(data)).width >= 96 for data in library.thumbnails(entries))
    assert [one.path.name for one in library.info().skipped] == ["empty.png"]
    assert set(library.describe(entries[0])) == {"texton", "spectral", "spin", "colour", "learned"}
    assert library.search(entries[2])[0].entry == entries[2]
    assert library.search(material_view("knit", side=96), by="texton")[0].entry == entries[2]


def test_a_format_1_tuning_ranks_as_it_did(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1-tuned.sqlite"), tmp_path / "catalogue.sqlite")
    library = Collection(tmp_path)
    assert library.is_tuned
    found = {match.path.stem: match.distance for match in library.search(library.entries()[0], 4)}
    as_released = {"brick0": 0, "brick2": 0.0477, "cork2": 0.0487, "brick1": 0.049}
    assert found == pytest.approx(as_released, abs=2e-4)
