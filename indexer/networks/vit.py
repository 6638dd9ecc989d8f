"""Runs DINOv2-small (Oquab et al., 2023) on ONNX Runtime: a learned filter bank."""

import math
import os
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Grid, Picture
from graindex.indexer.networks.vit_weights import DEPTHS, network_file

PATCH, WIDTH = 14, 384
_TRAINED_GRID = 37
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_LOADING = threading.Lock()


class Tokens(NamedTuple):
    """Layer-normalised tokens at one depth: the class token, and (rows, columns, WIDTH) patches."""

    summary: Floats
    patches: Floats


def tokens_by_depth(
    picture: Picture, grid: Grid, *, deepest: int = DEPTHS[-1]
) -> dict[int, Tokens]:
    """Scale the whole picture to a grid of patches, and give its tokens at each of `DEPTHS`."""
    parts = _parts()
    tokens, found = _embedded(picture, grid)[None], {}
    for depth in DEPTHS[: DEPTHS.index(deepest) + 1]:
        [tokens] = _stage(depth).run(None, {"tokens": tokens})
        normal = tokens[0] - tokens[0].mean(axis=1, keepdims=True)
        normal /= np.sqrt(np.square(normal).mean(axis=1, keepdims=True) + 1e-6)
        if depth == DEPTHS[-1]:
            normal = normal * parts["layernorm.weight"] + parts["layernorm.bias"]
        found[depth] = Tokens(normal[0], normal[1:].reshape(*grid, WIDTH))
    return found


def _embedded(picture: Picture, grid: Grid) -> Floats:
    """The class token, then one token per patch."""
    parts, (rows, columns) = _parts(), grid
    size = (columns * PATCH, rows * PATCH)
    shrinking = math.prod(size) < math.prod(picture.pixels.shape[:2])
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    pixels = np.atleast_3d(cv2.resize(picture.pixels, size, interpolation=method)).clip(0, 1)
    standard = ((pixels - _MEAN) / _DEVIATION).reshape(rows, PATCH, columns, PATCH, 3)
    patches = standard.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
    projection = "embeddings.patch_embeddings.projection."
    embedded = patches @ parts[projection + "weight"].reshape(WIDTH, -1).T
    embedded += parts[projection + "bias"]
    tokens: Floats = np.vstack([parts["embeddings.cls_token"][0], embedded]) + _positions(grid)
    return tokens


@lru_cache(maxsize=32)
def _positions(grid: Grid) -> Floats:
    """The position embeddings, interpolated from the grid that the model was trained on."""
    trained = _parts()["embeddings.position_embeddings"][0]
    identity = np.eye(_TRAINED_GRID, dtype=np.float32)
    down, across = (
        cv2.resize(identity, (_TRAINED_GRID, count), interpolation=cv2.INTER_CUBIC)
        for count in grid
    )
    patches = across @ (down @ trained[1:].reshape(_TRAINED_GRID, -1)).reshape(len(down), -1, WIDTH)
    return np.vstack([trained[:1], patches.reshape(-1, WIDTH)])


@cache
def _parts() -> dict[str, Floats]:
    with np.load(network_file(download=False)) as stored:
        return {name: stored[name] for name in stored.files if not name.startswith("stage")}


def _stage(depth: int) -> Any:
    with _LOADING:  # Two tabs that search at once load the network once.
        return _session(depth)


@cache
def _session(depth: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Images are described side by side, one to a core.
    with np.load(network_file(download=False)) as stored:
        graph = stored[f"stage{depth}"].tobytes()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
