"""The file that every kind of model is saved in."""

from dataclasses import replace

import numpy as np
import pytest

from graindex import GraindexError, load_model
from graindex.analysis import model_file
from graindex.analysis.model_file import StoredModel, save_model
from graindex.indexer.networks.dinov2 import DINOV2_SMALL

TOY = StoredModel("toy", 1, "filters", None, {"mean": np.arange(999.0), "names": ["a", "é"]})


class Toy:
    FORMAT = 1

    @classmethod
    def from_stored(cls, stored):
        return stored.features, stored.arrays["mean"], stored.arrays["names"].tolist()


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(model_file.KINDS, "toy", f"{__name__}:Toy")
    return tmp_path / "toy.npz"


def test_a_model_comes_back_as_it_was_saved(path):
    save_model(path, TOY)
    features, mean, names = load_model(path, kind="toy")
    assert (features, mean.tolist(), names) == ("filters", list(range(999)), ["a", "é"])
    with pytest.raises(GraindexError, match="is a model of toy, not of defects"):
        load_model(path, kind="defects")


def test_a_failed_save_keeps_the_old_file(path):
    save_model(path, TOY)
    with pytest.raises(ValueError, match="allow_pickle"):
        save_model(path, TOY._replace(arrays={"code": np.array([print])}))
    assert load_model(path)[0] == "filters"
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(GraindexError, match="No such file"):
        save_model(path.parent / "missing" / "toy.npz", TOY)


OTHER_NETWORK = replace(DINOV2_SMALL, weights=replace(DINOV2_SMALL.weights, sha256="0"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "newer Graindex"),
        ({"kind": "weather"}, "newer Graindex"),
        ({"network": OTHER_NETWORK}, "newer Graindex"),
        ({"arrays": {}}, "damaged"),
    ],
)
def test_a_model_that_this_version_cannot_use_is_refused(path, change, cause):
    save_model(path, TOY._replace(**change))
    with pytest.raises(GraindexError, match=rf"toy\.npz: .*{cause}"):
        load_model(path)


def test_damaged_and_foreign_files_are_refused(path):
    with pytest.raises(GraindexError, match="No such file"):
        load_model(path)
    save_model(path, TOY)
    whole = path.read_bytes()
    np.savez(path, mean=[1])
    causes = {
        whole[:-50]: "damaged",
        whole[:300] + bytes(20) + whole[320:]: "damaged",
        path.read_bytes(): "not a model",
        b"": "not a model",
    }
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(GraindexError, match=cause):
            load_model(path)


def test_a_missing_network_is_named(path, monkeypatch):
    save_model(path, TOY._replace(network=DINOV2_SMALL))
    monkeypatch.setenv("GRAINDEX_CACHE", str(path.parent / "empty"))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(path.parent))
    with pytest.raises(GraindexError, match=r"not on this machine.*dinov2-small"):
        load_model(path)
