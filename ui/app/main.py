"""The app's entry point and menu. To add a page, write its `show()` and list it in `PAGES`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from graindex import GraindexError
from graindex.ui.app import links
from graindex.ui.app.pages import (
    browse,
    classify,
    detail,
    evaluate,
    library,
    photographs,
    search,
    segment,
    start,
    synthesize,
    tidy,
    why,
)
from graindex.ui.app.parts import progress, words
from graindex.ui.app.workspace import Workspace


class Page(NamedTuple):
    """One page of the app.

    Attributes:
        name: Its path in URLs, and its name for `links.go`.
        icon: The name of a Material symbol, for its button on an image's details page.
        show: Draws the page.
        in_menu: False for a page that only other pages lead to.
        action: The text of a button on an image's details page that opens the image on this page.
    """

    name: str
    title: str
    icon: str
    show: Callable[[], None]
    in_menu: bool = True
    action: str | None = None


PAGES = [
    Page("search", "Search", "search", search.show, action="Find similar"),
    Page("browse", "Browse", "grid_view", browse.show),
    Page("tidy", "Tidy up", "sell", tidy.show),
    Page("classify", "Classify", "category", classify.show, action="Classify"),
    Page("segment", "Segment", "interests", segment.show, action="Segment"),
    Page("photographs", "Photographs", "image_search", photographs.show, action="Look inside"),
    Page("synthesize", "Synthesize", "texture", synthesize.show, action="Enlarge, tile or fill"),
    Page("evaluate", "Evaluate", "insights", evaluate.show),
    Page("collection", "Collection", "folder_open", library.show),
    Page("detail", "Details", "info", detail.show, in_menu=False),
    Page("why", "Why this match", "help", why.show, in_menu=False),
]

_HERE = Path(__file__).parent
_STYLE, _ICON = ((_HERE / name).read_text("utf-8") for name in ("style.css", "icon.svg"))


def run(workspace: Workspace) -> None:
    """Draw the current page. Streamlit calls this again after every interaction in a tab."""
    state = st.session_state
    state["workspace"], state["pages"], state["styled"] = workspace, PAGES, 0
    if state.setdefault("folder", workspace.collection.folder) != workspace.collection.folder:
        # Another collection was opened, in which the ids in our links mean other images.
        state.update(folder=workspace.collection.folder, left_at={}, destination=("search", {}))
    routes = {page.name: _route(page) for page in PAGES}
    current = st.navigation(list(routes.values()), position="top")
    page = next(page for page in PAGES if routes[page.name] is current)
    if destination := state.pop("destination", None):
        state["page"], parameters = destination
        st.switch_page(routes[state["page"]], query_params=parameters)
    _resume(page)

    st.set_page_config(f"{page.title} · Graindex", _ICON, layout="wide")
    st.logo(_ICON, size="medium")
    st.html(f"<style>{_STYLE}</style>")
    is_empty = not workspace.collection.entries(limit=1)
    with st.container(gap="small"):
        progress.show(workspace, in_full=is_empty or page.show is library.show)
        words.show_waiting()
    try:
        start.show() if is_empty else page.show()
    except GraindexError as error:
        words.problem(error)
        if links.parameters():
            again = page.name if page.in_menu else "search"
            st.button("Start again", on_click=links.go, args=[again])


def apologise(error: Exception) -> bool:
    """Show a short message for an uncaught exception. Its traceback goes only to the terminal."""
    if isinstance(error, GraindexError):
        words.problem(error)
    else:
        words.problem("Something went wrong in Graindex. The terminal has the details.")
    st.button("Go on")
    return True


def _route(page: Page) -> st.Page:
    """A page as Streamlit's `Page`. It gets no icon, which Streamlit would fetch from Google."""
    return st.Page(
        page.show,
        title=page.title,
        url_path=page.name,
        default=page is PAGES[0],
        visibility="visible" if page.in_menu else "hidden",
    )


def _resume(page: Page) -> None:
    """Remember each page's URL parameters, and restore them when the menu leads back to it."""
    state = st.session_state
    left_at = state.setdefault("left_at", {})
    if state.get("page") != page.name and not links.parameters() and left_at.get(page.name):
        st.query_params.from_dict(left_at[page.name])
    state["page"], left_at[page.name] = page.name, links.parameters()
    if page.in_menu:
        state["way_back"] = page, links.parameters()
