"""Import and export labels as CSV files."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, save_bytes
from graindex.core.text import as_text, csv_bytes, read_csv
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.labels.explicit import write_labels
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.materials import normalise_name
from graindex.indexer.catalogue.queries import LABEL, LABELLED
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.schema import State, files

_PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "name", "sample")
_LABEL_HEADINGS = ("label", "class", "category", "material")
_MAX_TITLE_ROWS = 20


class Unmatched(NamedTuple):
    """A row that labelled nothing, and why."""

    line: int
    path: str
    cause: str


class LabelReport(NamedTuple):
    """The result of an import: how many files got a label, and the rows that fit no one file."""

    labelled: int
    unmatched: list[Unmatched]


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
    """Label files from a CSV with the columns `path` and `label`.

    A path is absolute, relative to the CSV, or any ending of an indexed path that fits only one
    file, with or without its extension. An empty label takes an earlier import back.
    """
    rows = _read_rows(path)
    base = Path(path).resolve().parent
    spellings = [_spellings(row.path, base) for row in rows]
    with catalogue.reading() as transaction:
        by_ending = _files_by_ending(transaction, set(map(_folded, chain(*spellings))))
    chosen: dict[int, _Row] = {}
    unmatched = []
    for row, spelled in zip(rows, spellings, strict=True):
        found = _matches(spelled, by_ending)
        if len(found) != 1:
            cause = f"fits {len(found)} files; add its folder" if found else "fits no indexed file"
            unmatched.append(Unmatched(row.line, row.path, cause))
        elif (first := chosen.setdefault(found.pop(), row)).label != row.label:
            raise CollectionError(
                f"{path}: lines {first.line} and {row.line} give one image the labels "
                f"{first.label!r} and {row.label!r}; keep one"
            )
    if unmatched and not chosen:
        line, name, cause = unmatched[0]
        raise CollectionError(f"{path}: no row labels anything; line {line}, {name}, {cause}")
    with catalogue.writing() as transaction:
        before = _labels(transaction)
        write_labels(transaction, "imported", {id_: row.label for id_, row in chosen.items()})
        _check_spelling(path, chosen.values(), before, _labels(transaction))
    return LabelReport(sum(bool(row.label) for row in chosen.values()), unmatched)


def _labels(transaction: Transaction) -> set[str]:
    """Every label that some entry has."""
    return set(transaction.scalars(select(LABEL).select_from(LABELLED).distinct())) - {None}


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


def _folded(path: str) -> str:
    """Normalise a path for matching: its case, Unicode form and slashes."""
    return posixpath.normpath(unicodedata.normalize("NFC", path.casefold()).replace("\\", "/"))


def _spellings(path: str, base: Path) -> tuple[str, str]:
    """A row's path resolved from the CSV file's folder, and the path as it was written."""
    beside = base / path.replace("\\", "/")
    return str(Path(os.path.realpath(beside.parent), beside.name)), path


def _files_by_ending(transaction: Transaction, wanted: set[str]) -> dict[str, dict[str, int]]:
    """For each wanted path ending, the indexed paths that have it, with their ranked file ids."""
    ranked = files.alias()
    ranked_map = select(ranked.c.id).where(
        ranked.c.material_id == files.c.material_id, func.likely(ranked.c.state == State.RANKED)
    )
    query = select(files.c.path, func.coalesce(ranked_map.scalar_subquery(), files.c.id))
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for stored, file_id in transaction.execute(
        query.where(files.c.state.in_([State.RANKED, State.SPARE]))
    ):
        path = os.fsdecode(stored)
        parts = _folded(path).split("/")
        endings = ["/".join(parts[i:]) for i in range(len(parts))]
        for ending in wanted.intersection([*endings, *(e.rpartition(".")[0] for e in endings)]):
            found[ending][path] = file_id
    return found


def _matches(spellings: tuple[str, ...], by_ending: dict[str, dict[str, int]]) -> set[int]:
    """The ids of the files that fit the first spelling which fits any."""
    for spelling in spellings:
        if found := by_ending.get(_folded(spelling)):
            # Files that differ only in case are told apart by the spelling as it stands.
            exact = {id_ for path, id_ in found.items() if path.endswith(spelling)}
            return exact or set(found.values())
    return set()
