"""What a worker does with a file. Nothing here touches the catalogue."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from graindex.core.errors import CollectionError, DescriptorError, GraindexError, ImageError
from graindex.core.files import content_hash, stamp_of
from graindex.indexer import loader
from graindex.indexer.decoding.picture import WORKING_PIXELS, Box, Picture
from graindex.indexer.decoding.thumbnails import thumbnail
from graindex.indexer.descriptors.base import tiles
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.measures import layout, qualities
from graindex.indexer.pipeline import spool

TileTiming: TypeAlias = Literal["now", "spool", "later"]
"""Whether the first pass describes an image's tiles, keeps the pixels for them, or does neither."""

_ORDINARY_DECODE_BYTES = 2**28
_VAST_PIXELS = 200_000_000


class UnreadableError(ImageError):
    """The fault lies with the system or the moment, not with the file's content."""


class Recipe(NamedTuple):
    """The descriptors of a run, in a form that can be sent to workers.

    Attributes:
        digest: changes with any fingerprint, so that what failed before is tried again.
    """

    sources: tuple[str, ...]
    digest: str

    @classmethod
    def of(cls, sources: Iterable[str]) -> "Recipe":
        sources = tuple(sorted(sources))
        whole = _with_standing(sources)
        parts = [descriptor.fingerprint for descriptor in (*whole, *tiles.tile_descriptors(whole))]
        return cls(sources, hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12])

    @property
    def whole(self) -> list[Descriptor]:
        return _descriptors(self)

    @property
    def tiled(self) -> list[Descriptor]:
        return list(tiles.tile_descriptors(self.whole))


class Source(NamedTuple):
    """One page of a file, as long as the file keeps its stamp. `bit_depth` is 0 if not needed."""

    path: Path
    stamp: str
    page: int
    bit_depth: int


class Inspection(NamedTuple):
    stamp: str
    content_hash: bytes
    header: loader.Header


@dataclass
class Description:
    """What was computed for an image: values by box and fingerprint, and why any is missing.

    Attributes:
        tile_pixels: the picture for its tiles, packed for the spool.
    """

    size: tuple[int, int]
    values: dict[Box, dict[str, bytes]]
    thumbnail: bytes | None = None
    failures: list[str] = field(default_factory=list)
    tile_pixels: bytes | None = None


@lru_cache(maxsize=8)
def prepare(recipe: Recipe) -> None:
    """Fetch what the descriptors need, on a machine other than the one that chose them."""
    for descriptor in recipe.whole:
        if descriptor.prepare is not None:
            descriptor.prepare()


def inspect(path: Path, *, bit_depth_known: bool) -> Inspection | None:
    """Identify a file. None if it has to wait for the bit depth of its folder."""
    stamp = stamp_of(path)
    with _reading(path, stamp):
        header = loader.probe(path)
        if not bit_depth_known and (header.depth_unknown or header.pages > 1):
            return None
        return Inspection(stamp, content_hash(path), header)


def probe(source: Source) -> loader.Header:
    with _reading(source.path, source.stamp):
        return loader.probe(source.path, page=source.page)


def memory_of(header: loader.Header) -> int:
    """The `Call.memory` of describing a page. Ordinary ones run on any number of workers."""
    is_vast = header.width * header.height > _VAST_PIXELS
    return header.decode_bytes if is_vast or header.decode_bytes > _ORDINARY_DECODE_BYTES else 0


def describe(
    source: Source, recipe: Recipe, *, known: Collection[str] = (), tiling: TileTiming = "later"
) -> Description:
    """The thumbnail and values of a whole image, but for those with a `known` fingerprint."""
    limits = [WORKING_PIXELS] if tiling == "later" else [WORKING_PIXELS, tiles.TILE_SOURCE_PIXELS]
    with _reading(source.path, source.stamp):
        picture, *detailed = _load(source, *limits)
        preview = thumbnail(picture)
    values: dict[str, bytes] = {}
    description = Description(picture.size, {Box(0, 0, *picture.size): values}, preview)
    for descriptor in recipe.whole:
        if (fingerprint := descriptor.fingerprint) not in known:
            try:
                values[fingerprint] = descriptor.stored_value(picture)
            except DescriptorError as error:
                description.failures.append(str(error))
            except Exception as error:  # a user's code may raise anything
                description.failures.append(f"descriptor {descriptor.name}: {one_line(error)}")
    if tiling == "spool":
        description.tile_pixels = spool.packed(detailed[0])
    elif tiling == "now":
        with suppress(Exception):  # The second pass tries again, and names the cause.
            description.values |= tiles.describe_tiles(detailed[0], recipe.tiled)
    return description


def describe_tiles(source: Source, recipe: Recipe, *, pixels: bytes | None = None) -> Description:
    """From the `tile_pixels` of the first pass, or else from the file."""
    descriptors = recipe.tiled
    with _reading(source.path, source.stamp):
        picture = spool.unpacked(pixels) if pixels else _load(source, tiles.TILE_SOURCE_PIXELS)[0]
        return Description(picture.size, tiles.describe_tiles(picture, descriptors))


def _load(source: Source, *limits: int) -> list[Picture]:
    bit_depth = source.bit_depth or None
    return loader.load_sizes(source.path, *limits, page=source.page, bit_depth=bit_depth)


@lru_cache(maxsize=8)
def _descriptors(recipe: Recipe) -> list[Descriptor]:
    if Recipe.of(recipe.sources) != recipe:
        raise CollectionError(
            "a descriptor is not the one that this run began with; update it, and index again"
        )
    return _with_standing(recipe.sources)


def _with_standing(sources: Iterable[str]) -> list[Descriptor]:
    """Every image gets these two. As no collection lists them, nothing ranks by them."""
    return [*map(find_descriptor, sources), qualities.DESCRIPTOR, layout.DESCRIPTOR]


@contextmanager
def _reading(path: Path, stamp: str) -> Iterator[None]:
    """Blame any failure on this file alone, and let nothing be stored under a stale hash."""
    try:
        yield
    except Exception as error:
        for cause in (error, error.__cause__):
            # Decoders raise OSError too, but only the system gives it a number.
            if isinstance(cause, OSError) and cause.errno:
                raise UnreadableError(cause.strerror) from None
            if isinstance(cause, MemoryError):
                raise UnreadableError("memory ran out") from None
        if stamp_of(path) == stamp:
            raise ImageError(one_line(error).removeprefix(f"{path}: ")) from None
    if stamp_of(path) != stamp:
        raise UnreadableError("it changed while it was being read")


def one_line(error: BaseException) -> str:
    if isinstance(error, GraindexError):
        return str(error)
    return " ".join([f"{type(error).__name__}:", *str(error).split()])
