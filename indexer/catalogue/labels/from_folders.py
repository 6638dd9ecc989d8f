"""Derive labels from folders: a label is the part of the path that tells the classes apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

from graindex.core.text import as_text
from graindex.indexer.catalogue.materials import Parts, home_of, normalise_name

_BLANKS = re.compile(r"[\s\x00-\x1f]+")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_CONTAINERS = {"images", "image", "img", "imgs", "photos", "textures"}


def folder_labels(
    roots: Mapping[Parts, Mapping[Parts, str | None]],
) -> dict[Parts, str | None]:
    """The label of every folder.

    Args:
        roots: for each root, its folders that hold images, each with the name of its material if
            it holds one material and nothing else.
    """
    classes = {
        root: _distinguishing_parts(_class_folders(root, held)) for root, held in roots.items()
    }
    if len(roots) > 1:
        bare = [root for root in roots if not any(classes[root].values())]
        for root, parts in _root_names(bare).items():
            # A root that holds only materials' own folders gives no label: its name is no class.
            if not all(roots[root].values()):
                classes[root] = dict.fromkeys(classes[root], parts)
    return {
        folder: clean_label("/".join(parts))
        for folders in classes.values()
        for folder, parts in folders.items()
    }


def clean_label(text: str) -> str | None:
    """Normalise a label: Unicode NFC, with single spaces and none at the ends. None if empty."""
    return _BLANKS.sub(" ", unicodedata.normalize("NFC", as_text(text))).strip() or None


def _class_folders(root: Parts, held: Mapping[Parts, str | None]) -> dict[Parts, Parts]:
    """Each folder's path below the root, without a last part that only names its material."""
    has_classes = {folder[:-1] for folder, material in held.items() if material is None}
    paths = {}
    for folder, material in held.items():
        depth = len(folder)
        if material is not None:
            home = home_of(folder)
            name, material = normalise_name(home[-1]), normalise_name(material)
            is_category = name in material or home[:-1] in has_classes
            depth = len(home) - (material in name or not is_category)
        paths[folder] = folder[len(root) : depth]
    return paths


def _distinguishing_parts(paths: dict[Parts, Parts]) -> dict[Parts, Parts]:
    """Drop the names of splits (`train`, `test`), and the first and last parts that all share."""
    distinct = {parts for parts in paths.values() if parts}
    splits = {part for parts in distinct for part in parts if part.lower() in _SPLITS}
    if len(splits) > 1:
        paths = {
            folder: tuple(part for part in parts if part not in splits)
            for folder, parts in paths.items()
        }
        distinct = {parts for parts in paths.values() if parts}
    if len(distinct) == 1:
        (only,) = distinct
        name = tuple(part for part in only if part.lower() not in _CONTAINERS)[-1:]
        return {folder: name if parts else () for folder, parts in paths.items()}
    start = _shared_start(distinct)
    end = _shared_start([parts[start:][::-1] for parts in distinct])
    return {folder: parts[start : len(parts) - end] for folder, parts in paths.items()}


def _shared_start(paths: Collection[Parts]) -> int:
    """How many first parts are the same in all paths, leaving each at least one."""
    columns = list(zip(*paths, strict=False))[:-1]
    return next((i for i, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def _root_names(roots: list[Parts]) -> dict[Parts, Parts]:
    """Each root's name, with as many of its parents as tell it from the others."""
    paths = {root: root[:-1] if root[-1].lower() in _CONTAINERS else root for root in roots}
    end = _shared_start([parts[::-1] for parts in paths.values()]) if len(roots) > 1 else 0
    namesakes = defaultdict(list)
    for parts in paths.values():
        namesakes[parts[-end - 1]].append(parts)
    names = {}
    for root, parts in paths.items():
        start = _shared_start([other[: len(other) - end] for other in namesakes[parts[-end - 1]]])
        names[root] = parts[start : len(parts) - end]
    return names
