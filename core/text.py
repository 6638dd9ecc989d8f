"""Keeps users' names and labels plain text: in a terminal, in SQLite and in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath

# Control characters, line separators, overrides of the writing direction, and undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a spreadsheet would run as a formula. Apostrophes before it count too, so that exactly one
# is added on the way out and taken off on the way in.
_FORMULA = re.compile(r"'*(\s*[=+@-]|[\t\r\n])")


def printable(text: object) -> str:
    """Text on one line, with an escape for whatever a terminal would obey or could not encode."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def as_text(name: str) -> str:
    """A name or message that can be stored as text: undecodable bytes become U+FFFD."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Rows as CSV, with the byte-order mark by which Excel knows UTF-8.

    Text that starts like a formula stays text; numbers stay numbers.
    """
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in rows)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def read_csv(
    path: AnyPath, *, delimiter: str, strict: bool = True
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
