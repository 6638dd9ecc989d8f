import os
import time
from collections import defaultdict
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from functools import partial

import pytest

from graindex.core.errors import CollectionError
from graindex.indexer.pipeline.processes import LocalPool
from graindex.indexer.pipeline.workers import Call, WorkerDiedError, restart_time_limit, run_jobs


class Pretend(LocalPool):
    """Is sized as a real pool, and answers each call at once with the size that it then had."""

    def submit(self, call):
        future = Future()
        future.set_result(self.size)
        return future


def test_few_workers_are_alive_while_a_vast_file_is_decoded():
    sizes, alive = defaultdict(set), set()

    def job(number, megabytes):
        alive.add(number)
        assert len(alive) <= 400
        for _page in range(2):
            yield Call(bool)
            sizes[megabytes].add((yield Call(bool, memory=megabytes * 10**6)))
        alive.remove(number)

    needs = [0, 50, 0, 2400, 800] * 400
    *_, finished = run_jobs(Pretend(32), (job(*one) for one in enumerate(needs)), len(needs))
    assert finished == len(needs)
    assert max(sizes.pop(0)) == 32
    assert sizes == {50: {4}, 800: {2}, 2400: {1}}


def test_a_call_that_needs_nearly_all_the_memory_gets_a_new_worker():
    workers = []

    def job(memory):
        workers.append((yield Call(os.getpid, memory=memory)))

    list(run_jobs(LocalPool(1), map(job, [0, 10**9, 25 * 10**8, 25 * 10**8]), 4))
    assert workers[0] == workers[1]
    assert len(set(workers)) == 3


def test_a_worker_frees_the_reference_cycles_of_its_last_call():
    leave = "import sys, weakref; f = lambda: 0; f.own = f; sys.left = weakref.ref(f)"
    pool = LocalPool(1)
    pool.resize(2, memory=0)
    pool.submit(partial(exec, leave, {}, {})).result()
    assert pool.submit(partial(eval, "__import__('sys').left() is None")).result()


@pytest.mark.parametrize(("calls", "workers"), [(5, 5), (40, 5), (100, 12), (1000, 32)])
def test_no_more_workers_start_than_there_is_work_for(calls, workers):
    pool = LocalPool(32)
    pool.resize(calls, memory=0)
    assert pool.size == workers


def test_workers_are_other_processes_with_one_thread_each():
    pool = LocalPool(2)
    assert pool.submit(os.getpid).result() != os.getpid()
    assert pool.submit(partial(os.getenv, "NUMBA_NUM_THREADS")).result() == "1"


def test_workers_that_cannot_start_do_not_put_the_blame_on_files():
    class Stillborn(LocalPool):
        def submit(self, function):
            future = Future()
            future.set_exception(BrokenProcessPool())
            return future

    def job():
        yield Call(os.getpid)

    with pytest.raises(CollectionError, match="cannot start"):
        list(run_jobs(Stillborn(), [job()], 1))


def test_a_call_that_gets_on_may_outlast_its_time_limit():
    def slow():
        for _ in range(8):
            time.sleep(0.1)
            restart_time_limit()
        return "done"

    assert LocalPool(2).submit(Call(slow, seconds=0.5)).result() == "done"


def test_a_call_that_hangs_costs_only_its_own_job():
    outcomes = {}

    def job(name, call):
        try:
            outcomes[name] = yield call
        except WorkerDiedError:
            outcomes[name] = "died"

    calls = {"hangs": Call(partial(time.sleep, 60), seconds=0.1), "fine": Call(partial(abs, -1))}
    list(run_jobs(LocalPool(2), (job(*named) for named in calls.items()), 2))
    assert outcomes == {"hangs": "died", "fine": 1}
