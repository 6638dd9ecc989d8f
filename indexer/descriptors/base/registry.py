"""Finds descriptors by name: ours, those of installed packages, and those in a user's file."""

import hashlib
import os
import runpy
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeAlias

from platformdirs import user_data_path

from graindex.core.errors import DescriptorError
from graindex.indexer.descriptors.base.declaration import Descriptor

BUILT_IN = ("texton", "spectral", "spin", "colour", "learned")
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
    """The descriptor of a built-in name, of an entry point, or of a file that sets DESCRIPTOR."""
    if source in BUILT_IN:
        descriptor = import_module(f"graindex.indexer.descriptors.{source}").DESCRIPTOR
    elif source.endswith(".py"):
        try:
            descriptor = _run_file(source, Path(source).read_bytes())
        except Exception as error:
            raise DescriptorError(f"{source}: {type(error).__name__}: {error}") from error
    else:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if source not in installed.names:
            known = ", ".join([*BUILT_IN, *sorted(installed.names)])
            raise DescriptorError(f"unknown descriptor {source!r}: choose {known}, or a .py file")
        descriptor = installed[source].load()
    if not isinstance(descriptor, Descriptor):
        raise DescriptorError(f"{source}: set DESCRIPTOR to a graindex.Descriptor")
    if descriptor.name in BUILT_IN and source != descriptor.name:
        raise DescriptorError(f"{source}: the name {descriptor.name!r} is taken; choose another")
    return descriptor


def default_descriptors() -> list[Descriptor]:
    """Those that a new collection gets."""
    return [find_descriptor(name) for name in BUILT_IN]


def descriptor_names(by: Names | None) -> list[str]:
    """Descriptor names from a list, or from text with commas. A `.py` file gives its own."""
    sources = normalise_sources(by or ())
    return [find_descriptor(one).name if one.endswith(".py") else one for one in sources]


def approve(source: str) -> None:
    """Note that this user has named a source, so that a collection may go on using it."""
    if source.endswith(".py"):
        mark = _approval(source)
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError as error:
            raise DescriptorError(f"{source}: {mark.parent}: {error.strerror}") from error


def find_recorded(source: str) -> Descriptor:
    """`find_descriptor` for what a collection names. Someone else's must not choose code to run."""
    if source.endswith(".py") and not _approval(source).exists():
        raise DescriptorError(f"{source}: to run this code, name it once in `index --descriptors`")
    return find_descriptor(source)


def _approval(source: str) -> Path:
    name = hashlib.sha256(os.fsencode(source)).hexdigest()
    return user_data_path("graindex") / "approved-descriptors" / name


@cache
def _run_file(path: str, code: bytes) -> object:
    """The code counts as a parameter, so that no value from before an edit is used after it."""
    descriptor = runpy.run_path(path).get("DESCRIPTOR")
    if not isinstance(descriptor, Descriptor):
        return None
    digest = hashlib.sha256(code).hexdigest()
    return replace(descriptor, parameters={**descriptor.parameters, "code": digest})
