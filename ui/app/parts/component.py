"""Mounts one of the browser components that lie beside this file as `NAME.js` and `NAME.css`."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.components.v2 import component
from streamlit.components.v2.types import ComponentRenderer

from graindex.ui.app.parts import words


def mount(
    name: str,
    key: str,
    data: Mapping[str, object],
    on_event: Callable[[Any], None] = lambda _: None,
) -> None:
    """Show the component `name`, and pass `data` to its script.

    `on_event` is called back once with each event that the script sends through its `sender`.
    """
    # A list, because writing to the session state may end the run before an event is noted.
    received = st.session_state.setdefault(f"received-{key}", [0])

    def deliver() -> None:
        # An event can outlive its component, as when Back is pressed while a page arrives.
        for sent in st.session_state.get(key, {}).get("event") or ():
            if sent["time"] > received[0]:
                with words.reporting():
                    on_event(sent["event"])
                received[0] = sent["time"]

    _registered(name)(key=key, data={**data, "received": received[0]}, on_event_change=deliver)


@cache
def _registered(name: str) -> ComponentRenderer:
    files = "component.js", f"{name}.js", f"{name}.css"
    shared, js, css = (Path(__file__).with_name(file).read_text("utf-8") for file in files)
    return component(f"graindex_{name}", html="<main></main>", js=shared + js, css=css)
