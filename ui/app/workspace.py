"""The state that all browser tabs share: the open collection, the jobs and the uploads."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, ParamSpec, TypeVar, cast

import streamlit as st

from graindex import (
    Box,
    Collection,
    Entry,
    FieldReport,
    GraindexError,
    Info,
    LabelEdit,
    LabelReport,
    Match,
    Picture,
    TuneReport,
    default_collection,
    demo_folder,
    load,
    printable,
)
from graindex.ui.app import indexing
from graindex.ui.app.jobs import Job, Report, Tabs
from graindex.ui.app.uploads import Uploads, as_file
from graindex.ui.wording import counted

READ_ONLY = "This app is read-only: other machines share it, or its collection cannot be written."

_EDITS = 20
_ENTRY_TOKEN = re.compile(r"([0-9]{1,15})-([0-9]{1,15})")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Found = TypeVar("Found", bound=Match)


@dataclass(frozen=True)
class Subject:
    """The image that a page works on: an entry of the collection, or an upload.

    Attributes:
        token: Identifies it in a URL. It is never a path, so a URL cannot name a server's file.
        name: What the user sees it called.
        size: (width, height) in pixels.
        source: The entry, or the upload's temporary file.
        bit_depth: The collection's, for 16-bit samples.
    """

    token: str
    name: str
    size: tuple[int, int]
    source: Entry | Path = field(repr=False)
    bit_depth: int | None

    @classmethod
    def of(cls, entry: Entry) -> "Subject":
        page = f", page {entry.page + 1}" if entry.page else ""
        place = f" at {entry.clock_time}" if entry.shot else page
        name = printable(entry.material or entry.path.name) + place
        token, size = f"{entry.image_id}-{entry.id}", (entry.width, entry.height)
        return cls(token, name, size, entry, entry.bit_depth)

    @property
    def entry(self) -> Entry | None:
        return self.source if isinstance(self.source, Entry) else None

    @property
    def path(self) -> Path:
        return self.source.path if isinstance(self.source, Entry) else self.source

    @property
    def stem(self) -> str:
        """The start of the name of a file that is made from it."""
        if not self.entry:
            return PureWindowsPath(self.name).stem  # A browser may send either kind of slash.
        place = f"-{self.entry.page + 1}" if self.entry.page and not self.entry.shot else ""
        return printable(self.entry.material or self.entry.path.stem) + place

    @property
    def title(self) -> str:
        """What an exported table calls it: an entry's path, or an upload's name."""
        return printable(self.entry.path) if self.entry else self.name

    def others_among(self, matches: Iterable[Found]) -> list[Found]:
        """Matches without those that are this very image."""
        own = self.entry and self.entry.image_id
        return [match for match in matches if match.entry.image_id != own]

    def require_file(self) -> None:
        """Raise a `GraindexError` if the image's file is offline."""
        if self.entry and not self.entry.path.exists():
            raise GraindexError(
                f"{self.name} is offline, and this needs the file itself. "
                f"Connect {self.entry.root} and try again."
            )

    def picture(self, box: Box | None = None, *, max_pixels: int | None = None) -> Picture:
        """Load the image, by default at the size at which descriptors are computed."""
        self.require_file()
        read = partial(load, box=box, name=self.name, bit_depth=self.bit_depth)
        if max_pixels:
            read = partial(read, max_pixels=max_pixels)
        return read(self.path, page=self.entry.page if self.entry else 0)


@dataclass(frozen=True, eq=False)
class Edit:
    """The labels that one click changed."""

    changes: list[LabelEdit]

    @property
    def summary(self) -> str:
        images, labels = counted(len(self.changes), "image"), {one.after for one in self.changes}
        if self.changes[0].kind == "imported":
            return f"Imported labels for {images}"
        if labels == {None}:
            return f"Reset the label of {images}"
        return f"Labelled {images}" + (f" as {labels.pop()}" if len(labels) == 1 else "")


