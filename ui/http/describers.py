"""Decodes and describes uploads in worker processes, so that a bad file costs only its request."""

import multiprocessing
import signal
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, LifoQueue
from weakref import WeakSet

import graindex

MOST_PIXELS = 128_000_000
NAME = "upload"

_MOST_DECODER_BYTES = 2**30
_SECONDS = 90  # Enough for a first start, in which Numba compiles.


class Describers:
    """Worker processes for a collection: one for each thread that calls at the same time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._idle: LifoQueue[_Worker] = LifoQueue()
        self._workers: WeakSet[_Worker] = WeakSet()

    def describe(self, content: bytes, box: graindex.Box | None) -> "graindex.Described":
        """Decode a file's content and compute its descriptors, as `Collection.example` does.

        Raises:
            ImageError: The image is unreadable or too large, or its decoder crashed or hung.
        """
        worker = self._take()
        try:
            worker.pipe.send((content, box))
            if not worker.pipe.poll(_SECONDS):
                raise TimeoutError
            answer: graindex.Described | Exception = worker.pipe.recv()
        except (EOFError, OSError) as error:
            worker.stop()
            fault = "took too long" if isinstance(error, TimeoutError) else "crashed"
            raise graindex.ImageError(f"{NAME}: its decoder {fault}") from None
        self._idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        """End all workers, and so any call that is still waiting for one."""
        for worker in list(self._workers):
            worker.process.kill()

    def _take(self) -> "_Worker":
        with suppress(Empty):
            while not (worker := self._idle.get_nowait()).process.is_alive():
                worker.stop()
            return worker
        self._workers.add(worker := _Worker(self._folder))
        return worker


class _Worker:
    """A process and the pipe to it. A shared pool would fail all its calls when one crashes."""

    def __init__(self, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")  # FAISS can hang in a forked child.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(folder, theirs))
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.pipe.close()
        self.process.kill()
        self.process.join()


def _work(folder: Path, pipe: Connection) -> None:
    """Answer until the server closes the pipe, or dies."""
    for ending in (signal.SIGINT, signal.SIGTERM):  # The server first finishes its requests.
        signal.signal(ending, signal.SIG_IGN)
    with graindex.Collection(folder, create=False) as library, suppress(EOFError, OSError):
        while True:
            pipe.send(_described(library, *pipe.recv()))


def _described(
    library: "graindex.Collection", content: bytes, box: graindex.Box | None
) -> "graindex.Described | graindex.GraindexError":
    try:
        header = graindex.probe(content, name=NAME)
        if header.width * header.height > MOST_PIXELS or header.decode_bytes > _MOST_DECODER_BYTES:
            raise graindex.ImageError(
                f"{NAME}: {header.width}×{header.height} is too large; the limit is "
                f"{MOST_PIXELS // 10**6} megapixels, and 1 GB to decode them"
            )
        return library.example(content, box=box, name=NAME)
    except graindex.GraindexError as error:
        return error
    except Exception:  # A decoder or a user's descriptor may raise anything.
        traceback.print_exc()
        return graindex.ImageError(f"{NAME}: it cannot be described; the server's log says why")
