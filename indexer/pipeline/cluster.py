"""A pool of workers on Dask distributed. docs/cluster.md says how to set one up.

A local worker sees the same files as the indexing process, so a failure there is put down to the
file. A remote worker may lack a mount, a descriptor or its weights. Such a failure ends the run,
and no file is marked as skipped.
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
from graindex.core.threads import one_blas_thread
from graindex.indexer.descriptors.base.checks import one_line
from graindex.indexer.pipeline.extraction import UnreadableError
from graindex.indexer.pipeline.workers import Call

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 120.0
"""How long a run goes on without a single worker, as while they start or restart."""


class _MismatchError(CollectionError):
    """A worker does not see a file as the indexing process did."""


class ClusterPool:
    """A `Pool` of a Dask scheduler's workers, which may come and go. Use it in a `with` block."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise CollectionError(
                "a scheduler needs Dask: `pip install 'graindex[cluster]'`"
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
        """Allow any amount of memory: each worker must have enough for the largest file."""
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
        """Do nothing: the scheduler drops the running calls when the pool is closed."""

    def _finish(self, future: Future[Any], call: Call, view: str, remote: Future[Any]) -> None:
        """Pass a remote call's outcome to `future`, translating Dask's errors into ours."""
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
        elif isinstance(error, _MismatchError) and _view(call.path) != view:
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
        """Track the number of workers, and fail the run if the scheduler or all workers are lost.

        Dask itself would wait for a worker for ever.
        """
        last_seen = time.monotonic()
        while not self._closed.is_set():
            try:
                threads = sum(self._client.nthreads().values())
            except Exception:
                return self._fail(self._lost())
            if threads:
                self.size, last_seen = threads, time.monotonic()
            elif time.monotonic() - last_seen > WORKER_WAIT_SECONDS:
                advice = f"start some with `dask worker {self._address}`"
                return self._fail(CollectionError(f"{self._address} has no workers: {advice}"))
            self._closed.wait(1)
        return None

    def _fail(self, error: CollectionError) -> None:
        """Fail every running call, and all later ones, with `error`."""
        with self._lock:
            self._failure, running, self._running = error, self._running, set()
        for future in running:
            future.set_exception(error)

    def _lost(self) -> CollectionError:
        return CollectionError(
            f"{self._address}: lost the scheduler; finished work is kept, so index again"
        )


def _run_remotely(requirement: Callable[[], object], call: Call, view: str) -> Any:
    """Run a call on a worker, and check that the worker has the same `_view` of its path."""
    worker = f"a worker on {socket.gethostname()}"
    try:
        requirement()
    except GraindexError as error:
        raise CollectionError(f"{worker}: {error}") from None
    try:
        with one_blas_thread():  # As on a local worker: more threads round their sums differently.
            return call()
    finally:
        # Checked last, so that it also covers a share that went away during the call.
        if _view(call.path) != view:
            raise _MismatchError(
                f"{call.path}: {worker} cannot read it, or has another file there; "
                "mount the same folder at the same path on every machine"
            )


def _view(path: Path | None) -> str:
    """What this machine sees at a path: a readable file's stamp, "folder", or else ""."""
    try:
        if path is None or path.is_dir():
            return "folder"
        with path.open("rb"):
            return stamp_of(path)
    except OSError:
        return ""
