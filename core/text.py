"""Escape file names and labels for terminals, SQLite and spreadsheets; read and write CSV."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath

# Control characters, line separators, overrides of the writing direction, and undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Text that a spreadsheet would run as a formula. It matches behind apostrophes too, so that writing
# adds exactly one and reading removes exactly one.
_FORMULA = re.compile(r"'*(\s*[=+@-]|[\t\r\n])")


def printable(text: object) -> str:
    """Text on one line, with control characters and undecodable bytes as backslash escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def as_text(name: str) -> str:
    """A file name or message as valid Unicode: undecodable bytes become U+FFFD."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def has_words(words: str, text: str) -> bool:
    """Whether a text contains each of some words, whatever their case and Unicode form."""
    wanted, whole = (unicodedata.normalize("NFKC", one).casefold() for one in (words, text))
    return all(word in whole for word in wanted.split())


def clock_time(seconds: float) -> str:
    """A time as a player shows it, to a hundredth of a second: "1:05.20" or "2:01:05.20"."""
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    start = "{}:{:02}".format(*divmod(minutes, 60)) if minutes >= 60 else minutes
    return f"{start}:{hundredths / 100:05.2f}"


def kinds_of_files(counts: Mapping[str, int]) -> str:
    """Counts of files by extension in words, such as "12 .dng, 1 .zip". It names eight at most."""
    ordered = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    named = [f"{number:,} {suffix or 'without extension'}" for suffix, number in ordered[:8]]
    rest = sum(number for _, number in ordered[8:])
    return printable(", ".join([*named, f"{rest:,} of other kinds"] if rest else named))


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Encode rows as UTF-8 CSV, with the byte-order mark that Excel needs.

    Text that starts like a formula gets a leading apostrophe, against CSV injection. Numbers are
    written as they are.
    """
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in rows)
    return text.getvalue().encode("utf-8-sig", "surrogateescape")


def read_csv(
    path: AnyPath, *, delimiter: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield (number of its last line, cells) for each row of a CSV file that is not blank.

    The file is UTF-8 or UTF-16. Bytes that are not valid UTF-8 come back as `os.fsdecode` gives
    them, since file names may hold such. With `strict`, a stray quotation mark is an error instead
    of swallowing the rows after it.
    """
    try:
        content = Path(path).read_bytes()
        text = content.decode(json.detect_encoding(content), "surrogateescape")
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        for row in reader:
            if "".join(row).strip():
                yield reader.line_num, [_from_cell(cell) for cell in row]
    except UnicodeDecodeError as error:
        raise CollectionError(f"{path}: is not text; save it as CSV UTF-8") from error
    except OSError as error:
        raise CollectionError(f"{path}: {error.strerror}") from error
    except csv.Error as error:
        raise CollectionError(f"{path}, line {reader.line_num}: {error}") from error


def _as_cell(value: object) -> object:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def _from_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
