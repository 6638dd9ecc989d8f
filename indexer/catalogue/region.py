"""The learnt region by which a collection may be indexed, and its outline in each image.

The model is opaque here. Models belong to a higher layer, which passes a `FindOutline` down.
"""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from sqlalchemy import select

from graindex.indexer.catalogue.database import Transaction, read_setting
from graindex.indexer.catalogue.schema import crops, entries, files, outlines, region_model
from graindex.indexer.catalogue.sql import among, as_path, plain_rows
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.loader import ImageSource, load

SETTING = "region"

FindOutline: TypeAlias = Callable[[bytes, int, Picture], Outline | None]
"""Given a saved model and one of its labels, finds that region in a picture. It can be pickled."""

_SEGMENTED_PIXELS = 2048 * 2048
_OUTLINED = outlines.join(crops, (crops.c.image_id == outlines.c.image_id) & crops.c.is_whole)


class RegionName(NamedTuple):
    """Which region a collection is indexed by.

    Attributes:
        label: Its number in the model.
        name: What messages call it.
        digest: Identifies the model and the label.
    """

    label: int
    name: str
    digest: str


@dataclass(frozen=True)
class IndexedRegion:
    """One class of a saved model, in a form that can be sent to workers."""

    model: bytes = field(repr=False)
    label: int
    name: str
    find: FindOutline

    @property
    def named(self) -> RegionName:
        digest = hashlib.sha256(b"%d %b" % (self.label, self.model)).hexdigest()[:16]
        return RegionName(self.label, self.name, digest)

    def outline_in(
        self, source: ImageSource, *, page: int, bit_depth: int | None, name: str | None = None
    ) -> Outline | None:
        """Segment an image as `load` takes it. None if it is to be described whole."""
        whole = load(
            source, page=page, max_pixels=_SEGMENTED_PIXELS, bit_depth=bit_depth, name=name
        )
        return self.find(self.model, self.label, whole)


def region_name(transaction: Transaction) -> RegionName | None:
    """The collection's region, or None if it is indexed by whole images."""
    stored = read_setting(transaction, SETTING)
    return RegionName(*stored) if stored else None


def read_region(transaction: Transaction, find: FindOutline) -> IndexedRegion | None:
    """The collection's region with its model."""
    if (named := region_name(transaction)) is None:
        return None
    model = transaction.execute(select(region_model.c.content)).scalar_one()
    return IndexedRegion(model, named.label, named.name, find)


def read_outline(transaction: Transaction, image_id: int) -> Outline | None:
    """The part of an image that was described, or None if all of it was."""
    query = select(outlines.c.mask, *crops.c[Box._fields]).select_from(_OUTLINED)
    query = query.where(outlines.c.image_id == image_id)
    row = region_name(transaction) and transaction.execute(query).first()
    return Outline.decode(Box(*row[1:]), row.mask) if row else None


def read_region_boxes(transaction: Transaction, image_ids: Collection[int]) -> dict[int, Box]:
    """By id, the box of the outline of each of these images that has one."""
    if not region_name(transaction):
        return {}
    query = select(outlines.c.image_id, *crops.c[Box._fields]).select_from(_OUTLINED)
    rows = plain_rows(transaction, query.where(among(outlines.c.image_id, image_ids)))
    return {id_: Box(*box) for id_, *box in rows}


def read_without_region(transaction: Transaction) -> list[Path]:
    """The sorted files with an image that lacks the collection's region."""
    if not region_name(transaction):
        return []
    query = select(files.c.path).join(entries).distinct().order_by(files.c.path)
    query = query.where(entries.c.image_id.not_in(select(outlines.c.image_id)))
    return list(map(as_path, transaction.scalars(query)))
