"""Draws the report's curves with matplotlib, without pyplot, so that threads may draw at once.

No text of a user's is drawn here. The legend is HTML, where a name in any script stays plain text.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter
from numpy.typing import ArrayLike

from graindex.search.evaluation.classification import FALSE_POSITIVE_RATES, Classification
from graindex.search.evaluation.retrieval import Retrieval

LINE_STYLES = [
    (colour, dashes)
    for dashes in ("solid", "dashed", "dotted")
    for colour in ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
]
"""The colour and dashes of each curve in turn, in terms that both matplotlib and CSS know.

The colours are Okabe and Ito's, which colour-blind readers can tell apart.
"""

_INCHES = 3.5, 2.9
_TEXT, _GRID = "#57534e", "#e7e5e4"
_Y_STARTS = 0.99, 0.95, 0.9, 0.75, 0.5


class _Curve(NamedTuple):
    """The points of one line. `y` and the half-height of its error bars run from 0 to 1."""

    x: ArrayLike
    y: ArrayLike
    error: ArrayLike | None = None


def retrieval_plots(results: Sequence[Retrieval]) -> dict[str, Figure]:
    """Precision and recall against the number retrieved, and against each other, by title."""
    precision = [_Curve(one.retrieved, one.precision) for one in results]
    recall = [_Curve(one.retrieved, one.recall) for one in results]
    both = [_Curve(one.recall, one.precision) for one in results]
    return {
        "Precision": _plot(precision, "images retrieved"),
        "Recall": _plot(recall, "images retrieved"),
        "Precision against recall": _plot(both, "recall", logarithmic=False),
    }


def classification_plots(results: Sequence[Classification]) -> dict[str, Figure]:
    """Accuracy against training size, and ROC curves, by title. Either may lack the data."""
    plots = {}
    if len(results[0].sizes) > 1:
        curves = [_Curve(*np.transpose(one.curve)) for one in results]
        plots["Accuracy, with its deviation"] = _plot(curves, "training images per class")
    if results[0].auc is not None:
        # The first rate is 0, which a logarithmic axis cannot show.
        curves = [_Curve(FALSE_POSITIVE_RATES[1:], one.roc[1:]) for one in results]
        plots["ROC: true positive rate"] = _plot(curves, "false positive rate")
    return plots


def roc_plot(false_positives: ArrayLike, true_positives: ArrayLike) -> Figure:
    """One ROC curve, on linear axes."""
    return _plot([_Curve(false_positives, true_positives)], "false alarms", logarithmic=False)


def _plot(curves: Sequence[_Curve], x_label: str, *, logarithmic: bool = True) -> Figure:
    """One plot whose y axis ends at 100%, and starts as high as the curves allow."""
    figure = Figure(_INCHES)
    axes = figure.add_axes((0.14, 0.16, 0.8, 0.81), frameon=False)
    lowest = min(np.min(np.subtract(y, 0 if error is None else error)) for _, y, error in curves)
    for number, (x, y, error) in enumerate(curves):
        colour, dashes = LINE_STYLES[number % len(LINE_STYLES)]
        axes.plot(x, y, color=colour, linestyle=dashes, clip_on=False)
        if error is not None:
            low, high = np.clip([np.subtract(y, error), np.add(y, error)], 0, 1)
            axes.vlines(x, low, high, color=colour, clip_on=False)
    axes.set_ylim(next((start for start in _Y_STARTS if start <= lowest), 0), 1)
    axes.set_yticks(np.linspace(*axes.get_ylim(), 6))
    axes.yaxis.set_major_formatter(lambda y, _: f"{100 * y:g}%")
    if logarithmic:
        left, right = np.min(curves[0].x), np.max(curves[0].x)
        axes.set(xscale="log", xlim=(left, max(right, 2 * left)))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right / left < 200 else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        # The default labels are mathtext, whose parser is not thread-safe.
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(x_label, color=_TEXT, fontsize=8.5)
    axes.tick_params(length=0, pad=5, labelcolor=_TEXT, labelsize=8.5)
    axes.grid(color=_GRID, clip_on=False)
    return figure
