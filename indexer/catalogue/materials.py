"""Group files into PBR (physically based rendering) materials by their names.

A name splits into a *stem*, which a material's files share, and a *suffix*, which gives the file's
*role*: `Wood049_2K_Color.jpg` is the colour map of `Wood049`. docs/collection.md has the rules.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple, TypeAlias

Parts: TypeAlias = tuple[str, ...]
"""A path, as the names along it."""

# Suffixes by role, in order of preference: a material is searched by the first role that it has.
_SUFFIXES = {
    "colour": "color colour basecolor basecolour basemap albedo albedotransparency diffuse diff "
    "dif col alb bc",
    "height": "height displacement disp bump",
    "normal": "normal normals normalgl normaldx normalopengl normaldirectx normalbump nor norgl "
    "nordx norm nrm nml",
    "roughness": "roughness rough rgh",
    "occlusion": "ao ambientocclusion occlusion occ mixedao cavity curvature",
    "gloss": "gloss glossiness smoothness",
    "specular": "specular spec specularlevel specior refl reflection",
    "metalness": "metalness metallic metal metallicsmoothness",
    "packed": "arm orm rma mra ord ordp dpr mr occlusionroughnessmetallic metallicroughness "
    "roughao maskmap",
    "opacity": "opacity alpha mask alphamasked",
    "emission": "emission emissive",
    "other": "translucency translucent transmission sss scattering fuzz thickness idmap "
    "anisostrength anisorotation anisotropyangle anisotropylevel",
    "preview": "preview sphere cube thumb thumbnail render",
}
_ROLES = {suffix: role for role, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_LETTERS = {
    **dict.fromkeys("abcd", "colour"),
    "h": "height",
    "n": "normal",
    "r": "roughness",
    "o": "occlusion",
    "g": "gloss",
    "s": "specular",
    "m": "metalness",
    "e": "emission",
}
_SEARCHABLE = {"colour", "height", "normal"}

_WORD = re.compile(r"[^\s_.()-]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z][a-z])")
_RESOLUTION = re.compile(
    r"(\d{1,2})k|(?:\d+x)?(1024|2048|4096|8192|16384|(?<=x)(?:256|512))(?:px)?", re.IGNORECASE
)
_FORMAT = re.compile(r"jpe?g|png|exr|tiff?|tga|\d+bit", re.IGNORECASE)
# What may follow the suffix. Poliigon ends names with the variation and the workflow.
_TRAILING_WORD = re.compile(r"map|16|raw|srgb|var\d|lod\d|metalness|specular", re.IGNORECASE)
_INNER_FOLDERS = {"textures", "maps", "preview", "previews", "thumbs"}


class Member(NamedTuple):
    """A file's place in a material.

    Attributes:
        key: The same for all files of one material, even across folders.
        name: The material's name, for display.
        role: "colour", "normal", "preview" and so on.
        priority: The readable file with the lowest is ranked: by role, then by higher resolution.
    """

    key: str
    name: str
    role: str
    priority: int


class _Name(NamedTuple):
    """`Wood049_2K_Color.jpg` has the stem `Wood049`, the suffix `color` and 2048 pixels."""

    file: str
    stem: str
    suffix: str
    pixels: int


def find_materials(folder: PurePath, names: Iterable[str]) -> dict[str, Member]:
    """The files in a folder that are maps of a material, by name. The rest are ordinary images."""
    groups = defaultdict(list)
    for name in _parse(names):
        groups[normalise_name(name.stem)].append(name)
    # Letters may also just number samples: a, b, c, d. They count as roles only if they form a
    # material for at least half the stems that have several.
    verdicts = [bool(_letter_roles(group)) for group in groups.values() if len(_letters(group)) > 1]
    trust_letters = 2 * sum(verdicts) >= len(verdicts)

    members = {}
    home = PurePath(*home_of(folder.parts))
    for key, group in groups.items():
        roles = _roles(group, trust_letters=trust_letters, in_previews=_is_previews(folder))
        title = min((name.stem for name in roles), default="") or home.name
        for name, role in roles.items():
            priority = list(_SUFFIXES).index(role) * 1_000_000 - name.pixels
            members[name.file] = Member(str(home / f"{key}*"), title, role, priority)
    return members


def home_of(folder: Parts) -> Parts:
    """A folder's path without the parts that give a resolution, a format or a generic name.

    All folders of one material share it: `oak/2K`, `oak/textures` and `oak_4K-JPG` give `oak`.
    """
    while len(folder) > 1:
        words = _words(folder[-1])
        if words and folder[-1].lower() not in _INNER_FOLDERS:
            return (*folder[:-1], "_".join(words))
        folder = folder[:-1]
    return folder


def normalise_name(name: str) -> str:
    """A name in lower case without separators, for comparing names."""
    return "".join(_WORD.findall(unicodedata.normalize("NFC", name).casefold()))


def _parse(files: Iterable[str]) -> Iterator[_Name]:
    """Split each file name in the way that agrees with the most other names.

    Beside `rusty_metal_ao`, `rusty_metal` is a bare stem and not the metalness map of `rusty`.
    """
    candidates = [list(_candidates(file)) for file in files]
    votes = Counter(
        normalise_name(name.stem) for names in candidates for name in names if name.suffix in _ROLES
    )

    def support(name: _Name) -> int:
        count = votes[normalise_name(name.stem)]
        return count if name.suffix in _ROLES else count + 1 if count and not name.suffix else 0

    return (max(names, key=support) for names in candidates)


def _candidates(file: str) -> Iterator[_Name]:
    """Every way to split a file's name into stem and suffix, the likeliest first."""
    title = file.rpartition(".")[0]
    sizes = filter(None, map(_RESOLUTION.fullmatch, _WORD.findall(title)))
    pixels = max((int(size[2] or int(size[1]) * 1024) for size in sizes), default=0)
    words = _words(title)
    splits = [words]
    while splits[-1] and _TRAILING_WORD.fullmatch(splits[-1][-1]):
        splits.append(splits[-1][:-1])
    if words and len(humps := _CAMEL_HUMP.split(words[-1])) > 1:
        splits.append([*words[:-1], *humps])
    for parts in splits:
        for start in range(max(0, len(parts) - 3), len(parts)):
            if (suffix := "".join(parts[start:]).lower().removesuffix("16")) in _ROLES:
                yield _Name(file, "_".join(parts[:start]), suffix, pixels)
    if len(words) > 1 and len(words[-1]) == 1 and words[-1].isalpha():
        yield _Name(file, "_".join(words[:-1]), words[-1].lower(), pixels)
    yield _Name(file, "_".join(words), "", pixels)


