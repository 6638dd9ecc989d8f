"""Propose PBR (physically based rendering) materials from the names of files.

A name splits into a *stem*, which a material's files share, and a *suffix*, which gives the file's
*role*: `Wood049_2K_Color.jpg` is the colour map of `Wood049`. `pipeline.confirmation` then checks
each proposed group against its pixels. docs/materials.md has the rules.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple, TypeAlias

Parts: TypeAlias = tuple[str, ...]
"""A path, as the names along it."""

# Suffixes by role, in order of preference: a material is searched by the first role that it has.
_SUFFIXES = {
    "colour": "color colour basecolor basecolour basemap albedo albedotransparency diffuse diff "
    "dif col coll alb bc",
    "height": "height displacement disp bump",
    "normal": "normal normals normalgl normalogl normaldx normalopengl normaldirectx normalbump "
    "nor norgl nordx norm nrm nml nm ddn",
    "roughness": "roughness rough rgh",
    "occlusion": "ao ambientocclusion occlusion occ mixedao cavity curvature",
    "gloss": "gloss glossiness smoothness",
    "specular": "specular spec specularlevel specior refl reflection sm",
    "metalness": "metalness metallic metal metallicsmoothness",
    "packed": "arm orm rma mra ord ordp dpr mr occlusionroughnessmetallic metallicroughness "
    "roughao maskmap",
    "opacity": "opacity alpha mask alphamasked",
    "emission": "emission emissive glow gm",
    "other": "translucency translucent transmission sss scattering fuzz thickness idmap objectid "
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
SEARCHABLE = ("colour", "height", "normal")
"""The roles of which a material needs at least one."""

_WORD = re.compile(r"[^\s_.()-]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z][a-z])")
_RESOLUTION = re.compile(
    r"(\d{1,2})k|(?:\d+x)?(1024|2048|4096|8192|16384|(?<=x)(?:256|512))(?:px)?", re.IGNORECASE
)
_FORMAT = re.compile(r"jpe?g|png|exr|tiff?|tga|\d+bit|hires", re.IGNORECASE)
_UDIM = re.compile(r"[._](1\d{3})$")
_NON_COLOUR = re.compile(r"non[\s_-]?colou?r", re.IGNORECASE)
# The words of OpenColorIO's colour spaces, such as `ACES - ACEScg` and `Utility - Raw`.
_COLOUR_SPACE = re.compile(
    r"aces(cg|2065)?|ap[01]|utility|input|output|generic|texture|tx|raw|data|srgb|scene|lin(ear)?"
    r"|rec(709)?|709",
    re.IGNORECASE,
)
# What else may follow the suffix. Poliigon ends names with the variation and the workflow.
_QUALIFIER = re.compile(r"map|16|var\d+|lod\d|metalness|specular", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D+?)(\d{1,2})")
_INNER_FOLDERS = {"textures", "maps", "preview", "previews", "thumbs"}


class Name(NamedTuple):
    """A file's name in parts: `Wood049_2K_Color.jpg` has the stem `Wood049` and 2048 pixels.

    Attributes:
        suffix: In lower case and without separators, as `color`. Empty if there is none.
        pixels: The resolution that the name states, or 0.
        tile: The number of a UDIM tile, as in `Hull_BaseColor.1001.png`, or empty.
        variation: The number of a colour variation, as in `col_2` and `COL_VAR2`, or 0.
        ending: The words from the suffix on, as written, without resolution, tile or colour space.
    """

    file: str
    stem: str
    suffix: str
    pixels: int
    tile: str = ""
    variation: int = 0
    ending: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """What the names of one material in one folder share. Each UDIM tile is a material."""
        return normalise_name(self.stem + self.tile)


class Member(NamedTuple):
    """A file's place in a proposed material.

    Attributes:
        key: The same for all files of one material, even across folders.
        name: The material's name, for display.
        role: "colour", "normal", "preview" and so on.
        priority: The readable file with the lowest is ranked: by role, then by higher resolution.
        suffix: As in `Name`, like `pixels` and `variation`.
    """

    key: str
    name: str
    role: str
    priority: int
    suffix: str
    pixels: int
    variation: int


def propose_materials(folder: PurePath, names: Iterable[str]) -> dict[str, Member]:
    """The files in a folder whose names are those of a material's maps, by name."""
    groups = defaultdict(list)
    for name in _parse(list(names)):
        groups[name.key].append(name)
    # Letters may also just number samples: a, b, c, d. They count as roles only if they form a
    # material for at least half the stems that have several.
    verdicts = [bool(_letter_roles(group)) for group in groups.values() if len(_letters(group)) > 1]
    trust_letters = 2 * sum(verdicts) >= len(verdicts)

    proposed: dict[str, Member] = {}
    home = PurePath(*home_of(folder.parts))
    for key, group in groups.items():
        roles = _roles(group, trust_letters=trust_letters)
        title = min((name.stem for name in roles), default="") or home.name
        members = {
            name.file: Member(
                key=str(home / f"{key}*"),
                name=title,
                role=role,
                priority=list(_SUFFIXES).index(role) * 1_000_000 - name.pixels,
                suffix=name.suffix,
                pixels=name.pixels,
                variation=name.variation,
            )
            for name, role in roles.items()
        }
        # A folder of previews belongs to the maps in the folders beside it.
        are_previews = _is_previews(folder) and set(roles.values()) == {"preview"}
        if are_previews or names_a_material(members.values()):
            proposed |= members
    return proposed


