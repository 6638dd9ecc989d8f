"""Bounds the work that may wait, so that an overloaded server refuses at once."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class Lane:
    """Threads and a queue for one kind of request, so that slow kinds do not hold up quick ones.

    Only the event loop's thread may use it.

    Args:
        kind: What a refusal calls the requests.
        places: How many may be running or waiting.
    """

    def __init__(self, kind: str, *, threads: int, places: int) -> None:
        self._kind, self._free = kind, places
        # Requests run in parallel, so FAISS's own threads would only get in the way.
        self._threads = ThreadPoolExecutor(threads, kind, partial(threadpool_limits, 1, "openmp"))

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place during the block, or refuse the request with 503 if there is none."""
        if not self._free:
            cause = f"too many {self._kind} are waiting; try again shortly"
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, cause, {"retry-after": "1"})
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """Do the work of a request that holds a place."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def run(self, work: Callable[[], Result]) -> Result:
        """Take a place, and do the work."""
        with self.place():
            return await self.in_thread(work)
