"""Read a CSV file as a spreadsheet saved it: with any usual delimiter, and titles above it."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.core.text import as_text, read_csv

FindHeadings: TypeAlias = Callable[[Sequence[list[str]]], int | None]
"""Given the first rows of a file, the index of the one with the headings, or None."""

_DELIMITERS = ",;\t|"
_TOP_ROWS = 50


class Spreadsheet(NamedTuple):
    """The headings of a CSV file, and the rows below them that are not blank.

    Attributes:
        lines: The line on which each row ends.
        rows: Each has as many cells as there are headings.
    """

    path: AnyPath
    delimiter: str
    headings: list[str]
    lines: list[int]
    rows: list[list[str]]

    def texts(self, column: int) -> list[str]:
        """The cells of a column, which must be valid UTF-8."""
        cells = [row[column] for row in self.rows]
        if not _is_unicode("".join(cells)):
            # A code page such as Windows-1252 is not guessed: nothing in a file tells which it is.
            row = next(at for at, cell in enumerate(cells) if not _is_unicode(cell))
            raise CollectionError(
                f"{self.path}, line {self.lines[row]}: {as_text(cells[row])[:40]!r} is not UTF-8; "
                "save the file as CSV UTF-8"
            )
        return cells

    def names(self, column: int) -> list[str]:
        """The cells of a column of file names, which may hold bytes that are not UTF-8."""
        return [row[column].replace("\0", "").strip() for row in self.rows]


def read_spreadsheet(path: AnyPath, find_headings: FindHeadings, wanted: str) -> Spreadsheet:
    """Read a file with the delimiter that splits it best, among those that give headings.

    Args:
        wanted: What `find_headings` looks for, in words, for the error if it finds none.
    """
    tops = {delimiter: _top_rows(path, delimiter) for delimiter in _DELIMITERS}
    for delimiter in sorted(tops, key=lambda one: _regularity(tops[one]), reverse=True):
        if tops[delimiter] and (at := find_headings(tops[delimiter])) is not None:
            return _below(path, delimiter, tops[delimiter][at], at + 1)
    found = ",".join(next(iter(tops[","]), []))[:60]
    advice = f"but begins with {found!r}" if found.isprintable() else "in a file saved as CSV UTF-8"
    raise CollectionError(f"{path}: needs {wanted}, {advice if found else 'but is empty'}")


def _top_rows(path: AnyPath, delimiter: str) -> list[list[str]]:
    rows = read_csv(path, delimiter=delimiter, strict=False)
    return [cells for _, cells in islice(rows, _TOP_ROWS)]


def _regularity(rows: Sequence[list[str]]) -> tuple[int, int]:
    """How well a delimiter has split some rows: (score, their commonest width).

    A row scores one for being split at all, and another for having that width.
    """
    widths = Counter(len(row) for row in rows if len(row) > 1)
    [(width, count)] = widths.most_common(1) or [(1, 0)]
    return widths.total() + count, width


def _below(path: AnyPath, delimiter: str, headings: list[str], skipped: int) -> Spreadsheet:
    """The rows after the first few, cut or padded to the width of the headings."""
    sheet, width = Spreadsheet(path, delimiter, headings, [], []), len(headings)
    for line, cells in islice(read_csv(path, delimiter=delimiter), skipped, None):
        if "".join(cells[width:]).strip():
            raise CollectionError(f"{path}, line {line}: more cells than headings; quote the text")
        sheet.lines.append(line)
        sheet.rows.append(cells[:width] + [""] * (width - len(cells)))
    return sheet


def _is_unicode(text: str) -> bool:
    return as_text(text) == text
