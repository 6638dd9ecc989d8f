"""Runs the calls of an indexing run on Dask distributed. docs/scale.md says how to set it up.

A local worker sees what the writer sees, so whatever goes wrong there is the file's fault. A remote
one may lack a mount, a descriptor or its weights. That ends the run, and no file takes the blame.
"""

import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from pathlib import Path
from typing import Any, Self

from graindex.core.errors import CollectionError, GraindexError
from graindex.core.files import stamp_of
from graindex.indexer.pipeline.extraction import UnreadableError, one_line
from graindex.indexer.pipeline.workers import Call

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 120.0
"""How long a run goes on without a single worker, as while they start or restart."""


class _UnseenError(CollectionError):
    """A worker does not see a file as the writer did."""


class ClusterPool:
    """The workers of a Dask scheduler, which may come and go. Use it in a `with` block."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise CollectionError(
                "a scheduler needs Dask: install the extra, as with `pip install .[cluster]`"
            ) from None
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except Exception as error:  # Each of Dask's transports has errors of its own.
            raise CollectionError(
                f"{address}: cannot reach a Dask scheduler ({one_line(error)})"
            ) from error
        self.size = 1
        self._address = address
        self._executor = self._client.get_executor(pure=False)
        self._requirement: Callable[[], object] = bool
        self._running: set[Future[Any]] = set()
        self._failure: CollectionError | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._client.close()

    def resize(self, calls: int, *, memory: int) -> float:
        """Memory is not shared across machines: each worker needs enough for the largest file."""
        return math.inf

    def require(self, requirement: Callable[[], object]) -> None:
        self._requirement = requirement

    def submit(self, call: Call) -> Future[Any]:
        future: Future[Any] = Future()
        view = _view(call.path)
        with self._lock:
            if self._failure:
                raise self._failure
            self._running.add(future)
        try:
            remote = self._executor.submit(_run_remotely, self._requirement, call, view)
        except Exception as error:
            raise self._lost() from error
        remote.add_done_callback(partial(self._finish, future, call, view))
        return future

    def abort(self) -> None:
        """Closing the pool has the scheduler drop its calls."""

    def _finish(self, future: Future[Any], call: Call, view: str, remote: Future[Any]) -> None:
        from distributed import KilledWorker

        with self._lock:
            if future not in self._running:
                return
            self._running.remove(future)
        error = self._lost() if remote.cancelled() else remote.exception()
        if error is None:
            future.set_result(remote.result())
        elif isinstance(error, KilledWorker):
            future.set_exception(BrokenExecutor())
        elif isinstance(error, _UnseenError) and _view(call.path) != view:
            future.set_exception(UnreadableError("it changed while it was being read"))
        elif isinstance(error, GraindexError):
            future.set_exception(error)
        else:
            future.set_exception(
                CollectionError(
                    f"{self._address}: {one_line(error)}; "
                    "the scheduler and every worker need the Graindex that this machine has"
                )
            )

    def _watch(self) -> None:
        """Follow the cluster's size. Dask itself would wait for a worker for ever."""
        manned = time.monotonic()
        while not self._closed.is_set():
            try:
                threads = sum(self._client.nthreads().values())
            except Exception:
                return self._fail(self._lost())
            if threads:
                self.size, manned = threads, time.monotonic()
            elif time.monotonic() - manned > WORKER_WAIT_SECONDS:
                advice = f"start some with `dask worker {self._address}`"
                return self._fail(CollectionError(f"{self._address} has no workers: {advice}"))
            self._closed.wait(1)
        return None

    def _fail(self, error: CollectionError) -> None:
        with self._lock:
            self._failure, running, self._running = error, self._running, set()
        for future in running:
            future.set_exception(error)

    def _lost(self) -> CollectionError:
        return CollectionError(
            f"{self._address}: lost the scheduler; finished work is kept, so index again"
        )


def _run_remotely(requirement: Callable[[], object], call: Call, view: str) -> Any:
    worker = f"a worker on {socket.gethostname()}"
    try:
        requirement()
    except GraindexError as error:
        raise CollectionError(f"{worker}: {error}") from None
    try:
        return call()
    finally:
        # Checked last, so that it also covers a share that went away during the call.
        if _view(call.path) != view:
            raise _UnseenError(
                f"{call.path}: {worker} cannot read it, or has another file there; "
                "mount the same folder at the same path on every machine"
            )


def _view(path: Path | None) -> str:
    """What this machine sees at a path; empty if it cannot be read."""
    try:
        if path is None or path.is_dir():
            return "folder"
        with path.open("rb"):
            return stamp_of(path)
    except OSError:
        return ""
