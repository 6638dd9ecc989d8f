"""Prints results to standard output, and notes and progress to standard error."""

import dataclasses
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeAlias

from rich.cells import cell_len
from typer import echo, style

import graindex

Step: TypeAlias = tuple[str, int, int | None]
"""A `graindex.Progress`: the stage, how much of it is done, and the total."""


def set_encodings() -> None:
    """Make redirected output UTF-8, and make a terminal show what it cannot encode as escapes.

    Windows would write to a file or a pipe in the ANSI code page, which lacks most letters.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def say(line: object = "") -> None:
    """Print a line of results, with control characters escaped."""
    echo(graindex.printable(line))


def note(line: object) -> None:
    """Print a line to standard error, with control characters escaped."""
    echo(graindex.printable(line), err=True)


def print_json(value: object) -> None:
    """Print a value as ASCII JSON. Dataclasses and named tuples become objects."""
    echo(json.dumps(_plain(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so that a path can be copied."""
    lines = [
        [graindex.printable("-" if cell is None else cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, cells in enumerate(lines):
        padded = (c + " " * (w - cell_len(c)) for c, w in zip(cells[:-1], widths, strict=False))
        line = "  ".join([*padded, cells[-1]])
        echo(line if number else style(line, bold=True))


def box_text(box: "graindex.Box") -> str:
    """A box as X,Y,W,H, which `--box` accepts."""
    return ",".join(map(str, box))


def print_paths(paths: Iterable[Path], *, null: bool) -> None:
    """Print paths one to a line or, with `null`, each ended by NUL.

    They are the file system's exact bytes. Without `null`, a name is escaped if it holds a line
    break or if the output is a terminal.
    """
    for path in paths:
        name = os.fspath(path)
        if not null and (sys.stdout.isatty() or "\n" in name):
            name = graindex.printable(name)
        echo(os.fsencode(name) + (b"\0" if null else b"\n"), nl=False)


@contextmanager
def progress_bar(
    first: str = "starting", download_hint: str = ""
) -> Iterator[Callable[[Step], None]]:
    """Give a `progress` callback that draws a bar on standard error, if that is a terminal.

    The size of a download is stated on standard error in any case.

    Args:
        first: The text to show until the first report.
        download_hint: How the user could do without a download.
    """
    with _bar(first) if sys.stderr.isatty() else nullcontext(lambda _: None) as draw:
        is_stated = False

        def show(step: Step) -> None:
            nonlocal is_stated
            stage, done, total = step
            if stage == "downloading" and not is_stated:
                is_stated = True
                # Not `note`, which would write past the bar's redirection, and into the bar.
                print(_download_note(done, total or 0, download_hint), file=sys.stderr)
            draw(step)

        yield show


def _download_note(done: int, total: int, hint: str) -> str:
    size = f"the last {total - done:,} of {total:,}" if done else f"{total:,}"
    line = f"downloading {size} MB of model weights from the Hugging Face hub, once"
    return f"{line}; {hint}" if hint else line


@contextmanager
def _bar(first: str) -> Iterator[Callable[[Step], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        bar.add_task(first, total=None, count="")

        def show(step: Step) -> None:
            stage, done, total = graindex.printable(step[0]), *step[1:]
            if bar.tasks[0].description != stage:
                bar.remove_task(bar.task_ids[0])
                bar.add_task(stage, total=total, count="")
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            count = {"downloading": f"{count} MB", "preparing": ""}.get(stage, count)
            bar.update(bar.task_ids[0], completed=done, total=total, count=count)

        yield show


def _plain(value: object) -> object:
    """Convert a value to types that `json` accepts, recursively."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return os.fspath(value) if isinstance(value, Path) else value
