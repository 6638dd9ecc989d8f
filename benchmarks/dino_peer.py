"""The DINOv2 peer: `transformers` on PyTorch, the centre square at 224 pixels, the class token.

It runs as a process of its own, since FAISS and PyTorch can crash together on macOS:

    python -m benchmarks.dino_peer VECTORS.npy < paths       describe the images named on stdin, and
                                                             print the seconds that this took
    python -m benchmarks.dino_peer VECTORS.npy QUERY         print the ten nearest to an image
"""

import sys
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import Dinov2Model

_BATCH = 4


@cache
def model() -> Any:
    return Dinov2Model.from_pretrained("facebook/dinov2-small").eval()


def class_tokens(images: Sequence[Image.Image]) -> np.ndarray:
    squares = [ImageOps.fit(image.convert("RGB"), (224, 224)) for image in images]
    pixels = (np.array(squares) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        tokens = model()(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).pooler_output
    return torch.nn.functional.normalize(tokens).numpy()


def main(vectors: str, query: str | None = None) -> None:
    if query is None:
        paths = sys.stdin.read().splitlines()
        batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
        model()
        began = time.perf_counter()
        np.save(vectors, np.vstack([class_tokens(list(map(Image.open, b))) for b in batches]))
        print(time.perf_counter() - began)
    else:
        import faiss

        stored = np.load(vectors)
        index = faiss.IndexFlatIP(stored.shape[1])
        index.add(stored)
        print(*index.search(class_tokens([Image.open(query)]), 10)[1][0])


if __name__ == "__main__":
    main(*sys.argv[1:])
