"""A generated SigLIP of the real width, with one block in each tower, that tests use for it."""

import io
import string
from dataclasses import replace

import numpy as np
from sentencepiece import SentencePieceTrainer

from graindex.indexer.networks.converted import save_parts
from graindex.indexer.networks.siglip import SIGLIP_IMAGE, SIGLIP_TEXT

WIDTH, HIDDEN = SIGLIP_IMAGE.width, 64


def tensors():
    """A checkpoint with the real one's names."""
    rng = np.random.default_rng(0)
    head, square = "vision_model.head", (WIDTH, WIDTH)
    modules = {
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, 16, 16),
        "vision_model.post_layernorm": (WIDTH,),
        f"{head}.attention.out_proj": square,
        f"{head}.layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": square,
    }
    blocks = [f"{tower}_model.encoder.layers.0" for tower in ("vision", "text")]
    for block in blocks:
        modules |= {f"{block}.self_attn.{part}_proj": square for part in ("q", "k", "v", "out")}
        modules |= {f"{block}.layer_norm{number}": (WIDTH,) for number in (1, 2)}
    for owner in (*blocks, head):
        modules |= {f"{owner}.mlp.fc1": (HIDDEN, WIDTH), f"{owner}.mlp.fc2": (WIDTH, HIDDEN)}
    shapes = {
        "vision_model.embeddings.position_embedding.weight": (196, WIDTH),
        f"{head}.probe": (1, 1, WIDTH),
        f"{head}.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        f"{head}.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (100, WIDTH),
        "text_model.embeddings.position_embedding.weight": (64, WIDTH),
    }
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    drawn = {
        name: 0.03 * rng.standard_normal(shape, np.float32) + ("norm" in name and "weight" in name)
        for name, shape in shapes.items()
    }
    # All pictures get similar vectors, so that the stand-in hardly disturbs a fused ranking.
    drawn[f"{head}.attention.out_proj.bias"] *= 100
    return drawn


def tokenizer():
    """A SentencePiece model of pairs of letters, with the real one's special tokens."""
    letters, model = string.ascii_lowercase, io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(f"{first}{second}" for first in letters for second in letters),
        model_writer=model,
        model_type="bpe",
        vocab_size=100,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    return model.getvalue()


def install():
    """Write both towers into the cache, where the real ones would be converted to."""
    checkpoint = tensors()
    image = replace(SIGLIP_IMAGE, depths=(1,)).convert(checkpoint)
    image["stage12.onnx"] = image.pop("stage1.onnx")
    text = replace(SIGLIP_TEXT, depth=1).convert(checkpoint) | {"spiece.model": tokenizer()}
    for tower, parts in ((SIGLIP_IMAGE, image), (SIGLIP_TEXT, text)):
        tower.folder.mkdir()
        save_parts(tower.folder, parts)
