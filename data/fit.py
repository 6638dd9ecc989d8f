"""Makes the files that ship frozen, from generated and CC0 images alone.

    python -m graindex.data.fit

Stored descriptors depend on the vocabularies: after this, collections describe their images again.
"""

from pathlib import Path

import numpy as np

from graindex.data.demo import demo_images
from graindex.indexer.descriptors import texton
from graindex.indexer.descriptors.banks import BANKS
from graindex.indexer.descriptors.filtering import sample_grid
from graindex.indexer.kmeans import kmeans
from graindex.indexer.loader import load

TEXTONS = 512
SEED = 77
"""Not the demo's seed, so the demo's own images are unseen."""


def fit_vocabularies() -> None:
    pictures = [load(image) for _, _, image in demo_images(seed=SEED)]
    vocabularies = {}
    for bank in BANKS:
        responses = [texton.weber_responses(one, bank, sample_grid(one, 100)) for one in pictures]
        points = np.concatenate([sampled.reshape(-1, sampled.shape[-1]) for sampled in responses])
        np.random.default_rng(SEED).shuffle(points)
        vocabularies[bank] = kmeans(points, TEXTONS, iterations=20).centres.astype(np.float16)
    np.savez_compressed(Path(str(texton.VOCABULARIES)), allow_pickle=False, **vocabularies)


if __name__ == "__main__":
    fit_vocabularies()
