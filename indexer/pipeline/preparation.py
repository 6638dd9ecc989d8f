"""Prepare the descriptors of a run. Those that need a download get it on a background thread."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait

from graindex.core.errors import DescriptorError
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.networks.weights import Weights, download_progress

_REPORT_SECONDS = 0.25


class Preparation:
    """Tracks which descriptors are available. Close it to stop its download.

    Args:
        descriptors: By source.
        report: Is told of the stage "downloading", in megabytes, and of "preparing" after it.

    Attributes:
        ready: The sources of the descriptors that can be computed now.
        left_out: The reason, by source, for each one that is unavailable.
    """

    def __init__(self, descriptors: Mapping[str, Descriptor], report: OnProgress) -> None:
        self.ready: list[str] = []
        self.left_out: dict[str, str] = {}
        self._descriptors, self._report = descriptors, report
        self._missing: dict[str, list[Weights]] = {}
        self._outcomes: dict[str, Future[None]] = {}
        self._stop = threading.Event()

    @property
    def pending(self) -> list[str]:
        """The sources that are neither ready nor left out yet."""
        return list(self._outcomes)

    def start(self) -> None:
        """Report the download's size and start it. Wait for all but the `later` descriptors."""
        for source, one in sorted(self._descriptors.items(), key=lambda item: item[1].later):
            try:
                needed = () if not one.downloads or one.is_ready() else one.downloads
                if missing := [file for file in needed if file.needs_download()]:
                    self._missing[source] = missing
                    continue
                if one.prepare:
                    one.prepare()
                self.ready.append(source)
            except DescriptorError as error:
                self.left_out[source] = str(error)
        if self._missing:
            self._start_download()
            self.wait(source for source in self.pending if not self._descriptors[source].later)

    def wait(self, sources: Iterable[str]) -> None:
        """Report progress until each of these pending descriptors is ready or left out."""
        for source in list(sources):
            while wait([self._outcomes[source]], _REPORT_SECONDS).not_done:
                step = download_progress(self._missing[source])
                self._report(step if step.done != step.total else Progress("preparing", 0, None))
            try:
                self._outcomes.pop(source).result()
                self.ready.append(source)
            except DescriptorError as error:
                self.left_out[source] = str(error)

    def close(self) -> None:
        """Stop the download, without waiting. A later run continues it."""
        self._stop.set()

    def _start_download(self) -> None:
        files = [file for missing in self._missing.values() for file in missing]
        try:
            files[0].check_hub()
        except DescriptorError as error:
            self.left_out |= dict.fromkeys(self._missing, str(error))
            return
        self._report(download_progress(files))
        self._outcomes = {source: Future() for source in self._missing}
        # Not an executor, whose threads would hold up the exit after Ctrl-C.
        threading.Thread(target=self._download, args=[dict(self._outcomes)], daemon=True).start()

    def _download(self, outcomes: Mapping[str, Future[None]]) -> None:
        for source, outcome in outcomes.items():
            try:
                for file in self._missing[source]:
                    file.download(self._stop)
                if prepare := self._descriptors[source].prepare:
                    prepare()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)
