"""Import a sheet's fields and items, changing only what differs from its last import."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.fields.known import FieldSheet, known_fields, known_sheets
from graindex.indexer.catalogue.fields.pictures import Pictures, find_pictures, holds_paths
from graindex.indexer.catalogue.fields.rows import column_of, fill_items, read_columns, read_sheet
from graindex.indexer.catalogue.fields.storage import (
    Holder,
    Row,
    read_holders,
    replace_rows,
    variants_of,
)
from graindex.indexer.catalogue.labels.carrying import detach_from_replaced_files
from graindex.indexer.catalogue.labels.explicit import label_rows, spelt_as_in_use
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.labels.sheets import Unmatched, cited
from graindex.indexer.catalogue.records import FieldValue
from graindex.indexer.catalogue.spreadsheet import Spreadsheet

_NO_IMAGE = "names no image"
_MOST_SPREAD = 5_000_000  # Variants from rows that name an item and no image.


class FieldReport(NamedTuple):
    """The result of importing or clearing fields. The first four count files.

    Attributes:
        added: They had nothing from this sheet before.
        removed: The sheet no longer names them, so they lost its values.
        items: How many items have an indexed image.
        fields: The columns that became fields.
        image_columns: The columns that name the images.
        unmatched: Each name that fits no file or several, and each row that names none.
        remarks: Sentences on what the user may not expect.
    """

    added: int
    changed: int
    unchanged: int
    removed: int
    items: int
    fields: list[str]
    image_columns: list[str]
    unmatched: list[Unmatched]
    remarks: list[str]


class _Line(NamedTuple):
    """A row of the sheet, with the names of its images."""

    number: int
    names: list[str]
    row: Row


def import_fields(
    database: Database,
    path: AnyPath,
    *,
    item: str | None = None,
    label: str | None = None,
    images: str | Sequence[str] = (),
    decimal: str | None = None,
) -> FieldReport:
    """Give files the values of the rows that name them. See `Collection.import_fields`."""
    if decimal not in (None, ".", ","):
        raise QueryError(f"the decimal mark must be a point or a comma, not {decimal!r}")
    images = [images] if isinstance(images, str) else images
    with database.reading() as transaction:
        known = [field.name for field in known_fields(transaction).values()]
        table = read_sheet(path, [*filter(None, (item, label)), *images], known)
        pictures = find_pictures(transaction, table, [column_of(table, name) for name in images])
        sheet, lines, remarks = _read_lines(transaction, table, pictures, item, label, decimal)

    with database.writing() as transaction:
        # During a run, a file may show a new picture and still have the old picture's record.
        detach_from_replaced_files(transaction)
        sheets, holders = known_sheets(transaction), read_holders(transaction)
        label_ids = label_rows(transaction, _file_ids(pictures))
        key = _key_of(sheet, sheets, holders, set(label_ids.values()), lines)
        if key in sheets and not _is_at(sheets[key], path):
            remarks.append(f"it replaces {sheets[key].path}, as a newer version of that sheet")
        if key in sheets and sheets[key].item and not item:
            remarks.append(f"it has no items now; last time {sheets[key].item} named them")
        named = _holders_by_name(pictures, label_ids, holders, key)
        rows, unmatched = _rows_by_holder(lines, named, _holders_by_item(holders, key), pictures)
        if not rows:
            raise CollectionError(_nothing_fits(table, pictures, unmatched))

        counts = replace_rows(transaction, sheets | {key: sheet}, holders, {key: rows})
    if shared := sum(len(variants_of({key: some})) > 1 for some in rows.values() if some[1:]):
        remarks.append(f"{shared:,} of the files have several rows, which are kept as variants")
    if torn := sum(len({row.label for row in some} - {None}) > 1 for some in rows.values()):
        remarks.append(f"{torn:,} of the files have rows with different labels, and take the first")
    items = {row.item for some in rows.values() for row in some if row.item}
    columns = [table.headings[at] for at in pictures.columns]
    return FieldReport(*counts, len(items), sheet.fields, columns, unmatched, remarks)


def clear_fields(database: Database, path: AnyPath | None = None) -> int:
    """Remove one sheet, named by its path or its file name, or all. Returns the files affected."""
    with database.writing() as transaction:
        sheets = known_sheets(transaction)
        keys = list(sheets)
        if path is not None:
            keys = [key for key, one in sheets.items() if _is_at(one, path)]
            keys = keys or [key for key, one in sheets.items() if one.path.name == str(path)]
            if len(keys) != 1:
                choices = ", ".join(str(one.path) for one in sheets.values()) or "none"
                raise CollectionError(f"{path}: is not one imported sheet; they are: {choices}")
        if not keys:
            return 0
        kept = {key: one for key, one in sheets.items() if key not in keys}
        gone: dict[str, dict[int, list[Row]]] = {key: {} for key in keys}
        *_, removed = replace_rows(transaction, kept, read_holders(transaction), gone)
    return removed


def _read_lines(
    transaction: Transaction,
    table: Spreadsheet,
    pictures: Pictures,
    item: str | None,
    label: str | None,
    decimal: str | None,
) -> tuple[FieldSheet, list[_Line], list[str]]:
    """The description of a sheet, its rows with their values, and remarks on those."""
    item_at, label_at = (column_of(table, name) if name else None for name in (item, label))
    columns = [
        at
        for at in range(len(table.headings))
        if not (at in pictures.columns and holds_paths(table, at))
    ]
    codes = [at for at in (item_at, *pictures.columns) if at is not None]
    values, remarks = read_columns(table, columns, codes, decimal)
    items, given = (
        [None] * len(table.rows) if at is None else list(map(clean_label, table.texts(at)))
        for at in (item_at, label_at)
    )
    classes = list(map(spelt_as_in_use(transaction, given).get, given))
    fill_items(items, [*values.values(), classes])
    lines = [
        _Line(number, names, Row("", its_item, its_label, _present(values, cells)))
        for number, names, its_item, its_label, *cells in zip(
            table.lines, pictures.names, items, classes, *values.values(), strict=True
        )
    ]
    item, label = (None if at is None else table.headings[at] for at in (item_at, label_at))
    return FieldSheet(Path(table.path).resolve(), list(values), item, label), lines, remarks


def _present(names: Iterable[str], cells: Iterable[FieldValue | None]) -> dict[str, FieldValue]:
    return {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def _is_at(sheet: FieldSheet, path: AnyPath) -> bool:
    return sheet.path == Path(path).resolve()


def _key_of(
    sheet: FieldSheet,
    sheets: Mapping[str, FieldSheet],
    holders: Mapping[int, Holder],
    named: set[int],
    lines: Sequence[_Line],
) -> str:
    """The key of the stored sheet that this one is a version of, or else a new key.

    That is the sheet at the same path. Failing that, it is a sheet that has the same file name, or
    no column that this one lacks, and most of whose files this one names, directly or by item.

    Args:
        named: The rows of `labels` whose files this sheet names.
    """
    for key, old in sheets.items():
        if old.path == sheet.path:
            return key
    items = {line.row.item for line in lines}
    for key, old in sheets.items():
        if old.path.name == sheet.path.name or set(old.fields) <= set(sheet.fields):
            is_named = [
                id_ in named or any(not row.name and row.item in items for row in one.record[key])
                for id_, one in holders.items()
                if key in one.record and one.file_id
            ]
            if 2 * sum(is_named) > len(is_named):
                return key
    return str(max(map(int, sheets), default=0) + 1)


def _file_ids(pictures: Pictures) -> list[int]:
    return [fit for fit in pictures.fits.values() if isinstance(fit, int)]


def _holders_by_name(
    pictures: Pictures, label_ids: Mapping[int, int], holders: Mapping[int, Holder], key: str
) -> dict[str, list[int]]:
    """For each name in the sheet, the rows of `labels` that it describes.

    A name that fits no file keeps those that it had, since their files may have been renamed or
    forgotten since. One that fits also keeps the copies that other roots were given.
    """
    fits = ((name, fit) for name, fit in pictures.fits.items() if isinstance(fit, int))
    named = {name: [label_ids[fit]] for name, fit in fits if fit in label_ids}
    fitted, fitting = set(label_ids.values()), set(named)
    for id_, holder in holders.items():
        if id_ not in fitted:
            for name in {row.name for row in holder.record.get(key, ())}:
                if name in pictures.fits and (holder.is_copy or name not in fitting):
                    named.setdefault(name, []).append(id_)
    return named


def _holders_by_item(holders: Mapping[int, Holder], but: str) -> dict[str | None, set[int]]:
    """For each item, the rows of `labels` that are its images in any sheet but one."""
    of_item: dict[str | None, set[int]] = defaultdict(set)
    for id_, holder in holders.items():
        for key in holder.record.keys() - {but}:
            for row in holder.record[key]:
                if row.item and row.name:
                    of_item[row.item].add(id_)
    return of_item


def _rows_by_holder(
    lines: Sequence[_Line],
    named: Mapping[str, list[int]],
    of_item: dict[str | None, set[int]],
    pictures: Pictures,
) -> tuple[dict[int, list[Row]], list[Unmatched]]:
    """The rows for each row of `labels`, and the names and rows that describe no file.

    A row that names an item and no image describes all the images of that item.
    """
    for line in lines:
        if line.row.item:
            of_item[line.row.item].update(*(named.get(name, ()) for name in line.names))
    spread = sum(len(of_item.get(one.row.item, ())) for one in lines if not one.names)
    if spread > _MOST_SPREAD:
        raise QueryError(
            f"the rows without an image would make {spread:,} variants of their items' images, and "
            f"the limit is {_MOST_SPREAD:,}; choose an item column that has more values"
        )
    rows, unmatched = defaultdict(list), []
    for number, names, row in lines:
        found = {id_: name for name in reversed(names) for id_ in named.get(name, ())}
        if set(names) <= {row.item} and of_item.get(row.item):
            found = dict.fromkeys(of_item[row.item], "") | found
        elif not names:
            unmatched.append(Unmatched(number, row.item or "", _NO_IMAGE))
        else:
            missing = (name for name in names if name not in named)
            unmatched += [Unmatched(number, name, str(pictures.fits[name])) for name in missing]
        for id_, name in found.items():
            rows[id_].append(Row(name, *row[1:]))
    return rows, unmatched


def _nothing_fits(table: Spreadsheet, pictures: Pictures, unmatched: list[Unmatched]) -> str:
    if not table.rows:
        return f"{table.path}: has no rows below its headings; `fields clear` takes a sheet back"
    if not pictures.columns:
        return f"{table.path}: no column names indexed images; it has {', '.join(table.headings)}"
    return "; ".join([f"{table.path}: no row names an indexed image", *cited(unmatched)])
