"""Finds descriptors: those that ship with Graindex, entry points, and users' files.

A *source* is what names a descriptor on the command line and in a collection: its name, or the path
of a `.py` file that sets `DESCRIPTOR`.
"""

import hashlib
import os
import runpy
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from pkgutil import iter_modules
from typing import TypeAlias

from platformdirs import user_data_path

from graindex.core.errors import DescriptorError
from graindex.indexer import descriptors
from graindex.indexer.descriptors.base.checks import USERS_MODULE, blaming, try_out
from graindex.indexer.descriptors.base.declaration import Descriptor

BASE_DESCRIPTORS = ("texton", "spectral", "spin", "colour", "learned")
"""The defaults that need no large download. Their names are reserved."""

DEFAULT_DESCRIPTORS = (*BASE_DESCRIPTORS, "semantic")
"""The names of those that a new collection gets."""

ENTRY_POINT_GROUP = "graindex.descriptors"

Names: TypeAlias = str | Iterable[str]
"""One descriptor's name, several joined by commas, or a list of them."""


def normalise_sources(sources: str | Path | Iterable[str | Path]) -> list[str]:
    """Descriptor sources as a collection records them: names, or absolute paths of `.py` files."""
    given = [sources] if isinstance(sources, str | Path) else sources
    # A file's own name may hold a comma.
    parts = ([str(one)] if os.path.isfile(one) else str(one).split(",") for one in given)  # noqa: PTH113
    names = (name.strip() for some in parts for name in some)
    resolved = (str(Path(name).resolve()) if name.endswith(".py") else name for name in names)
    return list(dict.fromkeys(name for name in resolved if name))


def find_descriptor(source: str) -> Descriptor:
    """The descriptor that a name or the path of a `.py` file stands for.

    The `BASE_DESCRIPTORS` are reserved. Any other name is looked for among entry points first,
    so that a descriptor which Graindex adds later cannot displace a user's.

    Raises:
        DescriptorError: There is no such descriptor, or it cannot be loaded.
    """
    if source in BASE_DESCRIPTORS:
        return _shipped(source)
    if source.endswith(".py"):
        with blaming(source):
            descriptor = _run_file(source, Path(source).read_bytes())
    elif source in (installed := _installed(*sys.path)).names:
        with blaming(source):
            descriptor = _declared(installed[source].load())
    elif source in shipped_names():
        return _shipped(source)
    else:
        optional = sorted({*shipped_names(), *installed.names} - {*DEFAULT_DESCRIPTORS})
        known = ", ".join([*DEFAULT_DESCRIPTORS, *optional])
        raise DescriptorError(f"unknown descriptor {source!r}: choose {known}, or a .py file")
    if descriptor.name in BASE_DESCRIPTORS:
        raise DescriptorError(f"{source}: the name {descriptor.name!r} is taken; choose another")
    return descriptor


def shipped_names() -> list[str]:
    """The descriptors that come with Graindex: the top-level modules of their package."""
    return [module.name for module in iter_modules(descriptors.__path__) if not module.ispkg]


def default_descriptors() -> list[Descriptor]:
    """The descriptors that a new collection gets, less any whose name an entry point has taken."""
    taken = _installed(*sys.path).names - {*BASE_DESCRIPTORS}
    return [_shipped(name) for name in DEFAULT_DESCRIPTORS if name not in taken]


def descriptor_names(by: Names | None) -> list[str]:
    """Descriptor names from a list, or from text with commas. A `.py` file gives its own."""
    sources = normalise_sources(by or ())
    return [find_descriptor(one).name if one.endswith(".py") else one for one in sources]


def approve(source: str) -> None:
    """Record that this user has named a `.py` file, which allows `find_recorded` to run it."""
    if source.endswith(".py"):
        mark = _approval(source)
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError as error:
            raise DescriptorError(f"{source}: {mark.parent}: {error.strerror}") from error


def find_recorded(source: str) -> Descriptor:
    """`find_descriptor` for a source that a collection lists.

    A file runs only if this user has approved it, so that another's collection cannot run code.
    """
    if source.endswith(".py") and not _approval(source).exists():
        raise DescriptorError(f"{source}: to run this code, name it once in `index --descriptors`")
    return find_descriptor(source)


@cache
def _installed(*_search_path: str) -> EntryPoints:
    """The entry points of installed packages, cached by search path since they are slow to find."""
    return entry_points(group=ENTRY_POINT_GROUP)


def _shipped(name: str) -> Descriptor:
    descriptor: Descriptor = import_module(f"{descriptors.__name__}.{name}").DESCRIPTOR
    return descriptor


def _declared(value: object) -> Descriptor:
    """A user's descriptor, with `try_out` added to its `prepare`."""
    if not isinstance(value, Descriptor):
        raise DescriptorError("set DESCRIPTOR to a graindex.Descriptor")

    def prepare() -> None:
        if value.prepare:
            value.prepare()
        try_out(value)

    return replace(value, prepare=prepare)


def _approval(source: str) -> Path:
    """The empty file, among the user's data, whose existence approves a source."""
    name = hashlib.sha256(os.fsencode(source)).hexdigest()
    return user_data_path("graindex") / "approved-descriptors" / name


@cache
def _run_file(path: str, code: bytes) -> Descriptor:
    """A file's `DESCRIPTOR`, with a hash of the code as a parameter: an edit voids its values."""
    descriptor = _declared(runpy.run_path(path, run_name=USERS_MODULE).get("DESCRIPTOR"))
    version = {"code": hashlib.sha256(code).hexdigest()}
    if tiles := descriptor.tiles:
        tiles = replace(tiles, parameters={**tiles.parameters, **version})
    return replace(descriptor, parameters={**descriptor.parameters, **version}, tiles=tiles)
