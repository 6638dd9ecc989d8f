"""Store images with their crops, descriptor values and thumbnails, and purge unused ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, func, insert, select, update

from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.records import Description
from graindex.indexer.catalogue.schema import (
    crops,
    descriptors,
    entries,
    images,
    outlines,
    thumbnails,
    values,
)
from graindex.indexer.catalogue.sql import among
from graindex.indexer.decoding.picture import Box
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.loader import VERSION


class ImageKey(NamedTuple):
    """The identity of an image: all that determines its pixels, and so its descriptor values."""

    content_hash: bytes
    page: int
    bit_depth: int

    def parameters(self) -> dict[str, object]:
        """The values of the parameters in `_HAS_KEY`."""
        return {f"its_{name}": value for name, value in self._asdict().items()}


class StoredImage(NamedTuple):
    """An image's id, and whether today's loader is known to give the pixels that it was read as."""

    id: int
    is_current: bool


_HAS_KEY = [images.c[name] == bindparam(f"its_{name}") for name in ImageKey._fields]
_FIND_IMAGE = select(images.c.id, images.c.loader >= VERSION).where(*_HAS_KEY)
# An outdated image gives up its key, but keeps its values for the offline files that show it.
_RETIRE_IMAGE = update(images).where(*_HAS_KEY).values(content_hash=func.randomblob(16))
_CROPS_OF = select(crops.c.id, *crops.c[Box._fields]).where(
    crops.c.image_id == bindparam("image_id")
)
_HAS_ENTRY = exists().where(entries.c.image_id == images.c.id)
_WHOLE_VALUES = (
    select(descriptors.c.fingerprint, values.c.value)
    .select_from(crops.join(values).join(descriptors))
    .where(crops.c.is_whole)
)


class ImageWriter:
    """Stores images and the values of one set of descriptors, which it registers when created.

    Args:
        recipe_digest: That of the first pass. Each new image is stored with it.
        whole: The descriptors of whole images.
        tiled: The descriptors of tiles.
    """

    def __init__(
        self,
        transaction: Transaction,
        recipe_digest: str,
        whole: Iterable[Descriptor],
        tiled: Iterable[Descriptor],
    ) -> None:
        self._recipe_digest = recipe_digest
        # By fingerprint: the descriptor's id, and the ids of its other versions.
        self._ids: dict[str, int] = {}
        self._other_versions: dict[str, list[int]] = {}
        for for_tiles, group in ((False, whole), (True, tiled)):
            for descriptor in group:
                self._register(transaction, descriptor.fingerprint, descriptor.name, for_tiles)

    def ids_of(self, group: Iterable[Descriptor]) -> list[int]:
        """The row ids of some of the registered descriptors."""
        return [self._ids[descriptor.fingerprint] for descriptor in group]

    def add_image(self, transaction: Transaction, key: ImageKey, computed: Description) -> int:
        """Store a new image with its values and thumbnail, and return its id."""
        transaction.execute(_RETIRE_IMAGE, key.parameters())
        width, height = computed.size
        row = {"width": width, "height": height, "whole_recipe": self._recipe_digest}
        row |= key._asdict() | {"loader": VERSION}
        image_id = transaction.execute(insert(images), row).lastrowid
        if computed.outline:
            mask = computed.outline.encode()
            transaction.execute(insert(outlines).values(image_id=image_id, mask=mask))
        self.add_values(transaction, image_id, computed)
        return image_id

    def add_values(self, transaction: Transaction, image_id: int, computed: Description) -> None:
        """Add values to an image, replacing those of other versions of the same descriptors.

        If there are tiles among them, the image's stored tiles with other boxes are deleted.
        """
        stored = transaction.execute(_CROPS_OF, {"image_id": image_id})
        existing = {Box(*box): id_ for id_, *box in stored}
        if computed.thumbnail is not None:
            row = {"image_id": image_id, "data": computed.thumbnail}
            transaction.execute(insert(thumbnails).prefix_with("OR REPLACE"), row)
        whole = computed.whole
        if existing:
            fingerprints = {key for by_key in computed.values.values() for key in by_key}
            outdated = [id_ for key in fingerprints for id_ in self._other_versions[key]]
            transaction.execute(
                delete(values).where(
                    among(values.c.region_id, existing.values()),
                    values.c.descriptor_id.in_(outdated),
                )
            )
            if computed.values.keys() - {whole}:
                old_tiles = existing.keys() - computed.values.keys() - {whole}
                transaction.execute(
                    delete(crops).where(among(crops.c.id, map(existing.get, old_tiles)))
                )
        by_box = {
            box: {self._ids[fingerprint]: value for fingerprint, value in by_fingerprint.items()}
            for box, by_fingerprint in computed.values.items()
        }
        _insert_crops(transaction, image_id, whole, by_box, existing)

    def _register(
        self, transaction: Transaction, fingerprint: str, name: str, for_tiles: bool
    ) -> None:
        same = select(descriptors.c.id).where(descriptors.c.fingerprint == fingerprint)
        row = {"fingerprint": fingerprint, "name": name, "for_tiles": for_tiles}
        id_ = transaction.scalar(same) or transaction.execute(insert(descriptors), row).lastrowid
        versions = select(descriptors.c.id).filter_by(name=name, for_tiles=for_tiles)
        self._ids[fingerprint] = id_
        self._other_versions[fingerprint] = list(
            transaction.scalars(versions.where(descriptors.c.id != id_))
        )


def find_image(transaction: Transaction, key: ImageKey) -> StoredImage | None:
    """The stored image with this key, whether or not it has an entry."""
    row = transaction.execute(_FIND_IMAGE, key.parameters()).first()
    return StoredImage(*row) if row else None


def agrees_with(database: Database, image_id: int, computed: Description) -> bool:
    """Whether a stored image has this size and thumbnail, and no value that differs from these."""
    shown = select(images.c.width, images.c.height, thumbnails.c.data).join(thumbnails)
    rows = database.rows(shown.where(images.c.id == image_id))
    stored = database.rows(_WHOLE_VALUES.where(crops.c.image_id == image_id))
    fresh = computed.values[computed.whole]
    return rows == [(*computed.size, computed.thumbnail)] and all(
        fresh.get(fingerprint, value) == value for fingerprint, value in stored
    )


def mark_current(transaction: Transaction, image_id: int) -> None:
    """Record that today's loader gives the pixels that an image was described from."""
    transaction.execute(update(images).where(images.c.id == image_id).values(loader=VERSION))


