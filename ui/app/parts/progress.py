"""The form that starts an indexing run, and the progress bar that every page shows for it."""

import os
from contextlib import suppress
from pathlib import Path

import streamlit as st

from graindex import printable
from graindex.ui.app.indexing import Run
from graindex.ui.app.parts import words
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

    While no run is under way, say if files are still waiting to be read.
    """
    run = workspace.run
    if run and run.outcome is None:
        st.session_state["watching"] = run
        _follow(run)
        return
    if run and run.outcome and (st.session_state.pop("watching", None) is run or in_full):
        (words.problem if run.outcome.failed else words.notice)(run.outcome.message)
    if waiting := workspace.collection.waiting:
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.text(still_waiting(waiting), width="stretch")
            if not workspace.read_only:
                st.button("Finish indexing", on_click=workspace.index)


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
            st.rerun()


@st.fragment(run_every=1)
def _follow(run: Run) -> None:
    """Show the progress bar, refreshed every second. The whole page reruns when the run ends."""
    if run.outcome is not None:
        st.rerun()
    share, text = 0.0, "Getting ready"
    if progress := run.progress:
        text = _STAGES[progress.stage]
        if progress.done or progress.total:
            text += f": {progress.done:,}"
        if progress.total:
            share, text = min(1, progress.done / progress.total), f"{text} of {progress.total:,}"
        if run.seconds_left is not None:
            text += f", {_duration(run.seconds_left)} left"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.progress(share, "Stopping" if run.is_stopping else text)
        if progress and progress.stage != "scanning" and st.button("Show what is ready"):
            st.rerun()
        st.button("Stop", on_click=workspace().stop, disabled=run.is_stopping)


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
