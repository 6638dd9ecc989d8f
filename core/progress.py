"""Progress reports from long-running work to a callback."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    """How much of a stage is done. The total is None while it is unknown, and may still grow."""

    stage: str
    done: int
    total: int | None


OnProgress: TypeAlias = Callable[[Progress], None]


def silently(step: Progress) -> None:
    """A progress callback that does nothing."""
