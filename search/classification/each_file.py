"""Applies a function to many image files, so that an unreadable one does not stop the rest."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.core.text import kinds_of_files
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.core.walk import image_files, other_files

Answer = TypeVar("Answer")


def for_each_file(
    ask: Callable[[Path], Answer],
    images: AnyPath | Iterable[AnyPath],
    stage: str,
    progress: OnProgress | None,
) -> dict[Path, Answer | ImageError]:
    """Each file's answer or its error. A folder stands for every image below it."""

    def answer(path: Path) -> Answer | ImageError:
        try:
            return ask(path)
        except ImageError as error:
            return error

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
