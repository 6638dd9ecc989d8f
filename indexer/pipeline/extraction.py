"""The functions that workers run: hash, decode and describe a file. None touches the catalogue."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from graindex.core.errors import CollectionError, DescriptorError, ImageError
from graindex.core.files import content_hash, stamp_of
from graindex.indexer import loader
from graindex.indexer.catalogue.records import Description, Shots, Span
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import WORKING_PIXELS, Picture
from graindex.indexer.decoding.thumbnails import thumbnail
from graindex.indexer.decoding.video import Clip
from graindex.indexer.descriptors.base import tiles
from graindex.indexer.descriptors.base.checks import one_line
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.measures import layout, qualities
from graindex.indexer.pipeline import spool
from graindex.indexer.pipeline.workers import restart_time_limit

TileTiming: TypeAlias = Literal["now", "spool", "later"]
"""When an image's tiles are described: with the whole image ("now"), or in the tiling pass, from
pixels kept until then ("spool") or from a second decoding ("later")."""

_ORDINARY_DECODE_BYTES = 2**28
_HUGE_PIXELS = 200_000_000


class UnreadableError(ImageError):
    """A file could not be read for a cause other than its content, so every run tries again."""


class Recipe(NamedTuple):
    """The set of descriptors that a run computes, in a form that can be sent to workers.

    Attributes:
        sources: The name or `.py` file of each descriptor, sorted.
        digest: A hash of all their fingerprints. Images store it, so that a run finds those that
            were described with another set, and tries again what failed.
    """

    sources: tuple[str, ...]
    digest: str

    @classmethod
    def of(cls, sources: Iterable[str]) -> "Recipe":
        """The recipe of the descriptors with these names or files."""
        sources = tuple(sorted(sources))
        whole = _with_measures(sources)
        parts = [descriptor.fingerprint for descriptor in (*whole, *tiles.tile_descriptors(whole))]
        return cls(sources, hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12])

    @property
    def whole(self) -> list[Descriptor]:
        """The descriptors of whole images, including the measures that every image gets."""
        return _descriptors(self)

    @property
    def early(self) -> "Recipe":
        """The recipe of the first pass: without the `later` descriptors, unless all are."""
        sources = [one for one in self.sources if not find_descriptor(one).later]
        return Recipe.of(sources) if sources else self

    @property
    def tiled(self) -> list[Descriptor]:
        """The descriptors of tiles."""
        return list(tiles.tile_descriptors(self.whole))


class FilePage(NamedTuple):
    """One page of a file, for a worker to decode.

    Attributes:
        stamp: What the file's stamp must still be; otherwise reading it fails.
        number: From 0 in a TIFF file, and the time in milliseconds in a clip.
        bit_depth: That of the collection, or 0 if the header states the range.
    """

    path: Path
    stamp: str
    number: int
    bit_depth: int


class Inspection(NamedTuple):
    """A file's stamp, content hash and first page's header, all of one version of the file.

    Attributes:
        bit_depth: The greatest `loader.needed_bit_depth` of its pages.
    """

    stamp: str
    content_hash: bytes
    header: loader.Header
    bit_depth: int


@lru_cache(maxsize=8)
def prepare(recipe: Recipe) -> None:
    """Fetch what the descriptors need, such as a network's weights, on a remote worker."""
    for descriptor in recipe.whole:
        if descriptor.prepare is not None:
            descriptor.prepare()


def inspect(path: Path, depths: Mapping[str, int | None]) -> Inspection:
    """Hash a file, read its header, and measure its bit depth.

    Args:
        depths: Depths that were measured before, by the stamp that the file had then.
    """
    stamp = stamp_of(path)
    with _reading(path, stamp):
        header = loader.probe(path)
        if (depth := depths.get(stamp)) is None:
            depth = greatest_bit_depth(path, header)
        return Inspection(stamp, content_hash(path), header, depth)


def greatest_bit_depth(path: Path, header: loader.Header) -> int:
    """The greatest `loader.needed_bit_depth` of a file's pages."""
    if header.pages == 1:
        return loader.needed_bit_depth(path) if header.depth_unknown else 0
    depth = 0
    for page in range(header.pages):
        with suppress(ImageError):  # A damaged page is reported when it is described.
            depth = max(depth, loader.needed_bit_depth(path, page=page))
    return depth


def shots_of(path: Path, stamp: str) -> Shots:
    """Scan a clip for its shots. The page of each is that of its key frame."""
    from graindex.indexer.decoding.shots import find_shots

    with _reading(path, stamp):
        shots = find_shots(clip := Clip(path), lambda _: restart_time_limit())
    # A page stands for the first frame at or after it, so it is rounded down.
    spans = {
        max(0, math.floor(round(1000 * shot.key_time, 2))): Span(shot.start, shot.end)
        for shot in shots
    }
    return Shots(spans, clip.shortfall(shots[-1].end))


def probe(page: FilePage) -> loader.Header:
    """Read a page's header."""
    with _reading(page.path, page.stamp):
        return loader.probe(page.path, page=page.number)


def memory_of(header: loader.Header) -> int:
    """The `Call.memory` for describing a page: 0 unless it is very large or costly to decode."""
    is_huge = header.width * header.height > _HUGE_PIXELS
    return header.decode_bytes if is_huge or header.decode_bytes > _ORDINARY_DECODE_BYTES else 0


