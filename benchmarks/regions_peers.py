"""The peers for learnt regions. Each learns from images and label maps, and gives a segmenter."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import graindex
from graindex.analysis.parts.matching import ABSENCE
from graindex.analysis.parts.rectangles import Part
from graindex.analysis.parts.structure import PictorialStructure
from graindex.indexer.networks.dinov2 import DINOV2_SMALL

Array = NDArray[Any]
Segmenter = Callable[[Path], Array]

FOREST_SAMPLES = 100_000
_PATCHES = 448 // 14


def parts_alone(
    structure: PictorialStructure, probabilities: Array, size: tuple[int, int]
) -> list[Part]:
    """Each part's best place by our own costs, with no link, however faint it is."""
    parts = []
    for index, label in enumerate(structure.labels):
        sides, spreads = structure.sides[[index]], structure.spreads[[index]]
        alone = PictorialStructure([label], sides, [structure.angles[index]], [], spreads)
        find = partial(alone.find, probabilities[[index]], size)
        parts += find().parts or find(absence=3 * ABSENCE).parts  # The second tries every cell.
    return parts


def forest(images: Sequence[Path], maps: Sequence[Array]) -> Segmenter:
    """scikit-image's multiscale features and a random forest, as ilastik works."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def features(path: Path) -> Array:
        pixels = np.asarray(Image.open(path))
        axis = 2 if pixels.ndim == 3 else None
        return np.asarray(multiscale_basic_features(pixels, channel_axis=axis, workers=1))

    samples = _labelled(map(features, images), maps, FOREST_SAMPLES // len(images))
    model = RandomForestClassifier(50, max_depth=10, random_state=0).fit(*samples)

    def segment(path: Path) -> Array:
        planes = features(path)
        return model.predict(planes.reshape(-1, planes.shape[-1])).reshape(planes.shape[:2])

    return segment


def logistic(images: Sequence[Path], maps: Sequence[Array]) -> Segmenter:
    """Logistic regression on DINOv2-small's last tokens at 448×448, from Graindex's 8-bit copy."""
    from sklearn.linear_model import LogisticRegression

    grid = _PATCHES, _PATCHES

    def tokens(path: Path) -> Array:
        return np.asarray(DINOV2_SMALL.tokens([graindex.load(path)], grid)[12].patches[0])

    cells = [cv2.resize(one, grid, interpolation=cv2.INTER_NEAREST_EXACT) for one in maps]
    samples = _labelled(map(tokens, images), cells, _PATCHES**2)
    model = LogisticRegression(C=0.01, max_iter=200).fit(*samples)

    def segment(path: Path) -> Array:
        shares = model.predict_proba(tokens(path).reshape(_PATCHES**2, -1)).reshape(*grid, -1)
        return np.asarray(model.classes_[cv2.resize(shares, Image.open(path).size).argmax(axis=2)])

    return segment


def _labelled(features: Iterable[Array], maps: Sequence[Array], most: int) -> tuple[Array, Array]:
    """The features and labels of up to `most` random labelled points of each image."""
    rng, rows, labels = np.random.default_rng(0), [], []
    for planes, truth in zip(features, maps, strict=True):
        chosen = rng.permutation(np.flatnonzero(truth))[:most]
        rows.append(planes.reshape(truth.size, -1)[chosen])
        labels.append(truth.ravel()[chosen])
    return np.vstack(rows), np.concatenate(labels)
