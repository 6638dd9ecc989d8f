"""Find the indexed files that the paths in a spreadsheet name, also after a library has moved.

Paths are compared as tuples of parts, whatever their letter case, Unicode form and slashes.
"""

import operator
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, product, takewhile
from pathlib import Path
from typing import NamedTuple, TypeAlias

from sqlalchemy import func, select

from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.schema import State, files, folders, roots
from graindex.indexer.catalogue.sql import plain_rows

_Parts: TypeAlias = tuple[str, ...]
_ABSOLUTE = re.compile(r"([A-Za-z]:)?[/\\]")  # On POSIX or on Windows.
NO_FILE = "fits no indexed file"
_NOT_UTF8 = "is not UTF-8; save the file as CSV UTF-8"
_DOUBTFUL = "several folders in the sheet fit the same indexed one; give its new path"


class _File(NamedTuple):
    """An indexed file, with the id of the file that holds its label: its material's ranked map."""

    path: str
    parts: _Parts
    root: _Parts
    ranked_id: int

    @property
    def below_root(self) -> _Parts:
        return self.parts[len(self.root) :]


class IndexedFiles:
    """The indexed files, to be found by the names in a sheet."""

    def __init__(self, transaction: Transaction) -> None:
        self._by_path = _indexed_files(transaction)

    def __len__(self) -> int:
        return len(self._by_path)

    @cached_property
    def _by_name(self) -> dict[str, list[_File]]:
        """The files by the last of their parts, both with and without its extension."""
        by_name = defaultdict(list)
        for file in self._files:
            for name in (file.parts[-1], file.parts[-1].rpartition(".")[0]):
                by_name[name].append(file)
        return by_name

    @cached_property
    def _files(self) -> list[_File]:
        return [_File(path, _parts(path), *rest) for path, rest in self._by_path.items()]

    def has_any(self, paths: Iterable[str]) -> bool:
        """Whether some of these paths end in a file's name, with or without its extension."""
        return any(_parts(path)[-1] in self._by_name for path in set(paths) if path)

    def match(self, paths: Sequence[str], base: Path) -> list[int | str]:
        """For each path, the id of the one ranked file that it fits, or else why there is none.

        A path is tried from the folder `base`, then as an ending of indexed paths, with or without
        the extension. An absolute path that fits nothing is tried as from before its root moved.
        """
        real = cache(lambda folder: os.path.realpath(base / folder))
        resolved = {path: _resolved(path, real) for path in paths}
        exact = {path: hit for path in paths if (hit := self._by_path.get(resolved[path]))}
        fits: dict[str, int | str] = {path: ranked_id for path, (_, ranked_id) in exact.items()}
        if others := {path: full for path, full in resolved.items() if path not in exact}:
            unmoved = {root for path, (root, _) in exact.items() if _ABSOLUTE.match(path)}
            fits |= self._match_loosely(others, unmoved)
        return [fits[path] for path in paths]

    def match_tails(self, paths: Sequence[str]) -> list[int | str]:
        """As `match`, for the paths of URLs: each fits the file that shares its longest ending."""
        endings = [[parts[at:] for at in range(len(parts))] for parts in map(_parts, paths)]
        by_ending = self._by_ending(set(chain(*endings)))
        return [
            _only_fit(path, next(filter(None, map(by_ending.get, tails)), []))
            for path, tails in zip(paths, endings, strict=True)
        ]

    def _match_loosely(
        self, resolved: Mapping[str, str], unmoved: set[_Parts]
    ) -> dict[str, int | str]:
        """`match` for the paths that are not spelt as they are stored.

        Args:
            resolved: Each of those paths, as seen from the sheet's folder.
            unmoved: The roots in which other absolute paths were found.
        """
        spellings = {path: (_parts(full), _parts(path)) for path, full in resolved.items()}
        by_ending = self._by_ending(set(chain(*spellings.values())))
        found = {
            path: by_ending.get(full) or by_ending.get(given, [])
            for path, (full, given) in spellings.items()
        }

        absolute = {path: given for path, (_, given) in spellings.items() if _ABSOLUTE.match(path)}
        unmoved = unmoved | {file.root for path in absolute for file in found[path]}
        known = {file.root for file in self._files}
        elsewhere = {
            path: parts
            for path, parts in absolute.items()
            if not found[path] and known.isdisjoint(_folders_above(parts))
        }
        movable = [file for file in self._files if elsewhere and file.root not in unmoved]
        moved, doubtful = _after_moves(set(elsewhere.values()), movable)
        found |= {path: moved.get(parts, []) for path, parts in elsewhere.items()}
        return {
            path: _DOUBTFUL if elsewhere.get(path) in doubtful else _only_fit(path, fits)
            for path, fits in found.items()
        }

    def _by_ending(self, wanted: set[_Parts]) -> dict[_Parts, list[_File]]:
        """For each wanted path ending, the files that have it, with or without their extension."""
        lengths = defaultdict(set)
        for ending in wanted:
            lengths[ending[-1]].add(len(ending))
        found = defaultdict(list)
        for name in lengths:
            for file, length in product(self._by_name.get(name, ()), lengths[name]):
                ending = (*file.parts[-length:-1], name)
                if len(ending) == length and ending in wanted:
                    found[ending].append(file)
        return found


