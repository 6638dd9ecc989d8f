"""Turns an example of any kind into its pixels, or into descriptor values."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue, Entry
from graindex.indexer.catalogue.stored_values import held_descriptors, stored_images
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.described import Described, describe
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.indexer.descriptors.measures import qualities
from graindex.indexer.loader import ImageSource, load, load_surroundings
from graindex.search.ranking.matches import Match

Example: TypeAlias = ImageSource | Entry | Match | Described
"""An image, something from the collection, or what `Collection.example` gave."""

Examples: TypeAlias = Example | list[Example] | tuple[Example, ...]
AnyBox: TypeAlias = tuple[int, int, int, int]

_LEAST_DEVIATION = 2e-5
"""The luma deviation of a flat image: about one 16-bit count, since micrographs can be dim."""

_LEAST_SIDE = 8


class PixelSource(NamedTuple):
    """The file or array that holds an example's pixels, and the page in it."""

    image: ImageSource
    page: int = 0

    @property
    def name(self) -> str:
        return Path(self.image).name if isinstance(self.image, str | os.PathLike) else "image"


def as_list(examples: Examples) -> list[Example]:
    return list(examples) if isinstance(examples, list | tuple) else [examples]


def source_of(example: Example) -> PixelSource:
    """Where an example's pixels are, for the work that stored descriptors cannot do."""
    if isinstance(example, Described):
        raise QueryError("this needs the image itself, not its descriptors")
    if isinstance(example, Match):
        example = example.entry
    if isinstance(example, Entry):
        return PixelSource(example.path, example.page)
    return PixelSource(example)


def entry_of(catalogue: Catalogue, example: Example) -> Entry | None:
    """The entry that an example is, or names by its path."""
    if isinstance(example, Match):
        return example.entry
    if isinstance(example, Entry):
        return example
    return catalogue.entry_at(example) if isinstance(example, str | os.PathLike) else None


def described(
    catalogue: Catalogue | None,
    example: Example,
    descriptors: Sequence[Descriptor],
    *,
    box: AnyBox | None = None,
    mask: ImageSource | None = None,
    name: str | None = None,
) -> Described:
    """An example's values of some descriptors, for all of it or for a box or mask.

    Those of an indexed image or a copy of one are read from the catalogue, even if it is offline.
    Without a box or mask, a new image is cut to the collection's region, if it shows that.
    """
    if isinstance(example, Described):
        if box is not None or mask is not None:
            raise QueryError("this example is described already; give `example` its box or mask")
        return example
    is_whole = box is None and mask is None
    if catalogue and is_whole and (image_id := _image_id_of(catalogue, example)):
        stored = stored_images(catalogue, [*descriptors, qualities.DESCRIPTOR], [image_id])
        values = dict(stored[image_id].values) if stored else {}
        measured = values.pop(qualities.DESCRIPTOR.name, None)
        if values:
            contrast = 1.0 if measured is None else qualities.Qualities(*measured).contrast
            found = stored[image_id]
            return replace(found, values=values, is_plain=_is_plain(contrast / 2, found.size))
    picture, region_box = described_part(catalogue, example, box=box, mask=mask, name=name)
    surroundings = None
    if not is_whole and any(one.wants_context for one in descriptors):
        image, page = source_of(example)
        surroundings = load_surroundings(
            image, page=page, box=box, mask=mask, bit_depth=picture.bit_depth, name=name
        )
    is_plain = _is_plain(float(picture.grey.std()), picture.size)
    found = describe(picture, descriptors, surroundings)
    return replace(found, is_plain=is_plain, region_box=region_box)


def described_part(
    catalogue: Catalogue | None,
    example: Example,
    *,
    box: AnyBox | None = None,
    mask: ImageSource | None = None,
    name: str | None = None,
) -> tuple[Picture, Box | None]:
    """The pixels that descriptors see of an example, and its region's box if it is cut to that."""
    is_whole = box is None and mask is None
    if catalogue and is_whole and (outline := _outline_of(catalogue, example, name)):
        return outline.cut(picture_of(catalogue, example, box=outline.box, name=name)), outline.box
    return picture_of(catalogue, example, box=box, mask=mask, name=name), None


def picture_of(catalogue: Catalogue | None, example: Example, **options: Any) -> Picture:
    """An example's pixels, to compare with a collection's. The options are those of `load`."""
    image, page = source_of(example)
    bit_depth = catalogue.bit_depth() if catalogue else None
    return load(image, page=page, bit_depth=bit_depth, **options)


def describe_example(
    catalogue: Catalogue,
    example: Example,
    box: AnyBox | None,
    mask: ImageSource | None,
    name: str | None,
) -> Described:
    """An example's values of every descriptor that the collection holds, or would by default."""
    descriptors = held_descriptors(catalogue) or default_descriptors()
    return described(catalogue, example, descriptors, box=box, mask=mask, name=name)


def _is_plain(deviation: float, size: tuple[int, int]) -> bool:
    """Whether an image of this deviation of luma, and this size, holds no texture."""
    return deviation < _LEAST_DEVIATION or max(size) < _LEAST_SIDE


def _outline_of(catalogue: Catalogue, example: Example, name: str | None) -> Outline | None:
    """Where the collection's region lies in an example: as stored, or else as its model finds."""
    if (region := catalogue.region()) is None:
        return None
    if (image_id := _image_id_of(catalogue, example)) and catalogue.entries(image_ids=[image_id]):
        return catalogue.outline(image_id)
    image, page = source_of(example)
    return region.outline_in(image, page=page, bit_depth=catalogue.bit_depth(), name=name)


def _image_id_of(catalogue: Catalogue, example: Example) -> int | None:
    if isinstance(example, str | os.PathLike) and os.path.lexists(example):
        return catalogue.image_id_of(example)  # It may have changed since it was indexed.
    entry = entry_of(catalogue, example)
    return entry.image_id if entry else None
