"""How long work reports on itself."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    """How much of a stage is done. The total is None while it is unknown, and may still grow."""

    stage: str
    done: int
    total: int | None


OnProgress: TypeAlias = Callable[[Progress], None]


def silently(step: Progress) -> None:
    """Takes reports of progress when nobody is watching."""
