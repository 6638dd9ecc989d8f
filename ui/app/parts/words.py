"""Shows styled text that may hold a user's names and labels, never as Markdown or HTML."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import streamlit as st

from graindex import GraindexError, printable
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import Subject, workspace

_IN_THE_APPS_TERMS = {
    r"^(image|mask): (?:it )?(?=is |has |holds )": r"the \1 ",
    r"^(?:image|mask|marks): ": "",
    r"run `index` again": "choose Re-index on the Collection page",
    r"run `graindex index --add semantic`": "add it on the Collection page",
    r"`graindex (label orphans|info)` lists them": "the Collection page lists them",
    r"(`fields import --item` makes them|see `fields import`)": "import a product sheet",
    r"give the decimal mark, as --decimal \. or --decimal ,": "choose the decimal mark",
}
"""The library names its arguments and commands, which mean nothing in a browser."""


def heading(text: object) -> None:
    _styled("heading", text)


def strong(text: object) -> None:
    _styled("strong", text)


def aside(text: object) -> None:
    _styled("aside", text)


def notice(text: object) -> None:
    _styled("notice", plainly(text))


def problem(text: object, about: Sequence[Subject] = ()) -> None:
    _styled("problem", plainly(text, about))


def plainly(message: object, about: Sequence[Subject] = ()) -> str:
    """A message of the library, with the names that the user knows for files and actions.

    Args:
        about: The images that it concerns. It may call them by their paths, or one just "image".
    """
    text = str(message)
    for subject in about:
        text = text.replace(str(subject.path), subject.name)
    if len(about) == 1 and text.startswith("image: "):
        text = about[0].name + text.removeprefix("image")
    text = workspace().uploads.named_in(text)
    for pattern, replacement in _IN_THE_APPS_TERMS.items():
        text = re.sub(pattern, replacement, text)
    # Only a plain first word gets a capital: a file's name must stay as it is spelt.
    return re.sub(r"^[a-z](?=[a-z]* [a-z]+ )", lambda letter: letter[0].upper(), text)


def tell(text: object, *, is_problem: bool = False, undo: Callable[[], None] | None = None) -> None:
    """From a callback, leave a message that floats over the page until the next click.

    Args:
        undo: A callback for an Undo button beside it.
    """
    st.session_state["waiting"] = problem if is_problem else notice, text, undo


@contextmanager
def reporting() -> Iterator[None]:
    """In a callback, `tell` the user of a `GraindexError` instead of losing the page to it."""
    try:
        yield
    except GraindexError as error:
        tell(error, is_problem=True)


def show_waiting() -> None:
    """Show the message that `tell` left, if any."""
    with row(key="message", gap="xsmall"):
        st.session_state["told"] = waiting = st.session_state.pop("waiting", None)
        if waiting:
            show, text, undo = waiting
            show(text)
            if undo:
                st.button("Undo", key="undo-latest", on_click=undo)
            st.button("Close", key="close-message", type="tertiary")


def redraw() -> NoReturn:
    """Draw the page again though the user has not clicked, so its message and Undo stay."""
    st.session_state.setdefault("waiting", st.session_state.get("told"))
    st.rerun()


def _styled(style: str, text: object) -> None:
    """Show plain text in a container whose key begins with `style`, which `style.css` selects."""
    st.session_state["styled"] = number = st.session_state.get("styled", 0) + 1
    st.container(key=f"{style}-{number}").text(printable(text), width="stretch")
