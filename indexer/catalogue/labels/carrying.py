"""Keep each explicit label with its picture while files move, change, multiply and vanish.

1. A label stays with its file, or its material, for as long as that shows the picture.
2. Otherwise it passes to a file with the same content: one that has just arrived, or else an older
   copy. It never displaces a label that was set on that file.
3. Failing that it is orphaned, and passes to the next file that arrives with its content.

A copy that arrives under the same name in another root gets a copy of the label at once.

A "label" here is a row of the table `labels`, which also holds the file's record of fields.

Only the state at the last run and the present one are compared, so the steps between do not matter.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Select,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from graindex.indexer.catalogue.database import Database, Transaction, read_setting, write_setting
from graindex.indexer.catalogue.labels.resemblance import resembles
from graindex.indexer.catalogue.schema import State, files, folders, images, labels, thumbnails
from graindex.indexer.catalogue.sql import AnyRow, among, as_path, in_root

_LAST_IMAGE = "last_image"  # The setting with the highest image id when labels were last carried.
_CARRIED = ("edited", "imported", "record_id")
_IS_RANKED = func.likely(files.c.state == State.RANKED)
_LABELS = select(
    labels, files.c.content_hash.label("file_hash"), files.c.material_id, folders.c.root_id
).select_from(labels.outerjoin(files).outerjoin(folders))
# A *holder* is a ranked file that may receive a label. The row includes any label that it has.
_HOLDERS = (
    select(*files.c["id", "path", "content_hash"], folders.c.root_id)
    .add_columns(*labels.c[*_CARRIED, "is_copy"])
    .select_from(files.join(folders).outerjoin(labels))
)


class OrphanedLabel(NamedTuple):
    """An explicit label whose picture is no longer indexed, and the path that it last had."""

    path: Path
    label: str


def orphaned_labels(database: Database) -> list[OrphanedLabel]:
    """The explicit labels that have no file, sorted by path."""
    label = func.coalesce(labels.c.edited, labels.c.imported)
    query = select(labels.c.path, label).where(label.is_not(None))
    rows = database.rows(query.where(labels.c.file_id.is_(None)))
    return sorted(OrphanedLabel(as_path(path), label) for path, label in rows)


def carry_labels(transaction: Transaction) -> list[OrphanedLabel]:
    """Apply the module's rules, once a run has read its files. Returns the labels orphaned."""
    departed = detach_from_replaced_files(transaction)
    departed += _follow_materials(transaction, files.c.state.in_(set(State) - {State.RANKED}))
    departed += _detach(transaction, files.c.state == State.GONE)

    arrivals = select(files.c.content_hash).where(files.c.arrived).correlate(None)
    has_arrived = labels.c.content_hash.in_(arrivals)
    # A file that has become unreadable keeps its label, unless its content turns up elsewhere.
    is_free = labels.c.file_id.is_(None) | (files.c.state != State.RANKED)
    # Where paths tie, a label that has just left its file comes before an old orphan.
    free = _LABELS.where(has_arrived, is_free).order_by(~among(labels.c.id, departed))
    _move(transaction, _pairs(transaction, free, [files.c.arrived], _accepts))
    _copy_to_other_roots(transaction, _LABELS.where(has_arrived, _IS_RANKED))
    write_setting(transaction, _LAST_IMAGE, transaction.scalar(select(func.max(images.c.id))) or 0)
    return _pass_to_older_copies(transaction, departed)


def release_labels(transaction: Transaction, root_id: int) -> None:
    """Apply the module's rules to the labels of a root that is about to be deleted."""
    is_inside = in_root(root_id)
    # Marked as gone, none of its files can receive a label.
    transaction.execute(update(files).where(is_inside).values(state=State.GONE))
    departed = _follow_materials(transaction, is_inside) + _detach(transaction, is_inside)
    _pass_to_older_copies(transaction, departed)


def detach_from_replaced_files(transaction: Transaction, *where: ColumnElement[bool]) -> list[int]:
    """Detach the labels of files that now show another picture, and return their ids.

    The labels of retouched files take on the new content. `where` limits the files.
    """
    is_changed = labels.c.content_hash.is_distinct_from(files.c.content_hash)
    changed = transaction.execute(_LABELS.where(files.c.arrived, is_changed, *where)).all()
    retouched = {label.id for label in changed if _is_retouched(transaction, label)}
    for label in changed:
        if label.id in retouched:
            former = {*label.former_hashes, (label.content_hash or b"").hex()} - {""}
            now = {"content_hash": label.file_hash, "former_hashes": sorted(former)}
            transaction.execute(update(labels).where(labels.c.id == label.id), now)
    return _detach(transaction, among(labels.c.id, {label.id for label in changed} - retouched))


def _is_retouched(transaction: Transaction, label: AnyRow) -> bool:
    """Whether the new content of a label's file is a version of the labelled picture.

    It is if the file has had it before, or if it is new to the collection and looks like the old.
    """
    if label.content_hash is None or label.file_hash.hex() in label.former_hashes:
        return True
    was_shown = exists().where(
        images.c.content_hash == label.file_hash, images.c.released.is_not(None)
    )
    if (last_image := read_setting(transaction, _LAST_IMAGE)) is not None:
        # New content is released too, if the bit depth changes before its run is complete.
        was_shown = was_shown.where(images.c.id <= last_image)
    was_indexed = (
        exists().where(files.c.content_hash == label.file_hash, ~files.c.arrived)
        | was_shown
        | exists().where(labels.c.content_hash == label.file_hash)
    )
    if transaction.scalar(select(was_indexed)):
        return False
    first_page = select(thumbnails.c.data).join(images).order_by(images.c.page).limit(1)
    old, new = (
        transaction.scalar(first_page.where(images.c.content_hash == digest))
        for digest in (label.content_hash, label.file_hash)
    )
    # The old thumbnail is purged if the file stays unreadable for long.
    return not (old and new) or resembles(old, new)


