"""Learnt models as files: a button that saves one, and a control that opens a saved one."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import streamlit as st

import graindex
from graindex.ui.app.parts import files, tab, words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.uploads import as_file
from graindex.ui.app.workspace import workspace


@dataclass(frozen=True, eq=False)
class Saved:
    """An uploaded model file. Each upload differs from all others, so a `Task` can take it."""

    name: str
    kind: str
    content: bytes = field(repr=False)

    def load(self) -> Any:
        with as_file(self.name, self.content) as path:
            return graindex.load_model(path, kind=self.kind)


def opened(kind: str) -> Saved | None:
    """Show the control that opens or closes this tab's saved model of a kind, and return that.

    Visitors have none, because a small archive can unpack to more than the memory.
    """
    if workspace().is_shared:
        return None
    held: list[Saved] = tab.kept(f"saved-{kind}", [])
    key = f"saved-{kind}"

    def receive() -> None:
        if file := st.session_state[key]:
            held[:] = [Saved(file.name, kind, file.getvalue())]

    if held:
        with row():
            words.strong(f"Model: {held[0].name}")
            st.button("Close", f"close-{key}", on_click=held.clear)
        return held[0]
    with st.expander("Open a saved model"):
        st.file_uploader("Saved model", key=key, on_change=receive, label_visibility="collapsed")
    return None


def download(task: Task[Any], model: Any, name: str, *, is_allowed: bool) -> None:
    """Show the button that saves a task's model. If that is not allowed, it is off and says why."""
    why = None if is_allowed else "In a shared app, only if it was learnt from your own uploads."
    content = partial(files.written, model.save, name) if is_allowed else bytes
    task.download("Model", content, name, disabled=not is_allowed, help=why)
