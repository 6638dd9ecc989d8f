"""A row that names something of the collection, and removes it after asking."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from graindex import printable
from graindex.ui.app.parts import words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import workspace


@contextmanager
def removable(name: object, question: str, remove: Callable[[], str]) -> Iterator[None]:
    """Show a row with what the block draws, and a Remove button if the user may change anything.

    Args:
        name: Tells this row from all others, so that a click can never reach a neighbour.
        remove: Does it, and returns a sentence that says so.
    """
    key, state = printable(name), st.session_state

    def confirm() -> None:
        state["removing"] = None
        with words.reporting():
            words.tell(remove())

    with st.container(border=True, gap="xsmall"):
        with row():
            yield
            if workspace().read_only:
                return
            is_asking = state.get("removing") == key
            st.button(
                "Remove",
                f"remove-{key}",
                on_click=lambda: state.update(removing=key),
                disabled=is_asking or workspace().is_indexing,
            )
        if is_asking:
            with row(gap="xsmall"):
                words.notice(question)
                st.button("Remove it", f"confirm-{key}", on_click=confirm, type="primary")
                st.button("Keep it", f"keep-{key}", on_click=lambda: state.update(removing=None))
