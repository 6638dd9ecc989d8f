"""Measures time and peak memory, each piece of work in processes of its own."""

import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import loky
import psutil

from benchmarks.harness import table

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
ONE_CORE = dict.fromkeys(THREAD_LIMITS, "1")
_INTERVAL = 0.02


class Cost(NamedTuple):
    """`memory` is the peak of resident bytes, summed over a process and its children."""

    seconds: float
    memory: int
    result: Any = None


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def each(function: Callable[[Any], Any], items: Sequence[Any]) -> tuple[float, list[Any]]:
    """The mean seconds per item, after one call to warm up, and the results."""
    function(items[0])
    seconds, results = timed(list, map(function, items))
    return seconds / len(items), results


def apart(work: Callable[..., tuple[float, Any]], *arguments: Any, one_core: bool = True) -> Cost:
    """Run, in a new process, a function that gives its own seconds and a result."""
    limits = ONE_CORE if one_core else dict.fromkeys(THREAD_LIMITS, str(loky.cpu_count()))
    with loky.ProcessPoolExecutor(1, env=limits) as pool:
        with _peak_memory(pid := pool.submit(os.getpid).result()) as peak:
            seconds, result = pool.submit(work, *arguments).result()
        for worker in psutil.Process(pid).children():  # Idle ones would linger for a minute.
            worker.kill()
    return Cost(seconds, peak[0], result)


def whole(
    *arguments: object,
    stdin: Iterable[object] = (),
    env: Mapping[str, str] | None = None,
    interval: float = _INTERVAL,
) -> Cost:
    """Run Python with these arguments, from start to exit. The result is what it printed.

    Memory is sampled every `interval` seconds.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in THREAD_LIMITS}
    with tempfile.TemporaryFile("w+") as lines:
        lines.writelines(f"{line}\n" for line in stdin)
        lines.seek(0)
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=Path(__file__).parents[1],
            env=inherited | dict(env or {}),
            stdin=lines,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        with _peak_memory(process.pid, interval) as peak:
            printed, complaints = process.communicate()
            seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"{arguments} failed:\n{complaints}")
    return Cost(seconds, peak[0], printed)


def graindex(*arguments: object, **options: Any) -> Cost:
    return whole("-c", "from graindex.ui.cli import main; main()", *arguments, **options)


def network_peer(
    *arguments: object,
    stdin: Iterable[object] = (),
    one_core: bool = False,
    module: str = "network_peer",
    interval: float = _INTERVAL,
    dtype: str | None = None,
) -> Cost:
    """PEER_PYTHONPATH may name a folder that holds PyTorch, to keep it out of other processes."""
    env = {"HF_HUB_DISABLE_TELEMETRY": "1"} | (ONE_CORE if one_core else {})
    if dtype:
        env["PEER_DTYPE"] = dtype
    if folder := os.environ.get("PEER_PYTHONPATH"):
        env["PYTHONPATH"] = folder
    return whole("-m", f"benchmarks.{module}", *arguments, stdin=stdin, env=env, interval=interval)


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs, key=lambda cost: cost.seconds)
    return ordered[len(ordered) // 2]


class Report:
    """A table with a row per piece of work."""

    def __init__(self) -> None:
        self._rows: list[Sequence[str]] = []

    def faster(self, work: str, ours: Cost, peer: Cost, target: float = 0) -> None:
        """Ours is to be at least `target` times as fast, if there is a target."""
        ratio, aim = peer.seconds / ours.seconds, f"≥ {target:g}×" if target else ""
        self._compare(work, ours, peer, f"{ratio:.2f}× as fast", aim, ratio >= target)

    def within(self, work: str, ours: Cost, peer: Cost, target: float) -> None:
        """Ours is to take at most `target` times as long."""
        ratio = ours.seconds / peer.seconds
        self._compare(work, ours, peer, f"{ratio:.2f}× the time", f"≤ {target:g}×", ratio <= target)

    def time(self, work: str, ours: Cost) -> None:
        self._add(work, _duration(ours), "", "", "", megabytes(ours.memory))

    def fact(self, work: str, ours: str, target: str = "", *, met: bool = True) -> None:
        self._add(work, ours, "", "", _verdict(target, met), "")

    def __str__(self) -> str:
        header = ("Work", "Ours", "Peer", "Ratio", "Target", "Peak memory, ours / peer")
        return table(header, self._rows)

    def _compare(self, work: str, ours: Cost, peer: Cost, ratio: str, aim: str, met: bool) -> None:
        memory = f"{megabytes(ours.memory)} / {megabytes(peer.memory)}"
        self._add(work, _duration(ours), _duration(peer), ratio, _verdict(aim, met), memory)

    def _add(self, *row: str) -> None:
        print(*row, sep=" | ", file=sys.stderr)
        self._rows.append(row)


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"


def _duration(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s" if cost.seconds >= 1 else f"{1000 * cost.seconds:.1f} ms"


def _verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, **missed**"


@contextmanager
def _peak_memory(pid: int, interval: float = _INTERVAL) -> Iterator[list[int]]:
    """It can miss a peak that is shorter than the interval."""
    peak, done = [0], threading.Event()

    def sample() -> None:
        ticks, family = 0, []
        while not done.is_set():
            with suppress(psutil.Error):
                if ticks % math.ceil(0.5 / interval) == 0:  # Listing children is what costs.
                    family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
                peak[0] = max(peak[0], sum(one.memory_info().rss for one in family))
            ticks += 1
            done.wait(interval)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()
