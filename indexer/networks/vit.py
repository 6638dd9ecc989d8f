"""The vision transformer (Dosovitskiy et al., 2021): from pictures to tokens at several depths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Grid, Picture, resize
from graindex.indexer.networks.converted import Parts
from graindex.indexer.networks.layers import Block, standardised
from graindex.indexer.networks.network import Network
from graindex.indexer.networks.weights import Tensors


class Tokens(NamedTuple):
    """The layer-normalised tokens of a batch of pictures, at one depth.

    Attributes:
        class_tokens: (pictures, 1, width), or (pictures, 0, width) if the model has none.
        patches: (pictures, rows, columns, width).
    """

    class_tokens: Floats
    patches: Floats


def _resize_by_area(pixels: Floats, size: tuple[int, int]) -> Floats:
    """Resample to (width, height): by area when shrinking, and bicubically when enlarging."""
    return resize(pixels, *size, cv2.INTER_CUBIC).clip(0, 1)


class Preprocessing(NamedTuple):
    """How a model takes its pixels.

    Attributes:
        patch_side: in pixels.
        mean, deviation: standardise red, green and blue, which run from 0 to 1.
        resize: resamples pixels to (width, height).
    """

    patch_side: int
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]
    resize: Callable[[Floats, tuple[int, int]], Floats] = _resize_by_area

    def patches(self, picture: Picture, grid: Grid) -> Floats:
        """Resize the whole picture to a grid of patches: (rows × columns, 3 × patch_side²)."""
        side, (rows, columns) = self.patch_side, grid
        pixels = np.atleast_3d(self.resize(picture.pixels, (columns * side, rows * side)))
        cut = pixels.reshape(rows, side, columns, side, -1).transpose(0, 2, 4, 1, 3)
        mean, deviation = np.array([self.mean, self.deviation], np.float32)[..., None]
        # Channel by channel: NumPy is several times slower along a last axis of three.
        standard: Floats = cut.reshape(rows * columns, -1, side * side) - mean
        standard /= deviation
        return standard.reshape(rows * columns, -1)


class TensorNames(NamedTuple):
    """What a checkpoint calls the parameters outside its blocks.

    Attributes:
        patch_embedding: a convolution module, with a weight and a bias.
        positions: a tensor with a row for the class token, if any, then for a square of patches.
        final_norm: a layer normalisation module.
        class_token: a tensor, if the model has one.
    """

    patch_embedding: str
    positions: str
    final_norm: str
    class_token: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class VisionTransformer(Network):
    """A ViT on any grid of patches. The blocks run in ONNX Runtime, and the rest in NumPy.

    Attributes:
        width: the length of a token.
        depths: the numbers of blocks after which tokens can be read, ending with that of all.
            The graph is cut into a stage for each, so that a run can stop early.
        read_block: gives a block from the checkpoint and the block's index.
        epsilon: of every layer normalisation.
        outliers: whether its activations have outliers that plain 8-bit products would suffer from.
    """

    preprocessing: Preprocessing
    width: int
    depths: tuple[int, ...]
    names: TensorNames
    read_block: Callable[[Tensors, int], Block]
    epsilon: float = 1e-6
    outliers: bool = False

    def tokens(
        self,
        pictures: Sequence[Picture],
        grid: Grid,
        *,
        shallowest: int = 0,
        deepest: int | None = None,
    ) -> dict[int, Tokens]:
        """The tokens of each picture, resized to `grid`, by depth.

        The depths are those of `depths` from `shallowest` to `deepest`. Only the network's last has
        the final normalisation's gain and offset. A picture's tokens do not depend on the others.
        """
        hidden, found = np.stack([self.embed(picture, grid) for picture in pictures]), {}
        for depth in self.depths[: self.depths.index(deepest or self.depths[-1]) + 1]:
            hidden = self.run(f"stage{depth}", hidden)
            if depth < shallowest:
                continue
            normal = standardised(hidden, self.epsilon)
            if depth == self.depths[-1]:
                gain, offset = self.module(self.names.final_norm)
                normal = normal * gain + offset
            class_tokens, patches = np.split(normal, [-math.prod(grid)], axis=1)
            found[depth] = Tokens(class_tokens, patches.reshape(-1, *grid, self.width))
        return found

    def embed(self, picture: Picture, grid: Grid) -> Floats:
        """The first block's input, (tokens, width): any class token, then patches row by row."""
        kernels, bias = self.module(self.names.patch_embedding)
        tokens = self.preprocessing.patches(picture, grid) @ kernels.reshape(self.width, -1).T
        tokens += bias
        if self.names.class_token:
            tokens = np.vstack([self.tensor(self.names.class_token).ravel(), tokens])
        embedded: Floats = tokens + _positions(self, grid)
        return embedded

    def convert(self, tensors: Tensors) -> Parts:
        """The tensors in `names`, and a graph for each stage."""
        from graindex.indexer.networks.encoder import encoder_graph  # ONNX is slow to import.

        kept = tuple(filter(None, self.names))
        parts: Parts = {name: tensors[name] for name in tensors if name.startswith(kept)}
        for start, stop in pairwise((0, *self.depths)):
            blocks = (self.read_block(tensors, index) for index in range(start, stop))
            parts |= encoder_graph(
                f"stage{stop}", blocks, epsilon=self.epsilon, outliers=self.outliers
            )
        return parts


@lru_cache(maxsize=32)
def _positions(model: VisionTransformer, grid: Grid) -> Floats:
    """Position embeddings, (tokens, width), interpolated bicubically from the trained grid."""
    trained = model.tensor(model.names.positions).reshape(-1, model.width)
    of_class, of_patches = np.split(trained, [1 if model.names.class_token else 0])
    side = math.isqrt(len(of_patches))
    identity = np.eye(side, dtype=np.float32)
    down, across = (
        cv2.resize(identity, (side, count), interpolation=cv2.INTER_CUBIC) for count in grid
    )
    resized = across @ (down @ of_patches.reshape(side, -1)).reshape(len(down), -1, model.width)
    return np.vstack([of_class, resized.reshape(-1, model.width)])
