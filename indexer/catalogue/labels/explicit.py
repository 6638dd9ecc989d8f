"""Store explicit labels (edited or imported), and keep them with files that move or change."""

import operator
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Literal

from sqlalchemy import Text, bindparam, delete, func, insert, select, update
from sqlalchemy.dialects.sqlite import insert as upsert

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.queries import ranked_file_id
from graindex.indexer.catalogue.schema import State, files, folders, labels
from graindex.indexer.catalogue.sql import AnyRow


def set_labels(database: Database, paths: AnyPath | Iterable[AnyPath], label: str | None) -> None:
    """Set the edited label of indexed files, in one transaction. None removes the edit.

    The path of any map labels its whole material.
    """
    with database.writing() as transaction:
        edits = {}
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            if (file_id := ranked_file_id(transaction, path)) is None:
                raise CollectionError(f"{path}: not in the collection; index its folder first")
            edits[file_id] = label
        write_labels(transaction, "edited", edits)


def write_labels(
    transaction: Transaction, kind: Literal["edited", "imported"], by_file: Mapping[int, str | None]
) -> None:
    """Set one kind of label, by file id. None removes it."""
    if not by_file:
        return
    source = select(files.c.id, files.c.path, files.c.content_hash, bindparam("label", type_=Text))
    statement = upsert(labels).from_select(
        ["file_id", "path", "content_hash", kind], source.where(files.c.id == bindparam("at"))
    )
    latest = {name: statement.excluded[name] for name in (kind, "content_hash")}
    transaction.execute(
        statement.on_conflict_do_update(["file_id"], set_=latest),
        [{"at": id_, "label": clean_label(label or "")} for id_, label in by_file.items()],
    )
    transaction.execute(
        delete(labels).where(labels.c.edited.is_(None), labels.c.imported.is_(None))
    )


def carry_labels(transaction: Transaction) -> None:
    """Reattach labels after a run has read its files.

    A label follows content that moved, stays on a file that was edited in place, and passes to the
    map that is now ranked for its material.
    """
    _follow_content(transaction)
    current = select(files.c.content_hash).where(files.c.id == labels.c.file_id)
    arrived = labels.c.file_id.in_(select(files.c.id).where(files.c.arrived))
    transaction.execute(
        update(labels).where(arrived).values(content_hash=current.scalar_subquery())
    )
    _follow_materials(transaction)


def _follow_content(transaction: Transaction) -> None:
    """Give each file with new content the label that this content had at its old path."""
    arrived = select(files.c.content_hash).where(files.c.arrived).correlate(None)
    query = select(
        labels, files.c.state, files.c.content_hash.label("file_hash"), folders.c.root_id
    )
    query = query.select_from(labels.outerjoin(files).outerjoin(folders))
    by_content = defaultdict(list)
    for label in transaction.execute(query.where(labels.c.content_hash.in_(arrived))):
        by_content[label.content_hash].append(label)

    pairs = []
    for digest, stored in by_content.items():
        arrivals = select(*files.c["id", "path", "content_hash"], folders.c.root_id).join(folders)
        arrivals = arrivals.where(
            files.c.content_hash == digest,
            func.likely(files.c.arrived),
            func.likely(files.c.state == State.RANKED),
        )
        labelled = {label.file_id for label in stored if label.file_hash == digest}
        candidates = [file for file in transaction.execute(arrivals) if file.id not in labelled]
        pairs += _pair_up(stored, candidates)

    # Delete all old rows before inserting any, since files may have swapped names.
    moved = [{"at": label.id} for label, _ in pairs if _has_left(label)]
    if moved:
        transaction.execute(delete(labels).where(labels.c.id == bindparam("at")), moved)
    for label, file in pairs:
        _copy(transaction, label, file, on_conflict="REPLACE")


def _has_left(label: AnyRow) -> bool:
    """Whether the catalogue knows that the labelled content is no longer at the label's path."""
    return bool(label.state in (None, State.GONE) or label.file_hash != label.content_hash)


def _pair_up(stored: list[AnyRow], arrivals: list[AnyRow]) -> list[tuple[AnyRow, AnyRow]]:
    """Match labels one to one with files of the same content, the most similar paths first.

    While the labelled file still exists, a copy takes its label only if it has the same name in
    another root, as when a library is being copied to a new disk.
    """
    scored = []
    for label in stored:
        is_free = _has_left(label) or not os.path.lexists(label.path)
        for file in arrivals:
            likeness = _shared_ending(label.path, file.path)
            if is_free or (likeness and label.root_id != file.root_id):
                scored.append(((likeness, is_free, label.id), label, file))
    pairs, given, taken = [], set(), set()
    for _, label, file in sorted(scored, key=lambda match: match[0], reverse=True):
        if label.id not in given and file.id not in taken:
            pairs.append((label, file))
            given.add(label.id)
            taken.add(file.id)
    return pairs


def _shared_ending(path: bytes, other: bytes) -> int:
    """The number of trailing components that two paths share."""
    parts = (reversed(one.split(os.sep.encode())) for one in (path, other))
    return sum(takewhile(bool, map(operator.eq, *parts)))


def _follow_materials(transaction: Transaction) -> None:
    """Move the label of a map that is no longer ranked to its material's ranked map."""
    successors = files.alias()
    query = (
        select(labels, successors.c.id.label("successor"))
        .select_from(
            labels.join(files).join(successors, successors.c.material_id == files.c.material_id)
        )
        .where(files.c.state != State.RANKED, func.likely(successors.c.state == State.RANKED))
    )
    for label in transaction.execute(query).all():
        successor = transaction.execute(select(files).where(files.c.id == label.successor)).one()
        _copy(transaction, label, successor, on_conflict="IGNORE")
        transaction.execute(delete(labels).where(labels.c.id == label.id))


def _copy(transaction: Transaction, label: AnyRow, file: AnyRow, *, on_conflict: str) -> None:
    """Insert a label for a file. `on_conflict` says what to do if the file already has one."""
    row = {"file_id": file.id, "path": file.path, "content_hash": file.content_hash}
    row |= {"edited": label.edited, "imported": label.imported}
    transaction.execute(insert(labels).prefix_with(f"OR {on_conflict}"), row)