def _detach(transaction: Transaction, condition: ColumnElement[bool]) -> list[int]:
    """Take the labels that meet a condition off their files, and return their ids."""
    ids = list(transaction.scalars(select(labels.c.id).join(files).where(condition)))
    transaction.execute(update(labels).where(among(labels.c.id, ids)).values(file_id=None))
    return ids


def _follow_materials(transaction: Transaction, condition: ColumnElement[bool]) -> list[int]:
    """Move the labels of the maps that meet a condition to the best map left of their material.

    Detaches those that this map does not accept, and returns their ids.
    """
    is_usable = func.likely(files.c.state.in_([State.RANKED, State.PENDING, State.SPARE]))
    maps = _HOLDERS.where(is_usable).order_by(~_IS_RANKED, files.c.priority)
    leaving = _LABELS.where(condition, files.c.material_id.is_not(None))
    refused = []
    for label in transaction.execute(leaving).all():
        best = transaction.execute(maps.where(files.c.material_id == label.material_id)).first()
        if best is None or best.id == label.file_id:
            continue
        if _accepts(label, best):
            _move(transaction, [(label, best)])
        else:
            refused.append(label.id)
    return _detach(transaction, among(labels.c.id, refused))


def _pass_to_older_copies(transaction: Transaction, ids: Sequence[int]) -> list[OrphanedLabel]:
    """Pass those of these labels that have no file to any copy. Returns the ones left over."""
    unplaced = _LABELS.where(among(labels.c.id, ids), labels.c.file_id.is_(None))
    _move(transaction, _pairs(transaction, unplaced, [], _accepts))
    rows = transaction.execute(unplaced)
    left = ((row.path, row.edited or row.imported) for row in rows)
    return sorted(OrphanedLabel(as_path(path), label) for path, label in left if label)


def _copy_to_other_roots(transaction: Transaction, query: Select[Any]) -> None:
    """Copy the labels of a query to unlabelled arrivals of the same name in other roots."""
    where = files.c.arrived, labels.c.id.is_(None)
    pairs = _pairs(transaction, query, where, lambda a, b: a.root_id != b.root_id, min_shared=1)
    if rows := [_merged(label, holder) | {"is_copy": True} for label, holder in pairs]:
        transaction.execute(insert(labels), rows)


def _pairs(
    transaction: Transaction,
    query: Select[Any],
    where: Sequence[ColumnElement[bool]],
    may_pair: Callable[[AnyRow, AnyRow], bool],
    min_shared: int = 0,
) -> list[tuple[AnyRow, AnyRow]]:
    """Pair the labels of a query one to one with holders of the same content that meet `where`.

    Paths that share the most trailing parts pair first, and they share at least `min_shared`.
    """
    contents = query.with_only_columns(labels.c.content_hash).correlate(None)
    same_content = _HOLDERS.where(files.c.content_hash.in_(contents), _IS_RANKED, *where)
    holders = {one.id: one for one in transaction.execute(same_content.order_by(files.c.path))}
    unpaired = {
        label.id: label
        for label in transaction.execute(query.order_by(labels.c.path, labels.c.id.desc()))
    }
    deepest = max((one.path.count(os.sep.encode()) for one in holders.values()), default=0)
    pairs = []
    for shared in range(deepest, min_shared - 1, -1):
        by_ending = defaultdict(list)
        for holder in holders.values():
            by_ending[_content_and_ending(holder, shared)].append(holder)
        for label in list(unpaired.values()):
            alike = by_ending[_content_and_ending(label, shared)]
            if found := next((one for one in alike if may_pair(label, one)), None):
                alike.remove(found)
                pairs.append((unpaired.pop(label.id), holders.pop(found.id)))
    return pairs


def _content_and_ending(row: AnyRow, parts: int) -> tuple[bytes, ...]:
    return row.content_hash, *row.path.split(os.sep.encode())[::-1][:parts]


def _accepts(label: AnyRow, holder: AnyRow) -> bool:
    """Whether a file would show this label, or for a row with only fields, have those fields."""
    merged = _merged(label, holder)
    if not (label.edited or label.imported):
        return bool(merged["record_id"] == label.record_id)
    return bool((merged["edited"] or merged["imported"]) == (label.edited or label.imported))


def _merged(label: AnyRow, holder: AnyRow) -> dict[str, Any]:
    """The row for a label that passes to a file. What that file has wins, unless it is a copy."""
    own = {name: None if holder.is_copy else getattr(holder, name) for name in _CARRIED}
    return {
        "file_id": holder.id,
        "path": holder.path,
        "content_hash": holder.content_hash,
        "former_hashes": label.former_hashes,
        **{name: own[name] or getattr(label, name) for name in _CARRIED},
        "is_copy": label.is_copy and not any(own.values()),
    }


def _move(transaction: Transaction, pairs: Sequence[tuple[AnyRow, AnyRow]]) -> None:
    """Move each label to its holder. It keeps its id."""
    if pairs:
        holder_ids = [holder.id for _, holder in pairs]
        transaction.execute(delete(labels).where(among(labels.c.file_id, holder_ids)))
        rows = [{"at": label.id, **_merged(label, holder)} for label, holder in pairs]
        transaction.execute(update(labels).where(labels.c.id == bindparam("at")), rows)
