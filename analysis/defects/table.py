"""Writes inspections as a CSV file."""

from collections.abc import Iterable, Sequence

from graindex.analysis.defects.inspection import Inspection
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.text import csv_bytes

_HEADER = (
    *("path", "page", "defective", "score", "threshold", "peak_x", "peak_y", "defects"),
    *("rank", "x", "y", "width", "height", "area", "defect_score", "error"),
)


def inspections_csv(found: Iterable[tuple[AnyPath, Inspection | ImageError]]) -> bytes:
    """The content of a CSV file with a row for each defect, or one for a page that has none."""
    return csv_bytes([_HEADER, *(row for pair in found for row in _rows(*pair))])


def _rows(path: AnyPath, found: Inspection | ImageError) -> list[Sequence[object]]:
    if isinstance(found, ImageError):
        return [(path, *[None] * (len(_HEADER) - 2), str(found))]
    rows = [row for page in found.pages for row in _page_rows(path, page)]
    return rows + [row for error in found.errors for row in _rows(path, error)]


def _page_rows(path: AnyPath, found: Inspection) -> list[Sequence[object]]:
    scores = round(found.score, 4), round(found.threshold, 4)
    image = path, found.page or 0, found.defective, *scores, *found.peak, len(found.regions)
    ranked = enumerate(found.regions, 1)
    defects = [(rank, *box, area, round(score, 4)) for rank, (box, area, score) in ranked]
    return [(*image, *defect, None) for defect in defects] or [(*image, *[None] * 8)]
