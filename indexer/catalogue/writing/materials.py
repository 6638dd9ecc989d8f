"""Store the materials that names propose, and those that pixels then confirm.

A scan writes `proposals`. A *group* is the proposals with one key. Only its confirmation puts files
into a material, and it is due again whenever one of them is added, changed or gone.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, delete, exists, func, insert, select, update
from sqlalchemy.dialects.sqlite import insert as upsert

from graindex.core.text import as_text
from graindex.core.walk import Listing
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.materials import Member, propose_materials, variation_key
from graindex.indexer.catalogue.schema import (
    ONLINE_FILES,
    State,
    entries,
    files,
    folders,
    materials,
    proposals,
)
from graindex.indexer.catalogue.sql import among, as_path
from graindex.indexer.catalogue.writing.backlog import Backlog
from graindex.indexer.catalogue.writing.files import UPDATE_FILE, mark_dirty, requeue_spare_maps
from graindex.indexer.loader import is_clip

_ONLINE_PROPOSALS = proposals.join(ONLINE_FILES)
_IS_PRESENT = files.c.state != State.GONE
_GONE_FILES = select(files.c.id).where(files.c.state == State.GONE)
_COMPARED = ("stamp", *Member._fields)
_FILES_OF = (
    select(files.c.id, files.c.path, files.c.material_id, *proposals.c[_COMPARED])
    .select_from(files.outerjoin(proposals))
    .where(files.c.folder_id == bindparam("folder_id"), _IS_PRESENT)
)


class Group(NamedTuple):
    """The online files that are proposed as one material, with their ids, by path."""

    key: bytes
    members: dict[Path, Member]
    file_ids: dict[Path, int]


class _Place(NamedTuple):
    """The columns of a file that put it in a material. By default it is an ordinary image."""

    material_id: int | None = None
    role: str | None = None
    priority: int | None = None


def record_proposals(transaction: Transaction, folder_id: int, listing: Listing) -> None:
    """Store what the names in a folder propose. Call it after the folder's files are stored."""
    stills = [name for name in listing.stamps if not is_clip(name)]
    members = propose_materials(Path(listing.folder), stills)
    outdated, new, released = [], [], {}
    for file in transaction.execute(_FILES_OF, {"folder_id": folder_id}).all():
        name = os.fsdecode(file.path).rpartition(os.sep)[2]
        row = {}
        if member := members.get(name):
            texts = {"key": os.fsencode(member.key), "name": as_text(member.name)}
            row = member._asdict() | texts | {"stamp": listing.stamps[name]}
        elif file.material_id is not None:
            released[file.id] = _Place()
        if file[3:] != tuple(map(row.get, _COMPARED)):
            outdated.append(file.id)
            new += [row | {"file_id": file.id}] if row else []
    if outdated:
        withdraw_proposals(transaction, among(proposals.c.file_id, outdated))
    if new:
        transaction.execute(insert(proposals), new)
    if released:
        _place_files(transaction, released)


def withdraw_proposals(transaction: Transaction, condition: ColumnElement[bool]) -> None:
    """Delete the proposals that meet a condition, and make the rest of their groups due."""
    keys = select(proposals.c.key).where(condition).correlate(None)
    transaction.execute(update(proposals).where(proposals.c.key.in_(keys)).values(due=True))
    transaction.execute(delete(proposals).where(condition))


def due_groups(database: Database) -> Backlog[Group]:
    """The groups in which an online file has been added, changed or lost since their check."""
    with database.writing() as transaction:
        withdraw_proposals(transaction, proposals.c.file_id.in_(_GONE_FILES))
        due = select(proposals.c.key).select_from(_ONLINE_PROPOSALS).where(proposals.c.due)
        keys = sorted(set(transaction.scalars(due)))

    def read(key: bytes) -> Group:
        query = select(files.c.path, proposals).select_from(_ONLINE_PROPOSALS)
        with database.reading() as transaction:
            found = transaction.execute(query.where(proposals.c.key == key))
            rows = {as_path(row["path"]): row for row in found.mappings()}
        members = {
            path: Member(os.fsdecode(key), *(row[name] for name in Member._fields[1:]))
            for path, row in rows.items()
        }
        return Group(key, members, {path: row["file_id"] for path, row in rows.items()})

    return Backlog(len(keys), map(read, keys))


def record_verdict(
    transaction: Transaction, group: Group, maps: Collection[Path], *, is_final: bool
) -> None:
    """Make a material of the confirmed `maps` of a group, and ordinary images of its other files.

    Each colour variation becomes a material, and the first holds the maps that they share. Unless
    the verdict `is_final`, the group stays due.
    """
    members = {path: group.members[path] for path in maps}
    variations = sorted({one.variation for one in members.values() if one.role == "colour"}) or [0]
    places = dict.fromkeys(group.file_ids.values(), _Place())
    if members:
        name = min(member.name for member in members.values())
        ids = {
            variation: _put_material(transaction, variation_key(group.key, variation), name)
            for variation in variations
        }
        for path, member in members.items():
            material_id = ids[member.variation if member.role == "colour" else variations[0]]
            places[group.file_ids[path]] = _Place(material_id, member.role, member.priority)
    _place_files(transaction, places)
    # The offline files become due, so that the group is checked again when they are back.
    is_due = ~among(proposals.c.file_id, places if is_final else ())
    changed = update(proposals).where(proposals.c.key == group.key, proposals.c.due != is_due)
    transaction.execute(changed.values(due=is_due))


def sole_material() -> ColumnElement[str]:
    """For a row of `folders`, the name of its material if it holds one and nothing else."""
    is_inside = (files.c.folder_id == folders.c.id) & _IS_PRESENT
    has_others = exists().where(is_inside, func.likely(files.c.material_id.is_(None)))
    name = select(func.min(materials.c.name)).join_from(files, materials).where(is_inside)
    name = name.having(func.count(materials.c.name.distinct()) == 1).group_by(files.c.folder_id)
    return case((~has_others, name.scalar_subquery()))


def _put_material(transaction: Transaction, key: bytes, name: str) -> int:
    """Store a material or its new name, and return its id."""
    statement = upsert(materials).values(key=key, name=name)
    renamed = statement.on_conflict_do_update(["key"], set_={"name": name})
    return int(transaction.execute(renamed.returning(materials.c.id)).scalar_one())


def _place_files(transaction: Transaction, places: Mapping[int, _Place]) -> None:
    """Give files, by id, their places. Those that move become pending, to be ranked afresh."""
    stored = select(files.c.id, *files.c[_Place._fields]).where(among(files.c.id, places))
    moved = [row for row in transaction.execute(stored) if row[1:] != places[row.id]]
    if moved:
        pending = {"state": State.PENDING, "cause": None}
        transaction.execute(
            UPDATE_FILE, [{"at": row.id, **places[row.id]._asdict(), **pending} for row in moved]
        )
        # A former spare map is read as an arrival, so a label that a merge orphaned returns to it.
        unranked = ~exists().where(entries.c.file_id == files.c.id) & ~files.c.arrived
        forgotten = update(files).where(among(files.c.id, (row.id for row in moved)), unranked)
        transaction.execute(forgotten.values(content_hash=None))
        requeue_spare_maps(transaction, (row.material_id for row in moved))
        mark_dirty(transaction)
