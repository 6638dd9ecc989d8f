"""Describes an image in a few words: its material, pattern, finish and colour."""

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.declaration import Descriptor, require_language
from graindex.indexer.descriptors.base.language import Concept
from graindex.search.classification.image_set import ImageSet
from graindex.search.ranking.examples import AnyBox, Example, described


def concepts_of(catalogue: Catalogue, image: Example, box: AnyBox | None) -> list[Concept]:
    """The likeliest word of each kind for an image, where it is likely enough."""
    descriptor = require_language(held_descriptors(catalogue))
    assert descriptor.language
    return descriptor.language.best_concepts(embedded(catalogue, image, descriptor, box))[0]


def embedded(
    catalogue: Catalogue | None, image: Example, descriptor: Descriptor, box: AnyBox | None
) -> Floats:
    """One image's embedding by a descriptor, (1, length). A stored value is used, if any."""
    example = described(catalogue, image, [descriptor], box=box)
    if descriptor.name not in example.values:
        raise DescriptorError(f"this example lacks {descriptor.name}; pass the image itself")
    return ImageSet.of([descriptor], [example]).embeddings(descriptor)
