"""Import and export labels as CSV files."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, save_bytes
from graindex.core.text import as_text, csv_bytes, read_csv
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.labels.explicit import labels_in_use, write_labels
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.labels.matching import match_paths
from graindex.indexer.catalogue.materials import normalise_name
from graindex.indexer.catalogue.queries import LABEL, LABELLED
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.schema import files, labels
from graindex.indexer.catalogue.sql import among

_PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "name", "sample")
_LABEL_HEADINGS = ("label", "class", "category", "material")
_MAX_TITLE_ROWS = 20
_MAX_CITED = 3


class Unmatched(NamedTuple):
    """A row that labelled nothing, and why."""

    line: int
    path: str
    cause: str


class Overridden(NamedTuple):
    """A row whose label is stored but does not show, because its file has the edited `edit`."""

    line: int
    path: str
    label: str | None
    edit: str


class LabelReport(NamedTuple):
    """The result of an import. Each file that a row fits is changed, unchanged or overridden.

    Attributes:
        labelled: The number of files that now show the label of their row.
        unmatched: The rows that fit no file, or several.
        changed: The number of files that show another label than before.
        unchanged: The number of files that already were as their row says.
    """

    labelled: int
    unmatched: list[Unmatched]
    changed: int
    unchanged: int
    overridden: list[Overridden]


class _Row(NamedTuple):
    line: int
    path: str
    label: str | None


def export_labels(catalogue: Catalogue, path: AnyPath) -> int:
    """Write the path and label of every ranked file, and return their number."""
    by_path = {entry.path: entry.label for entry in catalogue.entries()}
    save_bytes(path, csv_bytes([("path", "label"), *by_path.items()]))
    return len(by_path)


def import_labels(catalogue: Catalogue, path: AnyPath) -> LabelReport:
    """Label files from a CSV with the columns `path` and `label`, in one transaction.

    `match_paths` says how a path may be written. An empty label takes an earlier import back.
    """
    chosen, unmatched = _rows_by_file(catalogue, path)
    with catalogue.writing() as transaction:
        in_use = labels_in_use(transaction)
        before = _shown(transaction, chosen)
        write_labels(transaction, "imported", {id_: row.label for id_, row in chosen.items()})
        after = _shown(transaction, chosen)
        _check_spelling(path, chosen.values(), set(in_use), set(labels_in_use(transaction)))

    labelled = changed = unchanged = 0
    overridden = []
    for id_, row in chosen.items():
        _, edit = after.get(id_, (None, None))
        if edit and edit != row.label:
            overridden.append(Overridden(*row, edit))
            continue
        labelled += row.label is not None
        changed += before.get(id_) != after.get(id_)
        unchanged += before.get(id_) == after.get(id_)
    return LabelReport(labelled, unmatched, changed, unchanged, overridden)


def _rows_by_file(catalogue: Catalogue, path: AnyPath) -> tuple[dict[int, _Row], list[Unmatched]]:
    """The rows of a CSV file by the id of the one file that each fits, and the other rows."""
    rows = _read_rows(path)
    with catalogue.reading() as transaction:
        fits = match_paths(transaction, [row.path for row in rows], Path(path).resolve().parent)
    chosen: dict[int, _Row] = {}
    unmatched = []
    for row, found in zip(rows, fits, strict=True):
        if isinstance(found, str):
            unmatched.append(Unmatched(row.line, row.path, found))
        elif (first := chosen.setdefault(found, row)).label != row.label:
            raise CollectionError(
                f"{path}: lines {first.line} and {row.line} give one image the labels "
                f"{first.label!r} and {row.label!r}; keep one"
            )
    if unmatched and not chosen:
        causes = [f"line {line}, {name}, {cause}" for line, name, cause in unmatched[:_MAX_CITED]]
        more = [f"and {len(unmatched) - _MAX_CITED:,} more"] * (len(unmatched) > _MAX_CITED)
        raise CollectionError("; ".join([f"{path}: no row labels anything", *causes, *more]))
    return chosen, unmatched


def _shown(transaction: Transaction, file_ids: Iterable[int]) -> dict[int, tuple[str, str | None]]:
    """For some files by id, the label that each shows, and its edited label."""
    query = select(files.c.id, LABEL, labels.c.edited).select_from(LABELLED)
    rows = transaction.execute(query.where(among(files.c.id, file_ids)))
    return {id_: (label, edit) for id_, label, edit in rows}


def _check_spelling(path: AnyPath, rows: Iterable[_Row], before: set[str], after: set[str]) -> None:
    """Refuse a new label that differs from another only in case: it would split a class in two."""
    spellings = defaultdict(set)
    for label in after:
        spellings[label.casefold()].add(label)
    for line, _, new in rows:
        if (
            new
            and new in after
            and new not in before
            and (others := spellings[new.casefold()] - {new})
        ):
            raise CollectionError(
                f"{path}, line {line}: the labels {new!r} and {min(others)!r} differ only in case; "
                "spell them alike"
            )


def _read_rows(path: AnyPath) -> list[_Row]:
    """The rows below the headings. The delimiter is the first with which headings are found."""
    for delimiter in ",;\t":
        top = islice(read_csv(path, delimiter=delimiter, strict=False), _MAX_TITLE_ROWS)
        for count, (_, cells) in enumerate(top, 1):
            names = [normalise_name(cell) for cell in cells]
            columns = [
                next((names.index(name) for name in headings if name in names), -1)
                for headings in (_PATH_HEADINGS, _LABEL_HEADINGS)
            ]
            if min(columns) >= 0:
                body = islice(read_csv(path, delimiter=delimiter), count, None)
                return [_checked(path, line, row, columns, len(cells)) for line, row in body]
    _, first = next(read_csv(path, delimiter=",", strict=False), (0, []))
    found = ",".join(first)[:60]
    advice = f"but begins with {found!r}" if found.isprintable() else "in a file saved as CSV UTF-8"
    raise CollectionError(f"{path}: needs the headings path and label, {advice}")


def _checked(path: AnyPath, line: int, cells: list[str], columns: list[int], width: int) -> _Row:
    """Validate a row of `width` columns, and take its path and label from `columns`."""
    if "".join(cells[width:]).strip():
        raise CollectionError(f"{path}, line {line}: more cells than headings; quote the text")
    name, label = (cells[column] if column < len(cells) else "" for column in columns)
    if as_text(label) != label:
        raise CollectionError(f"{path}, line {line}: not UTF-8; save the file as CSV UTF-8")
    return _Row(line, name.replace("\0", "").strip(), clean_label(label))
