"""The semantic descriptor: what an image shows, in words.

Its value is SigLIP's image vector (Zhai et al., 2023). It also encodes objects, framing and
photographic style, so searches compare only its scores against a list of materials and patterns.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Bars, Drawing, Explainer
from graindex.indexer.descriptors.base.facets import Facet, Sizes
from graindex.indexer.descriptors.base.forms import Vector
from graindex.indexer.descriptors.base.language import ConceptScores, Language
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection
from graindex.indexer.descriptors.concepts.labels import label_logits
from graindex.indexer.descriptors.concepts.word_list import TEMPERATURE, text_vectors, word_groups
from graindex.indexer.networks.siglip import SIGLIP_IMAGE

_DRAWN_WORDS = 6
_KINDS = {
    "materials": ("material", 0.01),
    "patterns": ("pattern", 0.01),
    "finishes": ("finish", TEMPERATURE),
    "colours": ("colour", TEMPERATURE),
}
"""What to call a word of each group, and its temperature. The model knows the first two best."""


def image_vector(picture: Picture) -> Floats:
    """SigLIP's unit vector, (768,), pooled over the patches inside the picture's mask."""
    vector: Floats = SIGLIP_IMAGE.embed_pictures([picture])[0]
    return vector


def _substance(vectors: Floats, _: Sizes) -> Floats:
    """The root of each material family's probability. Their cosine is the Hellinger kernel."""
    return np.sqrt(word_groups()["materials"].family_probabilities(vectors))


def _motif(vectors: Floats, _: Sizes) -> Floats:
    """The root of each pattern word's probability."""
    return np.sqrt(word_groups()["patterns"].probabilities(vectors))


def _impression(vectors: Floats, _: Sizes) -> Floats:
    """The cosine with every word. With no softmax, these distinguish surfaces of one kind."""
    return np.asarray(vectors @ _word_directions().T)


@cache
def _word_directions() -> Floats:
    """Unit vectors from the mean of all words to each, (words, 768)."""
    words = np.vstack([group.vectors for group in word_groups().values()])
    return unit_length(words - words.mean(axis=0))


def _embed_images(vectors: Floats) -> Floats:
    """The scaled vectors, with the listed materials' log-sum-exp as a last coordinate.

    `_embed_texts` has -1 there, so an inner product is a phrase's log odds against the list. That
    corrects for the images that are near to every text about surfaces.
    """
    rivals = word_groups()["materials"].log_normaliser(vectors)
    return np.column_stack([vectors / TEMPERATURE, rivals])


def _embed_texts(phrases: Sequence[str]) -> Floats:
    return np.pad(text_vectors(phrases), [(0, 0), (0, 1)], constant_values=-1)


def _concepts(vectors: Floats) -> Iterator[ConceptScores]:
    for name, group in word_groups().items():
        # The colours' families only gather neighbours: yellow is no kind of orange.
        starts = range(len(group.words)) if name == "colours" else group.family_starts
        kind, temperature = _KINDS[name]
        yield ConceptScores(kind, group.words, starts, group.probabilities(vectors, temperature))


def _draw(query: Picture, result: Picture) -> Drawing:
    vectors = np.array([image_vector(query), image_vector(result)])
    materials, patterns = word_groups()["materials"], word_groups()["patterns"]
    panels = [
        _likeliest(materials.families, materials.family_probabilities(vectors), "Material"),
        _likeliest(patterns.words, patterns.probabilities(vectors), "Pattern"),
    ]
    return Drawing(
        "The words that a network finds likeliest for each picture, with their probabilities. "
        "The more the two sets of bars overlap, the closer the match.",
        [panels],
    )


def _likeliest(words: Sequence[str], probabilities: Floats, caption: str) -> Bars:
    """Bars for the words that are likeliest for two pictures, from (2, words) probabilities."""
    shown = np.argsort(-probabilities.sum(axis=0))[:_DRAWN_WORDS]
    query, result = probabilities[:, shown]
    return Bars(query, result, caption, labels=[words[place] for place in shown])


DESCRIPTOR = Descriptor(
    name="semantic",
    title="Concepts",
    compute=image_vector,
    form=Vector(SIGLIP_IMAGE.width),
    parameters={"weights": SIGLIP_IMAGE.weights.sha256},
    invariances=("brightness", "translation", "scale"),
    prepare=SIGLIP_IMAGE.prepare,
    is_ready=SIGLIP_IMAGE.is_ready,
    downloads=SIGLIP_IMAGE.downloads,
    later=True,
    # Two classifier weights are small because the classifier multiplies each by how well its facet
    # separates the classes, which for concepts can be a hundredfold.
    facets=[
        Facet(
            "substance",
            _substance,
            1.0,
            aspect="concept",
            classifier_weight=0.025,
            unrelated=0.4,
            in_context=True,
        ),
        Facet("motif", _motif, 1.0, aspect="concept", classifier_weight=0.1, unrelated=0.3),
        Facet(
            "impression",
            _impression,
            0.8,
            broad=True,
            classifier_weight=2.0,
            nuisance=NuisanceProjection(FROZEN / "nuisance-impression.npz", 3),
        ),
    ],
    language=Language(_embed_images, _embed_texts, _concepts, label_logits),
    explainer=Explainer(_draw),
)