def describe(
    page: FilePage,
    recipe: Recipe,
    *,
    known: Collection[str] = (),
    tiling: TileTiming = "later",
    region: IndexedRegion | Outline | None = None,
) -> Description:
    """Compute the values of a whole image, except those of `known` fingerprints.

    The thumbnail is made whenever the layout is, since the same changes outdate both. Those two
    always show all of the image, even with a `region`, so that copies are still recognised.

    Args:
        region: The part to describe: a model that is to find it, or its stored outline.
            `tiling` must then be "later".
    """
    limits = [WORKING_PIXELS] if tiling == "later" else [WORKING_PIXELS, tiles.TILE_SOURCE_PIXELS]
    with _reading(page.path, page.stamp):
        whole, *detailed = _load(page, *limits)
        preview = None if layout.DESCRIPTOR.fingerprint in known else thumbnail(whole)
        if isinstance(region, IndexedRegion):
            region = region.outline_in(
                page.path, page=page.number, bit_depth=page.bit_depth or None
            )
        part = _load_part(page, region, WORKING_PIXELS) if region else whole
    description = Description(whole.size, {}, preview, outline=region)
    values = description.values[description.whole] = {}
    for descriptor in recipe.whole:
        if (fingerprint := descriptor.fingerprint) not in known:
            picture = whole if descriptor is layout.DESCRIPTOR else part
            try:
                values[fingerprint] = descriptor.stored_value(picture)
            except DescriptorError as error:
                description.failures.append(str(error))
            except Exception as error:  # A user's code may raise anything.
                description.failures.append(f"descriptor {descriptor.name}: {one_line(error)}")
    if tiling == "spool":
        description.tile_pixels = spool.pack(detailed[0])
    elif tiling == "now":
        with suppress(Exception):  # The tiling pass tries again, and reports the cause.
            description.values |= tiles.describe_tiles(detailed[0], recipe.tiled)
    return description


def measure(page: FilePage, recipe: Recipe, outline: Outline | None) -> Description:
    """Compute only the thumbnail and the two measures, which show whether pixels have changed."""
    known = {find_descriptor(source).fingerprint for source in recipe.sources}
    return describe(page, recipe, known=known, region=outline)


def describe_tiles(
    page: FilePage, recipe: Recipe, *, pixels: bytes | None = None, region: Outline | None = None
) -> Description:
    """Compute the values of the tiles of an image or its region, from spooled `pixels` if any."""
    descriptors = recipe.tiled
    with _reading(page.path, page.stamp):
        if region:
            part, (x, y, *_) = _load_part(page, region, tiles.TILE_SOURCE_PIXELS), region.box
            found = tiles.describe_tiles(part, descriptors).items()
            placed = {box._replace(x=x + box.x, y=y + box.y): values for box, values in found}
            return Description(part.size, placed, outline=region)
        picture = spool.unpack(pixels) if pixels else _load(page, tiles.TILE_SOURCE_PIXELS)[0]
        return Description(picture.size, tiles.describe_tiles(picture, descriptors))


def _load(page: FilePage, *limits: int) -> list[Picture]:
    bit_depth = page.bit_depth or None
    return loader.load_sizes(page.path, *limits, page=page.number, bit_depth=bit_depth)


def _load_part(page: FilePage, outline: Outline, max_pixels: int) -> Picture:
    """Decode a region at its own resolution, which a crop of the shrunk whole would lack."""
    depth = page.bit_depth or None
    return outline.cut(
        loader.load(
            page.path, page=page.number, box=outline.box, max_pixels=max_pixels, bit_depth=depth
        )
    )


@lru_cache(maxsize=8)
def _descriptors(recipe: Recipe) -> list[Descriptor]:
    """Load a recipe's descriptors in this process, and check that their fingerprints match."""
    if Recipe.of(recipe.sources) != recipe:
        raise CollectionError(
            "a descriptor is not the one that this run began with; update it, and index again"
        )
    return _with_measures(recipe.sources)


def _with_measures(sources: Iterable[str]) -> list[Descriptor]:
    """The named descriptors, and the two *measures* that every image gets: qualities and layout.

    A collection does not list those two among its descriptors, so no search ranks by them.
    """
    return [*map(find_descriptor, sources), qualities.DESCRIPTOR, layout.DESCRIPTOR]


@contextmanager
def _reading(path: Path, stamp: str) -> Iterator[None]:
    """Turn any failure while reading a file into an `ImageError`, and check the stamp afterwards.

    A failure of the system, or a file that has changed, gives `UnreadableError`. The check keeps
    values of new content from being stored under the old hash.
    """
    try:
        yield
    except CollectionError:  # No fault of the file's, so it ends the run.
        raise
    except Exception as error:
        if cause := system_failure(error):
            raise UnreadableError(cause) from None
        if stamp_of(path) == stamp:
            raise ImageError(one_line(error).removeprefix(f"{path}: ")) from None
    if stamp_of(path) != stamp:
        raise UnreadableError("it changed while it was being read")


def system_failure(error: Exception) -> str | None:
    """The cause of an error that a file's content is not to blame for; None for any other."""
    for cause in (error, error.__cause__):
        # Decoders raise OSError too, but only a failed system call sets `errno`.
        if isinstance(cause, OSError) and cause.errno:
            return str(cause.strerror)
        if isinstance(cause, MemoryError):
            return "memory ran out"
    return None
