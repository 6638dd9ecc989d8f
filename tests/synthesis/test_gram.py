"""Gatys's method, with the real network at a tiny size."""

import hashlib
import os
import sys
from importlib.util import find_spec

import numpy as np
import psutil
import pytest
from safetensors.numpy import save
from scipy import ndimage

from graindex import GraindexError, synthesize, transfer
from graindex.data.demo import material_view
from graindex.indexer.networks.vgg import LeadingWeights

_NOISE = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((48, 48)), (6, 1))
STRIPES = ((150, 100, 90) + _NOISE[..., None] / _NOISE.std() * (25, 10, -15)).astype(np.uint8)
needs_torch = pytest.mark.skipif(
    not (find_spec("torch") or os.environ.get("CI")), reason="needs the extra `gram`"
)


@pytest.fixture(autouse=True)
def _no_faiss_in_new_processes(tmp_path, monkeypatch):
    """Beside PyTorch it crashes on macOS, so here it does everywhere."""
    (tmp_path / "faiss.py").write_text("raise ImportError('FAISS beside PyTorch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@needs_torch
def test_noise_takes_on_a_textures_direction_and_colours_and_tiles():
    steps = []
    made = synthesize(STRIPES, (48, 40), method="gram", tileable=True, progress=steps.append)
    assert made.losses[0] > 15 * made.losses[1]
    assert steps[-1].done == steps[-1].total
    pixels = made.pixels.astype(float)
    assert pixels.shape == (40, 48, 3)
    np.testing.assert_allclose(pixels.mean(axis=(0, 1)), STRIPES.mean(axis=(0, 1)), atol=12)
    down, across = (
        np.abs(pixels - np.roll(pixels, 1, axis)).mean((1 - axis, 2)) for axis in (0, 1)
    )
    assert down.max() < 0.75 * across.mean()


@needs_torch
def test_style_transfer_keeps_the_pictures_shapes_in_the_textures_colours():
    picture = np.kron([[0.1, 0.9], [0.9, 0.1]], np.ones((20, 24)))
    texture = material_view("cork", side=48)
    made = transfer(picture, texture, method="gram", steps=15).pixels
    assert np.corrcoef(made.mean(axis=2).ravel(), picture.ravel())[0, 1] > 0.5
    assert np.mean(made[..., 0] - made[..., 2].astype(int)) > 20


@needs_torch
def test_the_light_is_evened_out_on_request():
    grain = np.random.default_rng(0).normal(1, 0.03, (48, 48))
    sample = np.uint8(grain * np.linspace(80, 200, 48))
    made = synthesize(sample, 32, method="gram", steps=1, even_light=True)
    assert made.remarks[0] == "evened out the light"
    assert made.pixels.std() < sample.std() / 3


@needs_torch
def test_cancelling_ends_the_process():
    def cancel(step):
        if step.stage == "descending" and psutil.Process().children() != before:
            raise KeyboardInterrupt

    before = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        synthesize(STRIPES, 32, method="gram", steps=2000, progress=cancel)
    assert psutil.Process().children() == before


def test_without_pytorch_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for call in (synthesize, lambda image, **options: transfer(image, image, **options)):
        with pytest.raises(GraindexError, match=r"pip install .*\[gram\]"):
            call("unread.png", method="gram")


def test_only_the_leading_tensors_of_a_file_are_needed(tmp_path, monkeypatch):
    kept = np.arange(6, dtype=np.float32).reshape(2, 3)
    content = save({"a": kept, "b": np.ones(100, np.float32)}, {"format": "pt"})
    leading = content[:-400]
    weights = LeadingWeights("a/b", "main", hashlib.sha256(leading).hexdigest(), len(leading))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    for part in (leading, content):
        (tmp_path / weights.file).write_bytes(part)
        np.testing.assert_equal(dict(weights.load()), {"a": kept})
    (tmp_path / weights.file).write_bytes(leading[:-1] + b"?")
    with pytest.raises(GraindexError, match="not the published weights"):
        weights.load()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"copy_only": True}, "cannot only copy"),
        ({"steps": 0}, "steps must be from 1"),
        pytest.param({"size": 1025}, "past the limit", marks=needs_torch),
        pytest.param({"size": 31}, "result, 31×31, is smaller", marks=needs_torch),
    ],
)
def test_a_refusal_names_its_cause(options, cause):
    with pytest.raises(GraindexError, match=cause):
        synthesize(STRIPES, method="gram", **options)
