"""Store explicit labels: those that a user has edited or imported."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, TypeAlias

from sqlalchemy import Text, bindparam, delete, func, select
from sqlalchemy.dialects.sqlite import insert as upsert

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.labels.carrying import detach_from_replaced_files
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.queries import LABEL, LABELLED, ranked_file_id
from graindex.indexer.catalogue.schema import files, labels
from graindex.indexer.catalogue.sql import among, plain_rows

Kind: TypeAlias = Literal["edited", "imported"]


def set_labels(
    database: Database, paths: AnyPath | Iterable[AnyPath], label: str | None
) -> str | None:
    """Set the edited label of indexed files, in one transaction. None removes the edit.

    The path of any map labels its whole material. Returns the label as it was stored: if other
    files have it in another letter case, it takes their spelling.
    """
    with database.writing() as transaction:
        file_ids = []
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            if (file_id := ranked_file_id(transaction, path)) is None:
                raise CollectionError(f"{path}: not in the collection; index its folder first")
            file_ids.append(file_id)
        label = spelt_as_in_use(transaction, [label], without=file_ids)[label]
        write_labels(transaction, "edited", dict.fromkeys(file_ids, label))
    return label


def spelt_as_in_use(
    transaction: Transaction, typed: Iterable[str | None], *, without: Collection[int] = ()
) -> dict[str | None, str | None]:
    """Each typed label as it is to be stored, ignoring the labels of the files in `without`.

    It is cleaned, and takes the letter case that is in use, or else that of its first mention.
    """
    cleaned = {text: clean_label(text or "") for text in dict.fromkeys(typed)}
    new = [label for label in cleaned.values() if label]
    in_use = labels_in_use(transaction, without=without) if new else []
    usual = {label.casefold(): label for label in reversed([*in_use, *new])}
    spelt = {label: usual[label.casefold()] for label in new} | {label: label for label in in_use}
    return {text: spelt.get(label or "") for text, label in cleaned.items()}


def labels_in_use(transaction: Transaction, *, without: Collection[int] = ()) -> list[str]:
    """The labels that entries have, the most frequent first, leaving out some files by id."""
    query = select(LABEL).select_from(LABELLED).where(~among(files.c.id, without))
    query = query.group_by(LABEL).order_by(func.count().desc(), LABEL)
    return list(filter(None, transaction.scalars(query)))


def write_labels(transaction: Transaction, kind: Kind, by_file: Mapping[int, str | None]) -> None:
    """Set one kind of label, by file id, to text from `clean_label`. None removes it."""
    if not by_file:
        return
    # During a run, a file may show a new picture and still have the old picture's label.
    detach_from_replaced_files(transaction, among(files.c.id, by_file))
    source = select(files.c.id, files.c.path, files.c.content_hash, bindparam("label", type_=Text))
    statement = upsert(labels).from_select(
        ["file_id", "path", "content_hash", kind], source.where(files.c.id == bindparam("at"))
    )
    latest = {name: statement.excluded[name] for name in (kind, "is_copy")}
    transaction.execute(
        statement.on_conflict_do_update(["file_id"], set_=latest),
        [{"at": id_, "label": label} for id_, label in by_file.items()],
    )
    delete_empty_labels(transaction)


def label_rows(transaction: Transaction, file_ids: Iterable[int]) -> dict[int, int]:
    """The id of each file's row in `labels`, by file id. A missing row is added.

    A row that was copied from another root becomes the file's own.
    """
    file_ids = set(file_ids)
    source = select(files.c.id, files.c.path, files.c.content_hash)
    statement = upsert(labels).from_select(
        ["file_id", "path", "content_hash"], source.where(among(files.c.id, file_ids))
    )
    transaction.execute(
        statement.on_conflict_do_update(
            ["file_id"], set_={"is_copy": False}, where=labels.c.is_copy
        )
    )
    query = select(labels.c.file_id, labels.c.id).where(among(labels.c.file_id, file_ids))
    return dict(plain_rows(transaction, query))


def delete_empty_labels(transaction: Transaction) -> None:
    """Delete the rows of `labels` that hold neither a label nor a record."""
    is_empty = (column.is_(None) for column in labels.c["edited", "imported", "record_id"])
    transaction.execute(delete(labels).where(*is_empty))
