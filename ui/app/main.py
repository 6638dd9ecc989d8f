"""The app's entry point and menu. To add a page, write its `show()` and list it in `PAGES`."""

from pathlib import Path

import streamlit as st

from graindex import GraindexError
from graindex.ui.app import links
from graindex.ui.app.jobs import UNEXPECTED
from graindex.ui.app.pages import (
    browse,
    classify,
    detail,
    evaluate,
    inspect,
    library,
    photographs,
    regions,
    search,
    segment,
    start,
    synthesize,
    tidy,
    why,
)
from graindex.ui.app.parts import menu, progress, words
from graindex.ui.app.parts.component import mount
from graindex.ui.app.parts.menu import Page
from graindex.ui.app.workspace import Workspace

PAGES = [
    Page("search", "Search", "search", search.show, "Search", "Find similar"),
    Page("classify", "Classify", "category", classify.show, "Classify", "Classify"),
    Page("browse", "Browse", "grid_view", browse.show, "Browse"),
    Page("photographs", "Photographs", "image_search", photographs.show, "Analyse", "Look inside"),
    Page("segment", "Segment", "interests", segment.show, "Analyse", "Segment"),
    Page("regions", "Paint regions", "brush", regions.show, "Analyse", needs_images=False),
    Page("inspect", "Inspect", "fact_check", inspect.show, "Analyse", needs_images=False),
    Page(
        "synthesize",
        "Synthesize",
        "texture",
        synthesize.show,
        "Synthesize",
        "Enlarge, tile or fill",
    ),
    Page("collection", "Folders and labels", "folder_open", library.show, "Collection"),
    Page("tidy", "Tidy up", "sell", tidy.show, "Collection"),
    Page("evaluate", "Evaluate", "insights", evaluate.show, "Collection"),
    Page("detail", "Details", "info", detail.show),
    Page("why", "Why this match", "help", why.show),
]

_STYLE = Path(__file__).with_name("style.css").read_text("utf-8")


def run(workspace: Workspace) -> None:
    """Draw the current page. Streamlit calls this again after every interaction in a tab."""
    state = st.session_state
    state["workspace"], state["pages"], state["styled"] = workspace, PAGES, 0
    page = _current_page()
    links.arrive(page.name)
    if state.setdefault("folder", workspace.collection.folder) != workspace.collection.folder:
        # Another collection was opened, in which the ids in our links mean other images.
        state["folder"] = workspace.collection.folder
        st.query_params.clear()
        links.go("search")

    st.set_page_config(f"{page.title} · Graindex", menu.ICON, layout="wide")
    st.html(f"<style>{_STYLE}</style>")
    is_empty = not workspace.collection.entries(limit=1)
    with st.container(gap=None):
        menu.show(PAGES, page)
        with st.container(gap="small"):
            progress.show(workspace, in_full=is_empty or page.show is library.show)
        words.show_waiting()
        mount("drop", "drop", {})
    try:
        start.show() if is_empty and page.needs_images else page.show()
    except GraindexError as error:
        words.problem(error)
        if links.parameters():
            st.button("Start again", on_click=links.go, args=[page.name if page.job else "search"])
    links.arrive(page.name)  # For a change that the page made as it was drawn.


def apologise(error: Exception) -> bool:
    """Show a short message for an uncaught exception. Its traceback goes only to the terminal."""
    words.problem(error if isinstance(error, GraindexError) else UNEXPECTED)
    st.button("Go on")
    return True


def _current_page() -> Page:
    """The page that the URL's path names."""
    routes = [st.Page(page.show, url_path=page.name, default=page is PAGES[0]) for page in PAGES]
    return PAGES[routes.index(st.navigation(routes, position="hidden"))]
