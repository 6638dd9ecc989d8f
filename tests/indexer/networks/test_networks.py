"""Networks against a plain NumPy transformer, and how their weights are found and cached."""

import hashlib
import os
import shutil
import socket
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from graindex import GraindexError, load
from graindex.core.arrays import unit_length
from graindex.data.demo import material_view
from graindex.indexer.networks.dinov2 import DINOV2_SMALL
from graindex.indexer.networks.layers import Block, LayerNorm, Linear
from graindex.indexer.networks.vit import Preprocessing, TensorNames, VisionTransformer
from graindex.indexer.networks.weights import Weights

WIDTH, HEADS, PATCH, SIDE = 32, 4, 4, 5
GRID = (SIDE, SIDE)
PINNED, OTHER_COMMIT = "a" * 40, "b" * 40


def norm(tensors, x, name):
    standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
    return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]


def linear(tensors, x, name):
    return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]


def attention(tensors, x, names, heads):
    query, key, value = (
        linear(tensors, x, name).reshape(len(x), heads, -1).swapaxes(0, 1) for name in names
    )
    scores = softmax(query @ key.swapaxes(1, 2) / np.sqrt(key.shape[2]), axis=2)
    return (scores @ value).swapaxes(0, 1).reshape(x.shape)


def dinov2_oracle(tensors, x):
    """DINOv2's blocks as the paper gives them, in floats, with nothing folded or quantised."""
    for block in (f"encoder.layer.{depth}" for depth in range(12)):
        names = [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
        mixed = attention(tensors, norm(tensors, x, f"{block}.norm1"), names, 6)
        attended = linear(tensors, mixed, f"{block}.attention.output.dense")
        x = x + attended * tensors[f"{block}.layer_scale1.lambda1"]
        hidden = linear(tensors, norm(tensors, x, f"{block}.norm2"), f"{block}.mlp.fc1")
        output = linear(tensors, hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{block}.mlp.fc2")
        x = x + output * tensors[f"{block}.layer_scale2.lambda1"]
    return norm(tensors, x, "layernorm")


def tiny_oracle(tensors, pixels):
    """From pixels to tokens, with no class token, no layer scale, and the tanh GELU."""
    squares = (2 * pixels - 1).reshape(SIDE, PATCH, SIDE, PATCH, 3)
    x = np.einsum("ryqxc,wcyx->rqw", squares, tensors["stem.weight"]).reshape(-1, WIDTH)
    x = x + tensors["stem.bias"] + tensors["where"]
    for block in range(3):
        names = [f"{block}.{part}" for part in "qkv"]
        mixed = attention(tensors, norm(tensors, x, f"{block}.n1"), names, HEADS)
        x = x + linear(tensors, mixed, f"{block}.out")
        h = linear(tensors, norm(tensors, x, f"{block}.n2"), f"{block}.up")
        gelu = h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
        x = x + linear(tensors, gelu, f"{block}.down")
    return norm(tensors, x, "last")


def tiny_tensors():
    rng = np.random.default_rng(0)
    shapes = {"stem": (WIDTH, 3, PATCH, PATCH), "last": (WIDTH,)}
    for block in range(3):
        shapes |= {f"{block}.{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        shapes |= {f"{block}.{name}": (WIDTH,) for name in ("n1", "n2")}
        shapes |= {f"{block}.up": (2 * WIDTH, WIDTH), f"{block}.down": (WIDTH, 2 * WIDTH)}
    tensors = {"where": rng.normal(0, 0.5, (SIDE * SIDE, WIDTH))}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.2, shape)
        tensors[f"{name}.bias"] = rng.normal(0, 0.2, shape[0])
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def tiny_block(tensors, index):
    first, second = (LayerNorm.read(tensors, f"{index}.{name}") for name in ("n1", "n2"))
    *attending, up, down = (
        Linear.read(tensors, f"{index}.{name}") for name in ("q", "k", "v", "out", "up", "down")
    )
    return Block(first, *attending, second, up, down, HEADS, "tanh")


@pytest.fixture
def weights_file(tmp_path):
    safetensors.numpy.save_file(tiny_tensors(), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture
def tiny(weights_file, tmp_path, monkeypatch):
    """A second model, with its weights in `GRAINDEX_WEIGHTS` and an empty cache."""
    monkeypatch.setenv("GRAINDEX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    digest = hashlib.sha256(weights_file.read_bytes()).hexdigest()
    return VisionTransformer(
        name="tiny",
        weights=Weights("tests/tiny", PINNED, digest, weights_file.stat().st_size),
        preprocessing=Preprocessing(PATCH, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5)),
        width=WIDTH,
        depths=(1, 3),
        names=TensorNames(patch_embedding="stem", positions="where", final_norm="last"),
        read_block=tiny_block,
    )


@pytest.fixture
def hub_cache(tiny, tmp_path, monkeypatch):
    """The folder of `tiny` in an empty hub cache. The hub itself is a closed port of ours."""
    monkeypatch.delenv("GRAINDEX_WEIGHTS")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/model"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        yield tmp_path / "hub/models--tests--tiny"


def noise(seed, contrast=1.0):
    pixels = np.random.default_rng(seed).random((SIDE * PATCH, SIDE * PATCH, 3), np.float32)
    return load(0.5 + contrast * (pixels - 0.5))


def test_dinov2_follows_its_float_oracle(learned):
    picture, grid = load(material_view("brick", side=160)), (9, 11)
    tensors = DINOV2_SMALL.weights.load()
    expected = unit_length(dinov2_oracle(tensors, DINOV2_SMALL.embed(picture, grid)))
    class_tokens, patches = DINOV2_SMALL.tokens([picture], grid)[12]
    assert unit_length(class_tokens[0, 0]) @ expected[0] > 0.98
    assert (unit_length(patches.reshape(-1, 384)) * expected[1:]).sum(axis=1).mean() > 0.98


@pytest.mark.parametrize("outliers", [False, True])
def test_a_second_transformer_follows_its_float_oracle(tiny, outliers):
    class_tokens, patches = replace(tiny, outliers=outliers).tokens([noise(0)], GRID)[3]
    assert class_tokens.shape == (1, 0, WIDTH)
    expected = tiny_oracle(tiny_tensors(), noise(0).pixels)
    assert np.linalg.norm(patches.reshape(-1, WIDTH) - expected) < 0.05 * np.linalg.norm(expected)


def test_a_run_stops_at_the_depth_asked_for_on_any_grid(tiny):
    [(depth, tokens)] = tiny.tokens([noise(0), noise(1)], (2, 7), deepest=1).items()
    assert (depth, tokens.patches.shape) == (1, (2, 2, 7, WIDTH))
    [(depth, tokens)] = tiny.tokens([noise(0)], GRID, shallowest=3).items()
    np.testing.assert_array_equal(tokens.patches, tiny.tokens([noise(0)], GRID)[depth].patches)


@pytest.mark.parametrize("name", ["tiny", "learned"])
def test_a_batch_gives_exactly_what_single_pictures_give(name, request):
    fixture = request.getfixturevalue(name)
    model = fixture if name == "tiny" else DINOV2_SMALL
    pictures = [noise(0), noise(1, contrast=0.05), noise(2)]
    together = model.tokens(pictures, GRID)
    for index, picture in enumerate(pictures):
        for depth, alone in model.tokens([picture], GRID).items():
            for ours, theirs in zip(alone, together[depth], strict=True):
                np.testing.assert_array_equal(ours[0], theirs[index])


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-3] + bytes([content[-3] ^ 1]) + content[-2:],
    ],
    ids=["empty", "truncated", "overwritten"],
)
@pytest.mark.parametrize("name", ["stage3.data", "stage1.onnx", "where.npy", "checksums.json"])
def test_a_damaged_cache_file_is_rebuilt(tiny, damage, name):
    tiny.prepare()
    file = tiny.folder / name
    file.write_bytes(damage(intact := file.read_bytes()))
    assert tiny.tokens([noise(0)], GRID)
    assert file.read_bytes() == intact


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a mapped file cannot be overwritten")
@pytest.mark.parametrize("name", ["stage3.data", "stem.weight.npy"])
def test_damage_to_a_network_in_use_gives_no_wrong_values(tiny, name):
    model = replace(tiny, shared=True)
    expected = model.tokens([noise(0)], GRID)[3].patches
    (model.folder / name).write_bytes(bytes(200))
    np.testing.assert_array_equal(model.tokens([noise(0)], GRID)[3].patches, expected)


