"""SigLIP against `transformers`, and its pooling and its text input on the tiny stand-in."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from graindex import GraindexError, load
from graindex.core.arrays import unit_length
from graindex.data import demo
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.indexer.networks.siglip import GRID, SIGLIP_IMAGE, SIGLIP_TEXT
from graindex.ui.wording import FIRST_DOWNLOAD
from tests import tiny_siglip


def test_both_real_towers_agree_with_transformers(real_siglip):
    """The file holds what `SiglipModel` gives in float32 for these three crops and three texts."""
    image, text = real_siglip
    expected = np.load(Path(__file__).with_name("siglip-by-transformers.npy")).astype(np.float32)
    folder = Path(demo.__file__).with_name("photographs")
    names = "brick", "grass", "gravel"
    pictures = [load(folder / f"{name}.jpg", box=(0, 0, 400, 300)) for name in names]
    texts = ["bricks", "Green  GRASS!", "close-up of crème gravel, 3x3"]
    vectors = np.vstack([image.embed_pictures(pictures), text.embed_texts(texts)])
    assert (vectors * expected).sum(axis=1).min() > 0.997
    assert (vectors[3:] @ vectors[:3].T).argmax(axis=1).tolist() == [0, 1, 2]


def head_oracle(tokens):
    """The attention-pooling head as the paper gives it, with nothing folded."""
    head = {k.removeprefix("vision_model.head."): v for k, v in tiny_siglip.tensors().items()}

    def linear(x, name):
        return x @ head[f"{name}.weight"].T + head[f"{name}.bias"]

    inputs = head["probe"][0], tokens, tokens
    weights, biases = (np.split(head[f"attention.in_proj_{one}"], 3) for one in ("weight", "bias"))
    query, key, value = (
        (x @ weight.T + bias).reshape(len(x), 12, 64).swapaxes(0, 1)
        for x, weight, bias in zip(inputs, weights, biases, strict=True)
    )
    x = (softmax(query @ key.swapaxes(1, 2) / 8, axis=2) @ value).ravel()
    x = linear(x, "attention.out_proj")
    normal = (x - x.mean()) / np.sqrt(x.var() + 1e-6)
    h = linear(normal * head["layernorm.weight"] + head["layernorm.bias"], "mlp.fc1")
    gelu = h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
    return unit_length(x + linear(gelu, "mlp.fc2"))


def test_pooling_over_an_area_is_the_head_on_its_patches_alone():
    rng = np.random.default_rng(0)
    tokens = 20 * rng.standard_normal((*GRID, SIGLIP_IMAGE.width), np.float32)
    areas = rng.random((3, *GRID)) < np.array([0.05, 0.5, 1])[:, None, None]
    expected = [head_oracle(tokens[inside]) for inside in areas]
    np.testing.assert_allclose(SIGLIP_IMAGE.pool(tokens, areas), expected, atol=1e-5)


def test_case_punctuation_and_spacing_do_not_count():
    plain, styled, other = SIGLIP_TEXT.embed_texts(["dark oak", " Dark,\n OAK!\udcff", "pale oak"])
    np.testing.assert_allclose(styled, plain, atol=1e-6)
    assert np.abs(other - plain).max() > 1e-3


@pytest.mark.parametrize(
    ("text", "cause"), [("", "no words"), (" ?! ", "no words"), ("oak " * 64, "too long")]
)
def test_a_text_that_does_not_fit_is_refused(text, cause):
    with pytest.raises(GraindexError, match=cause):
        SIGLIP_TEXT.embed_texts(["oak", text])


def test_the_app_states_the_true_size_of_the_downloads():
    size = sum(file.size for one in default_descriptors() for file in one.downloads)
    assert f" {size / 1e6:.0f} MB" in FIRST_DOWNLOAD