def _indexed_files(transaction: Transaction) -> dict[str, tuple[_Parts, int]]:
    """The `root` and `ranked_id` of each ranked or spare file, by its path with forward slashes."""
    ranked = files.alias()
    ranked_map = select(ranked.c.id).where(
        ranked.c.material_id == files.c.material_id, func.likely(ranked.c.state == State.RANKED)
    )
    query = select(
        files.c.path, roots.c.path, func.coalesce(ranked_map.scalar_subquery(), files.c.id)
    )
    query = query.select_from(files.join(folders).join(roots))
    rows = plain_rows(transaction, query.where(files.c.state.in_([State.RANKED, State.SPARE])))
    root_parts = cache(lambda root: _parts(os.fsdecode(root)))
    return {
        os.fsdecode(path).replace(os.sep, "/"): (root_parts(root), id_) for path, root, id_ in rows
    }


def _after_moves(
    paths: set[_Parts], indexed: Sequence[_File]
) -> tuple[dict[_Parts, list[_File]], set[_Parts]]:
    """Match paths that were written before their roots moved, by their parts below the root.

    A folder counts as a root's former place if most of the paths below it, or most of the root's
    files, agree on that. Also returns the doubtful paths: those of a root with several such places.
    """
    by_place = defaultdict(list)
    for file in indexed:
        by_place[file.below_root].append(file)
    fits = defaultdict(list)  # By (former folder, root).
    for path in paths:
        for former in _folders_above(path):
            for file in by_place.get(path[len(former) :], ()):
                fits[former, file.root].append((path, file))

    path_counts = Counter(folder for path in paths for folder in _folders_above(path))
    file_counts = Counter(file.root for file in indexed)
    most: Counter[_Parts] = Counter()
    for (_, root), pairs in fits.items():
        most[root] = max(most[root], len(pairs))
    moves = [
        (former, root)
        for (former, root), pairs in fits.items()
        if 2 * len(pairs) > max(most[root], min(path_counts[former], file_counts[root]))
    ]

    # Two folders may hold files of the same names. The folders' own names then decide.
    best: Counter[_Parts] = Counter()
    for move in moves:
        best |= Counter(dict.fromkeys(move, _shared_ending(*move)))
    moves = [move for move in moves if _shared_ending(*move) == max(map(best.__getitem__, move))]
    origins = Counter(root for _, root in moves)
    found = defaultdict(list)
    for move in moves:
        for path, file in fits[move]:
            found[path].append(file)
    return found, {path for path, some in found.items() if origins[some[0].root] > 1}


def _only_fit(path: str, fits: Sequence[_File]) -> int | str:
    """The one id among the files that fit a path, or why there is none.

    Files that differ only in case are told apart by the path as it was written.
    """
    if len(fits) == 1:
        return fits[0].ranked_id
    by_parts = defaultdict(list)
    for file in fits:
        by_parts[file.parts].append(file)
    ids = set()
    for namesakes in by_parts.values():
        shared = [_shared_ending(_split(path), _split(file.path)) for file in namesakes]
        ids |= {f.ranked_id for f, n in zip(namesakes, shared, strict=True) if n == max(shared)}
    if len(ids) > 1:
        return f"fits {len(ids)} files; add its folder"
    if ids:
        return ids.pop()
    return NO_FILE if as_text(path) == path else _NOT_UTF8


def _resolved(path: str, real: Callable[[str], str]) -> str:
    """A path as seen from some folder, from which `real` resolves folders and their links."""
    if _ABSOLUTE.match(path) and not os.path.isabs(path):  # noqa: PTH117 (`Path` is slow)
        return path  # It is another system's, and resolving could only give a wrong file.
    folder, slash, name = path.replace("\\", "/").rpartition("/")
    return f"{real(folder + slash).replace(os.sep, '/').rstrip('/')}/{name}"


def _parts(path: str) -> _Parts:
    return _split(unicodedata.normalize("NFC", path.casefold()))


def _split(path: str) -> _Parts:
    return tuple(posixpath.normpath(path.replace("\\", "/")).rstrip("/").split("/"))


def _folders_above(path: _Parts) -> list[_Parts]:
    return [path[:depth] for depth in range(1, len(path))]


def _shared_ending(path: _Parts, other: _Parts) -> int:
    """The number of trailing parts that two paths share."""
    return sum(takewhile(bool, map(operator.eq, reversed(path), reversed(other))))
