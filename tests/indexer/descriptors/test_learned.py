"""The network against a plain NumPy transformer, and how its weights are found."""

import socket
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from graindex import GraindexError, load
from graindex.core.arrays import unit_length
from graindex.data.demo import material_view
from graindex.indexer.networks import vit, vit_weights


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(vit_weights, "user_cache_path", lambda name: tmp_path / "cache")


def reference_tokens(weights, tokens):
    """DINOv2's blocks as the paper gives them, in float, with nothing folded or quantised."""

    def norm(x, name):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    for block in (f"encoder.layer.{depth}" for depth in range(12)):
        normal = norm(tokens, f"{block}.norm1")
        query, key, value = (
            linear(normal, f"{block}.attention.attention.{part}").reshape(-1, 6, 64).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = (softmax(query @ key.swapaxes(1, 2) / 8, axis=2) @ value).swapaxes(0, 1)
        attended = linear(mixed.reshape(-1, 384), f"{block}.attention.output.dense")
        tokens = tokens + attended * weights[f"{block}.layer_scale1.lambda1"]
        hidden = linear(norm(tokens, f"{block}.norm2"), f"{block}.mlp.fc1")
        output = linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{block}.mlp.fc2")
        tokens = tokens + output * weights[f"{block}.layer_scale2.lambda1"]
    return norm(tokens, "layernorm")


def test_the_quantised_network_follows_the_float_one(learned):
    weights = safetensors.numpy.load_file(vit_weights._weights_file(download=True))
    picture = load(material_view("brick", side=160))
    expected = unit_length(reference_tokens(weights, vit._embedded(picture, (9, 11))))
    summary, patches = vit.tokens_by_depth(picture, (9, 11))[12]
    assert unit_length(summary) @ expected[0] > 0.98
    assert (unit_length(patches.reshape(-1, 384)) * expected[1:]).sum(axis=1).mean() > 0.98


def test_a_local_folder_serves_in_place_of_the_hub(learned, empty_cache, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").symlink_to(vit_weights._weights_file(download=True))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    with np.load(vit_weights.network_file(download=False)) as network:
        assert {"stage4", "stage7", "stage12"} <= set(network)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"x", "not the published")]
)
def test_missing_or_other_weights_are_refused(empty_cache, tmp_path, monkeypatch, content, cause):
    if content:
        (tmp_path / "model.safetensors").write_bytes(content)
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    with pytest.raises(GraindexError, match=f"model.safetensors: .*{cause}"):
        vit_weights.network_file(download=True)


def test_an_unreachable_hub_is_one_line(empty_cache, tmp_path, monkeypatch):
    import huggingface_hub

    monkeypatch.delenv("GRAINDEX_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path(tmp_path, "hub")))
    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/model"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: url)
        with pytest.raises(GraindexError, match="could not be downloaded") as caught:
            vit_weights.network_file(download=True)
    assert "\n" not in str(caught.value)
