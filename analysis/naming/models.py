"""Trains a model of some materials, by either method, and names the materials of an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from graindex.analysis.naming import by_cells, by_ellipses
from graindex.analysis.naming.material_map import MaterialMap
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.training_images import (
    Tags,
    TrainingImage,
    check_method,
    classes_of,
    tagged_images,
)
from graindex.analysis.pooling import require_texture
from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures, densest
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.ranking.examples import Example, picture_of, source_of


@dataclass(frozen=True, eq=False)
class MaterialModel:
    """A classifier of the parts of images by material, as `learn_materials` gives it.

    Attributes:
        classes: the materials' names, sorted.
        dense: the features of the method "cells"; None for the method "regions".
        mixtures: each class's Gaussian mixture over the features of cells or of ellipses.
        compatibilities: (sub-classes, sub-classes) for relaxation labelling; empty for "cells".
    """

    classes: tuple[str, ...]
    dense: DenseFeatures | None = field(repr=False)
    mixtures: Mixtures = field(repr=False)
    compatibilities: Floats = field(repr=False)

    def name_materials(self, image: Example, *, relax: bool = True) -> MaterialMap:
        """Label every part of an image. Without `relax`, each part is judged by itself alone."""
        return self.name_picture(textured_picture(None, image), relax=relax)

    def name_picture(self, picture: Picture, *, relax: bool) -> MaterialMap:
        """`name_materials` for a picture at working size."""
        if self.dense:
            scores = by_cells.scores(picture, self.mixtures, self.dense, relax=relax)
        else:
            scores = by_ellipses.scores(picture, self.mixtures, self.compatibilities, relax=relax)
        return MaterialMap.from_scores(picture, self.classes, scores)


def learn_materials(tags: Tags, *, method: str = "cells") -> MaterialModel:
    """Learn from images that are tagged with the materials in them, but not with where those are.

    Args:
        tags: the materials of each file, or a CSV file whose rows are a path and its materials.
        method: "cells" or "regions".
    """
    check_method(method)
    images = tagged_images(tags, method)
    return train(images, _available_dense_features() if method == "cells" else None)


def train(images: Sequence[TrainingImage], dense: DenseFeatures | None) -> MaterialModel:
    """Fit the method "cells" on these dense features, or without any the method "regions"."""
    classes = classes_of(images)
    if dense:
        return MaterialModel(classes, dense, by_cells.fit(images, classes, dense), np.empty((0, 0)))
    return MaterialModel(classes, None, *by_ellipses.fit(images, classes))


def textured_picture(catalogue: Catalogue | None, image: Example) -> Picture:
    """Load an image to be named, and refuse one of a flat tone."""
    picture = picture_of(catalogue, image)
    require_texture(picture, source_of(image).name)
    return picture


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
