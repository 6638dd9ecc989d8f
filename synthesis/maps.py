"""Finds the other maps of the PBR material that a file belongs to, and names saved maps."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from graindex.core.errors import ImageError
from graindex.core.walk import image_names
from graindex.indexer.catalogue.materials import Member, propose_materials, split_as
from graindex.indexer.decoding.saving import LOSSY_SUFFIXES
from graindex.indexer.pipeline.confirmation import confirm

_WORD = re.compile(r"[^\s_.()/\\-]+")
_SEPARATORS = " _.-"
_RESOLUTION_OR_TILE = re.compile(r"[ _.-](?:\d+k|\d{4,}(?:x\d+)?)(?![^ _.-])", re.IGNORECASE)


class MapFile(NamedTuple):
    """One map of a material: `Oak_2K_NormalGL.png` has the name `NormalGL`, the role `normal`."""

    path: Path
    name: str
    role: str


def main_map(folder: Path) -> Path:
    """The main map of the one material in a folder: the file that a collection would index."""
    found = list(islice(filter(None, map(_confirmed, _proposed(folder))), 2))
    if len(found) != 1:
        raise ImageError(f"{folder}: is a folder, and not that of one material; name a file")
    (maps,) = found
    return min(maps, key=lambda path: (maps[path].priority, path))


def roles_beside(path: Path) -> dict[Path, str]:
    """The role of each file of `path`'s material in its folder; empty if it belongs to none.

    Of several colour variations, that of `path` is taken, or else the first.
    """
    maps = _confirmed(next((group for group in _proposed(path.parent) if path in group), {}))
    if path not in maps:
        return {}
    colours = {file: one.variation for file, one in maps.items() if one.role == "colour"}
    chosen = colours.get(path, min(colours.values(), default=0))
    return {file: one.role for file, one in maps.items() if colours.get(file, chosen) == chosen}


def map_files(own: Path, roles: Mapping[Path, str]) -> list[MapFile]:
    """Each map of a material once, with `own` first; empty if that is not one of them.

    Of a map that comes in several resolutions or formats, the file that goes with `own` is taken.
    """
    maps = {path: role for path, role in roles.items() if role != "preview"}
    if own not in maps:
        return []

    def remoteness(path: Path) -> tuple[object, ...]:
        """Sorts `own` first, then files that share more words with it, then lossless ones."""
        unlike = set(_WORD.findall(str(path.with_suffix("")))) - set(_WORD.findall(str(own)))
        return path != own, len(unlike), path.suffix.lower() in LOSSY_SUFFIXES, path

    # A map's name is its suffix, with any later words that tell it from others, such as `LOD0`.
    names = {path: split_as(path.name, role) for path, role in maps.items()}
    endings = {path: name.ending if name else () for path, name in names.items()}
    shared = set.intersection(*({word.lower() for word in one[1:]} for one in endings.values()))
    chosen: dict[str, MapFile] = {}
    for path in sorted(maps, key=remoteness):
        first, *later = endings[path] or [maps[path]]
        name = "_".join([first, *(word for word in later if word.lower() not in shared)])
        chosen.setdefault(name.lower(), MapFile(path, name, maps[path]))
    return list(chosen.values())


def sibling_title(file: str, role: str, name: str) -> str:
    """The file name, without extension, for the map `name` beside a file that has this `role`.

    It takes the place of the file's own suffix, if there is one: for `nor_gl`, `Wall_Color_4K.png`
    gives `Wall_nor_gl_4K`, and `Wall.png` gives `Wall_nor_gl`.
    """
    title, own = Path(file).stem, split_as(file, role)
    # In `wall_a`, the letter more likely numbers a result than names a map, as it does in `Wall_D`.
    ending = own.ending if own and (len(own.suffix) > 1 or own.ending[0].isupper()) else ()
    around = re.fullmatch("(.*){}(.*)".format(".*?".join(map(re.escape, ending))), title)
    before, after = around.groups() if around else (title, "")
    separator = "_" if before and before[-1] not in _SEPARATORS else ""
    return before + separator + name + "".join(_RESOLUTION_OR_TILE.findall(after))


def _proposed(folder: Path) -> list[dict[Path, Member]]:
    """The groups that the names in a folder propose; none if it cannot be listed."""
    groups = defaultdict[str, dict[Path, Member]](dict)
    with suppress(OSError):
        for name, member in propose_materials(folder, image_names(folder)).items():
            groups[member.key][folder / name] = member
    return list(groups.values())


def _confirmed(group: Mapping[Path, Member]) -> dict[Path, Member]:
    """The part of a proposed group that its pixels confirm as a material."""
    return {path: group[path] for path in confirm(group).maps}
