"""Queries that find entries by path or filter, and read them with their labels and maps."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, func, or_, select

from graindex.core.files import AnyPath
from graindex.core.paths import as_spelt_on_disk
from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.fields.conditions import variant_tests
from graindex.indexer.catalogue.fields.known import known_sheets
from graindex.indexer.catalogue.records import Entry, Filter, Map, Span, Variant
from graindex.indexer.catalogue.region import read_region_boxes
from graindex.indexer.catalogue.schema import (
    State,
    entries,
    files,
    folders,
    images,
    items,
    labels,
    materials,
    roots,
    variants,
)
from graindex.indexer.catalogue.sql import among, as_path, below, first_id, plain_rows
from graindex.indexer.loader import is_clip

# An entry's label, the tables that it needs, and the query for all the fields of an `Entry`.
LABEL = func.coalesce(labels.c.edited, labels.c.imported, folders.c.label)
LABELLED = entries.join(files).join(folders).outerjoin(labels)
_IS_ITS_VARIANT = variants.c.record_id == labels.c.record_id
_VARIANTS = (
    select(labels.c.file_id, items.c.name, variants.c.fields)
    .select_from(labels.join(variants, _IS_ITS_VARIANT))
    .outerjoin(items, items.c.id == variants.c.item_id)
    .order_by(variants.c.id)
)
ENTRIES = select(
    entries.c.id,
    entries.c.file_id,
    files.c.path,
    entries.c.page,
    LABEL.label("label"),
    entries.c.image_id,
    images.c.width,
    images.c.height,
    images.c.bit_depth,
    roots.c.online,
    roots.c.path.label("root"),
    materials.c.name,
    materials.c.key,
    files.c.material_id,
).select_from(LABELLED.join(images).join(roots).outerjoin(materials))


def ranked_file_id(transaction: Transaction, path: AnyPath) -> int | None:
    """The id of the file with entries for an indexed path: itself, or its material's ranked map."""
    file_id = file_id_at(transaction, path)
    material = transaction.scalar(select(files.c.material_id).where(files.c.id == file_id))
    is_it = files.c.id == file_id if material is None else files.c.material_id == material
    query = select(files.c.id).join(entries).where(is_it)
    return first_id(transaction, query.order_by(files.c.state != State.RANKED).limit(1))


def file_id_at(transaction: Transaction, path: AnyPath) -> int | None:
    """The id of the file that is indexed at a path, whatever its state."""
    for spelling in _spellings(path):
        query = select(files.c.id).where(files.c.path == os.fsencode(spelling))
        if (file_id := transaction.scalar(query)) is not None:
            return int(file_id)
    return None


def _spellings(path: AnyPath) -> Iterator[Path]:
    """The forms in which a path may be stored.

    Links are resolved down to its root and not below, and any of its parents may be that root.
    """
    absolute = Path(path).expanduser().absolute()
    yield absolute
    resolved = (
        Path(os.path.realpath(folder), absolute.relative_to(folder))
        for folder in (*absolute.parents, absolute)
    )
    yield from map(as_spelt_on_disk, dict.fromkeys(resolved))


def _conditions_of(where: Filter | None) -> Iterator[ColumnElement[bool]]:
    """The SQL conditions of a filter but for its item and fields, on `LABELLED` and `images`."""
    if where is None:
        return
    if where.labels is not None:
        wanted = [where.labels] if isinstance(where.labels, str) else where.labels
        yield func.coalesce(LABEL, "").in_([label or "" for label in wanted])
    if where.folder is not None:
        yield or_(*(below(files.c.path, folder) for folder in set(_spellings(where.folder))))
    if where.min_side is not None:
        yield func.min(images.c.width, images.c.height) >= where.min_side
    if where.max_side is not None:
        yield func.max(images.c.width, images.c.height) <= where.max_side
    if where.words is not None:
        root = roots.alias()
        start = select(func.length(root.c.path) + 1).where(root.c.id == folders.c.root_id)
        below_root = func.substr(files.c.path, start.scalar_subquery())
        yield func.is_named(as_text(where.words), below_root, LABEL)


