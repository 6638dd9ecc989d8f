"""Applies a function to many image files, so that an unreadable one does not stop the rest."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.core.text import kinds_of_files
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.core.walk import image_files, other_files
from graindex.indexer.loader import probe
from graindex.indexer.pipeline.extraction import memory_of

Answer = TypeVar("Answer")


def for_each_file(
    ask: Callable[[Path], Answer],
    images: AnyPath | Iterable[AnyPath],
    stage: str,
    progress: OnProgress | None,
) -> dict[Path, Answer | ImageError]:
    """Each file's answer or its error. A folder stands for every image below it.

    Files are asked about on all cores, except that those which take much memory to decode go one
    at a time.
    """
    turn = threading.Lock()

    def answer(path: Path) -> Answer | ImageError:
        try:
            with turn if _is_vast(path) else nullcontext():
                return ask(path)
        except ImageError as error:
            # Without the traceback, whose frames hold what was decoded.
            return type(error)(*error.args)

    paths = list(files_of([images] if isinstance(images, str | os.PathLike) else images))
    answers = in_threads(answer, paths, stage, progress, threads=FILES_AT_ONCE)
    return dict(zip(paths, answers, strict=True))


def files_of(paths: Iterable[AnyPath]) -> Iterator[Path]:
    """The paths, with each folder replaced by the images below it, of which it needs one."""
    for path in map(Path, paths):
        files = image_files(path) if os.path.isdir(path) else [path]  # noqa: PTH112 (never raises)
        if not files:
            others = kinds_of_files(other_files(path))
            raise ImageError(f"{path}: holds no images" + (others and f", only {others}"))
        yield from files


def _is_vast(path: Path) -> bool:
    try:
        return memory_of(probe(path)) > 0
    except ImageError:
        return False  # It may still have an answer, as an indexed file that is offline does.
