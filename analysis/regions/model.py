"""`RegionModel`: segments images as its examples were labelled."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from graindex.analysis.label_maps import enlarged, resampled
from graindex.analysis.model_file import StoredModel, save_model
from graindex.analysis.parts.rectangles import Part
from graindex.analysis.parts.structure import PictorialStructure
from graindex.analysis.regions.cues import CUES_PER_CLASS, FILTER_CUES, lab_colours, pixel_cues
from graindex.analysis.regions.energy import minimise
from graindex.analysis.regions.features import BY_NAME, CellFeatures
from graindex.analysis.regions.fragments import SIDE, Fragments
from graindex.analysis.regions.layouts import look_twice
from graindex.analysis.regions.perceptron import Perceptron
from graindex.analysis.regions.tiles import (
    Scale,
    Tile,
    framing_scale,
    open_image,
    read_tiles,
    tiling,
)
from graindex.analysis.segmentation.paints import source_name
from graindex.analysis.segmentation.segments import Segmentation, check_size
from graindex.core.arrays import Floats, Integers
from graindex.core.files import AnyPath
from graindex.core.threads import each_in_threads, one_blas_thread
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Grid, Picture
from graindex.indexer.loader import ImageSource

_SIZE_TOLERANCE = 1.3
_HALVES, _LAYERS = 2, 3


class RegionClass(NamedTuple):
    """One class of a `RegionModel`.

    Attributes:
        label: its value in the examples' label maps, and in results.
        colour: its "#rrggbb" in colour or palette label maps, and otherwise "".
        iou: its intersection over union on labelled pixels that were left out, before the minimum
            cut, from 0 to 1. Strokes avoid borders, so from them it is far too high.
        name: what it was called when it was learnt, or "".
    """

    label: int
    colour: str
    iou: float
    name: str = ""


@dataclass(frozen=True, eq=False)
class RegionModel:
    """What `learn_regions` and `load_model` give. Threads may share one.

    Attributes:
        classes: in order of label.
        scale: of the feature grid.
        smoothness: the weight of the image's edges against the top-down evidence.
        bit_depth: the bits in use in 16-bit examples whose header does not say, or 0.
        perceptrons: one for each half of the examples. Their logits are averaged.
        offsets: (classes,), added to those logits.
        structure: how the parts of one object lie, if it was learnt by the method "parts".
    """

    FORMAT: ClassVar[int] = 2
    """The second adds the structure. A model without one is still saved as the first."""

    classes: list[RegionClass]
    scale: Scale
    smoothness: float
    bit_depth: int = field(repr=False)
    cell_features: CellFeatures = field(repr=False)
    fragments: Fragments = field(repr=False)
    perceptrons: list[Perceptron] = field(repr=False)
    offsets: Floats = field(repr=False)
    structure: PictorialStructure | None = field(default=None, repr=False)

    @property
    def method(self) -> str:
        """Either "pixels", or "parts" if its segmentations have `parts`."""
        return "parts" if self.structure else "pixels"

    @property
    def links(self) -> dict[int, int | None]:
        """For the label of each part, that of the part which it hangs from; None for the root."""
        if not self.structure:
            return {}
        labels = self.structure.labels
        parents = {labels[one.child]: labels[one.parent] for one in self.structure.links}
        return {label: parents.get(label) for label in labels}

    @property
    def features(self) -> str:
        """Either "tokens", or "filters" if it was learnt without the network."""
        return self.cell_features.name

    def segment(self, image: ImageSource | Picture) -> Segmentation:
        """Give every pixel the label of one of the `classes`, or 0 where it is transparent.

        Raises:
            ImageError: The image is unreadable or too large.
        """
        large = open_image(image, self.bit_depth or None)
        width, height = size = large.overview.size
        check_size(size, source_name(image, "image"))
        labels = np.zeros((height, width), np.min_scalar_type(self.classes[-1].label))
        numbers = np.array([one.label for one in self.classes], labels.dtype)

        def label(read: tuple[Tile, Picture]) -> list[Part]:
            tile, picture = read
            classes, parts = self._classify(tile, picture)
            found = numbers[classes]
            if picture.mask is not None:
                found *= resampled(picture.mask.view(np.uint8), picture.size)
            labels[tile.place] = found[tile.core]
            return parts

        tiles = read_tiles(large, tiling(size, self._scale_for(large)))
        with one_blas_thread():  # On the perceptrons' small products, more would only spin.
            parts = [part for in_tile in each_in_threads(label, tiles) for part in in_tile]
        return Segmentation(labels, "model", large.overview, parts)

    def _features(self, picture: Picture, grid: Grid) -> Floats:
        """As many of the cells' features as the fragments read."""
        kind = self.cell_features
        return kind.shallower.get(len(self.fragments.mean), kind.compute)(picture, grid)

    def _logits(self, picture: Picture, grid: Grid | None = None) -> Floats:
        """The evidence for each class at a picture's pixels, (classes, height, width).

        Args:
            grid: of the features' cells. By default one window frames the picture.
        """
        grid = grid or tiling(picture.size, framing_scale(picture.size))[0].grid
        scores = self.fragments.scores(self._features(picture, grid))
        filters = self.perceptrons[0].inputs > CUES_PER_CLASS * len(self.classes)
        cues = pixel_cues(lab_colours(picture), scores, filters=filters)
        logits = np.mean([one.logits(cues) for one in self.perceptrons], axis=0)
        return np.asarray(logits + self.offsets[:, None, None])

    def _classify(self, tile: Tile, picture: Picture) -> tuple[Integers, list[Part]]:
        """The class of each of the original's pixels under a tile, from 0, and the parts there."""
        if self.structure:
            rows = list(map([one.label for one in self.classes].index, self.structure.labels))
            logits, layout = look_twice(self.structure, rows, picture, self._logits)
            logits[rows] += self.structure.log_prior(layout, picture.size, logits.shape[1:])
            parts = layout.parts
        else:
            logits, parts = self._logits(picture, tile.grid), []
        found = minimise(logits, lab_colours(picture), self.smoothness)
        return found if found.shape[::-1] == picture.size else enlarged(found, picture.size), parts

    def _scale_for(self, image: LargeImage) -> float:
        """The pixels along a cell for an image.

        One much larger than the examples may show more at their magnification, or the same in more
        pixels. Its central tile is tried both ways, and the more familiar features decide.
        """
        size, (pixels, framed) = image.overview.size, self.scale
        whole = framing_scale(size)
        if self.structure:  # It finds the object's size itself, and needs all of it in one tile.
            return whole
        if not framed:
            return pixels
        if framed[0] / _SIZE_TOLERANCE <= whole <= framed[1] * _SIZE_TOLERANCE:
            return whole

        def novelty(scale: float) -> float:
            centre = np.divide(size, 2)
            tile = min(
                tiling(size, scale),
                key=lambda t: math.dist(centre, np.add(t.box[:2], np.divide(t.box[2:], 2))),
            )
            features = (self._features(one, tile.grid) for _, one in read_tiles(image, [tile]))
            return min(map(self.fragments.novelty, features), default=math.inf)

        return min((pixels, whole), key=novelty)

    def save(self, path: AnyPath) -> None:
        """Write the model as an `.npz` file, for `load_model`."""
        labels, colours, ious, names = zip(*self.classes, strict=True)
        arrays = {
            "labels": labels,
            "colours": colours,
            "ious": ious,
            **self.scale._asdict(),
            "smoothness": self.smoothness,
            "bit_depth": self.bit_depth,
            **self.fragments._asdict(),
            "offsets": self.offsets,
        }
        for layer in range(_LAYERS):
            arrays[f"weights{layer}"] = [one.weights[layer] for one in self.perceptrons]
            arrays[f"biases{layer}"] = [one.biases[layer] for one in self.perceptrons]
        arrays |= {"names": names} if any(names) else {}
        arrays |= self.structure.arrays() if self.structure else {}
        name, network = self.features, self.cell_features.network
        version = self.FORMAT if self.structure else 1
        save_model(path, StoredModel("regions", version, name, network, arrays))

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        """The model that `save` wrote. Raises `KeyError` or `ValueError` if it is not whole."""
        arrays = stored.arrays

        def layers(name: str, half: int) -> list[Floats]:
            return [arrays[f"{name}{layer}"][half] for layer in range(_LAYERS)]

        columns = [arrays[name].tolist() for name in ("labels", "colours", "ious")]
        columns += [arrays["names"].tolist()] if "names" in arrays else []
        model = cls(
            classes=[RegionClass(*row) for row in zip(*columns, strict=True)],
            scale=Scale(float(arrays["pixels"]), tuple(arrays["framed"].tolist())),
            smoothness=float(arrays["smoothness"]),
            bit_depth=int(arrays["bit_depth"]),
            cell_features=BY_NAME[stored.features],
            fragments=Fragments(*(arrays[name] for name in Fragments._fields)),
            perceptrons=[
                Perceptron(*(layers(name, half) for name in Perceptron._fields))
                for half in range(_HALVES)
            ],
            offsets=arrays["offsets"],
            structure=PictorialStructure.from_arrays(arrays) if stored.format > 1 else None,
        )
        count = len(model.classes)
        filter_cues = model.perceptrons[0].inputs - CUES_PER_CLASS * count
        shape = len(model.fragments.mean) + 1, count * SIDE**2
        if filter_cues not in (0, FILTER_CUES) or model.fragments.weights.shape != shape:
            raise ValueError("the arrays do not fit the classes")
        if not set(model.links) <= {one.label for one in model.classes}:
            raise ValueError("the parts do not fit the classes")
        return model
