"""The errors of `measure` on seeded patterns whose answers are known."""

from collections import defaultdict
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

import graindex
from benchmarks.harness import Bench, table
from graindex.core.arrays import Floats

_SIDE, _TRIALS, _NOISE = 256, 40, 0.05


def quality(_: Bench) -> str:
    """Each pattern is measured whole, and within a random region of about half its area."""
    random = np.random.default_rng(17)
    y, x = np.indices((_SIDE, _SIDE))
    errors = defaultdict(list)

    def blurred_noise(across: float, down: float) -> Floats:
        field = cv2.GaussianBlur(random.normal(size=x.shape), (0, 0), across, sigmaY=down)
        return np.asarray((field - field.mean()) / field.std())

    def measured(pattern: Floats, column: str) -> Floats:
        image = np.clip(pattern + random.normal(0, _NOISE, x.shape), 0, 1)
        choices: list[Any] = [None, blurred_noise(20, 20) > 0]
        return np.array(
            [graindex.measure(image, labels=one).rows[0][column] for one in choices], float
        )

    def cells(diameter: float) -> tuple[Floats, Floats]:
        """Each pixel's distance to the nearest of some random points, and that point's tone."""
        count = round((2 * _SIDE) ** 2 / (np.pi * diameter**2 / 4))
        points = random.uniform(-_SIDE / 2, 1.5 * _SIDE, (count, 2))
        distances, nearest = KDTree(points).query(np.dstack([y, x]))
        return distances, random.uniform(0.2, 0.8, count)[nearest]

    false_periods = np.zeros(2, int)
    for _trial in range(_TRIALS):
        period, angle, diameter = random.uniform((3, 0, 5), (40, np.pi, 16))
        grating = 0.5 + 0.2 * np.sin(2 * np.pi * (x * np.sin(angle) + y * np.cos(angle)) / period)
        discs = 0.3 + 0.4 * (cells(3.5 * diameter)[0] < diameter / 2)
        turn = measured(grating, "direction") - np.degrees(angle)
        errors["`direction` of a grating, degrees"].append((turn + 90) % 180 - 90)
        for name, found, truth in (
            ("`period` of a grating", measured(grating, "period"), period),
            ("`grain_size` of discs", measured(discs, "grain_size"), diameter),
            (
                "`grain_size` of Voronoi grains",
                measured(cells(diameter)[1], "grain_size"),
                diameter,
            ),
        ):
            errors[f"{name}, %"].append(100 * (found / truth - 1))
        for length in (1, 20):
            width = random.uniform(1, 5)
            streaks = 0.5 + 0.1 * blurred_noise(width, width * length)
            false_periods += np.isfinite(measured(streaks, "period"))
    rows = [[name, *map(_summary, np.abs(found).T)] for name, found in errors.items()]
    rows.append(
        ["A period in random blots or streaks", *(f"{n} of {2 * _TRIALS}" for n in false_periods)]
    )
    return table(["Median and largest error", "Whole image", "Region"], rows)


def _summary(errors: Floats) -> str:
    empty = np.count_nonzero(np.isnan(errors))
    return f"{np.nanmedian(errors):.2f}, {np.nanmax(errors):.2f}" + (
        f"; {empty} empty" if empty else ""
    )
