"""A collection stored in format 1, from six demo images whose folder is gone. Never remake it."""

import io
import shutil
from pathlib import Path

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
