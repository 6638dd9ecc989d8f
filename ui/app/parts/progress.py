"""The progress bars of background jobs, and the form that starts an indexing run."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st

from graindex import printable
from graindex.ui.app import links
from graindex.ui.app.jobs import Job
from graindex.ui.app.parts import words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import Workspace, workspace
from graindex.ui.wording import still_waiting

_STAGES = {
    "scanning": "Looking for images",
    "grouping": "Finding the maps of materials",
    "describing": "Reading images",
    "completing": "Searchable now, and adding descriptors",
    "downloading": "Downloading a vision model, in MB",
    "preparing": "Preparing the vision model",
    "tiling": "Looking closer at large images",
}


def show(workspace: Workspace, *, in_full: bool) -> None:
    """Show the indexing run's progress, or its outcome: once, or always if `in_full`.

    While no run is under way, offer to resume one that is unfinished.
    """
    run = workspace.run
    if run and run.is_running:
        st.session_state["watching"] = run
        _follow_indexing(run)
        return
    if run and (st.session_state.pop("watching", None) is run or in_full):
        if run.error:
            words.problem(run.error)
        else:
            words.notice(run.value or "Stopped. What was done is kept.")
    if workspace.collection.is_unfinished:
        with row(border=True):
            waiting = workspace.collection.waiting
            st.text(
                still_waiting(waiting) if waiting else "Indexing is unfinished.", width="stretch"
            )
            if not workspace.read_only:
                st.button("Resume", on_click=workspace.index, type="primary")


def folder_form() -> None:
    """Show a form to index a folder, whose path is pasted or found by stepping through folders."""
    typed = st.text_input("Folder of images", key="folder-path", placeholder="Paste a path")
    folder = Path(os.path.expanduser(typed.strip().strip("\"'") or "~")).absolute()  # noqa: PTH111
    st.selectbox(
        "Or step through folders",
        [folder.parent, *_subfolders(folder)],
        index=None,
        format_func=lambda path: "↑ Up" if path == folder.parent else printable(path.name),
        placeholder=f"Or open a folder in {printable(folder.name or folder)}",
        label_visibility="collapsed",
        key="folder-step",
        on_change=_step,
    )
    if st.button("Index this folder", type="primary", disabled=workspace().is_indexing):
        if not typed.strip():
            words.problem("Choose a folder first.")
        elif not os.path.isdir(folder):  # noqa: PTH112
            words.problem(f"There is no folder at {folder}")
        else:
            workspace().index(folder)
            links.go(st.session_state["page"])  # To its top, where the progress bar is.
            st.rerun()


@st.fragment(run_every=0.4)
def follow(job: Job[Any], title: str, key: str) -> None:
    """Show a job's progress bar and keep it fresh. The whole page reruns when the job ends."""
    if job.is_cancelled or not job.is_running:
        words.redraw()
    with row(border=True):
        if job.is_queued:
            title = "Waiting for other work to finish"
        elif (progress := job.progress) and progress.stage in ("downloading", "preparing"):
            title = _STAGES[progress.stage].removesuffix(", in MB")
        st.progress(_share(job), title + _time_left(job))
        st.button("Cancel", f"cancel-{key}", on_click=job.cancel)


@st.fragment(run_every=1)
def _follow_indexing(run: Job[str]) -> None:
    """As `follow`, with counts. The bar stays until a stopped run has stored its work."""
    if not run.is_running:
        words.redraw()
    text = "Getting ready"
    if progress := run.progress:
        text = _STAGES.get(progress.stage, progress.stage.capitalize())
        if progress.done or progress.total:
            text += f": {progress.done:,}"
        if progress.total:
            text += f" of {progress.total:,}"
    with row(border=True):
        st.progress(_share(run), "Stopping" if run.is_cancelled else text + _time_left(run))
        if progress and progress.stage != "scanning" and st.button("Show what is ready"):
            st.rerun()
        st.button("Stop", on_click=workspace().stop, disabled=run.is_cancelled)


def _share(job: Job[Any]) -> float:
    """How much of the job's present stage is done, from 0 to 1."""
    progress = job.progress
    return min(1.0, progress.done / progress.total) if progress and progress.total else 0.0


def _time_left(job: Job[Any]) -> str:
    seconds = job.seconds_left
    return "" if seconds is None else f", {_duration(seconds)} left"


def _duration(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min" if hours else f"about {minutes} min"


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError), os.scandir(folder) as found:
        shown = (one for one in found if one.is_dir() and not one.name.startswith("."))
        return sorted(Path(one.path) for one in shown)
    return []


def _step() -> None:
    if chosen := st.session_state["folder-step"]:
        st.session_state["folder-path"], st.session_state["folder-step"] = printable(chosen), None
