"""Read the cells of a column as numbers, dates or text, however a spreadsheet wrote them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeAlias

Number: TypeAlias = int | float

ISO_DATE = re.compile(r"\d{4}(-\d\d){2}([T ]\d\d:\d\d.*)?")

_HAS_YEAR = re.compile(r"\d{4}\D.{3,5}|.{3,16}\D\d{4}")
_DATE_FORMATS = "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # "(18.50)" or "18.50-"
_UNIT = r"[$€£¥₹₩₽₺%°]|EUR|USD|GBP|CHF|CAD|AUD|INR|zł|kr|[mcμnk]?m2?|in|ft|[mk]?g|lbs?|px|[MG]Pa|°C"
_AMOUNT = re.compile(rf"([+-]?)({_UNIT})? ?(.*?) ?({_UNIT})?")
# An exponent needs a sign or a decimal mark before it, since "12E3" is more often a code.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-][0-9]+)?"
        rf"|[+-]?[0-9][{mark}][0-9]+[eE][0-9]+"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", f"{group} '\u2019") for mark, group in (".,", ",.")}
_SERIAL = re.compile(r"0[0-9]+|[0-9]{12,}")  # Padded with zeros, or as long as a barcode.
_CODE = re.compile(r"(?![<>~≈≤≥])\S*\d\S*")
_MISSING = re.compile(r"n[/.]?a\.?|nan|null|none|[-–—?.]+|#(\D.*)?", re.IGNORECASE)
_MOST_TYPOS = 0.01
_LARGEST_WHOLE = 2**53


class NumberColumn(NamedTuple):
    """The distinct cells of a column of numbers.

    Attributes:
        readings: For each cell that is a number, its value under each decimal mark that fits it.
        words: The other cells, such as "on request", but for those like "n/a" that mean no value.
    """

    readings: dict[str, dict[str, Number]]
    words: set[str]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell shows beyond doubt."""
        return {mark for one in self.readings.values() if len(one) == 1 for mark in one}

    @property
    def doubtful(self) -> str | None:
        """A cell whose value depends on the decimal mark, such as "1,234"."""
        return next((cell for cell, one in self.readings.items() if len({*one.values()}) > 1), None)

    def values(self, mark: str) -> dict[str, Number | str]:
        """The value of each cell. `mark` decides where both decimal marks fit."""
        numbers = {cell: one.get(mark, min(one.values())) for cell, one in self.readings.items()}
        return numbers | {word: word for word in self.words}


def as_numbers(cells: Iterable[str]) -> NumberColumn | None:
    """A column as numbers, or None if it holds text or codes.

    Most of its cells must be numbers, with one unit or currency or none. One cell such as "00123"
    or a barcode makes it a column of codes, and so do more than a few such as "12-B".
    """
    counts = Counter(filter(None, cells))
    column, units = NumberColumn({}, set()), set()
    numbers, words, codes, half = 0, 0, 0, counts.total() / 2
    for cell, count in counts.items():
        if _SERIAL.fullmatch(cell):
            return None
        digits, unit = _without_unit(cell)
        if readings := _readings(digits):
            column.readings[cell] = readings
            units.add(unit)
            numbers += count
        elif not _MISSING.fullmatch(cell):
            column.words.add(cell)
            words += count
            codes += count * bool(_CODE.fullmatch(cell))
            if words > half:
                return None
    is_numeric = numbers > words and codes <= _MOST_TYPOS * numbers and len(units - {None}) < 2
    return column if is_numeric else None


def date_readings(cells: Iterable[str]) -> list[dict[str, str]]:
    """The different ways to read a whole column as local dates: each cell as 2024-12-31.

    There are two if no cell shows whether the day or the month comes first.
    """
    distinct = {cell for cell in cells if cell and not _MISSING.fullmatch(cell)}
    readings: list[dict[str, str]] = []
    for form in _DATE_FORMATS if distinct and all(map(_HAS_YEAR.fullmatch, distinct)) else ():
        with suppress(ValueError):
            dates = {cell: datetime.strptime(cell, form).date().isoformat() for cell in distinct}
            readings += [] if dates in readings else [dates]
    return readings


def as_number(text: str) -> Number | None:
    """The number that Python's notation gives, as an `int` if it is whole; None if none or NaN."""
    try:
        value = float(text)
    except ValueError:
        return None
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < _LARGEST_WHOLE else value


def folded(text: str) -> str:
    """Text as conditions compare it: whatever its case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _without_unit(cell: str) -> tuple[str, str | None]:
    """A cell as (sign and digits, unit or currency)."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    found = _AMOUNT.fullmatch(text)
    return (found[1] + found[3], found[2] or found[4]) if found else (cell, None)


def _readings(digits: str) -> dict[str, Number]:
    """The value of some digits under each decimal mark that fits them."""
    values = {
        mark: as_number(digits.translate(_PLAIN[mark]))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(digits)
    }
    return {mark: value for mark, value in values.items() if value is not None}
