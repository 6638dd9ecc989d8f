"""The geometry of the report's plots. The template draws it as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graindex.core.arrays import Floats
from graindex.search.evaluation.classification import FALSE_POSITIVE_RATES
from graindex.search.evaluation.results import Evaluation

WIDTH, HEIGHT = 270, 200


class Series(NamedTuple):
    """`y` and `error` run from 0 to 1."""

    name: str
    x: ArrayLike
    y: ArrayLike
    error: ArrayLike | None = None


class Line(NamedTuple):
    """(x, y) points, and (x, y, y) error bars, in pixels from the top left of the axes."""

    name: str
    points: list[list[float]]
    bars: list[list[float]]


class Plot(NamedTuple):
    """Ticks are a position and its text."""

    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def retrieval_plots(evaluation: Evaluation) -> list[Plot]:
    results, retrieved = evaluation.retrieval, "images retrieved"
    return [
        _plot("Precision", retrieved, [Series(r.name, r.retrieved, r.precision) for r in results]),
        _plot("Recall", retrieved, [Series(r.name, r.retrieved, r.recall) for r in results]),
        _plot(
            "Precision against recall",
            "recall",
            [Series(result.name, result.recall, result.precision) for result in results],
            logarithmic=False,
        ),
    ]


def classification_plots(evaluation: Evaluation) -> list[Plot]:
    results, plots = evaluation.classification, []
    if len(results[0].sizes) > 1:
        curves = [Series(result.name, *np.transpose(result.curve)) for result in results]
        plots.append(_plot("Accuracy, with its deviation", "training images per class", curves))
    if results[0].auc is not None:
        rocs = [Series(one.name, FALSE_POSITIVE_RATES[1:], one.roc[1:]) for one in results]
        plots.append(_plot("ROC: true positive rate", "false positive rate", rocs))
    return plots


def _plot(title: str, x_title: str, series: Sequence[Series], *, logarithmic: bool = True) -> Plot:
    """The y axis ends at 100%, and starts as high as the curves allow."""
    lowest = min(float(np.min(np.subtract(y, 0 if e is None else e))) for _, _, y, e in series)
    floor = next((start for start in (0.99, 0.95, 0.9, 0.75, 0.5) if start <= lowest), 0)
    left, right, ticks = 0.0, 1.0, [0, 0.2, 0.4, 0.6, 0.8, 1]
    if logarithmic:
        left, right = float(np.min(series[0].x)), max(float(np.max(series[0].x)), 1)
        right = max(right, 2 * left)
        steps = (1, 2, 5) if right / left < 200 else (1,)
        powers = range(math.floor(math.log10(left)), math.ceil(math.log10(right)) + 1)
        ticks = [t for p in powers for s in steps if 0.999 * left <= (t := s * 10.0**p) <= right]

    def across(x: ArrayLike) -> Floats:
        share = np.log(np.divide(x, left)) / math.log(right / left) if logarithmic else x
        return np.asarray(np.multiply(share, WIDTH).round(1))

    def down(y: ArrayLike) -> Floats:
        return np.asarray((np.clip(np.subtract(1, y) / (1 - floor), 0, 1) * HEIGHT).round(1))

    lines = []
    for name, x, y, error in series:
        ends = [] if error is None else [down(np.subtract(y, error)), down(np.add(y, error))]
        bars = np.column_stack([across(x), *ends]).tolist() if ends else []
        lines.append(Line(name, np.column_stack([across(x), down(y)]).tolist(), bars))
    return Plot(
        title,
        x_title,
        [(float(across(x)), f"{x:g}" if logarithmic else f"{x:.0%}") for x in ticks],
        [(float(down(y)), f"{100 * y:g}%") for y in np.linspace(floor, 1, 6)],
        lines,
    )
