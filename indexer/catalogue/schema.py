"""The tables of a catalogue, format 4. The package's docstring defines their terms.

Paths are absolute and stored as the file system's bytes, since not every name is valid Unicode. Ids
that caches refer to are AUTOINCREMENT, so that none is ever used twice.
"""

from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.types import UserDefinedType

FORMAT = 4
APPLICATION_ID = int.from_bytes(b"Grdx")


class State(StrEnum):
    """Where a file stands in indexing. An interrupted run resumes from these states."""

    PENDING = "pending"  # new or changed, and still to be read
    RANKED = "ranked"  # read, and has entries, so searches return it
    SPARE = "spare"  # a map of a material whose ranked file is another map
    SKIPPED = "skipped"  # no usable image; tried again when it or the descriptors change
    UNREADABLE = "unreadable"  # a permission or I/O error; tried again by every run
    GONE = "gone"  # no longer on disk; kept until the run knows whether it moved


class _AsGiven(UserDefinedType[Any]):
    """A column in which SQLite converts nothing, so that 7 and "007" stay what they are."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "BLOB"


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _owner(name: str, table: str, **options: Any) -> Column[int]:
    """A foreign key that cascades: this row is deleted with the one that it refers to."""
    return Column(name, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


metadata = MetaData()

settings = Table(
    "settings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

roots = Table(
    "roots",
    metadata,
    _id(),
    Column("path", LargeBinary, nullable=False, unique=True),
    Column("online", Boolean, nullable=False),
)

folders = Table(
    "folders",
    metadata,
    _id(),
    _owner("root_id", "roots", index=True),
    Column("path", LargeBinary, nullable=False, unique=True),
    Column("listing", LargeBinary),  # `Listing.digest` of its files' names and stamps
    Column("label", Text),
    Column("cause", Text),  # why it could not be listed
)

# Files that indexing passes over, because of their extension.
other_files = Table(
    "other_files",
    metadata,
    _owner("root_id", "roots", index=True),
    Column("folder", LargeBinary, primary_key=True),
    Column("suffix", Text, primary_key=True),
    Column("number", Integer, nullable=False),
)

# A confirmed material, or one colour variation of it.
materials = Table(
    "materials",
    metadata,
    _id(),
    Column("key", LargeBinary, nullable=False, unique=True),
    Column("name", Text, nullable=False),
)

files = Table(
    "files",
    metadata,
    _id(),
    _owner("folder_id", "folders", index=True),
    Column("path", LargeBinary, nullable=False, unique=True),
    Column("stamp", Text, nullable=False),  # size and times: see `core.files`
    Column("state", Text, nullable=False, index=True),
    Column("content_hash", LargeBinary, index=True),
    Column("arrived", Boolean, nullable=False, default=False),  # new content, so perhaps a move
    Column("material_id", ForeignKey("materials.id"), index=True),
    Column("role", Text),  # in its material: "colour", "normal" and so on
    Column("priority", Integer),  # the readable map with the lowest is the ranked one
    Column("cause", Text),  # why it, or one of its values, is missing
    Column("bit_depth", Integer, index=True),  # how many bits its 16-bit samples use, if measured
    Index("ix_files_arrived", "arrived", sqlite_where=text("arrived = 1")),
    Index("ix_files_cause", "cause", sqlite_where=text("cause IS NOT NULL")),
)

ONLINE_FILES = files.join(folders).join(roots, (roots.c.id == folders.c.root_id) & roots.c.online)

# Files whose names are those of a material's maps. The columns from `key` on are a `Member`.
proposals = Table(
    "proposals",
    metadata,
    _owner("file_id", "files", primary_key=True),
    Column("stamp", Text, nullable=False),  # of the file when it was proposed
    Column("due", Boolean, nullable=False, default=True),  # its group's pixels are to be checked
    Column("key", LargeBinary, nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("name", "role", "suffix")),
    *(Column(name, Integer, nullable=False) for name in ("priority", "pixels", "variation")),
    Index("ix_proposals_due", "due", sqlite_where=text("due = 1")),
)

# Distinct pixel content. Its hash is the first 128 bits of the file's SHA-256.
images = Table(
    "images",
    metadata,
    _id(),
    Column("content_hash", LargeBinary, nullable=False),
    Column("page", Integer, nullable=False),
    Column("bit_depth", Integer, nullable=False, index=True),  # 0 if the header gives the range
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    # Digests of the descriptor sets last tried on the whole and on its tiles. They are indexed, so
    # finding unfinished images needs no table scan.
    Column("whole_recipe", Text, nullable=False, default="", index=True),
    Column("tile_recipe", Text, nullable=False, default="", index=True),
    Column("released", Integer, index=True),  # when it last lost an entry, in Unix seconds
    # The `loader.VERSION` that gave its pixels, or that was found to give the same ones.
    Column("loader", Integer, nullable=False, server_default="1", index=True),
    UniqueConstraint("content_hash", "page", "bit_depth"),
    sqlite_autoincrement=True,
)

# What a search can return: a page of a ranked file, or a shot, whose page is in milliseconds.
entries = Table(
    "entries",
    metadata,
    _id(),
    _owner("file_id", "files"),
    Column("page", Integer, nullable=False),
    Column("image_id", ForeignKey("images.id"), nullable=False, index=True),
    *(Column(name, Float) for name in ("shot_start", "shot_end")),  # seconds; only in a clip
    UniqueConstraint("file_id", "page"),
    sqlite_autoincrement=True,
)

# The shots of each distinct clip.
clips = Table(
    "clips",
    metadata,
    Column("content_hash", LargeBinary, primary_key=True),
    Column("shots", JSON, nullable=False),  # the page, start and end of each
    Column("cause", Text),  # why some may be missing
)

# In a collection that is indexed by a learnt region: its saved model, as the only row, and the
# images in which it was found. Their whole crop is the region's box, which the mask covers.
region_model = Table("region_model", metadata, Column("content", LargeBinary, nullable=False))

outlines = Table(
    "outlines",
    metadata,
    _owner("image_id", "images", primary_key=True),
    Column("mask", LargeBinary, nullable=False),
)

# A file's edited and imported labels. That of its folder is in `folders`.
labels = Table(
    "labels",
    metadata,
    _id(),
    # A label outlives its file, and is reattached if a file with the same content is indexed.
    Column("file_id", ForeignKey("files.id", ondelete="SET NULL"), unique=True),
    Column("path", LargeBinary, nullable=False),
    Column("content_hash", LargeBinary, index=True),
    Column("edited", Text),
    Column("imported", Text),
    Column("former_hashes", JSON, nullable=False, server_default="[]"),  # before retouches, in hex
    # It was copied from another root, and has not been set on this file since.
    Column("is_copy", Boolean, nullable=False, server_default="0"),
    Column("record_id", Integer, index=True),  # its fields, which thus follow the picture too
)

# What the imported sheets say about one file. A record never changes, so copies may share it.
# `sheets` is JSON: the rows that name the file, by the key of their sheet.
records = Table("records", metadata, _id(), Column("sheets", Text, nullable=False))

# The next four tables follow from `records`.
items = Table(
    "items",
    metadata,
    _id(),
    Column("name", Text, nullable=False),
    Column("key", Text, nullable=False, index=True),  # the name, in one case
)

# A row of a record, joined across sheets.
variants = Table(
    "variants",
    metadata,
    _id(),
    _owner("record_id", "records", index=True),
    Column("item_id", Integer, index=True),
    Column("fields", Text, nullable=False),  # JSON: its values by name
)

fields = Table(
    "fields",
    metadata,
    _id(),
    Column("name", Text, nullable=False, unique=True),
    Column("summary", JSON, nullable=False),
)

# The index that filters use.
field_values = Table(
    "field_values",
    metadata,
    _owner("variant_id", "variants", primary_key=True),
    Column("field_id", Integer, primary_key=True),
    Column("value", _AsGiven, nullable=False),  # a number, or text in one case
    Index("ix_field_values_value", "field_id", "value"),
    sqlite_with_rowid=False,
)

# The stored name of a crop is "region", here and in `region_id` below.
crops = Table(
    "regions",
    metadata,
    _id(),
    _owner("image_id", "images", index=True),
    Column("is_whole", Boolean, nullable=False),
    *(Column(name, Integer, nullable=False) for name in ("x", "y", "width", "height")),
    sqlite_autoincrement=True,
)

# One version of a descriptor. The fingerprint covers its parameters and the preprocessing.
descriptors = Table(
    "descriptors",
    metadata,
    _id(),
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("for_tiles", Boolean, nullable=False),
)

values = Table(
    "descriptor_values",
    metadata,
    Column("serial", Integer, primary_key=True),
    _owner("region_id", "regions"),
    _owner("descriptor_id", "descriptors"),
    Column("value", LargeBinary, nullable=False),
    UniqueConstraint("region_id", "descriptor_id"),
    sqlite_autoincrement=True,
)

thumbnails = Table(
    "thumbnails",
    metadata,
    _owner("image_id", "images", primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