def test_once_converted_it_needs_the_weights_only_after_damage(tiny, weights_file):
    tiny.prepare()
    weights_file.unlink()
    assert tiny.is_ready()
    (tiny.folder / "where.npy").unlink()
    assert not tiny.is_ready()
    with pytest.raises(GraindexError, match=r"model\.safetensors: No such file"):
        tiny.tokens([noise(0)], GRID)


def test_other_weights_are_refused_unless_the_models_subfolder_has_its_own(tiny, weights_file):
    published = weights_file.read_bytes()
    weights_file.write_bytes(published[::-1])
    with pytest.raises(GraindexError, match=r"model\.safetensors: .*not the published"):
        tiny.prepare()
    (subfolder := weights_file.with_name("tiny")).mkdir()
    (subfolder / weights_file.name).write_bytes(published)
    tiny.prepare()


@pytest.mark.parametrize("commit", [PINNED, OTHER_COMMIT])
def test_weights_in_the_hub_cache_serve_offline(tiny, hub_cache, weights_file, commit):
    assert not tiny.is_ready()
    (snapshot := hub_cache / "snapshots" / commit).mkdir(parents=True)
    shutil.copy(weights_file, snapshot)
    (hub_cache / "refs").mkdir()
    (hub_cache / "refs/main").write_text(OTHER_COMMIT)
    assert tiny.is_ready()


def test_an_unreachable_hub_is_one_line(tiny, hub_cache):
    with pytest.raises(GraindexError, match="could not be downloaded") as caught:
        tiny.prepare()
    assert "\n" not in str(caught.value)
