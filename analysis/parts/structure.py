"""`PictorialStructure`: finds the parts of one object, and turns their layout into a prior."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from graindex.analysis.parts.inference import Pose, best_layout
from graindex.analysis.parts.links import Link
from graindex.analysis.parts.matching import ABSENCE, Matcher
from graindex.analysis.parts.poses import unit
from graindex.analysis.parts.rectangles import Part, axis
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import resize

ANGLE_STEP = math.radians(15)

_CELLS = 96  # Along an image's unit.
_SCALES = 2 ** (np.arange(-6, 4) / 3)
_SCALE_DEVIATION = 1.0  # Of its logarithm.
_FREE_DEVIATIONS, _ABSENT_PRIOR = 4.0, -8.0


class Layout(NamedTuple):
    """The parts that an image shows, and the object's size as a multiple of the usual one."""

    parts: list[Part]
    scale: float


class PictorialStructure(NamedTuple):
    """A tree of parts. Lengths are shares of an image's `unit`.

    Attributes:
        labels: of the parts' regions.
        sides: (parts, 2), the usual length and width.
        angles: for each part, the directions that it may take, in radians.
        links: each after the one that has its parent as the child.
        spreads: (parts, 2), the deviations along and across a part of all its region's pieces.
    """

    labels: list[int]
    sides: Floats
    angles: list[Floats]
    links: list[Link]
    spreads: Floats

    def find(
        self, probabilities: Floats, size: tuple[int, int], absence: float = ABSENCE
    ) -> Layout:
        """The likeliest layout in an image of this (width, height).

        Args:
            probabilities: (parts, rows, columns) of each part's class, covering the image.
            absence: the cost of a part's being absent. With more, fainter parts are given.
        """
        shape = probabilities.shape[1:]
        rows, columns = (max(1, round(side * _CELLS / unit(shape))) for side in shape)
        matchers = [
            Matcher(resize(plane, columns, rows), angles, absence)
            for plane, angles in zip(probabilities, self.angles, strict=True)
        ]

        def at(scale: float) -> tuple[float, Layout]:
            sides = _CELLS * scale * self.sides
            costs = [one.costs(*pair) for one, pair in zip(matchers, sides, strict=True)]
            springs = [
                link.spring(self.angles[link.parent], self.angles[link.child], _CELLS * scale)
                for link in self.links
            ]
            energy, poses = best_layout(costs, springs)
            parts = [
                self._part(index, matchers[index], pose, scale, size)
                for index, pose in sorted(poses.items())
                if costs[index][pose] < 0
            ]
            return energy + (math.log(scale) / _SCALE_DEVIATION) ** 2 / 2, Layout(parts, scale)

        return min(map(at, _SCALES.tolist()), key=lambda one: one[0])[1]

    def _part(
        self, index: int, matcher: Matcher, pose: Pose, scale: float, size: tuple[int, int]
    ) -> Part:
        """The rectangle of a pose, in a (width, height) image."""
        angle, _, row, column = pose
        x, y = (np.add((column, row), 0.5) * size / matcher.centres.shape[::-1]).tolist()
        factors = matcher.resizing(pose, *(_CELLS * scale * self.sides[index]))
        length, width = (scale * unit(size) * self.sides[index] * factors).tolist()
        degrees = round(-math.degrees(self.angles[index][angle]), 1) % 360
        foreshortening, probability = float(factors[0]), float(matcher.centres[row, column])
        return Part(self.labels[index], x, y, length, width, degrees, foreshortening, probability)

    def log_prior(self, layout: Layout, size: tuple[int, int], shape: tuple[int, ...]) -> Floats:
        """What to add to each part's logits: (parts, *shape), over a (width, height) image.

        It is 0 near the part, and further out falls as a Gaussian does.
        """
        x, y = ((np.arange(n) + 0.5) * side / n for n, side in zip(shape[::-1], size, strict=True))
        priors = np.full((len(self.labels), *shape), _ABSENT_PRIOR, np.float32)
        for part in layout.parts:
            index = self.labels.index(part.label)
            offsets = (x - part.x + 1j * (y[:, None] - part.y)) / axis(part)
            usual = layout.scale * unit(size) * self.spreads[index]
            along, across = np.maximum(usual, np.divide((part.length, part.width), math.sqrt(12)))
            deviations = np.hypot(offsets.real / along, offsets.imag / across)
            priors[index] = -np.square(np.maximum(deviations - _FREE_DEVIATIONS, 0)) / 2
        return priors

    def arrays(self) -> dict[str, Any]:
        """What a model file holds of it."""
        return {
            "part_labels": self.labels,
            "part_sides": self.sides,
            "part_spreads": self.spreads,
            **{f"part_angles{index}": angles for index, angles in enumerate(self.angles)},
            **{f"link_{name}": [getattr(one, name) for one in self.links] for name in Link._fields},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """The inverse of `arrays`. Raises `KeyError` or `ValueError` if they are not whole."""
        labels, sides, spreads = (arrays[f"part_{name}"] for name in ("labels", "sides", "spreads"))
        columns = (arrays[f"link_{name}"].tolist() for name in Link._fields)
        links, count = [Link(*row) for row in zip(*columns, strict=True)], len(labels)
        joined = [links[0].parent if links else 0, *(one.child for one in links)]
        if sorted(joined) != [*range(count)] or not sides.shape == spreads.shape == (count, 2):
            raise ValueError("the arrays do not fit the parts")
        angles = [arrays[f"part_angles{index}"] for index in range(count)]
        return cls(labels.tolist(), sides, angles, links, spreads)
