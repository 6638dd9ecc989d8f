"""Shows styled text that may hold a user's names and labels, never as Markdown or HTML."""

import streamlit as st

from graindex import printable


def heading(text: object) -> None:
    _styled("heading", text)


def strong(text: object) -> None:
    _styled("strong", text)


def aside(text: object) -> None:
    _styled("aside", text)


def notice(text: object) -> None:
    _styled("notice", text)


def problem(text: object) -> None:
    _styled("problem", text)


def tell(text: object, *, is_problem: bool = False) -> None:
    """From a callback, leave a message for the top of the page."""
    st.session_state["waiting"] = "problem" if is_problem else "notice", text


def show_waiting() -> None:
    """Show the message that `tell` left, if any."""
    if waiting := st.session_state.pop("waiting", None):
        _styled(*waiting)


def distance(value: float) -> str:
    """Format a distance with enough decimals to tell a close match from a copy."""
    return f"{value:.{5 if 0 < value < 0.001 else 3}f}"


def _styled(style: str, text: object) -> None:
    """Show plain text in a container whose key begins with `style`, which `style.css` selects."""
    st.session_state["styled"] = number = st.session_state.get("styled", 0) + 1
    st.container(key=f"{style}-{number}").text(printable(text), width="stretch")
