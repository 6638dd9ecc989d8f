"""The thumbnail grid that nearly every page shows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import streamlit as st

from graindex import Box, Entry, Match, printable
from graindex.ui.app import links
from graindex.ui.app.parts import labelling
from graindex.ui.app.parts.component import mount
from graindex.ui.app.previews import data_url
from graindex.ui.app.workspace import Subject, collection, workspace

PAGE_SIZE = 60
_LABELS_OFFERED = 2000
_VALUES_SHOWN, _LONGEST_VALUE = 4, 40
"""Of the fields under a result."""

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
        box: A part of the image to outline, which the thumbnail keeps in view.
        name: By default the file's.
        detail: A further line, which is never cut off.
        is_done: Whether it has been dealt with, and is shown faintly and without buttons.
    """

    entry: Entry
    note: str | None = None
    figure: str = ""
    badge: str = ""
    box: Box | None = None
    name: str | None = None
    detail: str = ""
    is_done: bool = False

    @classmethod
    def of(cls, match: Match) -> "Tile":
        """The tile of a search result, with its item, its score and the part that matched."""
        is_whole = match.box[2:] == (match.entry.width, match.entry.height)
        note = f"ranked without {', '.join(match.missing)}" if match.missing else None
        shown = match.item, match.label
        values = [text for text in map(str, match.fields.values()) if text not in shown]
        return cls(
            match.entry,
            note,
            figure=f"{match.score:.2f}",
            box=None if is_whole else match.box,
            name=match.item,
            detail=" · ".join(
                [text for text in values if len(text) <= _LONGEST_VALUE][:_VALUES_SHOWN]
            ),
        )

    @classmethod
    def of_copy(cls, entry: Entry) -> "Tile":
        """The tile of a duplicate, with the size and the folder that tell it from the others."""
        return cls(entry, f"{entry.width} × {entry.height}", detail=printable(entry.path.parent))


def tokens(entries: Sequence[Entry]) -> list[str]:
    """The `Subject.token` of each entry, for URLs."""
    return [Subject.of(entry).token for entry in entries]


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
    shown = dict(zip(tokens(entries), entries, strict=True))

    def handle(event: Mapping[str, Any]) -> None:
        # A selection can reach back to other pages of the list.
        found = (shown.get(one) or workspace().subject(one).entry for one in event["ids"])
        # For a file that has gone, `subject` gives a copy of it, which was not selected.
        if chosen := [one for one in found if one and Subject.of(one).token in event["ids"]]:
            if "label" in event:
                labelling.set_label(chosen, event["label"])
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
        # A selection lasts while these stay the same.
        "list": {k: v for k, v in links.parameters().items() if k not in ("page", "count")},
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
    entry, subject = tile.entry, Subject.of(tile.entry)
    playing = f"▶ {entry.clock_time}" if entry.shot else ""  # A long name is cut before its time.
    return {
        "id": subject.token,
        "picture": data_url(thumbnail),
        "name": printable(tile.name or subject.name),
        "path": printable(entry.path),
        "note": printable(entry.label or "" if tile.note is None else tile.note),
        "detail": printable(tile.detail),
        "isDone": tile.is_done,
        "figure": tile.figure,
        "badge": tile.badge or (playing if entry.online else "offline"),
        "size": [entry.width, entry.height],
        "box": tile.box,
    }
