"""Pairs example images with their label maps, and gives the classes their numbers."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.analysis.label_files import by_stem, likeliest_partners, read_paletted
from graindex.analysis.segmentation.paints import read_paints, source_name
from graindex.core.arrays import Integers
from graindex.core.errors import ImageError, QueryError
from graindex.core.walk import image_files
from graindex.indexer.decoding.sources import opened
from graindex.indexer.loader import ImageSource

Sources: TypeAlias = ImageSource | Sequence[ImageSource]
"""A folder, one image, or a list of images."""

Colour: TypeAlias = tuple[float, ...]

MAX_CLASSES = 32

_BLACK = (0.0, 0.0, 0.0)


class Example(NamedTuple):
    """An image of this (width, height), and its labels, which are held compressed."""

    image: ImageSource
    size: tuple[int, int]
    packed: bytes
    classes: Integers  # The class of each byte of `packed`.

    def labels(self) -> Integers:
        """(height, width) uint8: classes count from 1, and 0 is unlabelled."""
        indices = np.frombuffer(zlib.decompress(self.packed), np.uint8)
        return self.classes[indices].reshape(self.size[::-1])


class Examples(NamedTuple):
    """The examples, and what their label maps call each class.

    Attributes:
        numbers: the classes' labels, in ascending order.
        colours: their "#rrggbb" in colour or palette maps, and otherwise "".
    """

    images: list[Example]
    numbers: list[int]
    colours: list[str]


class _LabelFile(NamedTuple):
    """A label map as compressed indices into `colours`, and into `numbers` if it states those."""

    size: tuple[int, int]
    packed: bytes
    colours: list[Colour]
    numbers: list[int] | None


def read_examples(images: Sources, labels: Sources, *, background: bool) -> Examples:
    """Read every label map, but only the header of each image.

    Args:
        background: whether 0 is a class, and not unlabelled.

    Raises:
        ImageError: A file is unreadable, or has no partner of its size.
        QueryError: There are fewer than two classes, or more than `MAX_CLASSES`.
    """
    pairs = _pairs(images, labels)
    files = [_read(*pair, place) for place, pair in enumerate(pairs, 1)]
    numbers = _numbers(files)
    found = sorted({number for each in numbers for number in each if number or background})
    _check_classes(found, source_name(labels, "the label maps"), background)
    examples, colours = [], dict[int, Colour]()
    for (image, _), file, each in zip(pairs, files, numbers, strict=True):
        classes = np.array([found.index(n) + 1 if n in found else 0 for n in each], np.uint8)
        examples.append(Example(image, file.size, file.packed, classes))
        colours |= dict(zip(each, file.colours, strict=True))
    in_colour = not all(map(_is_grey, colours.values()))
    return Examples(examples, found, [_hex(colours[n]) if in_colour else "" for n in found])


def _check_classes(numbers: list[int], name: str, background: bool) -> None:
    if len(numbers) < 2:
        cure = "" if background or not numbers else ", or set `background` if 0 is a class"
        marked = f"only the label {numbers[0]}" if numbers else "nothing"
        raise QueryError(f"{name}: {marked} is marked; mark at least two classes{cure}")
    if len(numbers) > MAX_CLASSES:
        raise QueryError(
            f"{name}: {len(numbers)} values are marked, past the limit of {MAX_CLASSES} classes; "
            "paint with a hard pencil, and give all objects of a class one value"
        )


def _pairs(images: Sources, labels: Sources) -> list[tuple[ImageSource, ImageSource]]:
    """Each label map with its image: by stem for files, and otherwise in order."""
    pictures, maps = _listed(images), _listed(labels)
    picture_files, map_files = (
        [Path(one) for one in sources if isinstance(one, str | os.PathLike)]
        for sources in (pictures, maps)
    )
    has_folder = _is_folder(images) or _is_folder(labels)
    are_files = len(picture_files) + len(map_files) == len(pictures) + len(maps)
    if are_files and (has_folder or {p.stem for p in map_files} <= {p.stem for p in picture_files}):
        taken = {path.resolve() for path in map_files}
        named = by_stem(path for path in picture_files if path.resolve() not in taken)
        return [(_partner(path, named.get(path.stem, [])), path) for path in map_files]
    if len(pictures) != len(maps):
        raise QueryError(f"images and label maps must pair up, not {len(pictures)} and {len(maps)}")
    return list(zip(pictures, maps, strict=True))


def _partner(label_map: Path, namesakes: list[Path]) -> Path:
    """The one image with a label map's stem."""
    if not namesakes:
        raise ImageError(f"{label_map}: no example image is named {label_map.stem}.*")
    first, *others = likeliest_partners(label_map, namesakes)
    if others:
        raise ImageError(f"{label_map}: could belong to {first} or to {others[0]}; rename one")
    return first


