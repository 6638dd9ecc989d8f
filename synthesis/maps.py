"""Finds the other maps of the PBR material that a file belongs to."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from graindex.core.errors import ImageError
from graindex.core.walk import image_names
from graindex.indexer.catalogue.materials import Member, find_materials, home_of
from graindex.indexer.decoding.saving import LOSSY_SUFFIXES

_WORD = re.compile(r"[^\s_.()/\\-]+")


class MapFile(NamedTuple):
    """One map of a material: `Oak_2K_NormalGL.png` has the name `NormalGL`, the role `normal`."""

    path: Path
    name: str
    role: str


def main_map(folder: Path) -> Path:
    """The main map of the one material in a folder: the file that a collection would index."""
    members = _members(folder)
    if len({one.key for one in members.values()}) != 1:
        raise ImageError(f"{folder}: is a folder, and not that of one material; name a file")
    return folder / min(members, key=lambda name: (members[name].priority, name))


def roles_beside(path: Path) -> dict[Path, str]:
    """The role of each file of `path`'s material in its folder; empty if it belongs to none."""
    members = _members(path.parent)
    if path.name not in members:
        return {}
    key = members[path.name].key
    return {path.with_name(name): one.role for name, one in members.items() if one.key == key}


def map_files(own: Path, roles: Mapping[Path, str]) -> list[MapFile]:
    """Each map of a material once, with `own` first; empty if that is not one of them.

    Of a map that comes in several resolutions or formats, the file that goes with `own` is taken.
    """
    maps = {path: role for path, role in roles.items() if role != "preview"}
    if own not in maps:
        return []

    def remoteness(path: Path) -> tuple[object, ...]:
        unlike = set(_WORD.findall(str(path.with_suffix("")))) - set(_WORD.findall(str(own)))
        return path != own, len(unlike), path.suffix.lower() in LOSSY_SUFFIXES, path

    # `home_of` strips resolution and format from a folder's name, and works on a file's too.
    words = {path: _WORD.findall(home_of(("", path.stem))[-1]) for path in maps}
    shared = set.intersection(*({word.lower() for word in one} for one in words.values()))
    chosen: dict[str, MapFile] = {}
    for path in sorted(maps, key=remoteness):
        name = "_".join(word for word in words[path] if word.lower() not in shared) or maps[path]
        chosen.setdefault(name.lower(), MapFile(path, name, maps[path]))
    return list(chosen.values())


def _members(folder: Path) -> dict[str, Member]:
    """The material maps among a folder's images, by file name; empty if it cannot be listed."""
    try:
        return find_materials(folder, image_names(folder))
    except OSError:
        return {}
