"""What a descriptor shows in "Why this match": a few kinds of panel, as plain data.

The app draws these kinds without knowing any descriptor. Colours are sRGB from 0 to 1, and
wherever there are two of something, the query's comes before the result's.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.forms import Signature

SIDES = ("Query", "Result")
"""What captions call the two pictures."""


class Flow(NamedTuple):
    """The optimal transport plan between two signatures.

    Attributes:
        plan: (n, m), the weight that goes from each centre of the first to each of the second.
        costs: (n, m), the Euclidean distances between those centres.
    """

    plan: Floats
    costs: Floats

    @classmethod
    def between(cls, first: Signature, second: Signature) -> Self:
        """Solve for the plan of least total cost."""
        # POT is slow to import. It would load PyTorch too, which crashes beside FAISS on macOS.
        os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")
        import ot

        costs = np.linalg.norm(first.centres[:, None] - second.centres, axis=2)
        supply, demand = (s.weights / s.weights.sum(dtype=np.float64) for s in (first, second))
        return cls(ot.emd(supply, demand, costs.astype(np.float64)), costs)

    @property
    def distance(self) -> float:
        """The earth mover's distance."""
        return float((self.plan * self.costs).sum())


class PixelMap(NamedTuple):
    """An image: `pixels` are (height, width) greys or (height, width, 3) colours."""

    pixels: Floats
    caption: str = ""


class Outlines(NamedTuple):
    """Closed curves drawn over a picture.

    Attributes:
        polygons: (n, points, 2), x and y as shares of the picture's width and height.
        heat_maps: (n, rows, columns), not negative. The first few are shown under the picture.
    """

    picture: Picture
    polygons: Floats
    heat_maps: Floats | None = None
    caption: str = ""


class Bars(NamedTuple):
    """Two bar charts on one axis: the query's rises, and the result's hangs below it.

    Attributes:
        query, result: (bars,) heights, not negative.
        colours: (bars, 3). By default each side has one colour.
        labels: a word for each pair of bars, which are then drawn as rows, with their values.
        axes: the titles of the horizontal and the vertical axis.
    """

    query: Floats
    result: Floats
    caption: str = ""
    colours: Floats | None = None
    labels: Sequence[str] | None = None
    axes: tuple[str, str] = ("", "")


class Curves(NamedTuple):
    """A column of small line plots: by label, the query's and the result's (points,) values.

    Attributes:
        axes: the titles of the horizontal and the vertical axis.
        ticks: words or numbers that are spread evenly along the horizontal axis, from end to end.
    """

    plots: Mapping[str, tuple[Floats, Floats]]
    caption: str = ""
    axes: tuple[str, str] = ("", "")
    ticks: Sequence[str] = ()


class Ribbons(NamedTuple):
    """A `Flow`, as ribbons between two rows of clusters.

    Attributes:
        colours: of the query's and the result's clusters, (n, 3) and (m, 3). Without them a
            ribbon's colour shows its cost, on a scale that suits centres of length one.
    """

    flow: Flow
    caption: str = ""
    colours: tuple[Floats, Floats] | None = None


Panel: TypeAlias = PixelMap | Outlines | Bars | Curves | Ribbons


class Drawing(NamedTuple):
    """Rows of panels, under a `text` that says how to read them."""

    text: str
    rows: Sequence[Sequence[Panel]]


@dataclass(frozen=True)
class Explainer:
    """How a descriptor shows why two pictures match.

    Attributes:
        draw: maps the query and the result to a `Drawing`.
        of_picture: functions of one picture, offered by name as attributes of `Evidence`.
        of_pair: functions of both pictures, offered by name as attributes of `Explanation`.
    """

    draw: Callable[[Picture, Picture], Drawing]
    of_picture: Mapping[str, Callable[[Picture], object]] = field(default_factory=dict)
    of_pair: Mapping[str, Callable[[Picture, Picture], object]] = field(default_factory=dict)
