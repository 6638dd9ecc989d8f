"""Find the columns of a sheet that name images, and the indexed files that their cells name."""

import random
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from graindex.core.walk import IMAGE_SUFFIXES
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.labels.matching import NO_FILE, IndexedFiles
from graindex.indexer.catalogue.labels.sheets import PATH_HEADINGS
from graindex.indexer.catalogue.materials import normalise_name
from graindex.indexer.catalogue.spreadsheet import Spreadsheet

_SUFFIX = rf"\.(?:{'|'.join(sorted(one[1:] for one in IMAGE_SUFFIXES))})"
_HAS_SUFFIX = re.compile(rf"[^\s(*]{_SUFFIX}\b", re.IGNORECASE)
_ENDS_IN_SUFFIX = re.compile(rf"{_SUFFIX}(\?\S*)?[\s,;|]*$", re.IGNORECASE)
# A list is split only after an extension, so that a name may hold commas and spaces.
_LISTED = re.compile(rf"(.*?{_SUFFIX}(?:\?[^\s,;|]*)?)(?:[\s,;|]+|$)|(.+)", re.IGNORECASE)
_URL = re.compile(r"(?:https?:|ftp:)//[^/]*/([^?#]*).*", re.IGNORECASE)
_SAMPLED_CELLS = 1000


class Pictures(NamedTuple):
    """The images that a sheet names.

    Attributes:
        columns: The indices of the columns that name images.
        names: For each row, the names in those columns.
        fits: For each name, the id of the ranked file that it fits, or why there is none.
    """

    columns: list[int]
    names: list[list[str]]
    fits: dict[str, int | str]


def mentions_image(text: str) -> bool:
    """Whether the name of an image file occurs anywhere in a text."""
    return bool(_HAS_SUFFIX.search(text))


def holds_paths(sheet: Spreadsheet, column: int) -> bool:
    """Whether most cells of a column name image files, and not by URL."""
    return _mostly(
        sheet, column, lambda cell: _ENDS_IN_SUFFIX.search(cell) and not _URL.match(cell)
    )


def find_pictures(transaction: Transaction, sheet: Spreadsheet, columns: Sequence[int]) -> Pictures:
    """The images in some columns. By default, in all those that hold names of image files.

    Failing those, it is the column in which the most cells fit an indexed file without its
    extension, as a lab's sample numbers do.
    """
    indexed, every = IndexedFiles(transaction), range(len(sheet.headings))
    if columns:
        return _pictures(indexed, sheet, columns)
    suffixed = [at for at in every if _mostly(sheet, at, _ENDS_IN_SUFFIX.search)]
    found = _pictures(indexed, sheet, suffixed)
    if _count_files(found):
        # A column of URLs that fit nothing, such as a site's thumbnails, is only a field.
        kept = [at for at in suffixed if holds_paths(sheet, at) or _has_fit(found, sheet.names(at))]
        return found if kept == suffixed else _pictures(indexed, sheet, kept)

    def rating(one: Pictures) -> tuple[int, bool]:
        heading = normalise_name(sheet.headings[one.columns[0]])
        return _count_files(one), heading in PATH_HEADINGS

    stems = [at for at in every if indexed.has_any(sheet.names(at))]
    best = max((_pictures(indexed, sheet, [at]) for at in stems), key=rating, default=found)
    # A few chance fits, as of a price of 1 with 1.png, do not make a column one of images.
    is_named = bool(best.columns) and rating(best)[1]
    fits_most = 2 * _count_files(best) > min(len(sheet.rows), len(indexed))
    return best if is_named or fits_most else found


def _pictures(indexed: IndexedFiles, sheet: Spreadsheet, columns: Sequence[int]) -> Pictures:
    cells = [sheet.names(at) for at in columns]
    base, distinct = (
        Path(sheet.path).resolve().parent,
        list(filter(None, dict.fromkeys(chain(*cells)))),
    )
    fits = _fits(indexed, distinct, base)
    # A cell is tried whole first, since one file may be named "a.jpg b.jpg".
    lists = {
        cell: [cell] if fits[cell] != NO_FILE and not _URL.match(cell) else _names_in(cell)
        for cell in distinct
    }
    if (names := list(dict.fromkeys(chain(*lists.values())))) != distinct:
        fits = _fits(indexed, names, base)
    by_row = [
        [name for column in cells for name in lists.get(column[row], ())]
        for row in range(len(sheet.rows))
    ]
    return Pictures(list(columns), by_row, fits)


def _fits(indexed: IndexedFiles, names: Sequence[str], base: Path) -> dict[str, int | str]:
    """For each path or URL, the id of the file that it fits, or why there is none."""
    urls = {name: unquote(found[1]) for name in names if (found := _URL.match(name))}
    paths = [name for name in names if name not in urls]
    fits = [*indexed.match(paths, base), *indexed.match_tails(list(urls.values()))]
    return dict(zip([*paths, *urls], fits, strict=True))


def _names_in(cell: str) -> list[str]:
    return [first or rest for first, rest in _LISTED.findall(cell)]


def _has_fit(pictures: Pictures, cells: Iterable[str]) -> bool:
    return any(isinstance(pictures.fits.get(one), int) for cell in cells for one in _names_in(cell))


def _count_files(pictures: Pictures) -> int:
    return len({fit for fit in pictures.fits.values() if isinstance(fit, int)})


def _mostly(sheet: Spreadsheet, column: int, test: Callable[[str], object]) -> bool:
    """Whether at least half of a column's filled cells pass a test. A long column is sampled."""
    cells = [cell for cell in sheet.names(column) if cell]
    sample = random.Random(0).sample(cells, min(len(cells), _SAMPLED_CELLS))
    return bool(sample) and 2 * sum(bool(test(cell)) for cell in sample) >= len(sample)
