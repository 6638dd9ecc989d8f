"""Renders an evaluation as one HTML file, with no script and nothing to fetch."""

import io
from base64 import b64encode
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from graindex.core.text import printable
from graindex.indexer.decoding.thumbnails import THUMBNAIL_MIME
from graindex.search.evaluation import plots, tables
from graindex.search.evaluation.classification import Classification
from graindex.search.evaluation.plan import MISTAKES_SHOWN


class _Cell(NamedTuple):
    """A non-empty cell of the confusion matrix: its row, column, count and share of the row."""

    true: int
    given: int
    tests: int
    share: float


def render_report(*, thumbnails: Mapping[int, bytes], **values: object) -> str:
    """Fill in `report.html` with an `Evaluation`'s fields, and `title`, `summary` and `halves`."""
    return render(
        Path(__file__).with_name("report.html"),
        pictures={image: data_url(THUMBNAIL_MIME, file) for image, file in thumbnails.items()},
        plots=plots,
        tables=tables,
        cells=_cells,
        shown=MISTAKES_SHOWN,
        **values,
    )


def render(template: Path, **values: object) -> str:
    """Fill in a Jinja template, escaping all text. It also gets `svg_url` and `version`."""
    environment = Environment(
        loader=FileSystemLoader(template.parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template.name)
    return page.render(svg_url=_svg_url, version=version("graindex"), **values)


def _cells(result: Classification) -> list[_Cell]:
    counts = result.confusion
    totals = counts.sum(axis=1)
    return [
        _Cell(true, given, int(counts[true, given]), float(counts[true, given] / totals[true]))
        for true, given in np.argwhere(counts).tolist()
    ]


def _svg_url(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    return data_url("image/svg+xml", file.getvalue())


def data_url(mime_type: str, content: bytes) -> str:
    return f"data:{mime_type};base64,{b64encode(content).decode()}"
