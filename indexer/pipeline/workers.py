"""Runs jobs on a pool of workers, so that a crash costs only its cause."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from graindex.core.errors import CollectionError, GraindexError

TIME_LIMIT = 300.0
"""Seconds after which a call is taken to hang."""

_CALLS_PER_WORKER = 4  # Those in reserve keep the workers busy while this process commits.
_MOST_SET_ASIDE = 256


class Call(NamedTuple):
    """A function for a worker to call.

    Attributes:
        path: what it will read.
        memory: the bytes that it needs, if it may not run beside any number of other workers.
    """

    function: Callable[[], Any]
    path: Path | None = None
    memory: int = 0
    seconds: float = TIME_LIMIT

    def __call__(self) -> Any:
        """Nothing can interrupt a decoder, so one that hangs is made to crash."""
        watchdog = threading.Timer(self.seconds, os._exit, [1])
        watchdog.start()
        try:
            return self.function()
        finally:
            watchdog.cancel()


Job: TypeAlias = Generator[Call, Any, None]
"""Runs in the writing process. Yielding a call gives its result, or raises its `GraindexError`.

A `CollectionError`, or any other exception, is not the job's to handle and ends the run.
"""


class WorkerDiedError(GraindexError):
    """A call ended its process twice, the second time with no other call running."""


class Pool(Protocol):
    """Somewhere to run calls. If a worker dies, futures fail with `BrokenExecutor`."""

    @property
    def size(self) -> int:
        """How many calls run at once."""

    def resize(self, calls: int, *, memory: int) -> float:
        """Between calls, get ready for some that each need `memory`. Gives what each may take."""

    def require(self, requirement: Callable[[], object]) -> None:
        """Have workers on other machines call this before each call. If it raises, the run ends."""

    def submit(self, call: Call) -> Future[Any]:
        """Start a call, on fresh workers if the last ones died."""

    def abort(self) -> None:
        """Stop the calls that are running."""


def run_jobs(pool: Pool, jobs: Iterable[Job], count: int) -> Generator[int, None, None]:
    """Run `count` jobs, taking each only when there is room for it.

    Calls that need more memory than the pool allows are set aside, until it can shrink for them.
    Yields how many jobs have finished, at least twice a second, so that the caller can commit.
    """
    unstarted = iter(jobs)
    waiting: dict[Job, Call] = {}
    running: dict[Future[Any], tuple[Job, Call]] = {}
    finished = memory = 0
    allowance = pool.resize(count, memory=0)

    def resume(job: Job, outcome: Any) -> None:
        nonlocal finished
        try:
            is_error = isinstance(outcome, GraindexError)
            waiting[job] = job.throw(outcome) if is_error else job.send(outcome)
        except StopIteration:
            finished += 1

    def start_one() -> bool:
        if job := next((job for job, call in waiting.items() if call.memory <= allowance), None):
            call = waiting.pop(job)
            running[pool.submit(call)] = job, call
        elif not memory and len(waiting) < _MOST_SET_ASIDE and (job := next(unstarted, None)):
            resume(job, None)
        return job is not None

    try:
        while True:
            yield finished
            if len(running) < _CALLS_PER_WORKER * pool.size and start_one():
                continue
            if not running:
                if not waiting and (not memory or finished == count):
                    return
                memory = min((call.memory for call in waiting.values()), default=0)
                allowance = pool.resize(count - finished, memory=memory)
                continue
            done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
            if any(map(_crashed, done)):
                done, _ = wait(running)
            for future in [future for future in running if future in done]:
                job, call = running[future]
                resume(job, _alone(pool, call) if _crashed(future) else _outcome(future))
                del running[future]
    finally:
        if running:
            pool.abort()


def _crashed(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenExecutor)


def _outcome(future: Future[Any]) -> Any:
    error = future.exception()
    is_for_job = isinstance(error, GraindexError) and not isinstance(error, CollectionError)
    return error if is_for_job else future.result()


def _alone(pool: Pool, call: Call) -> Any:
    """A dying worker takes every call in flight with it; run alone, only the guilty one fails."""
    if _crashed(check := pool.submit(Call(os.getpid))):
        raise CollectionError("the worker processes cannot start") from check.exception()
    future = pool.submit(call)
    if _crashed(future):
        return WorkerDiedError("reading it crashed the worker process or hung, or memory ran out")
    return _outcome(future)
