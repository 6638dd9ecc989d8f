"""SigLIP (Zhai et al., 2023): a ViT-B/16 and a text transformer that embed into one space.

The cosine between a picture's vector and a text's says how well the text describes the picture.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from graindex.core.arrays import Flags, Floats, softmax, unit_length
from graindex.core.errors import QueryError
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.networks.converted import Parts
from graindex.indexer.networks.layers import Block, LayerNorm, Linear, standardised
from graindex.indexer.networks.network import Network
from graindex.indexer.networks.vit import Preprocessing, TensorNames, VisionTransformer
from graindex.indexer.networks.weights import Tensors, Weights

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

GRID = (14, 14)
"""The patches to which every picture was squashed in training, whatever its proportions."""

_HEADS = 12
_EPSILON = 1e-6
_END_OF_TEXT = 1
"""The token that ends a text, and pads it."""

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _read_block(tower: str, tensors: Tensors, index: int) -> Block:
    block = f"{tower}.encoder.layers.{index}"
    return Block(
        attention_norm=LayerNorm.read(tensors, f"{block}.layer_norm1"),
        query=Linear.read(tensors, f"{block}.self_attn.q_proj"),
        key=Linear.read(tensors, f"{block}.self_attn.k_proj"),
        value=Linear.read(tensors, f"{block}.self_attn.v_proj"),
        projection=Linear.read(tensors, f"{block}.self_attn.out_proj"),
        mlp_norm=LayerNorm.read(tensors, f"{block}.layer_norm2"),
        expansion=Linear.read(tensors, f"{block}.mlp.fc1"),
        contraction=Linear.read(tensors, f"{block}.mlp.fc2"),
        heads=_HEADS,
        gelu_approximation="tanh",
    )


def _resize(pixels: Floats, size: tuple[int, int]) -> Floats:
    """Pillow's antialiased bicubic resampling in 8 bits, as the published preprocessor does it.

    The model is sensitive to the filter: OpenCV's costs ten times the error of the 8-bit products.
    """
    image = Image.fromarray(cv2.convertScaleAbs(pixels, alpha=255))
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32) / 255


def _as_parts(**layers: Linear) -> Parts:
    """The weight and bias of each layer, under the names that `Network.module` reads."""
    return {
        f"{name}.{kind}": array
        for name, layer in layers.items()
        for kind, array in layer._asdict().items()
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class TextTower(Network):
    """SigLIP's text transformer. Its one attachment is the SentencePiece model.

    Attributes:
        depth: the number of blocks.
    """

    depth: int

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text, (texts, width). Raises as `token_ids` does."""
        ids = np.array([self.token_ids(text) for text in texts])
        hidden = self.run("encoder", self.tensor("vocabulary")[ids] + self.tensor("positions"))
        head = Linear(*self.module("head"))
        return unit_length(head(standardised(hidden[:, -1], _EPSILON)))

    def token_ids(self, text: str) -> list[int]:
        """The tokens of a text in lower case and without punctuation, padded as in training.

        Raises:
            QueryError: The text has no words, or too many.
        """
        words = text.encode(errors="ignore").decode().lower().translate(_NO_PUNCTUATION).split()
        ids: list[int] = self._tokenizer.encode(" ".join(words))
        length = len(self.tensor("positions"))
        if not ids:
            raise QueryError(f"the text {text!r} has no words")
        if len(ids) >= length:
            raise QueryError(
                f"the text that starts {text[:30]!r} is too long: "
                f"it has {len(ids)} words or parts of words, and the limit is {length - 1}"
            )
        return ids + [_END_OF_TEXT] * (length - len(ids))

    def convert(self, tensors: Tensors) -> Parts:
        """The embedding tables, the graph of all blocks, and the output layer."""
        from graindex.indexer.networks.encoder import encoder_graph  # ONNX is slow to import.

        blocks = (_read_block("text_model", tensors, index) for index in range(self.depth))
        final_norm = LayerNorm.read(tensors, "text_model.final_layer_norm")
        vocabulary = tensors["text_model.embeddings.token_embedding.weight"].astype(np.float16)
        return {
            **encoder_graph("encoder", blocks, epsilon=_EPSILON, outliers=True),
            "vocabulary": vocabulary,
            "positions": tensors["text_model.embeddings.position_embedding.weight"],
            **_as_parts(head=Linear.read(tensors, "text_model.head").after(final_norm)),
        }

    @cached_property
    def _tokenizer(self) -> "SentencePieceProcessor":
        from sentencepiece import SentencePieceProcessor

        [model] = self.attachments
        return SentencePieceProcessor(model_proto=self.attachment(model.file))


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageTower(VisionTransformer):
    """SigLIP's vision transformer, with the attention-pooling head that gives one vector.

    Attributes:
        text_tower: is prepared with it, so that one download serves both.
    """

    text_tower: TextTower

    @property
    def downloads(self) -> tuple[Weights, ...]:
        """The published files of both towers, which share their weights."""
        return self.text_tower.downloads

    def prepare(self) -> None:
        """Prepare both towers."""
        super().prepare()
        self.text_tower.prepare()

    def is_ready(self) -> bool:
        """Whether both towers can run without a download."""
        return super().is_ready() and self.text_tower.is_ready()

    def embed_pictures(self, pictures: Sequence[Picture]) -> Floats:
        """A unit vector for each picture, (pictures, width), from the patches inside its mask."""
        pairs = zip(self.patch_tokens(pictures), pictures, strict=True)
        return np.array([self.pool(tokens, picture.mask_at(GRID)) for tokens, picture in pairs])

    def patch_tokens(self, pictures: Sequence[Picture]) -> Floats:
        """The last block's tokens on `GRID`, (pictures, rows, columns, width), for `pool`."""
        return self.tokens(pictures, GRID)[self.depths[-1]].patches

    def pool(self, patch_tokens: Floats, inside: Flags) -> Floats:
        """Attention pooling of one picture's tokens over each of some areas.

        Args:
            patch_tokens: (rows, columns, width).
            inside: (..., rows, columns), the patches of each area. None may be empty.

        Returns:
            Unit vectors, (..., width).
        """
        tokens = patch_tokens.reshape(-1, self.width)
        scores = np.where(
            inside.reshape(-1, 1, len(tokens)), self.tensor("probe") @ tokens.T, -np.inf
        )  # (areas, heads, patches)
        value, projection, expansion, contraction = (
            Linear(*self.module(name))
            for name in ("value", "projection", "expansion", "contraction")
        )
        # Averaging before the value layer gives the same as after it, for far fewer products.
        by_head = value.weight.reshape(self.width, _HEADS, -1).swapaxes(0, 1)
        attended = (softmax(scores) @ tokens).swapaxes(0, 1) @ by_head
        pooled = projection(attended.swapaxes(0, 1).reshape(-1, self.width) + value.bias)
        pooled += contraction(_gelu(expansion(standardised(pooled, self.epsilon))))
        return unit_length(pooled).reshape(*inside.shape[:-2], self.width)

    def convert(self, tensors: Tensors) -> Parts:
        """The transformer, and the head with its one query folded into the key layer."""
        head = "vision_model.head"
        weights, biases = (
            np.split(tensors[f"{head}.attention.in_proj_{kind}"], 3) for kind in ("weight", "bias")
        )
        query, key, value = (Linear(w.T, b) for w, b in zip(weights, biases, strict=True))
        queries = query(tensors[f"{head}.probe"]).reshape(_HEADS, -1)
        # The key's bias adds the same to every score, which the softmax ignores.
        probe = np.einsum("hd,whd->hw", queries, key.weight.reshape(self.width, _HEADS, -1))
        norm = LayerNorm.read(tensors, f"{head}.layernorm")
        return {
            **super().convert(tensors),
            "probe": probe / queries.shape[1] ** 0.5,
            **_as_parts(
                value=value,
                projection=Linear.read(tensors, f"{head}.attention.out_proj"),
                expansion=Linear.read(tensors, f"{head}.mlp.fc1").after(norm),
                contraction=Linear.read(tensors, f"{head}.mlp.fc2"),
            ),
        }


def _gelu(x: Floats) -> Floats:
    """The tanh approximation of the Gaussian error linear unit."""
    activated: Floats = x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))) / 2
    return activated


_WEIGHTS = Weights(
    "google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    size=812_672_320,
)
_TOKENIZER = replace(
    _WEIGHTS,
    file="spiece.model",
    sha256="1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
    size=798_330,
)
SIGLIP_TEXT = TextTower(
    name="siglip-text", weights=_WEIGHTS, attachments=(_TOKENIZER,), depth=12, shared=True
)
SIGLIP_IMAGE = ImageTower(
    name="siglip-image",
    weights=_WEIGHTS,
    preprocessing=Preprocessing(
        16, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5), resize=_resize
    ),
    width=768,
    depths=(12,),
    names=TensorNames(
        patch_embedding="vision_model.embeddings.patch_embedding",
        positions="vision_model.embeddings.position_embedding.weight",
        final_norm="vision_model.post_layernorm",
    ),
    read_block=partial(_read_block, "vision_model"),
    epsilon=_EPSILON,
    outliers=True,
    shared=True,
    text_tower=SIGLIP_TEXT,
)
