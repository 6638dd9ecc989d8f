"""A folder of tiny images with a collection beside it."""

import copy
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.pipeline.run import index_folders


class Shelf:
    cheap = str(Path(__file__).with_name("cheap_descriptor.py").resolve())
    fingerprint = find_descriptor(cheap).fingerprint

    def __init__(self, base):
        self.base = base.resolve()
        self.root = self.base / "textures"
        self.root.mkdir()
        self.catalogue = Catalogue(self.base / "collection")
        self._seed = 1000

    def add(self, *names, seed=None, size=(24, 16)):
        """Write noise, new each time unless a seed is given. Gives the last path."""
        for name in names:
            self._seed += 1
            random = np.random.default_rng(self._seed if seed is None else seed)
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, size[::-1], np.uint8)).save(path)
        return path

    def add_maps(self, *names, seed=0, side=64):
        """Write the maps of one surface, each of the kind that its name says. Gives the last path.

        Names with `2K` get twice the size, and each colour variation its own tint.
        """
        grain = np.random.default_rng(seed).random((2, 32, 32), np.float32)
        for name in names:
            kind, size = Path(name).name.lower(), (side * (1 + ("2k" in name.lower())),) * 2
            height, stain = (np.array(Image.fromarray(one).resize(size)) for one in grain)
            if re.search("[_-](nor|nrm)", kind):
                down, across = np.gradient(height * size[0] / 32)
                normals = np.dstack([-across, down, np.ones(size)])
                pixels = normals / np.linalg.norm(normals, axis=2, keepdims=True) / 2 + 0.5
            elif "_metal" in kind:
                pixels = np.zeros(size)
            elif re.search("_(rough|height|disp|gloss)", kind):
                pixels = height
            else:
                tint = (0.4, 0.5, 0.9) if re.search(r"(var|col+_?0?)2", kind) else (0.9, 0.6, 0.3)
                pixels = (height + stain)[..., None] / 2 * tint
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(255 * pixels.clip(0, 1))).save(path)
        return path

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).replace(self.root / new)

    def index(self, *folders, **options):
        options = {"descriptors": [self.cheap], "workers": 2} | options
        return index_folders(self.catalogue, folders or [self.root], **options)

    def labels(self):
        """Every entry's label, by its path from the root."""
        return {
            entry.path.relative_to(self.root).as_posix(): entry.label
            for entry in self.catalogue.entries()
        }

    def values(self):
        """Every entry's stored value, by path and page."""
        crops = self.catalogue.crops()
        stored = self.catalogue.values(self.fingerprint, crops.id)
        whole = dict(zip(crops.image_id[crops.is_whole], crops.id[crops.is_whole], strict=True))
        return {
            (entry.path, entry.page): stored.get(whole[entry.image_id])
            for entry in self.catalogue.entries()
        }

    def fresh(self, *folders):
        """The same images, indexed at once into a new collection."""
        other = copy.copy(self)
        other.catalogue = Catalogue(tempfile.mkdtemp(dir=self.base))
        other.index(*folders)
        return other


@pytest.fixture
def shelf(tmp_path):
    shelf = Shelf(tmp_path)
    yield shelf
    shelf.catalogue.close()
