"""Read a sheet of any columns: find its headings, give its cells their kinds, and complete rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.core.text import as_text
from graindex.indexer.catalogue.fields.cells import as_numbers, date_readings, folded
from graindex.indexer.catalogue.fields.known import find_name
from graindex.indexer.catalogue.fields.pictures import mentions_image
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.records import FieldValue
from graindex.indexer.catalogue.spreadsheet import Spreadsheet, read_spreadsheet

_MOST_COLUMNS = 1000
_UNNAMED = "column {}"
_NO_HEADING = re.compile(r"[\d\s.,:/T+-]+")  # A number, a date or a time.


class Columns(NamedTuple):
    """The values of a sheet's fields, by name and then by row, and what was odd about them."""

    values: dict[str, list[FieldValue | None]]
    remarks: list[str]


def read_sheet(path: AnyPath, named: Collection[str], known: Collection[str]) -> Spreadsheet:
    """Read a sheet, and give each of its columns a heading of its own.

    Args:
        named: Headings that the sheet should have.
        known: The names of stored fields. A heading that differs only in case takes that spelling.
    """
    sheet = read_spreadsheet(path, partial(_find_headings, named), "a row of headings")
    if (width := len(sheet.headings)) > _MOST_COLUMNS:
        raise CollectionError(f"{path}: has {width:,} columns; the limit is {_MOST_COLUMNS:,}")
    if as_text(whole := "".join(sheet.headings)) != whole:
        raise CollectionError(f"{path}: its headings are not UTF-8; save the file as CSV UTF-8")
    spellings = {folded(name): name for name in known}
    headings: dict[str, str] = {}
    for number, cell in enumerate(sheet.headings, 1):
        name = first = clean_label(cell) or _UNNAMED.format(number)
        copy = 1
        while folded(name) in headings:
            name = f"{first} {(copy := copy + 1)}"
        headings[folded(name)] = spellings.get(folded(name), name)
    return sheet._replace(headings=list(headings.values()))


def sheet_columns(path: AnyPath) -> list[str]:
    """Return the headings of a CSV file's columns, as `Collection.import_fields` reads them."""
    return read_sheet(path, (), ()).headings


def column_of(sheet: Spreadsheet, name: str) -> int:
    """The index of the column that a user means."""
    if (found := find_name(name, sheet.headings)) is None:
        choices = ", ".join(sheet.headings)
        raise CollectionError(f"{sheet.path}: has no column {name!r}; choose {choices}")
    return sheet.headings.index(found)


def read_columns(
    sheet: Spreadsheet, columns: Sequence[int], codes: Collection[int], decimal: str | None
) -> Columns:
    """The values of some columns. Those with neither a heading nor a value are left out.

    Args:
        codes: Columns that are text, whatever they hold.
        decimal: The decimal mark. By default the cells show it: the column's own, or the sheet's.
    """
    texts = {at: list(map(_cleaned, sheet.texts(at))) for at in columns}
    numbers = {at: as_numbers(cells) for at, cells in texts.items() if at not in codes}
    marks = {mark for column in numbers.values() if column for mark in column.marks}
    usual = {"."} if sheet.delimiter == "," else {".", ","}
    found = Columns({}, [])
    for at, cells in texts.items():
        name = sheet.headings[at]
        if column := numbers.get(at):
            mark, *others = [decimal] if decimal else column.marks or marks or usual
            if others and (cell := column.doubtful):
                raise CollectionError(
                    f"{sheet.path}, line {sheet.lines[cells.index(cell)]}: {name} {cell} may have "
                    "decimals or thousands; give the decimal mark, as --decimal . or --decimal ,"
                )
            found.values[name] = list(map(column.values(mark).get, cells))
            if lines := [row for row, cell in enumerate(cells) if cell in column.words]:
                found.remarks.append(
                    f"{name} holds numbers, but text in {len(lines):,} of its rows, such as "
                    f"{cells[lines[0]]!r} in line {sheet.lines[lines[0]]}"
                )
        elif len(dates := [] if at in codes else date_readings(cells)) == 1:
            found.values[name] = list(map(dates[0].get, cells))
        elif any(cells) or name != _UNNAMED.format(at + 1):
            found.values[name] = [cell or None for cell in cells]
            if dates:
                row = next(
                    n for n, one in enumerate(cells) if dates[0].get(one) != dates[1].get(one)
                )
                found.remarks.append(
                    f"{name} is kept as text, since {cells[row]} in line {sheet.lines[row]} may "
                    "begin with the day or the month; write dates as 2024-12-31"
                )
    return found


def fill_items(items: Sequence[str | None], columns: Iterable[list[Any]]) -> None:
    """Copy down, in place, each column that only the first row of every item fills in.

    A shop's export gives a product's title once, and its further images and sizes in rows below.
    """
    rows_of = defaultdict(list)
    for row, item in enumerate(items):
        rows_of[item].append(row)
    later = [(row, rows[0]) for item, rows in rows_of.items() if item for row in rows[1:]]
    for column in columns:
        if all(column[row] is None for row, _ in later):
            for row, first in later:
                column[row] = column[first]


def _find_headings(named: Collection[str], rows: Sequence[list[str]]) -> int | None:
    """The index of the row of headings, which lies above the first row that names an image.

    It is the first that has a `named` heading, or else that fills over half the sheet's width. Of
    those, one without a number or date is preferred, since the others are probably titles or data.
    """
    if "\0" in "".join(rows[0]):
        return None  # Not a text file.
    above = next((at for at, row in enumerate(rows) if mentions_image(" ".join(row))), len(rows))
    widest = max(sum(bool(cell.strip()) for cell in row) for row in rows)

    def rating(at: int) -> tuple[bool, ...]:
        cells = [cell.strip() for cell in rows[at] if cell.strip()]
        return (
            any(find_name(name, set(cells)) for name in named),
            2 * len(cells) > widest,
            len(cells) > 1,
            not any(map(_NO_HEADING.fullmatch, cells)),
        )

    is_split = max(map(len, rows)) > 1
    candidates = (at for at in range(above) if len(rows[at]) > 1 or not is_split)
    return max(candidates, key=rating, default=None)


def _cleaned(cell: str) -> str:
    """A cell without the padding of a fixed-width export, in one Unicode form."""
    return unicodedata.normalize("NFC", cell.replace("\0", "").replace("\xa0", " ").strip())