def names_a_material(members: Collection[Member]) -> bool:
    """Whether the names of these files are enough for a material.

    A suffix must name a colour, height or normal map, so `steel`, `steel_rough` and `steel_gloss`
    are separate images. That name must state a resolution, or there must be a second kind of map.
    """
    named = [one for one in members if one.suffix and one.role in SEARCHABLE]
    roles = {one.role for one in members if one.suffix or one.role != "preview"}
    return any(len(roles) > 1 or one.pixels for one in named)


def variation_key(key: bytes, variation: int) -> bytes:
    """The stored key of a colour variation: that of its set, a zero byte and its number.

    No path holds a zero byte, so the variations of one set sort together, right after its key.
    """
    return b"%b\0%d" % (key, variation) if variation else key


def split_as(file: str, role: str) -> Name | None:
    """Split a file's name so that its suffix gives this role. None if no suffix of it does."""
    names = _candidates(file, has_tiles=True)
    return next((one for one in names if role == (_ROLES | _LETTERS).get(one.suffix)), None)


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


def _parse(files: list[str]) -> Iterator[Name]:
    """Split each file name in the way that agrees with the most other names.

    Beside `rusty_metal_ao`, `rusty_metal` is a bare stem and not the metalness map of `rusty`.
    """
    # 1024 is a resolution, unless other tiles show it to be the number of one.
    tiles = filter(None, (_UDIM.search(file.rpartition(".")[0]) for file in files))
    has_tiles = any(tile[1] != "1024" for tile in tiles)
    candidates = [list(_candidates(file, has_tiles=has_tiles)) for file in files]
    votes = Counter(name.key for names in candidates for name in names if name.suffix in _ROLES)

    def support(name: Name) -> int:
        count = votes[name.key]
        return count if name.suffix in _ROLES else count + 1 if count and not name.suffix else 0

    return (max(names, key=support) for names in candidates)


def _candidates(file: str, *, has_tiles: bool) -> Iterator[Name]:
    """Every way to split a file's name into stem and suffix, the likeliest first."""
    title, tile = _NON_COLOUR.sub("raw", file.rpartition(".")[0]), ""
    if has_tiles and (udim := _UDIM.search(title)) and udim[0] != "_1024":
        title, tile = title[: udim.start()], udim[1]
    sizes = filter(None, map(_RESOLUTION.fullmatch, _WORD.findall(title)))
    pixels = max((int(size[2] or int(size[1]) * 1024) for size in sizes), default=0)
    words = _words(title)
    for parts, trailing in _trimmings(words):
        for start in range(max(0, len(parts) - 3), len(parts)):
            suffix, variation = _suffix_and_variation(parts[start:], trailing)
            if suffix in _ROLES:
                stem, ending = "_".join(parts[:start]), (*parts[start:], *trailing)
                yield Name(file, stem, suffix, pixels, tile, variation, ending)
    if len(words) > 1 and len(last := words[-1]) == 1 and last.isalpha():
        yield Name(file, "_".join(words[:-1]), last.lower(), pixels, tile, ending=(last,))
    yield Name(file, "_".join(words), "", pixels, tile)


def _trimmings(words: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The ways to cut qualifiers and a colour space off a name: (words left, qualifiers cut)."""
    yield words, []
    for end in reversed(range(len(words))):
        is_aces_version = "".join(words[end - 1 : end + 1]).lower() == "aces20651"
        word = words[end]
        if not (is_aces_version or _COLOUR_SPACE.fullmatch(word) or _QUALIFIER.fullmatch(word)):
            break
        yield words[:end], list(filter(_QUALIFIER.fullmatch, words[end:]))
    if words and len(humps := _CAMEL_HUMP.split(words[-1])) > 1:
        yield [*words[:-1], *humps], []


def _suffix_and_variation(words: list[str], qualifiers: list[str]) -> tuple[str, int]:
    """The suffix that some words spell, and its variation if it is that of a colour map, or 0."""
    suffix = "".join(words).lower().removesuffix("16")
    numbers = [int(word[3:]) for word in qualifiers if word.lower().startswith("var")]
    if (numbered := _NUMBERED.fullmatch(suffix)) and _ROLES.get(numbered[1]) == "colour":
        return numbered[1], int(numbered[2])
    return suffix, numbers[0] if numbers and _ROLES.get(suffix) == "colour" else 0


def _words(name: str) -> list[str]:
    """The words of a name, except those that give a resolution or a file format."""
    words = _WORD.findall(name)
    return [word for word in words if not (_RESOLUTION.fullmatch(word) or _FORMAT.fullmatch(word))]


def _is_previews(folder: PurePath) -> bool:
    return folder.name.lower() in {"preview", "previews"}


def _letters(group: list[Name]) -> set[str]:
    return {name.suffix for name in group if len(name.suffix) == 1}


def _letter_roles(group: list[Name]) -> dict[str, str]:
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


def _roles(group: list[Name], *, trust_letters: bool) -> dict[Name, str]:
    """The role of each file in a group with one stem; empty if no suffix gives any."""
    roles = {name: _ROLES[name.suffix] for name in group if name.suffix in _ROLES}
    if trust_letters and (letters := _letter_roles(group)):
        roles |= {name: letters[name.suffix] for name in group if name.suffix in letters}
    # Beside a base colour, a file without a suffix is the preview; otherwise it is the colour.
    bare_role = "preview" if "colour" in roles.values() else "colour"
    return roles | {name: bare_role for name in group if roles and not name.suffix}
