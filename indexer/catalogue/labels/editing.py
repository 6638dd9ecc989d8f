"""Label edits that can be undone and that spare later ones, and labels that a user confirms."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, get_args

from sqlalchemy import select

from graindex.indexer.catalogue.database import Database, Transaction, read_setting, write_setting
from graindex.indexer.catalogue.labels.explicit import Kind, spelt_as_in_use, write_labels
from graindex.indexer.catalogue.queries import LABEL, LABELLED
from graindex.indexer.catalogue.records import Entry
from graindex.indexer.catalogue.schema import entries, labels
from graindex.indexer.catalogue.sql import among, plain_rows

_CONFIRMED = "confirmed_labels"  # The setting that lists them, as pairs of image id and label.


class LabelEdit(NamedTuple):
    """An entry's label of one kind before and after a change. None stands for having none."""

    entry_id: int
    image_id: int
    before: str | None
    after: str | None
    kind: Kind = "edited"


class _Stored(NamedTuple):
    file_id: int
    label: str | None
    edited: str | None
    imported: str | None


def relabel(
    database: Database, changes: Mapping[Entry, str | None], *, if_unchanged: bool
) -> list[LabelEdit]:
    """Set the edited labels of entries in one transaction. See `Collection.relabel`."""
    with database.writing() as transaction:
        stored = _stored(transaction, (entry.id for entry in changes))
        due = {
            entry: now
            for entry in changes
            if (now := stored.get((entry.id, entry.image_id)))
            and (now.label == entry.label or not if_unchanged)
        }
        file_ids = [now.file_id for now in due.values()]
        spelt = spelt_as_in_use(transaction, changes.values(), without=file_ids)
        by_file = {now.file_id: spelt[changes[entry]] for entry, now in due.items()}
        write_labels(transaction, "edited", by_file)
    return [
        LabelEdit(entry.id, entry.image_id, now.edited, by_file[now.file_id])
        for entry, now in due.items()
    ]


def undo_edits(database: Database, edits: Iterable[LabelEdit]) -> int:
    """Take edits back, but for those of entries that were edited again. Counts the entries."""
    edits = list(edits)
    with database.writing() as transaction:
        stored = _stored(transaction, (edit.entry_id for edit in edits))
        due = [
            (now.file_id, edit)
            for edit in edits
            if (now := stored.get((edit.entry_id, edit.image_id)))
            and getattr(now, edit.kind) == edit.after
        ]
        for kind in get_args(Kind):
            write_labels(transaction, kind, {at: one.before for at, one in due if one.kind == kind})
    return len(due)


def write_imported(transaction: Transaction, by_file: Mapping[int, str | None]) -> list[LabelEdit]:
    """Set imported labels by file id, and return an edit for each entry whose own has changed."""
    entry_ids = transaction.scalars(select(entries.c.id).where(among(entries.c.file_id, by_file)))
    stored = _stored(transaction, entry_ids.all())
    write_labels(transaction, "imported", by_file)
    return [
        LabelEdit(*ids, was.imported, by_file[was.file_id], "imported")
        for ids, was in stored.items()
        if was.imported != by_file[was.file_id]
    ]


def confirm_labels(database: Database, chosen: Iterable[Entry], *, confirmed: bool) -> None:
    """Record that these images rightly have the labels that their entries show, or forget it."""
    pairs = {(entry.image_id, entry.label) for entry in chosen if entry.label}
    with database.writing() as transaction:
        known = set(map(tuple, read_setting(transaction, _CONFIRMED, [])))
        known = known | pairs if confirmed else known - pairs
        write_setting(transaction, _CONFIRMED, sorted(map(list, known)))


def confirmation_test(database: Database) -> Callable[[Entry], bool]:
    """A function that tells whether an entry's label is confirmed, as things stand now."""
    known = set(map(tuple, database.setting(_CONFIRMED, [])))
    return lambda entry: (entry.image_id, entry.label) in known


def _stored(transaction: Transaction, entry_ids: Iterable[int]) -> dict[tuple[int, int], _Stored]:
    """By entry id and image id, so that a file which now shows another picture is not found."""
    query = select(*entries.c["id", "image_id", "file_id"], LABEL, *labels.c[get_args(Kind)])
    query = query.select_from(LABELLED).where(among(entries.c.id, entry_ids))
    return {row[:2]: _Stored(*row[2:]) for row in plain_rows(transaction, query)}
