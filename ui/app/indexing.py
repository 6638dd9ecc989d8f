"""Runs indexing in a child process, which reports its progress to the app as lines of JSON.

`Run` is the app's side, and this module run as a script is the child. To stop the child, the app
closes the pipe: the child's next report then fails, and it exits with its work kept. The same
happens if the app itself ends.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import graindex
from graindex import GraindexError, Progress
from graindex.ui.wording import index_counts, index_warnings

_REPORT_SECONDS = 0.2
_RATE_REPORTS = 150
_MARK = b"graindex "
"""Starts each report, because a user's descriptor may print too."""


class Outcome(NamedTuple):
    """How a run ended, as a message for the user."""

    message: str
    failed: bool = False


class Run:
    """An indexing process, started on construction and followed by a background thread.

    Args:
        arguments: ["demo"], ["index", the collection's folder, any image folders], or
            ["add", the collection's folder, a descriptor's name].
        on_success: Is called with the collection's folder when the run has finished.

    Attributes:
        progress: The latest report; None until the first.
        seconds_left: An estimate for the current stage, if there is one yet.
        outcome: None until the run ends.
    """

    def __init__(self, arguments: Sequence[str | Path], on_success: Callable[[Path], None]) -> None:
        self.progress: Progress | None = None
        self.seconds_left: float | None = None
        self.outcome: Outcome | None = None
        self.is_stopping = False
        self._on_success = on_success
        self._history: deque[tuple[float, int]] = deque(maxlen=_RATE_REPORTS)
        # -P keeps the working folder, and whatever modules a user has there, off the path.
        command = [sys.executable, "-P", "-m", __name__, *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self.is_stopping = True

    def _follow(self) -> None:
        """Read the child's reports until it ends or is stopped."""
        outcome = Outcome("Indexing ended unexpectedly. What was done is kept.", failed=True)
        try:
            with self._process as process:
                assert process.stdout is not None
                for line in process.stdout:
                    match json.loads(line.partition(_MARK)[2] or "null"):
                        case {"progress": _} if self.is_stopping:
                            outcome = Outcome("Stopped. What was done is kept.")
                            break
                        case {"progress": progress}:
                            self._record(Progress(*progress))
                        case {"error": message}:
                            outcome = Outcome(message, failed=True)
                        case {"summary": message, "folder": folder}:
                            self._on_success(Path(folder))
                            outcome = Outcome(message)
        finally:
            self.outcome = outcome

    def _record(self, progress: Progress) -> None:
        """Store a report, and estimate the time left from the recent rate of its stage."""
        if (self.progress and progress.stage != self.progress.stage) or not progress.done:
            self._history.clear()
        now = time.monotonic()
        self._history.append((now, progress.done))
        began, done_then = self._history[0]
        self.progress, self.seconds_left = progress, None
        if progress.total and progress.done > done_then and now - began > 2:
            rate = (progress.done - done_then) / (now - began)
            self.seconds_left = (progress.total - progress.done) / rate


def _work(task: str, *arguments: str) -> None:
    """The child's main function. See `Run` for its arguments."""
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
            folders, added = ((), given) if task == "add" else (given, ())
            summary = _summary(collection.index(folders, add=added, progress=report))
        _send(summary=summary, folder=os.fspath(collection.folder))
    except GraindexError as error:
        _send(error=str(error))


def _summary(report: graindex.IndexReport) -> str:
    return "; ".join([f"Finished: {index_counts(report)}", *index_warnings(report)]) + "."


def _send(**report: object) -> None:
    """Write one report. If the app has closed the pipe, stop as Ctrl-C would."""
    try:
        os.write(sys.stdout.fileno(), _MARK + json.dumps(report).encode() + b"\n")
    except OSError:
        raise KeyboardInterrupt from None


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _work(*sys.argv[1:])
