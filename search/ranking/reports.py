"""Exports search results and predictions as JSON records, CSV files and contact sheets."""

import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from PIL import Image, ImageDraw, ImageOps

import graindex
from graindex.core.errors import ImageError, QueryError
from graindex.core.files import AnyPath
from graindex.core.lettering import TextLine
from graindex.core.text import csv_bytes
from graindex.indexer.catalogue.fields.known import field_table
from graindex.indexer.catalogue.records import Entry
from graindex.search.ranking.matches import Match

_Result: TypeAlias = "graindex.Prediction | ImageError"
_Answers: TypeAlias = Mapping[Path, Sequence[Match] | ImageError]

_PREDICTION_COLUMNS = ("label", "best_guess", "confidence", "is_unknown", "entropy", "familiarity")
_ENTRY_COLUMNS = ("rank", "path", "label", "distance", "page", "material", "width", "height")
_BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")
_MATCH_COLUMNS = (*_ENTRY_COLUMNS, *_BOX_COLUMNS, "score")
_SHOT_COLUMNS = ("time", "shot_start", "shot_end")

_PICTURE, _CAPTION, _GAP, _FONT_SIZE = 208, 38, 14, 12  # In pixels of a contact sheet.
_LARGEST_SHEET = 1000


def match_records(matches: Sequence[Match]) -> list[dict[str, Any]]:
    """Return a dictionary of plain values for each match, as `graindex search --json` prints it."""
    return [
        {
            "rank": rank,
            "path": os.fspath(match.path),
            "label": match.label,
            "distance": match.distance,
            "score": match.score,
            "box": list(match.box),
            "contributions": dict(match.contributions),
            "missing": list(match.missing),
            "page": match.entry.page,
            "time": match.time,
            "shot": match.entry.shot and list(match.entry.shot),
            "width": match.entry.width,
            "height": match.entry.height,
            "online": match.entry.online,
            "material": match.entry.material,
            "maps": [{"role": role, "path": os.fspath(path)} for role, path in match.entry.maps],
            "image_id": match.entry.image_id,
            "item": match.item,
            "fields": dict(match.fields),
            "other_variants": [dict(one.fields) for one in match.entry.variants[1:]],
        }
        for rank, match in enumerate(matches, 1)
    ]


def query_records(answers: _Answers) -> list[dict[str, Any]]:
    """Return the `query` and its `matches` or `error`, for each answer of `search_all`."""
    return [
        {"query": os.fspath(query)}
        | ({"error": str(one)} if isinstance(one, ImageError) else {"matches": match_records(one)})
        for query, one in answers.items()
    ]


def matches_csv(matches: Sequence[Match] | _Answers) -> bytes:
    """Return a CSV file with a row for each match. No text in it can run as a formula.

    The times of shots, the item and the fields follow, if any match has them. For the answers of
    `Collection.search_all`, the first column is the `query`, and `error` says why one failed.
    """
    if isinstance(matches, Mapping):
        rows, columns = [], ["query", *_MATCH_COLUMNS, "error"]
        for query, found in matches.items():
            cells = (
                [({"error": str(found)}, None)] if isinstance(found, ImageError) else _rows(found)
            )
            rows += [({"query": query} | row, entry) for row, entry in cells]
    else:
        rows, columns = _rows(matches), list(_MATCH_COLUMNS)
    if any(entry and entry.shot for _, entry in rows):
        columns += _SHOT_COLUMNS
    header, values = field_table([entry for _, entry in rows], columns)
    body = ([*map(row.get, columns), *more] for (row, _), more in zip(rows, values, strict=True))
    return csv_bytes([[*columns, *header], *body])


def _rows(matches: Sequence[Match]) -> list[tuple[dict[str, Any], Entry | None]]:
    """Each match's values by column, and its entry."""
    return [
        (
            record
            | dict(zip(_BOX_COLUMNS, match.box, strict=True))
            | dict(zip(_SHOT_COLUMNS[1:], match.entry.shot or (), strict=False)),
            match.entry,
        )
        for record, match in zip(match_records(matches), matches, strict=True)
    ]


def prediction_record(path: AnyPath, prediction: "graindex.Prediction") -> dict[str, Any]:
    """Return a prediction as plain values, as `graindex classify --json` prints it.

    The label is None if the image belongs to no known class.
    """
    return {
        "path": os.fspath(path),
        **{name: getattr(prediction, name) for name in _PREDICTION_COLUMNS},
        "probabilities": dict(prediction.probabilities),
        "neighbours": match_records(prediction.neighbours),
    }


def predictions_csv(
    predictions: Mapping[Path, _Result] | Iterable[tuple[AnyPath, _Result]],
) -> bytes:
    """Return a CSV file with a row for each file's prediction, or for its error.

    Args:
        predictions: The result of `Collection.classify_all`, or (path, prediction) pairs.
    """
    rows: list[Sequence[object]] = [("path", *_PREDICTION_COLUMNS, "error")]
    for path, found in predictions.items() if isinstance(predictions, Mapping) else predictions:
        if isinstance(found, ImageError):
            rows.append((path, *[None] * len(_PREDICTION_COLUMNS), str(found)))
        else:
            _, *values = (getattr(found, name) for name in _PREDICTION_COLUMNS)
            rounded = (round(one, 4) if isinstance(one, float) else one for one in values)
            rows.append((path, found.label or "unknown", *rounded, None))
    return csv_bytes(rows)


def contact_sheet(collection: "graindex.Collection", matches: Sequence[Match]) -> bytes:
    """Return a PNG file of the matches' thumbnails, with rank, name, score and label."""
    if len(matches) > _LARGEST_SHEET:
        raise QueryError(f"a contact sheet holds {_LARGEST_SHEET} images, not {len(matches)}")
    columns = max(1, min(len(matches), 5), math.isqrt(len(matches)))
    rows = max(1, math.ceil(len(matches) / columns))
    across, down = _PICTURE + _GAP, _PICTURE + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * across + _GAP, rows * down + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    thumbnails = collection.thumbnails([match.entry for match in matches])
    for place, (match, thumbnail) in enumerate(zip(matches, thumbnails, strict=True)):
        x, y = _GAP + place % columns * across, _GAP + place // columns * down
        if thumbnail:
            picture = Image.open(io.BytesIO(thumbnail)).convert("RGBA")
            picture = ImageOps.pad(picture, (_PICTURE, _PICTURE))
            sheet.paste(picture, (x, y), picture)
        title = f"{place + 1}. {match.item or match.path.name}"
        title += f" at {match.entry.clock_time}" if match.entry.shot else ""
        details = f"score {match.score:.2f}   {match.label or ''}"
        TextLine(title, _FONT_SIZE, _PICTURE).draw(pen, x, y + _PICTURE + 17, "#111")
        TextLine(details, _FONT_SIZE, _PICTURE).draw(pen, x, y + _PICTURE + 34, "#666")
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=3)
    return file.getvalue()
