"""Long work on a page: it runs as a background job, and its result is tied to its inputs."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any, Generic, Self, TypeVar

import streamlit as st

from graindex import Collection
from graindex.ui.app.jobs import Job, Result, Slot
from graindex.ui.app.parts import progress, words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tab import this_tab
from graindex.ui.app.workspace import Subject, workspace

Value = TypeVar("Value")

_QUICK_SECONDS = 0.2
"""Work that ends so soon is shown at once, with no progress bar."""


class Task(Generic[Value]):
    """`work(*arguments, **options, progress=...)`, as this tab's one job called `name`.

    A page makes its task anew each time it is drawn, from what its controls now say. The job and
    the last result outlive clicks, page changes and reloads. The result is out of date once the
    arguments differ from those it was made with. They are compared by `==`, a `Collection` by its
    revision, so pass all that the result depends on. `work` runs in another thread, where it must
    not call Streamlit, `workspace()` or `collection()`.

    A positional argument may be another task. `work` gets its result, and can start only while that
    is current.
    """

    def __init__(
        self, name: str, work: Callable[..., Value], /, *arguments: object, **options: object
    ) -> None:
        values = [_value_of(one) for one in arguments]
        self._name, self._work = name, partial(work, *values, **options)
        self._can_start = all(one.is_current for one in arguments if isinstance(one, Task))
        given = [*arguments, *options.values()]
        revisions = [one.revision for one in given if isinstance(one, Collection)]
        self._inputs = _frozen([arguments, options]), revisions
        self._slot = this_tab().slots.setdefault(name, Slot())
        self._job: Job[None] | None
        self._read_slot()

    @property
    def is_current(self) -> bool:
        """Whether there is a result, and it was made from the present arguments."""
        return self.result is not None and self.result.inputs == self._inputs

    def only_for(self, owner: object) -> Self:
        """Drop the job and result if they were for another owner, such as another image."""
        if self._slot.owner != owner:
            if self._slot.job:
                self._slot.job.cancel()
            self._slot = this_tab().slots[self._name] = Slot(owner, threads=self._slot.threads)
            self._read_slot()
        return self

    def start(self) -> None:
        """Start the work, in place of any earlier job of this name that is still running."""
        if not self._can_start:
            return
        job = workspace().tabs.start(
            self._slot, lambda report: self._work(progress=report), self._inputs
        )
        job.wait(_QUICK_SECONDS)
        self._read_slot()

    def keep_current(self) -> None:
        """For work that needs no button: start it, unless it was tried with these arguments."""
        job = self._job
        if self.is_current:
            if job and job.inputs != self._inputs:
                job.cancel()
                self._job = self._slot.job = None
        elif self._is_evicted or not (job and self._has_these_inputs(job)):
            self.start()

    def show(self, title: str, *, mark: bool = True) -> Value | None:
        """Show how the work stands, and return the latest result, which may be out of date.

        Args:
            title: What the progress bar says, such as "Scoring".
            mark: False if the result is not shown, and so need not be marked as out of date.
        """
        job = self._job
        # One container whatever it holds, so that what follows it is not drawn anew.
        with st.container(key=f"task-{self._name}", gap="xsmall"):
            if job and self.is_running:
                progress.follow(job, title, self._name)
            elif job and self._has_these_inputs(job) and (job.error or job.is_cancelled):
                with row():
                    if job.error:
                        words.problem(job.error, _subjects_in(self._work.args))
                    else:
                        words.notice("Cancelled.")
                    if st.button("Try again", f"again-{self._name}"):
                        self.start()
                        st.rerun()
            elif self._is_evicted:
                words.notice("The last result was dropped, to free memory for newer ones.")
            if mark and self.result and not self.is_current:
                st.badge("Out of date: this was made before the latest change", color="orange")
        return self.result.value if self.result else None

    def download(self, label: str, make: Callable[[], bytes], name: str, **options: Any) -> None:
        """Show a download button. If the result is out of date, it and the file's name say so."""
        if not self.is_current:
            path = PurePath(name)
            label, name = f"{label} (out of date)", f"{path.stem}-out-of-date{path.suffix}"
        options = {"icon": ":material/download:", "on_click": "ignore"} | options
        st.download_button(label, make, name, **options)

    def _has_these_inputs(self, job: Job[None]) -> bool:
        """Whether a job had these arguments. Revisions do not count while indexing makes them."""
        compared = 1 if workspace().is_indexing else 2
        return isinstance(job.inputs, tuple) and job.inputs[:compared] == self._inputs[:compared]

    @property
    def _is_evicted(self) -> bool:
        """Whether the job finished, but its result has since been dropped to free memory."""
        job = self._job
        return bool(job and not (self.is_running or job.error or job.is_cancelled or self.result))

    def _read_slot(self) -> None:
        """Note the slot's state, so that one drawing of the page sees one state throughout."""
        self._job = job = self._slot.job
        self.is_running = bool(job and job.is_running and not job.is_cancelled)
        self.result: Result[Value] | None = self._slot.result


def _value_of(argument: object) -> object:
    return argument.result.value if isinstance(argument, Task) and argument.result else argument


def _subjects_in(value: object) -> list[Subject]:
    if isinstance(value, list | tuple):
        return [subject for one in value for subject in _subjects_in(one)]
    return [value] if isinstance(value, Subject) else []


def _frozen(value: object) -> object:
    """A comparable snapshot of arguments, which later changes to their lists do not affect."""
    if isinstance(value, Task):
        return value._inputs
    if isinstance(value, Collection):
        return value.folder
    if isinstance(value, Subject):  # Not its entry, whose label has no bearing on its pixels.
        return value.token
    if isinstance(value, Mapping):
        return {key: _frozen(one) for key, one in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
