"""The menu, which also keeps the tab's history: its moves, scroll positions and the way back."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from graindex.ui.app import links
from graindex.ui.app.parts.component import mount
from graindex.ui.app.workspace import collection

ICON = Path(__file__).parents[1].joinpath("icon.svg").read_text("utf-8")


class Page(NamedTuple):
    """One page of the app.

    Attributes:
        name: Its path in URLs, and its name for `links.go`.
        icon: The name of a Material symbol, for its button on an image's details page.
        show: Draws the page.
        job: The menu entry that it lies under, or None if only other pages lead to it.
        action: The text of a button on an image's details page that opens the image on this page.
        needs_images: Whether the welcome page replaces it while the collection is empty.
    """

    name: str
    title: str
    icon: str
    show: Callable[[], None]
    job: str | None = None
    action: str | None = None
    needs_images: bool = True


def show(pages: Sequence[Page], current: Page) -> None:
    """Show an entry for each job, and below them the current job's pages or the way back."""
    data = {
        "pages": [
            {"path": links.address(page.name), "title": page.title, "job": page.job}
            for page in pages
        ],
        "current": pages.index(current),
        "address": links.address(current.name, **links.parameters()),
        "move": links.latest_move(),
        # An address names images by their ids, which mean nothing in another collection.
        "collection": hashlib.sha256(os.fsencode(collection().folder)).hexdigest()[:12],
        "icon": ICON,
    }
    mount("menu", "menu", data)
    _rerun_on_reconnecting()


@st.fragment(run_every="1d")
def _rerun_on_reconnecting() -> None:
    """Make the browser ask for a run when it finds the app again, after a restart or a sleep.

    It does so only if a fragment has a timer. Without that run the new session would know none of
    the page's callbacks, and drop the first click.
    """
