"""Import and export labels as CSV files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, save_bytes
from graindex.core.text import csv_bytes
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.fields.known import field_table
from graindex.indexer.catalogue.labels.editing import LabelEdit, write_imported
from graindex.indexer.catalogue.labels.explicit import labels_in_use
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.labels.matching import IndexedFiles
from graindex.indexer.catalogue.materials import normalise_name
from graindex.indexer.catalogue.queries import LABEL, LABELLED, read_variants
from graindex.indexer.catalogue.records import Variant
from graindex.indexer.catalogue.schema import files, labels
from graindex.indexer.catalogue.spreadsheet import read_spreadsheet
from graindex.indexer.catalogue.sql import among, plain_rows

PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "name", "sample")
_LABEL_HEADINGS = ("label", "class", "category", "material")
_MAX_CITED = 3


class Unmatched(NamedTuple):
    """A row, or one name in it, that fits no single file, and why."""

    line: int
    path: str
    cause: str


class Overridden(NamedTuple):
    """A row whose label is stored but does not show, since its file was edited to `edit`."""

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
        edits: What `Collection.undo` needs to take the import back.
    """

    labelled: int
    unmatched: list[Unmatched]
    changed: int
    unchanged: int
    overridden: list[Overridden]
    edits: list[LabelEdit]


class _Row(NamedTuple):
    line: int
    path: str
    label: str | None


def export_labels(database: Database, path: AnyPath) -> int:
    """Write the path, label, item and fields of every ranked file, and return their number.

    A file with several variants has a row for each.
    """
    query = select(files.c.id, files.c.path, LABEL).select_from(LABELLED).order_by(files.c.path)
    with database.reading() as transaction:
        by_id = {id_: shown for id_, *shown in plain_rows(transaction, query)}
        variants = read_variants(transaction, by_id)
    blank = [Variant(None, {})]
    listed = [(shown, one) for id_, shown in by_id.items() for one in variants.get(id_, blank)]
    headings, values = field_table([variant for _, variant in listed], ("path", "label"))
    rows = (
        [os.fsdecode(file), label, *more]
        for ((file, label), _), more in zip(listed, values, strict=True)
    )
    save_bytes(path, csv_bytes([["path", "label", *headings], *rows]))
    return len(by_id)


def import_labels(database: Database, path: AnyPath) -> LabelReport:
    """Label files from a CSV with the columns `path` and `label`, in one transaction.

    `IndexedFiles.match` says how to write a path. An empty label takes an earlier import back.
    """
    chosen, unmatched = _rows_by_file(database, path)
    with database.writing() as transaction:
        in_use = labels_in_use(transaction)
        before = _shown(transaction, chosen)
        edits = write_imported(transaction, {id_: row.label for id_, row in chosen.items()})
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
    return LabelReport(labelled, unmatched, changed, unchanged, overridden, edits)


def _rows_by_file(database: Database, path: AnyPath) -> tuple[dict[int, _Row], list[Unmatched]]:
    """The rows of a CSV file by the id of the one file that each fits, and the other rows."""
    rows = _read_rows(path)
    with database.reading() as transaction:
        indexed = IndexedFiles(transaction)
    fits = indexed.match([row.path for row in rows], Path(path).resolve().parent)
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
        raise CollectionError("; ".join([f"{path}: no row labels anything", *cited(unmatched)]))
    return chosen, unmatched


def cited(unmatched: Sequence[Unmatched]) -> list[str]:
    """The first few unmatched rows in words, and the number of the others."""
    causes = [f"line {line}, {name}, {cause}" for line, name, cause in unmatched[:_MAX_CITED]]
    return causes + [f"and {len(unmatched) - _MAX_CITED:,} more"] * (len(unmatched) > _MAX_CITED)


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
    def find_headings(rows: Sequence[list[str]]) -> int | None:
        return next((at for at, cells in enumerate(rows) if len(_columns(cells)) == 2), None)

    sheet = read_spreadsheet(path, find_headings, "the headings path and label")
    paths, given = _columns(sheet.headings)
    return list(map(_Row, sheet.lines, sheet.names(paths), map(clean_label, sheet.texts(given))))


def _columns(headings: list[str]) -> list[int]:
    """The column of paths and the column of labels, or as many of them as there are."""
    names = [normalise_name(cell) for cell in headings]
    columns = (
        next((names.index(name) for name in wanted if name in names), None)
        for wanted in (PATH_HEADINGS, _LABEL_HEADINGS)
    )
    return [column for column in columns if column is not None]
