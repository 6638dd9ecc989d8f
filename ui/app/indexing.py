"""Runs indexing in a child process, which reports its progress to the app as lines of JSON.

`run` is the app's side, and this module run as a script is the child. To stop the child, the app
closes the pipe: the child's next report then fails, and it exits with its work kept. The same
happens if the app itself ends.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import graindex
from graindex import GraindexError, Progress
from graindex.ui.wording import index_counts, index_warnings

_REPORT_SECONDS = 0.2
_MARK = b"graindex "
"""Starts each report, because a user's descriptor may print too."""


def run(arguments: Sequence[str | Path], report: Callable[[Progress], None]) -> tuple[Path, str]:
    """Index in a child process, and return the collection's folder and a summary for the user.

    Args:
        arguments: ["demo"], ["index", the collection's folder, any image folders],
            ["add", the collection's folder, a descriptor's name], or
            ["videos", the collection's folder, "on" or "off"].
        report: Is given the child's progress. If it raises, the child is stopped.
    """
    # -P keeps the working folder, and whatever modules a user has there, off the path.
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        for line in process.stdout:
            match json.loads(line.partition(_MARK)[2] or "null"):
                case {"progress": progress}:
                    report(Progress(*progress))
                case {"error": message}:
                    raise GraindexError(message)
                case {"summary": message, "folder": folder}:
                    return Path(folder), message
    raise GraindexError("Indexing ended unexpectedly. What was done is kept.")


def _work(task: str, *arguments: str) -> None:
    """The child's main function. See `run` for its arguments."""
    due = 0.0

    def report(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _REPORT_SECONDS
            _send(progress=progress)

    try:
        if task == "demo":
            collection, summary = graindex.demo_collection(report), "The demo is ready."
        else:
            collection, given = graindex.Collection(arguments[0]), arguments[1:]
            outcome = collection.index(
                given if task == "index" else (),
                add=given if task == "add" else (),
                videos=given == ("on",) if task == "videos" else None,
                progress=report,
            )
            summary = _summary(outcome)
        _send(summary=summary, folder=os.fspath(collection.folder))
    except GraindexError as error:
        _send(error=str(error))


def _summary(report: graindex.IndexReport) -> str:
    warnings = index_warnings(report, "the switch on the Collection page")
    return "; ".join([f"Finished: {index_counts(report)}", *warnings]) + "."


def _send(**report: object) -> None:
    """Write one report. If the app has closed the pipe, stop as Ctrl-C would."""
    try:
        os.write(sys.stdout.fileno(), _MARK + json.dumps(report).encode() + b"\n")
    except OSError:
        raise KeyboardInterrupt from None


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _work(*sys.argv[1:])
