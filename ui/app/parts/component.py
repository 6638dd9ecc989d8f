"""Mounts one of the browser components that lie beside this file as `NAME.js` and `NAME.css`."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.components.v2 import component
from streamlit.components.v2.types import ComponentRenderer

from graindex.ui.app.parts import words


def mount(name: str, key: str, data: Mapping[str, object], on_event: Callable[[Any], None]) -> None:
    """Show the component `name`, and pass `data` to its script.

    `on_event` is called back with whatever the script passes to `setTriggerValue("event", ...)`.
    """

    def deliver() -> None:
        with words.reporting():
            if event := st.session_state[key].get("event"):
                on_event(event)

    _registered(name)(key=key, data=data, on_event_change=deliver)


@cache
def _registered(name: str) -> ComponentRenderer:
    js, css = (Path(__file__).with_name(name + end).read_text("utf-8") for end in (".js", ".css"))
    return component(f"graindex_{name}", html="<main></main>", js=js, css=css)
