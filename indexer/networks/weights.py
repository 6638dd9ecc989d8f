"""Published model files: found on this machine or downloaded, and checked against their hash."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeAlias

from filelock import FileLock

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.core.files import stamp_of
from graindex.core.progress import OnProgress, Progress, silently
from graindex.indexer.networks import hub

Tensors: TypeAlias = Mapping[str, Floats]
"""A model's arrays, by the names that its checkpoint gives them."""

WEIGHTS_VARIABLE = "GRAINDEX_WEIGHTS"
"""Names a folder that holds the files, in place of the hub: in a subfolder with the name of their
model, or directly."""

_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Weights:
    """One file of one commit of a repository on the Hugging Face hub.

    Attributes:
        repository: "owner/name".
        revision: the commit to download.
        sha256: of the file. Any other file is refused, since its values would not be comparable
            with those that collections have stored.
        size: in bytes.
    """

    repository: str
    revision: str
    sha256: str
    size: int
    file: str = "model.safetensors"

    def load(self) -> Tensors:
        """The tensors of the file that `find` gives. Each is read when it is asked for."""
        return _Checkpoint(self.find())

    def find(self) -> Path:
        """An intact copy in `GRAINDEX_WEIGHTS` or, if that is not set, in the hub's cache.

        Raises:
            DescriptorError: There is none.
            OSError: It cannot be read.
        """
        if not (given := os.environ.get(WEIGHTS_VARIABLE)):
            if cached := self._cached():
                return cached
            raise DescriptorError(
                f"the weights of {self.repository} are not on this machine; run `index` again"
            )
        folder = Path(given).expanduser() / self.repository.partition("/")[2]
        present = [file for one in (folder, folder.parent) if (file := one / self.file).exists()]
        if intact := next(filter(self._is_intact, present), None):
            return intact
        if present:
            raise DescriptorError(
                f"{present[0]}: these are not the published weights of {self.repository}; "
                f"put those in {folder}"
            )
        raise DescriptorError(f"{folder / self.file}: No such file; it is in {self.repository}")

    def fetch(self, progress: OnProgress = silently) -> Path:
        """`find` the file, after downloading it if need be. If `progress` raises, that stops.

        Raises:
            DescriptorError: It is not to be had.
        """
        if not self.needs_download():
            return self.find()
        self.check_hub()
        stop, outcome = Event(), Future[Path]()

        def download() -> None:
            try:
                self.download(stop)
                outcome.set_result(self.find())
            except Exception as error:
                outcome.set_exception(error)

        # Not an executor, whose thread would hold up the exit after Ctrl-C.
        Thread(target=download, daemon=True).start()
        try:
            while wait([outcome], _REPORT_SECONDS).not_done:
                progress(download_progress([self]))
        finally:
            stop.set()
        return outcome.result()

    def needs_download(self) -> bool:
        """Whether the file is to come from the hub, and is not in its cache."""
        return not os.environ.get(WEIGHTS_VARIABLE) and not self._cached()

    def check_hub(self) -> None:
        """Raise `DescriptorError`, within seconds, if the hub does not offer the file."""
        try:
            hub.check(hub.url(self.repository, self.revision, self.file))
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            raise _not_downloaded(type(error).__name__) from error

    def download(self, stop: Event | None = None) -> None:
        """Put the file in the hub's cache if it `needs_download`, continuing an earlier attempt.

        Raises:
            DescriptorError: The download failed, or `stop` was set. What has arrived is kept.
        """
        if not self.needs_download():
            return
        target, part = self._target, self._part
        try:
            for folder in (target.parent, part.parent):
                folder.mkdir(parents=True, exist_ok=True)
            with FileLock(part.with_suffix(".lock")):
                if self.needs_download():  # Another process may have been first.
                    address = hub.url(self.repository, self.revision, self.file)
                    hub.fetch(address, part, self.size, stop or Event())
                    if not self._is_intact(part):
                        part.unlink()
                        raise _not_downloaded("they arrived damaged")
                    part.replace(target)
        except DescriptorError:
            raise
        except Exception as error:
            code = error.errno if isinstance(error, OSError) else None
            cause = f"{part.parent}: {os.strerror(code)}" if code else type(error).__name__
            raise _not_downloaded(cause) from error

    def downloaded_bytes(self) -> int:
        """How much of the file a download has brought so far, in any process."""
        with suppress(OSError):
            return self._part.stat().st_size
        return 0 if self.needs_download() else self.size

    @property
    def _target(self) -> Path:
        """Where a download ends up."""
        return hub.cache_folder(self.repository) / "snapshots" / self.revision / self.file

    @property
    def _part(self) -> Path:
        """Where the file is kept while it is incomplete."""
        return hub.cache_folder(self.repository) / "blobs" / f"{self.sha256}.graindex.incomplete"

    def _cached(self) -> Path | None:
        # Other programs fetch "main", which may be another commit with the same file.
        found = (hub.cached(self.repository, one, self.file) for one in (self.revision, "main"))
        with suppress(OSError):
            return next(filter(self._is_intact, filter(None, found)), None)
        return None

    def _is_intact(self, file: Path) -> bool:
        return file.stat().st_size == self.size and _sha256(file, stamp_of(file)) == self.sha256


class _Checkpoint(Tensors):
    """A safetensors file that is opened anew for each tensor, so that none stays in memory."""

    def __init__(self, file: Path) -> None:
        from safetensors import safe_open

        self._open: Callable[[], Any] = partial(safe_open, file, "numpy")
        with self._open() as stored:
            self._names: list[str] = stored.keys()

    def __getitem__(self, name: str) -> Floats:
        with self._open() as stored:
            tensor: Floats = stored.get_tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@lru_cache
def _sha256(file: Path, stamp: str) -> str:
    """A file's hash, which is computed again only for another `stamp`."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _not_downloaded(cause: str) -> DescriptorError:
    """The error of a failed download. It names no model, so that several can share one line."""
    return DescriptorError(
        f"the weights could not be downloaded ({cause}); "
        f"try again when online, or set {WEIGHTS_VARIABLE} to a folder that holds them"
    )


def download_progress(files: list[Weights]) -> Progress:
    """How many megabytes of some files have arrived."""
    done, total = sum(file.downloaded_bytes() for file in files), sum(file.size for file in files)
    return Progress("downloading", round(done / 1e6), round(total / 1e6))
