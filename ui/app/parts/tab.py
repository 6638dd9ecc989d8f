"""Recognises a browser tab after a reload, which Streamlit takes for a new session."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import streamlit as st

from graindex.ui.app.jobs import Tab
from graindex.ui.app.parts.component import mount
from graindex.ui.app.workspace import workspace

Value = TypeVar("Value")

_NAME_LENGTH, _VALUES = 32, 2000


def this_tab() -> Tab:
    """What the app keeps for this tab.

    A session's first call asks the browser, and ends the script, which runs again with the answer.
    So the first call must come from a page, and not from a callback.
    """
    state = st.session_state
    if "tab" not in state:
        mount("tab", "which-tab", {}, lambda name: state.update(tab=str(name)[:_NAME_LENGTH]))
        st.stop()
    return workspace().tabs.tab(f"{state['tab']} {workspace().collection.folder}")


def kept(name: str, default: Value) -> Value:
    """A small list or dictionary of this tab that outlives reloads. Change it in place."""
    values = this_tab().values
    values[name] = values.pop(name, default)
    if len(values) > _VALUES:
        del values[next(iter(values))]
    return cast(Value, values[name])


def control(
    widget: Callable[..., Any], label: str, name: str, default: Value, **options: Any
) -> Value:
    """As `links.control`, for a setting that belongs with the tab's work and not in the URL."""
    key, held = f"kept-{name}", kept(name, [default])

    def write() -> None:
        held[0] = st.session_state[key]

    st.session_state[key] = held[0]
    widget(label, key=key, on_change=write, **options)
    return held[0]
