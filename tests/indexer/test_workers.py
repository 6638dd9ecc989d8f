import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

import pytest

from graindex.indexer.errors import CollectionError
from graindex.indexer.indexing.workers import Call, LocalPool, WorkerDiedError, run_jobs


class Threads(ThreadPoolExecutor):
    size = 4


def test_memory_and_the_queue_are_bounded():
    active, seen, alive = [], [], set()

    def decode(memory):
        active.append(memory)
        seen.append(list(active))
        time.sleep(0.002)
        active.remove(memory)

    def job(number, memory):
        alive.add(number)
        assert len(alive) <= 4 * Threads.size
        yield Call(partial(decode, memory), memory)
        alive.remove(number)

    with Threads(4) as pool:
        jobs = (job(*numbered) for numbered in enumerate([30, 30, 30, 30, 250, 60] * 10))
        *_, finished = run_jobs(pool, jobs, budget=100)
    assert finished == len(seen) == 60
    assert all(sum(together) <= 100 or together == [250] for together in seen)
    assert max(map(len, seen)) > 1


def test_workers_are_other_processes_with_one_thread_each():
    pool = LocalPool(2)
    assert pool.submit(os.getpid).result() != os.getpid()
    assert pool.submit(partial(os.getenv, "NUMBA_NUM_THREADS")).result() == "1"


def test_workers_that_cannot_start_do_not_put_the_blame_on_files():
    class Stillborn:
        size = 1

        def submit(self, function):
            future = Future()
            future.set_exception(BrokenProcessPool())
            return future

        def abort(self):
            pass

    def job():
        yield Call(os.getpid)

    with pytest.raises(CollectionError, match="cannot start"):
        list(run_jobs(Stillborn(), [job()]))


def test_a_call_that_hangs_costs_only_its_own_job():
    outcomes = {}

    def job(name, call):
        try:
            outcomes[name] = yield call
        except WorkerDiedError:
            outcomes[name] = "died"

    calls = {"hangs": Call(partial(time.sleep, 60), seconds=0.1), "fine": Call(partial(abs, -1))}
    list(run_jobs(LocalPool(2), (job(*named) for named in calls.items())))
    assert outcomes == {"hangs": "died", "fine": 1}
