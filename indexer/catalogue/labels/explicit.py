"""Explicit labels: edited or imported. An edit beats an import, which beats the folder."""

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
    """Label indexed files, all or none. None takes the edit back. A map labels its material."""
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
    """Let labels follow content that moved, stay on files that were edited, and on materials."""
    _follow_content(transaction)
    current = select(files.c.content_hash).where(files.c.id == labels.c.file_id)
    arrived = labels.c.file_id.in_(select(files.c.id).where(files.c.arrived))
    transaction.execute(
        update(labels).where(arrived).values(content_hash=current.scalar_subquery())
    )
    _follow_materials(transaction)


def _follow_content(transaction: Transaction) -> None:
    """Give each file that arrived the label which its content had where it came from."""
    arrived = select(files.c.content_hash).where(files.c.arrived).correlate(None)
    query = select(labels, files.c.state, files.c.content_hash.label("holds"), folders.c.root_id)
    query = query.select_from(labels.outerjoin(files).outerjoin(folders))
    offers = defaultdict(list)
    for label in transaction.execute(query.where(labels.c.content_hash.in_(arrived))):
        offers[label.content_hash].append(label)

    pairs = []
    for digest, offered in offers.items():
        takers = select(files.c.id, files.c.path, files.c.content_hash, folders.c.root_id).join(
            folders
        )
        takers = takers.where(
            files.c.content_hash == digest,
            func.likely(files.c.arrived),
            func.likely(files.c.state == State.RANKED),
        )
        labelled = {label.file_id for label in offered if label.holds == digest}
        candidates = [file for file in transaction.execute(takers) if file.id not in labelled]
        pairs += _pair_up(offered, candidates)

    # All labels are lifted before any is put down, since files may have traded names.
    lifted = [{"at": label.id} for label, _ in pairs if _has_left(label)]
    if lifted:
        transaction.execute(delete(labels).where(labels.c.id == bindparam("at")), lifted)
    for label, file in pairs:
        _copy(transaction, label, file, on_conflict="REPLACE")


def _has_left(label: AnyRow) -> bool:
    """Whether the catalogue knows that the labelled content is no longer at the label's path."""
    return bool(label.state in (None, State.GONE) or label.holds != label.content_hash)


def _pair_up(offered: list[AnyRow], takers: list[AnyRow]) -> list[tuple[AnyRow, AnyRow]]:
    """Match labels to files with the same content, those whose paths end most alike first.

    A mere copy takes no label, unless it has the same name in another root: that is a library on
    its way to a new disk.
    """
    scored = []
    for label in offered:
        is_free = _has_left(label) or not os.path.lexists(label.path)
        for file in takers:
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
    """How many last parts two paths have in common."""
    parts = (reversed(one.split(os.sep.encode())) for one in (path, other))
    return sum(takewhile(bool, map(operator.eq, *parts)))


def _follow_materials(transaction: Transaction) -> None:
    """When another map comes to stand for a material, it takes over the label."""
    heirs = files.alias()
    query = (
        select(labels, heirs.c.id.label("heir"))
        .select_from(labels.join(files).join(heirs, heirs.c.material_id == files.c.material_id))
        .where(files.c.state != State.RANKED, func.likely(heirs.c.state == State.RANKED))
    )
    for label in transaction.execute(query).all():
        heir = transaction.execute(select(files).where(files.c.id == label.heir)).one()
        _copy(transaction, label, heir, on_conflict="IGNORE")
        transaction.execute(delete(labels).where(labels.c.id == label.id))


def _copy(transaction: Transaction, label: AnyRow, file: AnyRow, *, on_conflict: str) -> None:
    row = {"file_id": file.id, "path": file.path, "content_hash": file.content_hash}
    row |= {"edited": label.edited, "imported": label.imported}
    transaction.execute(insert(labels).prefix_with(f"OR {on_conflict}"), row)
