"""Writes images with their crops and values, and the entries that point to them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from graindex.indexer.catalogue.schema import (
    crops,
    descriptors,
    entries,
    images,
    thumbnails,
    values,
)
from graindex.indexer.catalogue.sql import among, first_id
from graindex.indexer.decoding.picture import Box
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.pipeline.extraction import Description, Recipe


class ImageKey(NamedTuple):
    """What fixes an image's pixels, and so its values."""

    content_hash: bytes
    page: int
    bit_depth: int


_FIND_IMAGE = select(images.c.id).where(
    *(images.c[name] == bindparam(name) for name in ImageKey._fields)
)
_REGIONS_OF = select(crops.c.id, *crops.c[Box._fields]).where(
    crops.c.image_id == bindparam("image_id")
)
_ENTRY_OF = select(entries.c.id, entries.c.image_id).where(
    entries.c.file_id == bindparam("file_id"), entries.c.page == bindparam("page")
)
_IS_USED = exists().where(entries.c.image_id == images.c.id)


def find_image(connection: Connection, key: ImageKey) -> int | None:
    return first_id(connection, _FIND_IMAGE, **key._asdict())


class Store:
    """Stores what one recipe computes."""

    def __init__(self, connection: Connection, recipe: Recipe) -> None:
        self._recipe = recipe
        self._ids: dict[str, int] = {}
        self._replaced: dict[str, list[int]] = {}
        """For each fingerprint, the other versions of its descriptor."""
        for for_tiles, group in ((False, recipe.whole), (True, recipe.tiled)):
            for descriptor in group:
                fingerprint = descriptor.fingerprint
                same = select(descriptors.c.id).where(descriptors.c.fingerprint == fingerprint)
                row = {"fingerprint": fingerprint, "name": descriptor.name, "for_tiles": for_tiles}
                id_ = (
                    connection.scalar(same)
                    or connection.execute(insert(descriptors), row).lastrowid
                )
                others = select(descriptors.c.id).filter_by(
                    name=descriptor.name, for_tiles=for_tiles
                )
                self._ids[fingerprint] = id_
                self._replaced[fingerprint] = list(
                    connection.scalars(others.where(descriptors.c.id != id_))
                )

    def ids_of(self, group: Iterable[Descriptor]) -> list[int]:
        return [self._ids[descriptor.fingerprint] for descriptor in group]

    def add_image(self, connection: Connection, key: ImageKey, description: Description) -> int:
        width, height = description.size
        row = {"width": width, "height": height, "whole_recipe": self._recipe.digest}
        image_id = connection.execute(insert(images), key._asdict() | row).lastrowid
        self.add_values(connection, image_id, description)
        return image_id

    def add_values(self, connection: Connection, image_id: int, description: Description) -> None:
        """Store a description in place of what older versions of its descriptors gave."""
        existing = {
            Box(*box): id_ for id_, *box in connection.execute(_REGIONS_OF, {"image_id": image_id})
        }
        if description.thumbnail is not None:
            row = {"image_id": image_id, "data": description.thumbnail}
            connection.execute(insert(thumbnails).prefix_with("OR REPLACE"), row)
        whole = Box(0, 0, *description.size)
        if existing:
            fingerprints = {key for by_key in description.values.values() for key in by_key}
            outdated = [id_ for key in fingerprints for id_ in self._replaced[key]]
            connection.execute(
                delete(values).where(
                    among(values.c.region_id, existing.values()),
                    values.c.descriptor_id.in_(outdated),
                )
            )
            if description.values.keys() - {whole}:
                old_tiles = existing.keys() - description.values.keys() - {whole}
                connection.execute(
                    delete(crops).where(among(crops.c.id, map(existing.get, old_tiles)))
                )
        by_box = {
            box: {self._ids[fingerprint]: value for fingerprint, value in by_fingerprint.items()}
            for box, by_fingerprint in description.values.items()
        }
        _insert_regions(connection, image_id, whole, by_box, existing)


def link(connection: Connection, file_id: int, page: int, image_id: int) -> bool:
    """Make a page of a file show an image. False if it already did."""
    place = {"file_id": file_id, "page": page}
    if old := connection.execute(_ENTRY_OF, place).first():
        if old.image_id == image_id:
            return False
        drop_entries(connection, entries.c.id == old.id)
    connection.execute(insert(entries), place | {"image_id": image_id})
    return True


def revive(connection: Connection, image_id: int) -> None:
    """Before an image without entries gets one: store its crops anew, for caches to notice."""
    unused = select(images.c.width, images.c.height).where(images.c.id == image_id, ~_IS_USED)
    if (size := connection.execute(unused).first()) is None:
        return
    query = select(values.c.descriptor_id, values.c.value, *crops.c[Box._fields])
    query = query.join_from(crops, values).where(crops.c.image_id == image_id)
    whole = Box(0, 0, *size)
    by_box: dict[Box, dict[int, bytes]] = defaultdict(dict, {whole: {}})
    for descriptor_id, value, *box in connection.execute(query.order_by(crops.c.id)):
        by_box[Box(*box)][descriptor_id] = value
    connection.execute(delete(crops).where(crops.c.image_id == image_id))
    _insert_regions(connection, image_id, whole, by_box, {})


def drop_entries(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Take entries out of the results. Their images stay until `purge_images`."""
    shown = images.c.id.in_(select(entries.c.image_id).where(condition))
    connection.execute(update(images).where(shown).values(released=int(time.time())))
    connection.execute(delete(entries).where(condition))


def purge_images(connection: Connection, *, released_by: float) -> None:
    """Delete the images that have been without an entry since a time."""
    is_due = images.c.released <= released_by
    connection.execute(delete(images).where(is_due, ~_IS_USED))
    connection.execute(update(images).where(is_due).values(released=None))


def _insert_regions(
    connection: Connection,
    image_id: int,
    whole: Box,
    by_box: Mapping[Box, Mapping[int, bytes]],
    existing: Mapping[Box, int],
) -> None:
    rows = []
    for box, by_descriptor in by_box.items():
        crop = {"image_id": image_id, "is_whole": box == whole}
        crop |= dict(zip(Box._fields, map(int, box), strict=True))
        region_id = existing.get(box) or connection.execute(insert(crops), crop).lastrowid
        rows += [
            {"region_id": region_id, "descriptor_id": descriptor_id, "value": value}
            for descriptor_id, value in by_descriptor.items()
        ]
    if rows:
        connection.execute(insert(values).prefix_with("OR IGNORE"), rows)
