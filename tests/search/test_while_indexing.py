import numpy as np
from PIL import Image

from graindex import Collection
from graindex.search.index import search_index


def test_the_first_tiles_may_arrive_while_a_search_builds_the_index(tmp_path, monkeypatch):
    (root := tmp_path / "images").mkdir()
    writer = Collection(tmp_path / "library")

    def add(name, side):
        noise = np.random.default_rng(side).integers(0, 256, (side, side), np.uint8)
        Image.fromarray(noise).save(root / name)
        writer.index(root, "texton", workers=1)

    def read_after_a_write(*arguments):
        monkeypatch.undo()
        add("tiled.png", 512)
        return search_index.read_stored_facets(*arguments)

    add("small.png", 64)
    (writer.folder / "vectors.faiss.npz").unlink()
    monkeypatch.setattr(search_index, "read_stored_facets", read_after_a_write)
    reader = Collection(writer.folder)
    assert reader.search(root / "small.png")[0].path.name == "small.png"
    assert len(reader.search(root / "small.png")) == 2
