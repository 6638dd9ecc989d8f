"""Reads CSV files as spreadsheets save them, and writes ones that are safe to open in them."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from graindex.indexer.errors import CollectionError

# What a spreadsheet would run as a formula. Apostrophes before it count too, so that exactly one
# is added on the way out and taken off on the way in.
_FORMULA = re.compile(r"'*(\s*[=+@-]|[\t\r\n])")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV. Text that starts like a formula stays text; numbers stay numbers."""
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in rows)
    return text.getvalue()


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """`csv_text` with the byte-order mark by which Excel knows UTF-8."""
    return csv_text(rows).encode("utf-8-sig", "surrogateescape")


def write_csv(path: str | os.PathLike[str], rows: Iterable[Iterable[object]]) -> None:
    try:
        Path(path).write_bytes(csv_bytes(rows))
    except OSError as error:
        raise CollectionError(f"{path}: {error.strerror}") from error


def read_csv(
    path: str | os.PathLike[str], *, delimiter: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its last line.

    Bytes that are not UTF-8 come back as `os.fsdecode` gives them, since file names may hold such.
    With `strict`, a stray quotation mark is an error instead of swallowing the rows after it.
    """
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
            for row in reader:
                if "".join(row).strip():
                    yield reader.line_num, [_from_cell(cell) for cell in row]
    except OSError as error:
        raise CollectionError(f"{path}: {error.strerror}") from error
    except csv.Error as error:
        raise CollectionError(f"{path}, line {reader.line_num}: {error}") from error


def _as_cell(value: object) -> object:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def _from_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
