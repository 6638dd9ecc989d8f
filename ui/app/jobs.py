"""Background jobs, and what the app keeps for each browser tab. Pages use `parts/tasks.py`."""

import logging
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from graindex import GraindexError, Progress

Value = TypeVar("Value")
Report: TypeAlias = Callable[[Progress], None]

_RATE_SECONDS, _REPORT_SECONDS = 30, 0.2
UNEXPECTED = "Something went wrong in Graindex. The terminal has the details."


class _Cancelled(BaseException):
    """Unwinds a job from its progress callback. Like Ctrl-C, it passes `except Exception`."""


class Limits(NamedTuple):
    """The semaphores that a job acquires before it works.

    A cancelled job keeps its thread until its next progress report, so threads and turns differ.

    Attributes:
        alike: Limits the threads of one slot, so that quick changes do not each start work.
        threads: Limits all working threads, cancelled or not.
        turns: Limits the jobs that work and are not cancelled.
    """

    alike: threading.Semaphore
    threads: threading.Semaphore
    turns: threading.Semaphore


class Job(Generic[Value]):
    """A function that runs in a thread of its own, from construction until it ends or is cancelled.

    Args:
        work: Is called with a progress callback. Cancelling takes effect at its next report.
        inputs: What the work is computed from, in a form that `==` compares.
        limits: What it waits for. Without them, the job starts at once.

    Attributes:
        is_queued: Whether it is waiting for other slots' work.
        progress: The latest report; None until the first.
        seconds_left: An estimate for the current stage, if there is one yet.
        value: What `work` returned.
        error: Why it failed, as a message for the user.
    """

    def __init__(
        self,
        work: Callable[[Report], Value],
        inputs: object = None,
        limits: Limits | None = None,
    ) -> None:
        self.inputs = inputs
        self.progress: Progress | None = None
        self.seconds_left: float | None = None
        self.value: Value | None = None
        self.error: str | None = None
        self.is_queued = self.is_cancelled = False
        self._history: deque[tuple[float, int]] = deque(
            maxlen=round(_RATE_SECONDS / _REPORT_SECONDS)
        )
        self._turn: list[threading.Semaphore] = []
        self._thread = threading.Thread(target=self._run, args=[work, limits], daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def cancel(self) -> None:
        self.is_cancelled |= self.is_running
        self._end_turn()

    def _run(self, work: Callable[[Report], Value], limits: Limits | None) -> None:
        try:
            with ExitStack() as held:
                if limits:
                    self._wait_for(limits.alike, is_queue=False)
                    held.callback(limits.alike.release)
                    self._wait_for(limits.threads)
                    held.callback(limits.threads.release)
                    self._wait_for(limits.turns)
                    self._turn.append(limits.turns)
                    held.callback(self._end_turn)
                self._stop_if_cancelled()
                self.value = work(self._report)
        except _Cancelled:
            pass
        except GraindexError as error:
            self.error = str(error)
        except MemoryError:
            self.error = "There is not enough memory for this."
        except Exception:
            logging.getLogger(__name__).exception("A background job failed")
            self.error = UNEXPECTED

    def _wait_for(self, limit: threading.Semaphore, *, is_queue: bool = True) -> None:
        while not limit.acquire(timeout=_REPORT_SECONDS):
            self.is_queued = is_queue
            self._stop_if_cancelled()
        self.is_queued = False

    def _end_turn(self) -> None:
        with suppress(IndexError):  # Of two threads, only one can pop it.
            self._turn.pop().release()

    def _stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise _Cancelled

    def _report(self, progress: Progress) -> None:
        """Store a report, and estimate the time left from the recent rate of its stage."""
        self._stop_if_cancelled()
        if (self.progress and progress.stage != self.progress.stage) or not progress.done:
            self._history.clear()
        now = time.monotonic()
        if not self._history or now - self._history[-1][0] >= _REPORT_SECONDS:
            self._history.append((now, progress.done))
        began, done_then = self._history[0]
        self.progress, self.seconds_left = progress, None
        if progress.total and progress.done > done_then and now - began > 2:
            rate = (progress.done - done_then) / (now - began)
            self.seconds_left = (progress.total - progress.done) / rate


@dataclass(frozen=True, eq=False)
class Result(Generic[Value]):
    """What a job gave, what it was computed from, and about how many bytes it takes."""

    value: Value
    inputs: object
    size: int


@dataclass
class Slot:
    """One kind of work in one tab: its latest job, and the latest result that any job gave."""

    owner: object = None
    job: Job[None] | None = None
    result: Result[Any] | None = None
    threads: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(2))


