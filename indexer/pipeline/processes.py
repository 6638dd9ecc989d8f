"""A pool of worker processes on this machine, sized to its cores, its memory and the work."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import psutil

from graindex.core.errors import CollectionError
from graindex.indexer.pipeline.workers import Call

MEMORY_BUDGET = 2_800_000_000
"""The most bytes that all workers together may take while a call with a `Call.memory` runs."""

_WORKER_BYTES = 550_000_000  # The libraries, the networks, and an image at the size of its tiles.
_FEW_WORKERS = MEMORY_BUDGET // _WORKER_BYTES
_CALLS_WORTH_A_WORKER = 8

# There is a worker on every core, so the libraries' own threads would only get in the way.
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)
# glibc would hand the arrays of one image back to the system, only to fault them in again, page by
# page, for the next. It keeps those up to the size of a picture for tiling, and so still hands
# back the 16 MB blocks in which Pillow holds a vast image.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "14000000", "MALLOC_TRIM_THRESHOLD_": "64000000"}
# The parent reports a crash in one line, so loky need not print a stack trace. Nor should it
# restart a worker whose memory grew by loading or compiling the descriptors.
_QUIET = {"PYTHONFAULTHANDLER": "", "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}


class LocalPool:
    """A `Pool` of at most `workers` processes, started on first use and reused by later runs."""

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and workers < 1:
            raise CollectionError(f"workers must be at least 1, not {workers}")
        self.size = min(2, workers or 2)
        self._most = workers
        self._executor: Any = None

    def resize(self, calls: int, *, memory: int) -> float:
        # A worker is slow to start. So beyond the few that fit the budget, each needs several calls
        # to be worth starting, and the pool never shrinks just because there is little to do.
        useful = max(self.size, min(calls, _FEW_WORKERS), calls // _CALLS_WORTH_A_WORKER)
        self.size = min(useful, self._most or _default_workers())
        if memory:
            self.size = min(self.size, max(1, MEMORY_BUDGET // (_WORKER_BYTES + memory)))
        allowance = max(0, MEMORY_BUDGET // self.size - _WORKER_BYTES)
        if memory > allowance and self._executor is not None:
            # Only a new worker has room: it decodes before it loads the networks.
            self._executor.shutdown()
        return allowance

    def require(self, requirement: Callable[[], object]) -> None:
        """Do nothing: local workers share the files that this process has prepared."""

    def submit(self, call: Call) -> Future[Any]:
        import loky

        self._executor = loky.get_reusable_executor(
            self.size,
            timeout=60,
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_ONE_THREAD | _KEEP_FREED_MEMORY | _QUIET,
        )
        future: Future[Any]
        try:
            future = self._executor.submit(_after_collecting, call)
        except BrokenExecutor as error:  # A worker died between the two calls above.
            future = Future()
            future.set_exception(error)
        return future

    def abort(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)


def _default_workers() -> int:
    """One worker per core, as long as together they take at most half the machine's memory."""
    import loky

    return int(min(loky.cpu_count(), max(1, psutil.virtual_memory().total // 2 // _WORKER_BYTES)))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    gc.set_threshold(100_000)  # Imports make a great many objects and no garbage.
    atexit.register(_exit_at_once)
    if os.name == "posix":  # Elsewhere an orphan keeps its parent's id, and exits when idle.
        threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _after_collecting(call: Call) -> Any:
    """Run a call, having freed the last one's reference cycles: few objects, but maybe pixels."""
    gc.collect(0)
    return call()


def _exit_with_parent(parent: int) -> None:
    """Poll until this worker is orphaned, then exit: a killed parent cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _exit_at_once() -> None:
    """Exit without the interpreter's clean-up, which takes 0.1 s while the parent waits."""
    sys.stdout.flush()
    os._exit(0)
