"""Index by one class of a `RegionModel`: choose the class, and outline it in each image."""

import os
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from graindex.analysis.grid import WINDOW
from graindex.analysis.model_file import load_model
from graindex.analysis.regions.model import RegionClass, RegionModel
from graindex.core.arrays import Flags, Integers
from graindex.core.errors import CollectionError, ModelError, QueryError
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import WORKING_PIXELS, Picture

_LEAST_SHARE, _LEAST_PIXELS = 0.002, 16 * 16
"""A class counts as absent if it covers less than this share of an image, or fewer pixels."""
_SPECK = 0.05
"""A piece with less than this share of the largest piece's area is taken for an error."""
_FILLS = 0.9
"""An image is a close-up of the region if that covers more than this share of it."""
_BORDER_BESIDE_ONE, _BORDER_BESIDE_SOME = 0.05, 0.4
"""It is also one if some class is absent and the region covers this share of the image's border:
the first with at most one other class present, the second with more."""


def choose_region(
    model: object, region: int | str | None, held: IndexedRegion | None
) -> IndexedRegion:
    """The class of a model that has a number or name.

    Args:
        model: A `RegionModel` or its file.
        held: The collection's present region, which supplies a `model` or `region` that is None.
    """
    if isinstance(model, str | os.PathLike):
        model = load_model(model, kind="regions")
    if isinstance(model, RegionModel):
        with TemporaryDirectory(prefix="graindex-") as folder:
            model.save(path := Path(folder, "model.npz"))
            content = path.read_bytes()
    elif model is not None:
        raise QueryError(f"a {type(model).__name__} is not a model of regions")
    elif held:
        model, content = _loaded(held.model), held.model
    else:
        raise QueryError("a region needs the model that finds it; see `graindex learn regions`")
    if region is None and held:
        region = held.label if held.name == _unnamed(held.label) else held.name
    for one in model.classes:
        if str(region).casefold() in {str(one.label), _name(one).casefold()}:
            return IndexedRegion(content, one.label, _name(one), region_outline)
    known = ", ".join(f"{one.label} {one.name}".strip() for one in model.classes)
    fault = "a model needs a region" if region is None else f"the model has no region {region!r}"
    raise QueryError(f"{fault}; choose one of {known}")


def region_outline(content: bytes, label: int, picture: Picture) -> Outline | None:
    """Where a saved model finds a class in a picture; None if nowhere, or in a close-up of it."""
    model = _loaded(content)
    if framed := model.scale.framed:
        # Past twice the side of its examples, pixels cost time and memory, and tell it no more.
        picture = picture.shrunk(max(WORKING_PIXELS, round(2 * WINDOW * framed[1]) ** 2))
    labels = model.segment(picture).labels
    mask, least = labels == label, max(_LEAST_PIXELS, _LEAST_SHARE * labels.size)
    if np.count_nonzero(mask) < least or _is_close_up(mask, labels, model.classes, least):
        return None
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    return Outline.of(np.append(False, areas >= _SPECK * areas.max())[pieces])


def _is_close_up(mask: Flags, labels: Integers, classes: list[RegionClass], least: float) -> bool:
    """Whether an image is a close-up of a region, and so should be described whole.

    A model mislabels parts of a close-up, so the region need not fill it. It is enough that the
    region runs out of the image while some of the model's classes are missing.
    """
    shown = sum(np.count_nonzero(labels == one.label) >= least for one in classes)
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    most = _BORDER_BESIDE_ONE if shown <= 2 else _BORDER_BESIDE_SOME
    return bool(mask.mean() > _FILLS or (shown < len(classes) and border.mean() > most))


def _name(one: RegionClass) -> str:
    return one.name or _unnamed(one.label)


def _unnamed(label: int) -> str:
    return f"region {label}"


@lru_cache(maxsize=2)
def _loaded(content: bytes) -> RegionModel:
    """Load a saved model. It fails with `CollectionError`, which ends a run and skips no image."""
    with TemporaryDirectory(prefix="graindex-") as folder:
        (path := Path(folder, "model.npz")).write_bytes(content)
        try:
            model: RegionModel = load_model(path, kind="regions")
        except ModelError as error:
            raise CollectionError(
                str(error).replace(f"{path}:", "the collection's model of regions")
            ) from error
    return model
