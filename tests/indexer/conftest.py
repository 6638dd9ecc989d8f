"""A folder of tiny images with a collection beside it."""

import copy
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
