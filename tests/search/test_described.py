import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from graindex import Descriptor, Vector, load
from graindex.search.described import describe


def test_a_query_is_described_with_one_blas_thread_as_in_the_workers():
    def threads(_):
        return np.array(
            [max(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")]
        )

    with threadpool_limits(2, "blas"):
        described = describe(load(np.zeros((8, 8))), [Descriptor("threads", threads, Vector(1))])
    np.testing.assert_allclose(described.values["threads"], [1])