def select_filtered(
    transaction: Transaction,
    where: Filter | None,
    *columns: ColumnElement[Any],
    few: bool = False,
    by_variant: bool = False,
) -> Select[Any]:
    """Select columns over the entries that pass a filter, once for each variant that does.

    Args:
        few: The caller adds a condition that leaves few entries.
        by_variant: The columns need `variants`.
    """
    conditions = list(_conditions_of(where))
    on_variant, need_variant = variant_tests(transaction, where, few=few)
    tables = _joined(bool(conditions), bool(on_variant) or by_variant, need_variant)
    return select(*columns).select_from(tables).where(*conditions, *on_variant)


@cache
def _joined(with_files: bool, with_variants: bool, need_variant: bool) -> FromClause:
    """`entries` with no more tables than a filter needs."""
    tables = entries.join(files).join(folders).join(images) if with_files else entries
    if with_files or with_variants:
        tables = tables.join(
            labels, labels.c.file_id == entries.c.file_id, isouter=not need_variant
        )
    return (
        tables.join(variants, _IS_ITS_VARIANT, isouter=not need_variant)
        if with_variants
        else tables
    )


def read_entries(
    transaction: Transaction, query: Select[Any], where: Filter | None = None
) -> list[Entry]:
    """Run `ENTRIES` with conditions added, and attach each entry's maps and passing variants."""
    rows = transaction.execute(query).all()
    maps = _read_maps(transaction, {row.material_id: row.key for row in rows if row.key})
    by_file = _read_variants(transaction, {row.file_id for row in rows}, where)
    root_paths = {root: as_path(root) for root in {row.root for row in rows}}
    paths = {row.id: as_path(row.path) for row in rows}
    shots = _read_shots(transaction, [id_ for id_, path in paths.items() if is_clip(path)])
    boxes = read_region_boxes(transaction, {row.image_id for row in rows})
    return [
        Entry(
            id=row.id,
            path=paths[row.id],
            page=row.page,
            label=row.label,
            image_id=row.image_id,
            width=row.width,
            height=row.height,
            online=row.online,
            root=root_paths[row.root],
            material=row.name,
            maps=tuple(maps.get(row.material_id, ())),
            bit_depth=row.bit_depth or None,
            variants=tuple(by_file.get(row.file_id, ())),
            shot=shots.get(row.id),
            region_box=boxes.get(row.image_id),
        )
        for row in rows
    ]


def _read_shots(transaction: Transaction, entry_ids: Collection[int]) -> dict[int, Span]:
    """The spans of some entries of clips, by id."""
    query = select(*entries.c["id", "shot_start", "shot_end"]).where(among(entries.c.id, entry_ids))
    rows = plain_rows(transaction, query) if entry_ids else ()
    return {id_: Span(*span) for id_, *span in rows}


def _read_variants(
    transaction: Transaction, file_ids: Collection[int], where: Filter | None
) -> dict[int, list[Variant]]:
    """The variants that pass a filter, by the ids of some files that do."""
    if not known_sheets(transaction):
        return {}
    query = _VARIANTS.where(among(labels.c.file_id, file_ids))
    rows = list(plain_rows(transaction, query))
    if where and len(rows) > len({file_id for file_id, *_ in rows}):  # A file's only one passes.
        passing = variant_tests(transaction, where, few=True).conditions
        rows = list(plain_rows(transaction, query.where(*passing)))
    found = defaultdict(list)
    for file_id, item, values in rows:
        found[file_id].append(Variant(item, json.loads(values)))
    return found


def _read_maps(transaction: Transaction, keys: Mapping[int, bytes]) -> dict[int, list[Map]]:
    """The maps of some materials, given as keys by id. A colour variation has its set's too."""
    maps = defaultdict(list)
    members = select(*files.c["material_id", "role", "path"])
    members = members.order_by(files.c.priority, files.c.path)
    if keys:
        for id_, role, path in transaction.execute(members.where(among(files.c.material_id, keys))):
            maps[id_].append(Map(role, as_path(path)))
    for id_, key in keys.items():
        set_key, _, variation = key.partition(b"\0")  # See `materials.variation_key`.
        if variation:
            shared = members.join(materials).where(
                materials.c.key.between(set_key, set_key + b"\1"),
                files.c.material_id != id_,
                files.c.role != "colour",
            )
            maps[id_] += [Map(role, as_path(path)) for _, role, path in transaction.execute(shared)]
    return maps
