"""Renders an evaluation as one HTML file, with no script and nothing to fetch."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from graindex.core.text import printable
from graindex.indexer.decoding.thumbnails import THUMBNAIL_MIME
from graindex.search.evaluation import plots as evaluation_plots
from graindex.search.evaluation import tables as evaluation_tables
from graindex.search.evaluation.classification import Classification
from graindex.search.evaluation.results import MISTAKES_SHOWN, Evaluation


class Cell(NamedTuple):
    """A cell of the confusion matrix that is not empty, with its share of its row."""

    true: int
    given: int
    tests: int
    share: float


def render(evaluation: Evaluation, *, halves: bool) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        halves=halves,
        sample=evaluation.sample,
        plots=evaluation_plots,
        tables=evaluation_tables,
        cells=_cells,
        pictures={
            image: f"data:{THUMBNAIL_MIME};base64,{b64encode(content).decode()}"
            for image, content in evaluation.thumbnails.items()
        },
        shown=MISTAKES_SHOWN,
        version=version("graindex"),
    )


def _cells(result: Classification) -> list[Cell]:
    counts = result.confusion
    totals = counts.sum(axis=1)
    return [
        Cell(true, given, int(counts[true, given]), float(counts[true, given] / totals[true]))
        for true, given in np.argwhere(counts).tolist()
    ]