class Workspace:
    """The open collection, with its indexing run, other jobs and uploads. One serves all tabs.

    Every change to the collection goes through here, so that a read-only app can refuse it.

    Args:
        folder: The collection's folder, or None for the default one.
        is_shared: Whether other machines can connect, which makes the app read-only.
    """

    def __init__(self, folder: Path | None, *, is_shared: bool) -> None:
        self.collection = Collection(folder, create=not is_shared)
        self.is_shared, self.read_only = is_shared, is_shared or self.collection.read_only
        self.run: Job[str] | None = None
        self.tabs, self.uploads = Tabs(), Uploads()
        self.edits: deque[Edit] = deque(maxlen=_EDITS)
        self._own_folder = default_collection() if self.is_demo else self.collection.folder
        self._lock = threading.Lock()

    @property
    def is_demo(self) -> bool:
        return self.collection.folder.is_relative_to(demo_folder().resolve())

    @property
    def is_indexing(self) -> bool:
        return self.run is not None and self.run.is_running

    def index(self, folder: Path | None = None) -> None:
        """Start indexing a new folder, or all known ones. A new one first leaves the demo."""
        if folder and self.is_demo:
            self.leave_demo()
        self._start(["index", self.collection.folder, *filter(None, [folder])])

    def add_descriptor(self, name: str) -> None:
        """Start computing one more descriptor for the indexed images."""
        self._start(["add", self.collection.folder, name])

    def index_videos(self, is_on: bool) -> None:
        """Start indexing the shots of clips, or dropping them."""
        self._start(["videos", self.collection.folder, "on" if is_on else "off"])

    def open_demo(self) -> None:
        self._start(["demo"])

    def leave_demo(self) -> None:
        self._require_owner()
        if self.is_indexing:
            raise GraindexError("Wait for indexing to finish, or stop it.")
        self._open(self._own_folder)
        self.run = None

    def stop(self) -> None:
        self._require_owner()
        if self.run:
            self.run.cancel()

    def forget(self, root: Path) -> int:
        self._require_owner()
        return self.collection.forget(root)

    def relabel(self, changes: Mapping[Entry, str], *, if_unchanged: bool) -> Edit:
        """Label entries, and add that to the `edits` that can be undone."""
        self._require_owner()
        return self._noted(self.collection.relabel(changes, if_unchanged=if_unchanged))

    def undo(self, edit: Edit) -> int:
        """Take back one of the `edits`, and return the number of images that it changed back."""
        self._require_owner()
        if edit not in self.edits:
            raise GraindexError("That edit has been undone already, or is too old.")
        undone = self.collection.undo(edit.changes)
        self.edits.remove(edit)
        return undone

    def confirm_labels(self, entries: Iterable[Entry], *, confirmed: bool) -> None:
        self._require_owner()
        self.collection.confirm_labels(entries, confirmed=confirmed)

    def import_labels(self, name: str, content: bytes) -> tuple[LabelReport, Edit]:
        self._require_owner()
        with as_file(name, content) as path:
            report = self.collection.import_labels(path)
        return report, self._noted(report.edits)

    def import_fields(self, name: str, content: bytes, **options: Any) -> FieldReport:
        self._require_owner()
        with as_file(name, content) as path:
            return self.collection.import_fields(path, **options)

    def clear_fields(self, sheet: Path) -> int:
        self._require_owner()
        return self.collection.clear_fields(sheet)

    def tune(self, progress: Report) -> TuneReport:
        self._require_owner()
        return self.collection.tune(progress=progress)

    def untune(self) -> None:
        self._require_owner()
        self.collection.untune()

    def may_download(self, subject: Subject) -> bool:
        """Whether to offer full-size results made from an image: if shared, only for uploads."""
        return not (self.is_shared and subject.entry)

    def upload(self, name: str, content: bytes) -> Subject:
        return Subject(*self.uploads.add(name, content, info(self.collection).bit_depth))

    def subject(self, token: str) -> Subject:
        """The image that a `Subject.token` stands for. Raises `GraindexError` if it is gone."""
        if ids := _ENTRY_TOKEN.fullmatch(token):
            if copies := self.collection.copies(int(ids[1])):
                return Subject.of(next((e for e in copies if e.id == int(ids[2])), copies[0]))
            raise GraindexError("That image is no longer in the collection.")
        if upload := self.uploads.get(token):
            return Subject(*upload)
        raise GraindexError("Uploads are kept only for a while. Please add that image again.")

    def _noted(self, changes: list[LabelEdit]) -> Edit:
        edit = Edit(changes)
        if changes:
            self.edits.append(edit)
        return edit

    def _start(self, arguments: list[str | Path]) -> None:
        def work(report: Report) -> str:
            folder, summary = indexing.run(arguments, report)
            self._open(folder)
            return summary

        self._require_owner()
        with self._lock:
            if not self.is_indexing:
                self.run = Job(work)

    def _open(self, folder: Path) -> None:
        if folder != self.collection.folder:
            self.collection = Collection(folder)
            self.edits.clear()

    def _require_owner(self) -> None:
        if self.read_only:
            raise GraindexError(READ_ONLY)


def workspace() -> Workspace:
    return cast(Workspace, st.session_state["workspace"])


def collection() -> Collection:
    return workspace().collection


def remembered(
    entries: int, *, waiting: str | None = None
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a decorator that caches a function's results for all tabs.

    A `Collection` argument is keyed by its folder and revision, so any change to it makes old
    results stale. Results are shared, not copied, so treat them as read-only.

    Args:
        entries: How many results to keep.
        waiting: The text of a spinner to show while computing.
    """
    keys: dict[str | type, Callable[[Any], object]] = {
        Collection: lambda one: (repr(one.folder), one.revision),
        Subject: lambda one: (one.token, repr(one.path)),
        type(Path()): repr,
    }
    cache = st.cache_resource(max_entries=entries, show_spinner=waiting or False, hash_funcs=keys)
    return cast(Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]], cache)


@remembered(2)
def info(collection: Collection) -> Info:
    return collection.info()


@remembered(2)
def label_counts(collection: Collection) -> dict[str, int]:
    """The number of images with each label. `info` has it too, but is too slow for every edit."""
    return collection.label_counts()
