import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from graindex.core import threads
from graindex.core.threads import each_in_threads, in_threads, one_blas_thread


def blas_limits():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_the_last_caller_to_leave_lifts_the_limit():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_limits(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_limits() == {1}
        second.__exit__(None, None, None)
        assert blas_limits() == before != {1}


def test_results_and_progress_come_in_order():
    steps = []
    assert in_threads(np.square, range(9), "squaring", steps.append) == [n * n for n in range(9)]
    assert steps == [("squaring", done, 9) for done in range(1, 10)]


def test_a_lazy_map_keeps_the_order_and_starts_only_a_few_items_ahead(monkeypatch):
    monkeypatch.setattr(threads, "FILES_AT_ONCE", 2)
    numbers = iter(range(100))
    squares = each_in_threads(lambda number: number**2, numbers)
    assert [next(squares), next(squares)] == [0, 1]
    assert next(numbers) == 4
    assert list(squares) == [number**2 for number in range(2, 100) if number != 4]
