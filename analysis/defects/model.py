"""Inspects images, with a model of good samples or by their own texture alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from graindex.analysis.defects import own_texture
from graindex.analysis.defects.bank import Whitening, nearest_distances
from graindex.analysis.defects.inspection import Inspection
from graindex.analysis.defects.margins import WITHOUT_SAMPLES, Allowance, Allowances
from graindex.analysis.defects.scoring import Scales, threshold_for
from graindex.analysis.defects.surface import Page, Surface
from graindex.analysis.defects.views import VIEWS, View
from graindex.analysis.model_file import StoredModel, save_model
from graindex.core.arrays import Flags, Floats
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import Grid, Picture, resize
from graindex.indexer.loader import ImageSource
from graindex.indexer.networks.dinov2 import DINOV2_SMALL
from graindex.search.classification.each_file import for_each_file

Cue: TypeAlias = Callable[[Picture, Grid], Floats]
"""Gives (rows, columns) positive values over a picture, higher where it is more unusual."""


class Reference(NamedTuple):
    """The good cells of one view, (cells, axes), with the whitening that they have been through."""

    view: View
    whitening: Whitening
    cells: Floats

    def distances(self, picture: Picture, shape: Grid) -> Floats:
        """The `Cue` of each cell's distance to the nearest good cell."""
        features, inside = self.view.cells(picture, shape)
        distances = np.zeros(inside.shape, np.float32)
        distances[inside] = nearest_distances(self.whitening(features[inside]), self.cells)
        return resize(distances, shape[1], shape[0])


@dataclass(frozen=True, eq=False)
class DefectModel:
    """What `learn_defects` learnt of good samples. Threads may share one.

    Attributes:
        features: "network" for DINOv2's tokens, or "filters" for filter banks.
        good_scores: each good sample's score when it was left out, by its name.
        false_alarms: the share of new good images that is expected to exceed the `threshold`.
    """

    FORMAT: ClassVar[int] = 1

    features: str
    references: Sequence[Reference] = field(repr=False)
    scales: Scales = field(repr=False)
    margins: Allowances = field(repr=False)
    good_scores: Mapping[str, float] = field(repr=False)
    false_alarms: float
    threshold: float

    def inspect(self, image: ImageSource) -> Inspection:
        """Score every part and page of an image. Raises `ImageError` if unreadable or tiny."""
        return _worst_page(self._inspect_page, image)

    def _inspect_page(self, page: Page) -> Inspection:
        cues = [reference.distances for reference in self.references]
        surface = Surface.of(page, self.margins)
        cells, _ = _cell_scores(surface, [*cues, own_texture.spots], self.scales)
        return Inspection(
            page.source, surface.size, surface.box, cells, self.threshold, page.number
        )

    def inspect_all(
        self, images: AnyPath | Iterable[AnyPath], *, progress: OnProgress | None = None
    ) -> dict[Path, Inspection | ImageError]:
        """Each file's inspection or its error. A folder stands for every image below it."""
        return for_each_file(self.inspect, images, "inspecting", progress)

    def with_false_alarms(self, false_alarms: float) -> Self:
        """This model with the threshold for another share of false alarms, from 0 to 0.5."""
        threshold = threshold_for(np.fromiter(self.good_scores.values(), float), false_alarms)
        return replace(self, false_alarms=false_alarms, threshold=threshold)

    def with_threshold(self, threshold: float) -> Self:
        """This model with another threshold, and the false alarms that its good scores predict."""
        above = sum(score > threshold for score in self.good_scores.values())
        rate = (above + 1) / (len(self.good_scores) + 1)
        return replace(self, false_alarms=rate, threshold=threshold)

    def save(self, path: AnyPath) -> None:
        """Write an `.npz` file that `load_model` reads."""
        arrays = {
            "names": list(self.good_scores),
            "scores": list(self.good_scores.values()),
            "false_alarms": self.false_alarms,
            "threshold": self.threshold,
            "margins": self.margins,
            **self.scales._asdict(),
        }
        for number, (_, (mean, axes), cells) in enumerate(self.references):
            arrays |= {f"mean{number}": mean, f"axes{number}": axes, f"cells{number}": cells}
        network = DINOV2_SMALL if self.features == "network" else None
        save_model(path, StoredModel("defects", self.FORMAT, self.features, network, arrays))

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        """The model that `save` wrote."""
        arrays = stored.arrays
        references = [
            Reference(view, Whitening(arrays[f"mean{n}"], arrays[f"axes{n}"]), arrays[f"cells{n}"])
            for n, view in enumerate(VIEWS[stored.features])
        ]
        scales = Scales(arrays["usual"], arrays["peak"])
        scores = dict(zip(arrays["names"].tolist(), arrays["scores"].tolist(), strict=True))
        rate, threshold = float(arrays["false_alarms"]), float(arrays["threshold"])
        across, down = map(Allowance._make, arrays["margins"].tolist())
        return cls(stored.features, references, scales, (across, down), scores, rate, threshold)


def inspect(image: ImageSource) -> Inspection:
    """Mark what breaks an image's own texture, with no good samples and no network.

    The less even the texture, the more a defect must stand out. In an image that is not one
    texture, little does.
    """
    return _worst_page(_against_itself, image)


def _against_itself(page: Page) -> Inspection:
    surface = Surface.of(page, WITHOUT_SAMPLES)
    cues = [own_texture.spots, own_texture.histogram_distances]
    cells, opaque = _cell_scores(surface, cues, own_texture.SCALES)
    cells /= own_texture.irregularity(cells, opaque)
    # A wide band shifts what is usual in its image, so the cues alone can miss it.
    in_bands = surface.cells_in_bands() & opaque
    cells[in_bands] = cells[in_bands].clip(2 * own_texture.THRESHOLD)
    return Inspection(
        page.source, surface.size, surface.box, cells, own_texture.THRESHOLD, page.number
    )


def inspect_all(
    images: AnyPath | Iterable[AnyPath], *, progress: OnProgress | None = None
) -> dict[Path, Inspection | ImageError]:
    """`inspect` for each file, or its error. A folder stands for every image below it."""
    return for_each_file(inspect, images, "inspecting", progress)


def _worst_page(inspect_page: Callable[[Page], Inspection], image: ImageSource) -> Inspection:
    """The inspection with the highest score, holding the others. Raises if no page is readable."""
    found, errors = [], []
    for page in Page.all_of(image):
        try:
            found.append(inspect_page(page))
        except ImageError as error:
            # Without the traceback, whose frames hold what was decoded.
            errors.append(type(error)(*error.args))
    if not found:
        raise errors[0]
    worst = max(found, key=lambda one: one.score)
    return replace(worst, other_pages=[one for one in found if one is not worst], errors=errors)


def _cell_scores(surface: Surface, cues: Sequence[Cue], scales: Scales) -> tuple[Floats, Flags]:
    """The (rows, columns) scores, and which cells are opaque. The others score 0."""
    scores, opaque = np.zeros(surface.shape, np.float32), np.zeros(surface.shape, np.bool_)
    for picture, shape, core, place in surface.sections():
        maps = list(each_in_threads(call, [partial(cue, picture, shape) for cue in cues]))
        scores[place] = scales.scores(np.stack(maps, axis=-1))[core]
        opaque[place] = picture.mask_at(shape)[core]
    return scores * opaque, opaque
