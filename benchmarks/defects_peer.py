"""The peer for defects, as AnomalyDINO: the cosine distance to the nearest good DINOv2 patch.

It reads tokens at the image's own size, in windows of about 252 pixels, after the given block.
Later blocks are not run. PEER_DTYPE is as for `network_peer`.

    python -m benchmarks.defects_peer BLOCK GOOD_FOLDER < paths

It prints JSON: the seconds per image, and each image's largest distance with its x and y.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.network_peer import model

_PATCH, _WINDOW = 14, 252


def tokens_of(image: Image.Image) -> torch.Tensor:
    """(rows, columns, width), of unit length."""
    across, down = (max(1, round(side / _WINDOW)) for side in image.size)
    columns, rows = round(image.width / across / _PATCH), round(image.height / down / _PATCH)
    resized = image.convert("RGB").resize((across * columns * _PATCH, down * rows * _PATCH))
    pixels = (np.asarray(resized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    network = model("dinov2")
    windows = torch.from_numpy(pixels).to(network.dtype).reshape(down, rows * _PATCH, across, -1, 3)
    output = network(windows.permute(0, 2, 4, 1, 3).flatten(0, 1), output_hidden_states=True)
    tokens = torch.nn.functional.normalize(output.hidden_states[-1][:, 1:].float(), dim=-1)
    by_window = tokens.reshape(down, across, rows, columns, -1)
    return by_window.transpose(1, 2).reshape(down * rows, across * columns, -1)


def worst_patch(path: str, good: torch.Tensor) -> tuple[float, int, int]:
    image = Image.open(path)
    tokens = tokens_of(image)
    batches = tokens.flatten(0, 1).split(512)
    distances = 1 - torch.cat([(batch @ good.T).amax(dim=1) for batch in batches])
    row, column = divmod(int(distances.argmax()), tokens.shape[1])
    x, y = (column + 0.5) / tokens.shape[1], (row + 0.5) / tokens.shape[0]
    return float(distances.max()), int(x * image.width), int(y * image.height)


@torch.inference_mode()
def main(block: str, folder: str) -> None:
    encoder = model("dinov2").encoder
    encoder.layer = encoder.layer[: int(block)]
    references = (tokens_of(Image.open(path)) for path in sorted(Path(folder).iterdir()))
    good = torch.cat([tokens.flatten(0, 1) for tokens in references])
    paths, began = sys.stdin.read().splitlines(), time.perf_counter()
    found = [worst_patch(path, good) for path in paths]
    print(json.dumps({"seconds": (time.perf_counter() - began) / len(paths), "found": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
