"""A small indexed collection of demo materials that the whole suite shares."""

import os
import shutil

import pytest
from PIL import Image

from graindex import Collection, GraindexError
from graindex.data.demo import material_view
from graindex.indexer.descriptors.base.registry import find_descriptor

CLASSES = ("brick", "denim", "knit", "marble", "planks", "terrazzo")


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def learned():
    """The learned descriptor, ready for use. Offline, the tests that need it are skipped."""
    descriptor = find_descriptor("learned")
    try:
        descriptor.prepare()
    except GraindexError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return descriptor


@pytest.fixture(scope="session")
def textures(tmp_path_factory):
    """`<label>/<0 to 7>.png`, 160 pixels square, for six materials. Do not change them."""
    root = tmp_path_factory.mktemp("textures").resolve()
    for label in CLASSES:
        (root / label).mkdir()
        for seed in range(8):
            Image.fromarray(material_view(label, seed=seed, side=160)).save(
                root / label / f"{seed}.png"
            )
    return root


@pytest.fixture(scope="session")
def library(textures, learned, tmp_path_factory):
    """`textures`, indexed with the default descriptors. To change it, use `own_library`."""
    collection = Collection(tmp_path_factory.mktemp("library"))
    report = collection.index(textures, workers=1)  # One, so that ids are the same in every run.
    assert not report.left_out
    return collection


@pytest.fixture
def own_library(library, tmp_path):
    """A copy of `library` for one test."""
    return Collection(shutil.copytree(library.folder, tmp_path / "own.graindex"))
