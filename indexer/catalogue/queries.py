"""Queries that find entries by path or filter, and read them with their labels and maps."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, func, or_, select

from graindex.core.files import AnyPath
from graindex.core.paths import as_spelt_on_disk
from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Transaction, read_setting
from graindex.indexer.catalogue.fields.conditions import variant_tests
from graindex.indexer.catalogue.fields.known import known_sheets
from graindex.indexer.catalogue.records import Entry, Filter, Map, Span, Variant
from graindex.indexer.catalogue.schema import (
    State,
    crops,
    entries,
    files,
    folders,
    images,
    items,
    labels,
    materials,
    outlines,
    roots,
    variants,
)
from graindex.indexer.catalogue.sql import among, as_path, below, first_id, plain_rows
from graindex.indexer.decoding.picture import Box
from graindex.indexer.loader import is_clip

LABEL = func.coalesce(labels.c.edited, labels.c.imported, folders.c.label)
LABELLED = entries.join(files).join(folders).outerjoin(labels)
"""The tables that `LABEL`, the label that an entry shows, is selected from."""
_IS_ITS_VARIANT = variants.c.record_id == labels.c.record_id
OUTLINED = outlines.join(crops, (crops.c.image_id == outlines.c.image_id) & crops.c.is_whole)
"""Each outline of the indexed region, with the crop that holds its box."""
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
    if with_variants:
        tables = tables.join(variants, _IS_ITS_VARIANT, isouter=not need_variant)
    return tables


def entry_passes(
    transaction: Transaction, where: Filter | None, image_ids: Iterable[int] | None = None
) -> list[ColumnElement[bool]]:
    """The condition on `entries.c.id` for passing a filter and showing one of some images.

    The list is empty if every entry passes.
    """
    passing = select_filtered(transaction, where, entries.c.id, few=image_ids is not None)
    if image_ids is not None:
        passing = passing.where(among(entries.c.image_id, image_ids))
    return [] if passing.whereclause is None else [entries.c.id.in_(passing.correlate(None))]


def whole_crops(image_ids: Iterable[int] | None = None) -> Select[Any]:
    """Select the id of the whole crop of each image with an entry, or of those among some."""
    # The whole is stored before the tiles, so the limit spares reading their rows.
    crop = crops.alias()
    whole = select(crop.c.id).where(crop.c.image_id == entries.c.image_id, crop.c.is_whole).limit(1)
    query = select(whole.scalar_subquery()).select_from(entries).group_by(entries.c.image_id)
    return query if image_ids is None else query.where(among(entries.c.image_id, image_ids))


def read_entries(
    transaction: Transaction, query: Select[Any], where: Filter | None = None
) -> list[Entry]:
    """Run `ENTRIES` with conditions added, and attach each entry's maps and passing variants."""
    rows = transaction.execute(query).all()
    maps = _read_maps(transaction, {row.material_id: row.key for row in rows if row.key})
    by_file = read_variants(transaction, {row.file_id for row in rows}, where)
    root_paths = {root: as_path(root) for root in {row.root for row in rows}}
    paths = {row.id: as_path(row.path) for row in rows}
    shots = _read_shots(transaction, [id_ for id_, path in paths.items() if is_clip(path)])
    boxes = _read_region_boxes(transaction, {row.image_id for row in rows})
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


def _read_region_boxes(transaction: Transaction, image_ids: Collection[int]) -> dict[int, Box]:
    """By id, the box of the indexed region in each of these images that has it."""
    if not read_setting(transaction, "region"):
        return {}
    query = select(outlines.c.image_id, *crops.c[Box._fields]).select_from(OUTLINED)
    rows = plain_rows(transaction, query.where(among(outlines.c.image_id, image_ids)))
    return {id_: Box(*box) for id_, *box in rows}


def read_variants(
    transaction: Transaction, file_ids: Collection[int], where: Filter | None = None
) -> dict[int, list[Variant]]:
    """By file id, the variants that pass a filter. Each of these files must pass it."""
    if not known_sheets(transaction):
        return {}
    query = _VARIANTS.where(among(labels.c.file_id, file_ids))
    rows = list(plain_rows(transaction, query))
    # A file's only variant is known to pass, so the filter is needed only if some have several.
    if where and len(rows) > len({file_id for file_id, *_ in rows}):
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
