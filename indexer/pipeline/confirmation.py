"""Decide from their pixels which of the files that names propose as a material are one.

Indexing runs this in its workers, and synthesis on a file outside any collection. A file that is
not confirmed is an ordinary image. docs/materials.md states the rules.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graindex.indexer.catalogue.materials import SEARCHABLE, Member, names_a_material
from graindex.indexer.decoding.sketches import Sketch, read_sketch, shared_detail
from graindex.indexer.loader import probe
from graindex.indexer.pipeline.extraction import system_failure

# The least `shared_detail` of two maps of one surface, and of two versions of one picture.
_SAME_SURFACE = 0.1
_SAME_PICTURE = 0.3
_SAME_CELLS = 0.02  # The most by which two versions of a nearly plain picture differ anywhere.
_SAME_PROPORTIONS = 0.02
_LARGE_SIDE = 512  # From this size, the top of an image is tried before the whole.


class Verdict(NamedTuple):
    """The files of a proposed group that form a material.

    Attributes:
        maps: Empty if there is no material.
        is_final: False if the system failed to read a file, so that another try may differ.
    """

    maps: list[Path]
    is_final: bool


def confirm(group: Mapping[Path, Member]) -> Verdict:
    """Check a proposed group against its pixels, decoding as little as the decision needs.

    A file that cannot be read stays with the material, if the others form one.
    """
    files = [_File(path, member) for path, member in group.items()]
    files.sort(key=lambda file: (file.member.priority, file.path))
    while True:
        readable = [file for file in files if file.error is None]
        try:
            kept = _confirmed(readable)
            break
        except Exception:  # That file now has its `error`, and the others keep their sketches.
            if not any(file.error for file in readable):
                raise
    # A lone colour map is no material if its namesakes turn out to be other pictures.
    is_lone = len(kept) == 1 < len(readable) and kept[0].member.role != "normal"
    kept += [file for file in files if kept and file.error]
    is_material = not is_lone and names_a_material([file.member for file in kept])
    is_final = not any(file.error and system_failure(file.error) for file in files)
    return Verdict([file.path for file in kept if is_material], is_final)


class _File:
    """A proposed map, whose header and sketches are read when first needed, and only once."""

    def __init__(self, path: Path, member: Member) -> None:
        self.path, self.member = path, member
        self.error: Exception | None = None
        self._size: tuple[int, int] | None = None
        self._sketches: dict[bool, Sketch] = {}

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        if self._size is None:
            with self._reading():
                self._size = probe(self.path)[:2]
        return self._size

    def sketch(self, *, top: bool) -> Sketch:
        """The sketch of the top, or of the whole."""
        if top not in self._sketches:
            with self._reading():
                self._sketches[top] = read_sketch(self.path, top=top)
        return self._sketches[top]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A decoder may raise anything.
            self.error = error
            raise


def _confirmed(files: list[_File]) -> list[_File]:
    """The files, given in order of priority, that are maps of one surface."""
    normal, false_normals = _find_normal_map(files)
    files = [file for file in files if file not in false_normals]
    if normal:
        files = [file for file in files if _fits(file, normal)]
    if not files or files[0].member.role not in SEARCHABLE:
        return []
    # Each colour variation is searched by its own best file.
    main, leads = files[0], dict[int, _File]()
    kept: list[_File] = []
    for file in files:
        if file.member.role == main.member.role:
            lead = leads.setdefault(file.member.variation, file)
            belongs = file is lead or _is_version(file, lead, lenient=normal is not None)
        elif file.member.role == "preview":
            # A bare name may be any image's, but a preview is smaller than the maps.
            is_set = any(one.member.role != main.member.role for one in kept)
            belongs = bool(is_set or file.member.suffix) or max(file.size) < max(main.size)
        else:
            belongs = normal is not None or _is_map_of(file, main)
        if belongs:
            kept.append(file)
    # Other encodings, such as object-space normals, count in a set that stands without them.
    if len({file.member.role for file in kept} - {"preview"}) > 1:
        kept += [file for file in false_normals if _holds(_show_one_surface, file, main)]
    return kept


def _find_normal_map(files: list[_File]) -> tuple[_File | None, list[_File]]:
    """The smallest file that is a normal map as its name says, and the smaller ones that aren't."""
    named = [file for file in files if file.member.role == "normal"]
    named.sort(key=lambda file: (math.prod(file.size), file.path))
    for count, file in enumerate(named):
        if _holds(lambda sketch: sketch.is_normal_map, file):
            return file, named[:count]
    return None, named


def _fits(file: _File, normal: _File) -> bool:
    """Whether a file may belong with a true normal map. Usually its header is enough."""
    return (
        file.member.role == "preview"
        or _has_proportions(file, normal)
        or _is_flat(file)
        or _holds(_show_one_surface, file, normal)
    )


def _is_version(file: _File, lead: _File, *, lenient: bool) -> bool:
    """Whether two files show one picture, at any resolution.

    Args:
        lenient: They are known to belong to a material, so it is enough that they hardly differ.
    """

    def agree(one: Sketch, other: Sketch) -> bool:
        if shared_detail(one, other) >= (_SAME_SURFACE if lenient else _SAME_PICTURE):
            return True
        may_be_plain = lenient or all(one.flat_channels + other.flat_channels)
        is_comparable = may_be_plain and one.cells.shape[:2] == other.cells.shape[:2]
        return is_comparable and bool(np.abs(one.cells - other.cells).max() <= _SAME_CELLS)

    return _holds(agree, file, lead)


def _is_map_of(file: _File, main: _File) -> bool:
    """Whether a file is another map of the surface in `main`, when there is no normal map."""
    if not _has_proportions(file, main):
        return _is_flat(file)
    # A suffix of one letter, or none, says too little for greyness to bear it out.
    is_named = main.member.role == "colour" and min(len(f.member.suffix) for f in (file, main)) > 1

    def agree(own: Sketch, colour: Sketch) -> bool:
        is_data = own.is_grey and ((is_named and not colour.is_grey) or all(colour.flat_channels))
        # One channel of a packed map is usually the metalness, which is usually flat.
        is_flat = (any if file.member.role == "packed" else all)(own.flat_channels)
        return is_data or is_flat or _show_one_surface(own, colour)

    return _holds(agree, file, main)


def _show_one_surface(one: Sketch, other: Sketch) -> bool:
    return shared_detail(one, other) >= _SAME_SURFACE


def _has_proportions(file: _File, other: _File) -> bool:
    (width, height), (other_width, other_height) = file.size, other.size
    return math.isclose(width * other_height, other_width * height, rel_tol=_SAME_PROPORTIONS)


def _is_flat(file: _File) -> bool:
    return all(file.sketch(top=False).flat_channels)


def _holds(test: Callable[..., bool], *files: _File) -> bool:
    """Whether the sketches of some files pass a test: those of their tops, or else of the wholes.

    So a true set is confirmed cheaply, and nothing is refused for what its top alone shows.
    """
    if all(min(file.size) >= _LARGE_SIDE for file in files):
        tops = [file.sketch(top=True) for file in files]
        if not any(all(top.flat_channels) for top in tops) and test(*tops):
            return True
    return test(*(file.sketch(top=False) for file in files))
