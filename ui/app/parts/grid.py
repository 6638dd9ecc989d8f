"""The thumbnail grid that nearly every page shows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import streamlit as st

from graindex import Box, Entry, Match, printable
from graindex.ui.app import links
from graindex.ui.app.parts import words
from graindex.ui.app.parts.component import mount
from graindex.ui.app.previews import data_url
from graindex.ui.app.workspace import Subject, collection, workspace
from graindex.ui.wording import counted

PAGE_SIZE = 60
_LABELS_OFFERED = 2000

Icon: TypeAlias = Literal["search", "info", "plus", "minus", "why", "tick", "cross"]


class Action(NamedTuple):
    """A command on some entries. `run` is a callback, so it may change the URL but not draw."""

    title: str
    icon: Icon
    run: Callable[[list[Entry]], None]


@dataclass(frozen=True)
class Tile:
    """One thumbnail in a grid.

    Attributes:
        note: The text under the name; by default the label.
        figure: A short number beside the note.
        badge: Text shown on the picture.
        box: A part of the image to outline.
    """

    entry: Entry
    note: str | None = None
    figure: str = ""
    badge: str = ""
    box: Box | None = None

    @classmethod
    def of(cls, match: Match, badge: str = "") -> "Tile":
        """The tile of a search result, with its score and the part that matched."""
        is_whole = match.box[2:] == (match.entry.width, match.entry.height)
        note = f"ranked without {', '.join(match.missing)}" if match.missing else None
        return cls(
            match.entry,
            note,
            f"{match.score:.2f}",
            badge,
            None if is_whole else match.box,
        )


def tokens(entries: Sequence[Entry]) -> list[str]:
    """The `Subject.token` of each entry, for URLs."""
    return [Subject.of(entry).token for entry in entries]


def set_label(entries: Sequence[Entry], label: str) -> None:
    """Label entries and tell the user. An empty label undoes earlier edits."""
    stored = workspace().set_label(entries, label)
    images = counted(len(entries), "image")
    words.tell(f"Labelled {images} as {stored}" if stored else f"Reset the label of {images}")


DETAILS = Action("Details", "info", lambda found: links.go("detail", image=tokens(found)))
FIND_SIMILAR = Action(
    "Find similar",
    "search",
    lambda found: links.go("search", image=tokens(found[:1]), like=tokens(found[1:])),
)


def grid(
    key: str,
    tiles: Sequence[Tile],
    *,
    click: Action = DETAILS,
    buttons: Sequence[Action] = (FIND_SIMILAR,),
    on_selection: Sequence[Action] = (),
    labels: Sequence[str] | None = None,
    layout: Literal["large", "small", "row", "tiny"] = "large",
    columns: int | None = None,
) -> None:
    """Show a grid of thumbnails. Hovering and selecting happen in the browser, with no rerun.

    Args:
        click: What a click on a picture does.
        buttons: The actions that a tile offers under the pointer, besides copying its path.
        on_selection: The actions on several selected tiles.
        labels: If given, a selection can be labelled, and these are suggested during typing.
        layout: The tiles' size. "row" shows as many as fit on one line; "tiny" has no captions.
        columns: If given, the tiles are packed in this many columns without gaps or captions.
    """
    actions = [click, *buttons, *on_selection]
    entries = [tile.entry for tile in tiles]
    by_id = {entry.id: entry for entry in entries}

    def handle(event: Mapping[str, Any]) -> None:
        if chosen := [by_id[id_] for id_ in event["ids"] if id_ in by_id]:
            if "label" in event:
                set_label(chosen, event["label"])
            else:
                actions[event["action"]].run(chosen)

    def offered(some: Sequence[Action]) -> list[dict[str, object]]:
        return [{"action": actions.index(a), "title": a.title, "icon": a.icon} for a in some]

    data = {
        "tiles": list(map(_plain, tiles, collection().thumbnails(entries))),
        "click": offered([click])[0],
        "buttons": offered(buttons),
        "onSelection": offered(on_selection),
        "labels": None if workspace().read_only else labels and labels[:_LABELS_OFFERED],
        "layout": "map" if columns else layout,
        "columns": columns,
    }
    mount("grid", key, data, handle)


def page_of(total: int, size: int = PAGE_SIZE) -> slice:
    """The slice of a list of `total` items that the URL's page number selects."""
    page = min(max(1, links.number("page")), max(1, math.ceil(total / size)))
    return slice((page - 1) * size, page * size)


def pager(total: int, size: int = PAGE_SIZE) -> None:
    """Show the page buttons for `page_of`, if there is more than one page."""
    if total > size:

        def pagination(_: str, **options: Any) -> None:
            st.pagination(math.ceil(total / size), **options)

        with st.container(horizontal_alignment="center"):
            links.control(pagination, "Page", "page", page_of(total, size).stop // size, 1)


def _plain(tile: Tile, thumbnail: bytes) -> dict[str, object]:
    """A tile as the data that `grid.js` draws."""
    entry = tile.entry
    return {
        "id": entry.id,
        "picture": data_url(thumbnail),
        "name": Subject.of(entry).name,
        "path": printable(entry.path),
        "note": printable(entry.label or "" if tile.note is None else tile.note),
        "figure": tile.figure,
        "badge": tile.badge or ("" if entry.online else "offline"),
        "size": [entry.width, entry.height],
        "box": tile.box,
    }