def stored_fingerprints(database: Database, image_id: int) -> set[str]:
    """The fingerprints of the descriptors that have a value for a whole image."""
    query = _WHOLE_VALUES.with_only_columns(descriptors.c.fingerprint)
    return {one for (one,) in database.rows(query.where(crops.c.image_id == image_id))}


def renumber_if_unused(transaction: Transaction, image_id: int) -> None:
    """Give an image without entries new crop ids and value serials. Call it before adding one.

    Caches dropped the image when it lost its last entry, and pick up only what is new.
    """
    unused = select(*crops.c[Box._fields]).join(images).where(crops.c.is_whole, ~_HAS_ENTRY)
    if (row := transaction.execute(unused.where(images.c.id == image_id)).first()) is None:
        return
    query = select(values.c.descriptor_id, values.c.value, *crops.c[Box._fields])
    query = query.join_from(crops, values).where(crops.c.image_id == image_id)
    whole = Box(*row)
    by_box: dict[Box, dict[int, bytes]] = defaultdict(dict, {whole: {}})
    for descriptor_id, value, *box in transaction.execute(query.order_by(crops.c.id)):
        by_box[Box(*box)][descriptor_id] = value
    transaction.execute(delete(crops).where(crops.c.image_id == image_id))
    _insert_crops(transaction, image_id, whole, by_box, {})


def purge_images(transaction: Transaction, *, released_by: float) -> None:
    """Delete the images that have had no entry since `released_by`, in Unix seconds."""
    is_due = images.c.released <= released_by
    transaction.execute(delete(images).where(is_due, ~_HAS_ENTRY))
    transaction.execute(update(images).where(is_due).values(released=None))


def _insert_crops(
    transaction: Transaction,
    image_id: int,
    whole: Box,
    by_box: Mapping[Box, Mapping[int, bytes]],
    existing: Mapping[Box, int],
) -> None:
    """Insert values, given by box and descriptor id, and the crops that are not `existing`."""
    rows = []
    for box, by_descriptor in by_box.items():
        crop = {"image_id": image_id, "is_whole": box == whole}
        crop |= dict(zip(Box._fields, map(int, box), strict=True))
        crop_id = existing.get(box) or transaction.execute(insert(crops), crop).lastrowid
        rows += [
            {"region_id": crop_id, "descriptor_id": descriptor_id, "value": value}
            for descriptor_id, value in by_descriptor.items()
        ]
    if rows:
        transaction.execute(insert(values).prefix_with("OR IGNORE"), rows)
