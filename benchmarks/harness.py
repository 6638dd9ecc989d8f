"""What every benchmark is given, and how its table gets into the docs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"


@dataclass(frozen=True)
class Bench:
    """Where a benchmark reads and writes.

    Attributes:
        datasets: holds the folders that docs/benchmarks.md lists.
        work: for what is slow to make and is not itself timed, so that a second run reuses it.
    """

    datasets: Path
    work: Path


def average_precision(hits: Sequence[bool]) -> float:
    """The mean precision at each right answer of a ranking."""
    ranks = np.flatnonzero(hits) + 1
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown. Floats get one decimal."""
    lines = [header, ["---"] * len(header), *rows]
    cells = [[f"{c:.1f}" if isinstance(c, float) else str(c) for c in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def publish(section: str, text: str) -> None:
    """Replace what stands between the section's two marks, in whichever page has them."""
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    for page in PAGES.glob("*.md"):
        content, found = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text("utf-8"))
        if found:
            page.write_text(content, "utf-8")
