"""A small indexed collection of demo materials that the whole suite shares."""

import os
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from graindex import Collection, GraindexError
from graindex.data.demo import material_view
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.networks.siglip import SIGLIP_IMAGE, SIGLIP_TEXT
from tests import tiny_siglip

CLASSES = ("brick", "denim", "knit", "marble", "planks", "terrazzo")


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_networks(tmp_path_factory):
    """A cache in which SigLIP is a tiny generated network, for every process that tests start.

    Its vectors vary a little with colour, and its texts mean nothing. See `real_siglip`.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAINDEX_CACHE", str(tmp_path_factory.mktemp("networks")))
        tiny_siglip.install()
        yield


@pytest.fixture(scope="session")
def learned():
    """The learned descriptor, ready for use. Offline, the tests that need it are skipped."""
    return prepared(find_descriptor("learned"))


@pytest.fixture
def real_siglip(monkeypatch):
    """Copies of the image and text towers that have the published weights."""
    monkeypatch.delenv("GRAINDEX_CACHE")
    text = replace(SIGLIP_TEXT)
    return prepared(replace(SIGLIP_IMAGE, text_tower=text)), text


def prepared(needing_weights):
    try:
        needing_weights.prepare()
    except GraindexError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return needing_weights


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
