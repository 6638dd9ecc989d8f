"""The network peers, as an engineer would script them: `transformers` on PyTorch.

`dinov2` is DINOv2-small's class token for the centre square at 224 pixels. `siglip` is SigLIP's
image vector for the whole image at 224 × 224, as its own processor resizes it.

They run in float32, or in the type that PEER_DTYPE names: bfloat16 is several times as fast on
processors that have it. Each runs as a process of its own, since FAISS and PyTorch can crash
together on macOS:

    python -m benchmarks.network_peer PEER VECTORS.npy < paths   describe the images named on stdin,
                                                                 and print the seconds that it took
    python -m benchmarks.network_peer PEER VECTORS.npy QUERY     print the ten nearest to an image

`siglip-text` is SigLIP's text vector. It takes texts in place of paths. `dinov2+siglip` describes
images by both networks, from one decoding.
"""

import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

_SIGLIP = "google/siglip-base-patch16-224"
_BATCH = 4
_SIZE = (224, 224)
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DTYPE = getattr(torch, os.environ.get("PEER_DTYPE", "float32"))


@cache
def model(peer: str) -> Any:
    if peer == "siglip":
        network = transformers.SiglipVisionModel.from_pretrained(_SIGLIP)
    elif peer == "siglip-text":
        network = transformers.SiglipTextModel.from_pretrained(_SIGLIP)
    else:
        network = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
    return network.to(_DTYPE)


@cache
def tokenizer() -> Any:
    return transformers.SiglipTokenizer.from_pretrained(_SIGLIP)


def vectors_of(peer: str, items: Sequence[str]) -> np.ndarray:
    """(items, length), of unit length for each network, from the paths of images or from texts."""
    names = peer.split("+")
    if peer == "siglip-text":
        batches = [tokenizer()(list(items), padding="max_length", return_tensors="pt").input_ids]
    else:
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            pixels = np.stack(list(threads.map(partial(_pixels, names), items)), axis=1)
        batches = list(torch.from_numpy(pixels).to(_DTYPE).permute(0, 1, 4, 2, 3))
    with torch.inference_mode():
        pooled = [model(name)(one).pooler_output for name, one in zip(names, batches, strict=True)]
    return np.hstack([torch.nn.functional.normalize(one.float()).numpy() for one in pooled])


def _pixels(names: Sequence[str], path: str) -> list[np.ndarray]:
    """An image as each network takes it."""
    image = Image.open(path).convert("RGB")
    return [
        np.array(image.resize(_SIZE)) / 127.5 - 1
        if name == "siglip"
        else (np.array(ImageOps.fit(image, _SIZE)) / 255 - _MEAN) / _DEVIATION
        for name in names
    ]


def main(peer: str, vectors: str, query: str | None = None) -> None:
    if query is None:
        paths = sys.stdin.read().splitlines()
        batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
        for name in peer.split("+"):
            model(name)
        began = time.perf_counter()
        np.save(vectors, np.vstack([vectors_of(peer, batch) for batch in batches]))
        print(time.perf_counter() - began)
    else:
        import faiss

        stored = np.load(vectors)
        index = faiss.IndexFlatIP(stored.shape[1])
        index.add(stored)
        print(*index.search(vectors_of(peer, [query]), 10)[1][0])


if __name__ == "__main__":
    main(*sys.argv[1:])