def _is_folder(sources: Sources) -> bool:
    return isinstance(sources, str | os.PathLike) and os.path.isdir(sources)  # noqa: PTH112


def _listed(sources: Sources) -> list[ImageSource]:
    listed: list[ImageSource]
    if isinstance(sources, str | os.PathLike):
        if not os.path.exists(sources):  # noqa: PTH110 (never raises)
            raise ImageError(f"{sources}: no such file or folder")
        listed = [*image_files(sources)] if _is_folder(sources) else [sources]
    elif isinstance(sources, Sequence) and not isinstance(sources, bytes):
        listed = [*sources]
    else:
        listed = [sources]
    if not listed:
        raise ImageError(f"{source_name(sources, 'the list')}: holds no images")
    return listed


def _read(image: ImageSource, labels: ImageSource, place: int) -> _LabelFile:
    """Read the label map of the example at this place in the list, from 1."""
    with opened(image, name=source_name(image, f"example {place}")) as raster:
        size = raster.size
    name, paletted = source_name(labels, f"label map {place}"), read_paletted(labels)
    paints = read_paints(labels if paletted is None else paletted.indices, size, name, "labels")
    colours = [tuple(colour) for colour in paints.colours.tolist()]
    numbers = [int(colour[0]) for colour in colours] if paints.are_numbers else None
    if numbers is None and all(map(_is_grey, colours)):
        raise ImageError(f"{name}: labels must be whole numbers from 0 to 65,535")
    if paletted is not None and numbers is not None:
        entries = paletted.palette[numbers].tolist()
        colours = [tuple(entry[:3]) if entry[3] else _BLACK for entry in entries]
        numbers = [n if entry[3] else 0 for n, entry in zip(numbers, entries, strict=True)]
    return _LabelFile(size, zlib.compress(paints.indices.tobytes(), 1), colours, numbers)


def _numbers(files: list[_LabelFile]) -> list[list[int]]:
    """The label of each colour of each file.

    Grey values and palette indices are labels, unless one colour has several, as when an editor
    has made a palette for each file. Otherwise colours count from 1 over all files, and black is 0.
    """
    stated = [file.numbers for file in files if file.numbers is not None]
    colours = sorted({colour for file in files for colour in file.colours} | {_BLACK})
    if len(stated) == len(files):
        uses = {use for file in files for use in zip(file.colours, file.numbers or (), strict=True)}
        repeats = any(len(set(file.colours)) < len(file.colours) for file in files)
        if repeats or len(uses) == len(dict(uses)):
            return stated
    if all(map(_is_grey, colours)):
        return [[int(colour[0]) for colour in file.colours] for file in files]
    return [[colours.index(colour) for colour in file.colours] for file in files]


def _is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1


def _hex(colour: Colour) -> str:
    """An 8-bit or 16-bit colour as "#rrggbb"."""
    shift = 8 if max(colour) > 255 else 0
    return "#" + "".join(f"{int(sample) >> shift:02x}" for sample in colour)
