import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from graindex import Descriptor, Vector, load
from graindex.indexer.descriptors.base.described import describe


def test_a_query_is_described_with_one_blas_thread_as_in_the_workers():
    def threads(_):
        # FAISS brings a BLAS of its own on OpenMP, which no descriptor uses.
        pools = [one for one in threadpool_info() if one.get("threading_layer") == "pthreads"]
        return np.array([max(one["num_threads"] for one in pools)])

    with threadpool_limits(2, "blas"):
        described = describe(load(np.zeros((8, 8))), [Descriptor("threads", threads, Vector(1))])
    np.testing.assert_allclose(described.values["threads"], [1])


def test_slow_descriptors_start_first_and_values_keep_their_order(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    started = []

    def noting(name, **options):
        return Descriptor(name, lambda _: started.append(name) or np.ones(1), Vector(1), **options)

    described = describe(load(np.zeros((8, 8))), [noting("quick"), noting("slow", later=True)])
    assert (started, list(described.values)) == (["slow", "quick"], ["quick", "slow"])
