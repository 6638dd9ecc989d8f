"""Naming the materials in a photograph, part by part."""

from collections.abc import Callable
from dataclasses import dataclass, field

from graindex.analysis.grid import require_texture
from graindex.analysis.naming.models import Model, learn_from_tags
from graindex.analysis.naming.training_images import Tags
from graindex.analysis.segmentation.label_maps import enlarged
from graindex.analysis.segmentation.overlays import Rgb, named_overlay
from graindex.core.arrays import Floats, Integers
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import Picture
from graindex.search.ranking.examples import Example, picture_of, source_of


@dataclass(frozen=True, eq=False)
class MaterialMap:
    """
    Attributes:
        labels: (height, width) of the image; n is the nth of `shares`, and 0 is transparent.
        shares: the materials found, the largest first, with their share of the image.
        classes: all the materials that were on offer.
        scores: their log-probabilities on a grid over the image, (rows, columns, classes).
    """

    labels: Integers = field(repr=False)
    shares: dict[str, float]
    classes: tuple[str, ...] = field(repr=False)
    scores: Floats = field(repr=False)
    _picture: Picture = field(repr=False)

    def overlay(self) -> Rgb:
        """The image at working size, its materials tinted and named; (height, width, 3) uint8."""
        return named_overlay(self._picture, self.labels, list(self.shares))


@dataclass(frozen=True, eq=False)
class MaterialModel:
    """What `learn_materials` has learnt."""

    _model: Model = field(repr=False)

    def name_materials(self, image: Example, *, relax: bool = True) -> MaterialMap:
        """Label every part of an image. Without `relax`, its surroundings do not sway a part."""
        return name_materials(None, image, lambda: self._model, relax=relax)


def name_materials(
    catalogue: Catalogue | None, image: Example, learnt: Callable[[], Model], *, relax: bool
) -> MaterialMap:
    """The image is read first, so that a mistake in it is not reported only after the training."""
    picture = picture_of(catalogue, image)
    require_texture(picture, source_of(image).name)
    model = learnt()
    labels, shares, scores = model.name(picture, relax=relax)
    return MaterialMap(enlarged(labels, picture.size), shares, model.classes, scores, picture)


def learn_materials(tags: Tags, *, method: str = "cells") -> MaterialModel:
    """Learn from images that are tagged with the materials in them, but not with where those are.

    Args:
        tags: the materials of each file, or a CSV file whose rows are a path and its materials.
        method: "cells" or "regions".
    """
    return MaterialModel(learn_from_tags(tags, method))