@dataclass
class Tab:
    """What outlives a browser tab's reloads: its work, and small values such as painted marks."""

    slots: dict[str, Slot] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


class Tabs:
    """The work of all browser tabs, within limits that hold for all of them together.

    Args:
        at_once: How many jobs work at a time. Further ones wait for their turn. As many
            again may be running on after they were cancelled.
        unfinished: How many may work or wait. Further ones are refused.
        tabs: How many tabs are remembered. The one that was used longest ago goes first.
        memory: The bytes that results may take, apart from the newest. They go in the same order.
    """

    def __init__(
        self, *, at_once: int = 3, unfinished: int = 24, tabs: int = 200, memory: int = 1 << 30
    ) -> None:
        self._turns, self._threads = threading.Semaphore(at_once), threading.Semaphore(2 * at_once)
        self._most_jobs, self._most_tabs, self._memory = unfinished, tabs, memory
        self._tabs: OrderedDict[str, Tab] = OrderedDict()
        self._jobs: list[Job[None]] = []
        self._lock = threading.Lock()

    def tab(self, name: str) -> Tab:
        with self._lock:
            tab = self._tabs.setdefault(name, Tab())
            self._tabs.move_to_end(name)
            if len(self._tabs) > self._most_tabs:
                for slot in list(self._tabs.popitem(last=False)[1].slots.values()):
                    if slot.job:
                        slot.job.cancel()
            return tab

    def start(self, slot: Slot, work: Callable[[Report], object], inputs: object) -> Job[None]:
        """Start a job in place of the slot's last one. The slot's result stays until it is done."""

        def keep_result(report: Report) -> None:
            value = work(report)
            result = Result(value, inputs, _bytes_in(value))
            with self._lock:
                if not job.is_cancelled:
                    slot.result = result
                    self._free_memory(sparing=slot)

        with self._lock:
            self._jobs = [one for one in self._jobs if one.is_running]
            if len(self._jobs) >= self._most_jobs:
                raise GraindexError("The app is busy with other work. Please try again shortly.")
            if slot.job:
                slot.job.cancel()
            limits = Limits(slot.threads, self._threads, self._turns)
            slot.job = job = Job(keep_result, inputs, limits)
            self._jobs.append(job)
        return job

    def cancel_all(self, seconds: float) -> bool:
        """Cancel every job, and return whether all have ended within `seconds`."""
        jobs, deadline = list(self._jobs), time.monotonic() + seconds
        for job in jobs:
            job.cancel()
        for job in jobs:
            job.wait(deadline - time.monotonic())
        return not any(job.is_running for job in jobs)

    def _free_memory(self, sparing: Slot) -> None:
        taken = 0
        for tab in reversed(self._tabs.values()):
            for slot in list(tab.slots.values()):
                if slot is sparing or not slot.result:
                    continue
                if taken + slot.result.size > self._memory:
                    slot.result = None
                else:
                    taken += slot.result.size


def _bytes_in(value: object) -> int:
    """About how much memory a value takes, with all that its containers and our classes hold."""
    total, seen, waiting = 0, set(), [value]
    while waiting:
        if id(one := waiting.pop()) in seen:
            continue
        seen.add(id(one))
        total += one.nbytes if isinstance(one, np.ndarray) else sys.getsizeof(one)
        if isinstance(one, Mapping):
            waiting += one.values()
        elif isinstance(one, list | tuple):
            waiting += one
        elif type(one).__module__.startswith("graindex."):
            waiting += getattr(one, "__dict__", {}).values()
    return total
