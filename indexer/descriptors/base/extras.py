"""Imports a library that only an optional descriptor needs."""

from importlib import import_module
from types import ModuleType

from graindex.core.errors import DescriptorError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of Graindex's extras.

    Raises:
        DescriptorError: It is not installed.
    """
    try:
        return import_module(module)
    except ImportError as error:
        raise DescriptorError(
            f"{module} is missing: install the extra, as with `pip install 'graindex[{extra}]'`"
        ) from error
