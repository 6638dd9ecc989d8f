"""Trains a model of some materials, by either method, and names the materials of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from graindex.analysis.naming import by_cells, by_ellipses
from graindex.analysis.naming.by_search import SearchOpinion
from graindex.analysis.naming.by_sections import SectionNamer
from graindex.analysis.naming.by_segments import classes_by_segment
from graindex.analysis.naming.material_map import MaterialMap, best_classes
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.review import Reviewer
from graindex.analysis.naming.scale import OpenedImage, matching_cell_size
from graindex.analysis.naming.training_images import (
    Tags,
    TrainingImage,
    check_method,
    classes_of,
    tagged_images,
)
from graindex.analysis.pooling import read_cells, require_texture
from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.descriptors.base.declaration import DenseFeatures, densest
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.ranking.examples import Example, picture_of, source_of

_MAP_PIXELS = 1600 * 1600


@dataclass(frozen=True, eq=False)
class MaterialModel:
    """A classifier of the parts of images by material, as `learn_materials` gives it.

    Attributes:
        classes: the materials' names, sorted.
        dense: the features of the method "cells"; None for the method "regions".
        mixtures: each class's Gaussian mixture over the features of cells or of ellipses.
        compatibilities: (sub-classes, sub-classes) for relaxation labelling; empty for "cells".
        least_cosine: an area with less, to its best class, is unfamiliar. Only "cells" uses it.
    """

    classes: tuple[str, ...]
    dense: DenseFeatures | None = field(repr=False)
    mixtures: Mixtures = field(repr=False)
    compatibilities: Floats = field(repr=False)
    least_cosine: float = field(default=-math.inf, repr=False)

    def name_materials(
        self, image: Example, *, relax: bool = True, unknown: bool = True
    ) -> MaterialMap:
        """Label every part of an image. The options are those of `Collection.name_materials`."""
        return self.name_opened(open_textured(None, image), relax=relax, unknown=unknown)

    def name_opened(
        self,
        image: OpenedImage,
        *,
        relax: bool,
        unknown: bool,
        opinion: SearchOpinion | None = None,
    ) -> MaterialMap:
        """`name_materials` for an opened image: whole, or in sections if that matches better."""
        picture = image.picture
        if not self.dense:
            scores = by_ellipses.scores(picture, self.mixtures, self.compatibilities, relax=relax)
            return MaterialMap.of(picture, self.classes, scores, best_classes(scores))
        cells = read_cells(picture, self.dense)
        if cell_size := matching_cell_size(image, cells, self.mixtures, self.least_cosine):
            classify = opinion.classify if opinion else None
            reviewer = Reviewer(self.dense, self.mixtures, self.least_cosine, unknown, classify)
            namer = SectionNamer(self.dense, self.mixtures, reviewer if relax else None)
            scores, codes = namer.name(image.large, cell_size)
            backdrop = image.large.overview.shrunk(_MAP_PIXELS)
            return MaterialMap.coded(backdrop, self.classes, scores, codes, cell_size)
        vectors = by_cells.pooled(cells, relax=relax)
        scores = by_cells.scores(vectors, self.mixtures)
        if not relax:
            return MaterialMap.of(picture, self.classes, scores, best_classes(scores))
        best = classes_by_segment(
            picture, vectors, self.mixtures, self.least_cosine, opinion, unknown=unknown
        )
        return MaterialMap.of(picture, self.classes, scores, best)


def learn_materials(tags: Tags, *, method: str = "cells") -> MaterialModel:
    """Learn from images that are tagged with the materials in them, but not with where those are.

    Args:
        tags: the materials of each file, or a CSV file whose rows are a path and its materials.
        method: "cells" or "regions".
    """
    check_method(method)
    images = tagged_images(tags, method)
    model = train(images, _available_dense_features() if method == "cells" else None)
    # With one image of each material the threshold is a guess, which no search can correct here.
    is_calibrated = sum(len(image.tags) for image in images) > len(model.classes)
    return model if is_calibrated else replace(model, least_cosine=-math.inf)


def train(images: Sequence[TrainingImage], dense: DenseFeatures | None) -> MaterialModel:
    """Fit the method "cells" on these dense features, or without any the method "regions"."""
    classes = classes_of(images)
    if dense:
        mixtures, least_cosine = by_cells.fit(images, classes, dense)
        return MaterialModel(classes, dense, mixtures, np.empty((0, 0)), least_cosine)
    return MaterialModel(classes, None, *by_ellipses.fit(images, classes))


def open_textured(catalogue: Catalogue | None, image: Example) -> OpenedImage:
    """Load an image to be named, and refuse one of a flat tone."""
    picture = picture_of(catalogue, image)
    require_texture(picture, source_of(image).name)
    return OpenedImage(picture, partial(picture_of, catalogue, image))


def _available_dense_features() -> DenseFeatures | None:
    """Those of the `densest` default descriptor whose `prepare` succeeds on this machine."""
    candidates = default_descriptors()
    while True:
        best = densest(candidates)
        try:
            if best.prepare:
                best.prepare()
        except DescriptorError:
            candidates.remove(best)
        else:
            return best.dense
