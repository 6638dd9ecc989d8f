"""Fits the files that ship in `indexer/descriptors/frozen`, to generated and CC0 images alone.

    python -m graindex.data.fit vocabularies    # textons, and the whitening of spin images
    python -m graindex.data.fit priors          # each facet's nuisance projection
    python -m graindex.data.fit concepts        # the text vectors of the word list

New vocabularies change stored values, so collections describe their images again. Nuisance
projections must be fitted again after any descriptor changes; only caches depend on them.
After a change to the word list, raise `FACETS_VERSION`.
"""

import sys
from collections.abc import Iterator

import cv2
import numpy as np

from graindex.core.arrays import Pixels
from graindex.core.kmeans import kmeans
from graindex.data.abstract import abstract_texture
from graindex.data.demo import demo_images
from graindex.data.views import as_jpeg, light_gradient, view
from graindex.indexer.descriptors import spin, texton
from graindex.indexer.descriptors.base.declaration import facets_of
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.indexer.descriptors.concepts import word_list
from graindex.indexer.descriptors.filters.banks import BANKS
from graindex.indexer.descriptors.filters.filtering import sample_grid
from graindex.indexer.loader import load
from graindex.indexer.networks.siglip import SIGLIP_TEXT
from graindex.search.index.embedder import read_facets

TEXTONS = 512
VIEWS = 3
SEED = 77
"""Not the demo's seed, so that the demo's own images are unseen."""


def fit_vocabularies() -> None:
    """Fit each filter bank's textons by k-means, and the PCA whitening of spin images and RIFT."""
    pictures = [load(image) for _, _, image in demo_images(seed=SEED)]
    vocabularies = {}
    for bank in BANKS:
        responses = [texton.weber_responses(one, bank, sample_grid(one, 100)) for one in pictures]
        points = np.concatenate([sampled.reshape(-1, sampled.shape[-1]) for sampled in responses])
        np.random.default_rng(SEED).shuffle(points)
        vocabularies[bank] = kmeans(points, TEXTONS, iterations=20).centres.astype(np.float16)
    np.savez_compressed(texton.VOCABULARIES, allow_pickle=False, **vocabularies)
    np.save(spin.WHITENING, spin.fit_whitening(pictures))


def fit_nuisance_projections() -> None:
    """Fit each default facet's nuisance projection to the `training_views`."""
    descriptors = default_descriptors()
    for descriptor in descriptors:
        if descriptor.prepare:
            descriptor.prepare()
    views = [describe(load(seen), descriptors) for seen in training_views()]
    readings = read_facets(descriptors, views)
    for facet, descriptor in facets_of(descriptors).values():
        if facet.nuisance:
            vectors = readings[facet.name].vectors
            facet.nuisance.fit(vectors.reshape(-1, VIEWS, vectors.shape[1]), descriptor.fingerprint)


def embed_concepts() -> None:
    """Compute the text vector of each word that `semantic` scores images against."""
    SIGLIP_TEXT.prepare()
    groups = word_list.listed_words().values()
    words = [word for families in groups for family in families for word in family]
    prompts = word_list.LIST_PROMPTS, word_list.PROMPTS
    vectors = [word_list.text_vectors(words, some) for some in prompts]
    np.save(word_list.VECTORS, np.array(vectors, np.float16))


def training_views() -> Iterator[Pixels]:
    """`VIEWS` consecutive simulated photographs of each of 480 surfaces, half of them grey."""
    rng = np.random.default_rng(SEED)
    materials = [image for _, _, image in demo_images(seed=SEED, side=640)]
    for index in rng.permutation(2 * len(materials)):
        surface = materials[index] if index < len(materials) else abstract_texture(rng, 640)
        extent, side = rng.uniform(150, 340), int(rng.choice([128, 200, 320, 480]))
        is_grey = rng.random() < 0.5
        for _ in range(VIEWS):
            zoom, slant = 2 ** rng.uniform(-0.6, 0.6), rng.uniform(0, 45)
            seen = view(surface, rng, extent=extent * zoom, side=side, slant=slant)
            blurred = cv2.GaussianBlur(seen.astype(np.float32), (0, 0), rng.uniform(0.2, 1.1))
            lit = blurred * light_gradient(side, rng.uniform(0, 0.3), rng) * rng.uniform(0.7, 1.2)
            lit = lit.mean(axis=2) if is_grey else lit * rng.uniform(0.92, 1.08, 3)
            yield as_jpeg(lit, quality=int(rng.integers(65, 98)))


if __name__ == "__main__":
    steps = {
        "vocabularies": fit_vocabularies,
        "priors": fit_nuisance_projections,
        "concepts": embed_concepts,
    }
    steps[sys.argv[1]]()
