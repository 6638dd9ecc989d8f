"""Schedule jobs on a pool of workers, so that a file that crashes a worker fails alone.

A *job* is a generator in the indexing process. It yields *calls*, which run on workers, and is
resumed with their results.
"""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from graindex.core.errors import CollectionError, GraindexError

TIME_LIMIT = 300.0
"""Seconds after which a call is taken to hang."""

_CALLS_PER_WORKER = 4  # Queued calls keep the workers busy while this process commits.
_MAX_WAITING = 256
_running = threading.local()


class Call(NamedTuple):
    """A function for a worker to run.

    Attributes:
        path: The file or folder that it reads. A cluster checks that its worker sees the same.
        memory: The bytes that it needs, or 0 if it may run beside any number of other workers.
        seconds: Its time limit, which `restart_time_limit` renews.
    """

    function: Callable[[], Any]
    path: Path | None = None
    memory: int = 0
    seconds: float = TIME_LIMIT

    def __call__(self) -> Any:
        """Run the function. Past the time limit, end the process: a decoder cannot be stopped."""
        _start_watchdog(self.seconds)
        try:
            return self.function()
        finally:
            _running.watchdog.cancel()


def restart_time_limit() -> None:
    """From inside a call: show that it gets on, however long it is in all."""
    _running.watchdog.cancel()
    _start_watchdog(_running.watchdog.interval)


def _start_watchdog(seconds: float) -> None:
    _running.watchdog = threading.Timer(seconds, os._exit, [1])
    _running.watchdog.start()


Job: TypeAlias = Generator[Call, Any, None]
"""A generator in which `yield call` returns the call's result, or raises its `GraindexError`.

A `CollectionError`, or an exception of any other kind, bypasses the job and ends the run.
"""


class WorkerDiedError(GraindexError):
    """A call crashed its worker twice, the second time with no other call running."""


class Pool(Protocol):
    """Workers that run calls. If a worker dies, futures fail with `BrokenExecutor`."""

    @property
    def size(self) -> int:
        """How many calls run at once."""

    def resize(self, calls: int, *, memory: int) -> float:
        """While idle, choose a size for this many calls that each need `memory` bytes.

        Returns the bytes that any call may take at that size. The next one may take `memory`.
        """

    def require(self, requirement: Callable[[], object]) -> None:
        """Have remote workers run `requirement` before each call. If it raises, the run ends."""

    def submit(self, call: Call) -> Future[Any]:
        """Start a call, on fresh workers if the last ones died."""

    def abort(self) -> None:
        """Stop the calls that are running."""


def run_jobs(pool: Pool, jobs: Iterable[Job], count: int) -> Generator[int, None, None]:
    """Run `count` jobs, starting each only when the pool has room for its call.

    A call that needs more memory than the pool allows waits until the others are done and the pool
    can shrink. Yields the number of finished jobs at least twice a second, so that the caller can
    commit and report progress.
    """
    unstarted = iter(jobs)
    waiting: dict[Job, Call] = {}
    running: dict[Future[Any], tuple[Job, Call]] = {}
    finished = memory = 0
    allowance = pool.resize(count, memory=0)

    def resume(job: Job, outcome: Any) -> None:
        """Send a job its call's result or error, and queue its next call."""
        nonlocal finished
        try:
            is_error = isinstance(outcome, GraindexError)
            waiting[job] = job.throw(outcome) if is_error else job.send(outcome)
        except StopIteration:
            finished += 1

    def start_one(room: float) -> bool:
        """Submit a waiting call that fits, or else start a job. False if neither can be done."""
        if job := next((job for job, call in waiting.items() if call.memory <= room), None):
            call = waiting.pop(job)
            running[pool.submit(call)] = job, call
        elif not memory and len(waiting) < _MAX_WAITING and (job := next(unstarted, None)):
            resume(job, None)
        return job is not None

    try:
        while True:
            yield finished
            if len(running) < _CALLS_PER_WORKER * pool.size and start_one(allowance):
                continue
            if not running:
                if not waiting and (not memory or finished == count):
                    return
                memory = min((call.memory for call in waiting.values()), default=0)
                allowance = pool.resize(count - finished, memory=memory)
                start_one(memory)
                continue
            done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
            if any(map(_crashed, done)):
                done, _ = wait(running)
            for future in [future for future in running if future in done]:
                job, call = running[future]
                resume(job, _retry_alone(pool, call) if _crashed(future) else _outcome(future))
                del running[future]
    finally:
        if running:
            pool.abort()


def _crashed(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenExecutor)


def _outcome(future: Future[Any]) -> Any:
    """A finished call's result, or the error for its job to handle. Other errors are raised."""
    error = future.exception()
    is_for_job = isinstance(error, GraindexError) and not isinstance(error, CollectionError)
    return error if is_for_job else future.result()


def _retry_alone(pool: Pool, call: Call) -> Any:
    """Run a call again, with no other in flight, after a worker died.

    A dying worker fails every running call. Alone, only the call that caused the crash fails.
    """
    if _crashed(check := pool.submit(Call(os.getpid))):
        raise CollectionError("the worker processes cannot start") from check.exception()
    future = pool.submit(call)
    if _crashed(future):
        return WorkerDiedError("reading it crashed the worker process or hung, or memory ran out")
    return _outcome(future)
