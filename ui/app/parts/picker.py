"""Lets the user choose the image that a page works on: an upload, or one of the collection."""

from collections.abc import Callable

import streamlit as st

from graindex import Collection, Filter, GraindexError, Selection
from graindex.ui.app import links
from graindex.ui.app.parts import grid, words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import Subject, collection, label_counts, remembered, workspace

_OF_ONE_IMAGE = (
    *("box", "corners", "at", "flatten", "lens"),
    *("like", "unlike", "from", "count"),
)
"""The parameters that mean nothing for another image."""


def chosen_image(invitation: str, action: str = "Choose") -> Subject | None:
    """Return the image in the URL. If there is none, show an uploader and a grid to pick from.

    Args:
        invitation: The heading above them.
        action: What a click on a picture is called.
    """
    if token := links.text("image"):
        return workspace().subject(token)
    st.subheader(invitation)
    with st.container(key="wide-drop"):
        uploader(lambda subjects: choose(subjects[0].token))
    from_collection(action)
    return None


def from_collection(action: str) -> None:
    """Show a grid of the collection's images, in which a click called `action` chooses one."""
    with row():
        st.markdown("Or start from one in the collection.", width="stretch")
        labels = list(label_counts(collection()))
        label = links.choice("from", labels, None)
        if labels:
            links.control(
                st.selectbox,
                "Label",
                "from",
                label,
                options=labels,
                index=None,
                placeholder="Any label",
                label_visibility="collapsed",
                width=220,
            )
    images = shuffled(collection(), None if label is None else Filter(labels=(label,)))
    grid.grid(
        "picker",
        list(map(grid.Tile, images[grid.page_of(len(images))])),
        click=grid.Action(action, "search", lambda found: choose(grid.tokens(found)[0])),
        buttons=[grid.DETAILS],
    )
    grid.pager(len(images))


def choose(token: str | None) -> None:
    """Put another image in the URL, or with None go back to choosing."""
    links.change(**dict.fromkeys(_OF_ONE_IMAGE), image=token)


def uploader(
    on_upload: Callable[[list[Subject]], None],
    *,
    several: bool = False,
    name: str = "",
    on_refusal: Callable[[str, GraindexError], None] | None = None,
) -> None:
    """Show a drop zone that passes readable images to `on_upload`, and reports the others.

    It gets a new key after each upload, which empties it.

    Args:
        name: Tells two on one page apart.
        on_refusal: Takes the name and the error of each unreadable file, in place of the report.
    """
    key = f"upload-{name}-{st.session_state.setdefault(f'uploads-{name}', 0)}"

    def receive() -> None:
        st.session_state[f"uploads-{name}"] += 1
        subjects, problems = [], []
        for file in filter(None, st.session_state[key] if several else [st.session_state[key]]):
            try:
                subjects.append(workspace().upload(file.name, file.getvalue()))
            except GraindexError as error:
                on_refusal(file.name, error) if on_refusal else problems.append(str(error))
        if problems:
            words.tell(" · ".join(problems), is_problem=True)
        if subjects:
            on_upload(subjects)

    st.file_uploader(
        "Upload",
        accept_multiple_files=several,
        key=key,
        on_change=receive,
        label_visibility="collapsed",
    )


@remembered(4)
def shuffled(collection: Collection, where: Filter | None) -> Selection:
    return collection.shuffled(where)