def _words(name: str) -> list[str]:
    """The words of a name, except those that give a resolution or a file format."""
    words = _WORD.findall(name)
    return [word for word in words if not (_RESOLUTION.fullmatch(word) or _FORMAT.fullmatch(word))]


def _is_previews(folder: PurePath) -> bool:
    return folder.name.lower() in {"preview", "previews"}


def _letters(group: list[_Name]) -> set[str]:
    return {name.suffix for name in group if len(name.suffix) == 1}


def _letter_roles(group: list[_Name]) -> dict[str, str]:
    """The roles of a group's one-letter suffixes; empty unless they form a material.

    They do if each letter names a different map, and the group has a normal map and a colour,
    height or packed one.
    """
    letters = _letters(group)
    roles = {letter: _LETTERS[letter] for letter in letters if letter in _LETTERS}
    if group[0].stem.startswith("T_"):  # Unreal's prefix. There, A beside D means alpha.
        roles = dict.fromkeys(letters, "other") | roles
        roles |= {"a": "opacity"} if {"a", "d"} <= letters else {}
    elif len(set(roles.values())) < len(letters):
        return {}
    named = {_ROLES.get(name.suffix) if name.suffix else "colour" for name in group}
    found = named.union(roles.values())
    return roles if "normal" in found and found & {"colour", "height", "packed"} else {}


def _roles(group: list[_Name], *, trust_letters: bool, in_previews: bool) -> dict[_Name, str]:
    """The role of each file in a group with one stem; empty unless they are a material."""
    roles = {name: _ROLES[name.suffix] for name in group if name.suffix in _ROLES}
    if in_previews and set(roles.values()) == {"preview"}:
        return roles
    if trust_letters and (letters := _letter_roles(group)):
        roles |= {name: letters[name.suffix] for name in group if name.suffix in letters}
    if not roles:
        return {}
    # Beside a base colour, a file without a suffix is the preview; otherwise it is the colour.
    bare_role = "preview" if "colour" in roles.values() else "colour"
    is_named_as_map = any(name.pixels and roles[name] in _SEARCHABLE for name in roles)
    found = set(roles.values())
    bare = {name: bare_role for name in group if not name.suffix}
    # `steel`, `steel_rough` and `steel_gloss` are separate images: a material needs a suffix that
    # names its colour, height or normal map.
    is_set = bool(found & _SEARCHABLE) and len(found | (set(bare.values()) - {"preview"})) > 1
    return roles | bare if is_set or is_named_as_map else {}
