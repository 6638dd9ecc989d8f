"""The Search page: search by example, item or text, with its options and exports."""

import json
from collections.abc import Sequence
from typing import Any

import streamlit as st

from graindex import (
    DEFAULT_COLOUR,
    Entry,
    GraindexError,
    Match,
    contact_sheet,
    match_records,
    matches_csv,
)
from graindex.ui.app import links
from graindex.ui.app.parts import filters, grid, picker, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.grid import Action, Tile
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.query import (
    COLOUR_STEPS,
    MOST_RESULTS,
    STEP,
    Search,
    descriptor_title,
    images_of,
    knows_words,
)
from graindex.ui.app.previews import preview_url
from graindex.ui.app.workspace import Subject, collection

_METRIC_TITLES = {"l2": "Euclidean", "chi2": "Chi-squared", "emd": "Earth mover's distance"}


def show() -> None:
    if not (links.text("image") or links.text("item") or links.text("text").strip()):
        _search_box(None)
        picker.from_collection("Find similar")
        return
    search = Search.in_url()
    _search_box(search)
    controls, results = st.columns([1, 3.4], gap="medium")
    with controls.container(key="query-and-options"):
        with st.container():
            _query(search)
        with st.container():
            _options(search)
    with results:
        if not (search.has_example and links.text("compare")):
            _results(search, "")
            return
        for column, side in zip(st.columns(2, gap="medium"), ["", "2"], strict=True):
            with column:
                _results(Search.in_url(side), side)


def _search_box(search: Search | None) -> None:
    """Show the box that takes words, an image or both."""
    has_example = search is not None and search.has_example
    if not knows_words():
        hint = "Drop or paste an image. For words, add the semantic descriptor under Collection"
    elif has_example:
        hint = "Like this, but… blue, darker, mossy"
    else:
        hint = "Describe a texture, such as dark herringbone oak, or drop or paste an image"
    with row(key="search-box", gap=None):
        if search and search.subject:
            st.html(f'<img src="{preview_url(search.subject)}" alt="">', width="content")
        if has_example:
            st.button("Remove the image", icon=":material/close:", on_click=_use, args=[None])
        links.control(
            st.text_input,
            "Search",
            "text",
            links.text("text"),
            "",
            resets=["count"],
            placeholder=hint,
            disabled=not knows_words(),
            icon=None if has_example else ":material/search:",
            label_visibility="collapsed",
        )
        with st.container(key="small-drop", width="content"):
            picker.uploader(lambda subjects: _use(subjects[0].token))


def _use(token: str | None) -> None:
    """Put another image in the box, or none. Its words stay."""
    links.change(item=None)
    picker.choose(token)


def _query(search: Search) -> None:
    if subject := search.subject:
        with st.container(gap="xsmall"):
            is_online = subject.path.exists()
            on_box = (lambda box: links.change(box=box)) if is_online else None
            canvas("query", subject, box=search.box, on_box=on_box, height="34vh")
            words.strong(subject.name)
            if not is_online:
                st.caption("The file is offline, so only the whole image can be searched with.")
            elif search.box:
                st.caption("Click to use it all again.")
            else:
                st.caption("Drag a box to search with a part.")
    if search.item:
        with st.container(gap="xsmall"):
            tiles = list(map(Tile, images_of(collection(), search.item)[: grid.PAGE_SIZE]))
            grid.grid("item", tiles, layout="small")
            words.strong(search.item)
    _examples("More like", "like", search.like)
    _examples("Less like", "unlike", search.unlike)


def _examples(title: str, name: str, subjects: Sequence[Subject]) -> None:
    """Show the extra examples in the URL parameter `name`. A click removes one."""

    def remove(entries: list[Entry]) -> None:
        links.change(**{name: [t for t in links.texts(name) if t not in grid.tokens(entries)]})

    if tiles := [Tile(subject.entry) for subject in subjects if subject.entry]:
        action = Action("Remove", "cross", remove)
        with st.container(gap="xsmall"):
            words.aside(title)
            grid.grid(name, tiles, click=action, buttons=[action], layout="tiny")


def _options(search: Search) -> None:
    if search.has_example:
        _example_options(search)
    with st.container(gap="xsmall"):
        is_open = search.where is not None or not search.has_example
        with (narrowing := _expander("Filters", is_open)):
            if narrowing.open:
                filters.controls()
        if not search.has_example:
            return
        is_open = bool(search.by or search.metric or links.text("compare"))
        with (expert := _expander("Descriptor and metric", is_open)):
            if expert.open:
                _ranking("")
                if links.control(st.toggle, "Compare", "compare", bool(links.text("compare"))):
                    _ranking("2")


def _expander(title: str, is_in_use: bool) -> Any:
    """An expander whose content is drawn only while it is open, as it is at first if in use."""
    st.session_state.setdefault(key := f"expander-{title}", is_in_use)
    return st.expander(title, key=key, on_change="rerun")


def _example_options(search: Search) -> None:
    """Show the controls of a search by example. One that does not apply is off, and says why."""
    idle = search.idle_controls()
    if links.text("compare"):
        idle = {name: idle[name] for name in idle if name in Search.in_url("2").idle_controls()}
    links.control(
        st.select_slider,
        "Match on",
        "colour",
        search.colour,
        DEFAULT_COLOUR,
        options=list(COLOUR_STEPS),
        format_func=COLOUR_STEPS.get,
        disabled="colour" in idle,
    )
    with st.container(gap="xsmall"):
        for name, title in ("direction", "Same direction"), ("size", "Same size of grain"):
            is_on = getattr(search, name) and name not in idle
            links.control(st.toggle, title, name, is_on, disabled=name in idle)
        for reason in dict.fromkeys(idle.values()):
            st.caption(reason)
        if subject := search.subject:
            title, is_offline = "Flatten: seen at an angle", not subject.path.exists()
            links.control(st.toggle, title, "flatten", search.flatten, disabled=is_offline)


def _ranking(side: str) -> None:
    """Show the descriptor and metric menus. `side` is "2" for the second of two rankings."""
    offered = collection().metrics
    titles = {"": "All descriptors"} | {name: descriptor_title(name) for name in offered}
    label = "Second descriptor" if side else "Descriptor"
    by = links.menu(st.selectbox, label, f"by{side}", titles, resets=[f"metric{side}"])
    metrics = (
        offered[by] if by else [m for m in _METRIC_TITLES if any(m in o for o in offered.values())]
    )
    titles = {"": "Default"} | {metric: _METRIC_TITLES[metric] for metric in metrics}
    links.menu(st.selectbox, "Second metric" if side else "Metric", f"metric{side}", titles)


def _results(search: Search, side: str) -> None:
    """Run a search and show its matches. `side` is as in `_ranking`."""
    try:
        matches = search.matches()
    except GraindexError as error:
        words.problem(error)
        st.button("New search", key=f"new{side}", on_click=links.go, args=["search"])
        return
    with row(gap="xsmall"):
        words.heading(_title(search))
        if not links.text("compare") or side:
            st.button(
                "New search", icon=":material/restart_alt:", on_click=links.go, args=["search"]
            )
        _export(matches, side)
    if not matches:
        words.notice("No image passes the filters.")
        return
    if matches.remark:
        words.notice(matches.remark)

    def explain(entries: list[Entry]) -> None:
        pair = {"result": grid.tokens(entries), "ranking": side or None}
        links.go("why", **links.parameters() | pair)

    more = Action("More like this", "plus", lambda entries: _add("like", "unlike", entries))
    less = Action("Less like this", "minus", lambda entries: _add("unlike", "like", entries))
    why = [Action("Why this match", "why", explain)] if search.subject else []
    grid.grid(
        f"results{side}",
        list(map(Tile.of, matches)),
        click=Action("Find similar", "search", _start_from),
        buttons=[more, less, *why, grid.DETAILS],
        on_selection=[more, less],
        layout="small" if links.text("compare") else "large",
    )
    if len(matches) == search.count < MOST_RESULTS:
        with st.container(horizontal_alignment="center"):
            options = {"count": search.count + STEP}
            st.button("Show more", key=f"more{side}", on_click=links.change, kwargs=options)


def _start_from(entries: list[Entry]) -> None:
    """Search by a result alone. The words that found it have done their job."""
    links.change(text=None)
    _use(grid.tokens(entries)[0])


def _title(search: Search) -> str:
    title = "Closest matches"
    if search.by or search.metric or links.text("compare"):
        title = descriptor_title(search.by) if search.by else "All descriptors"
        title += f" ({search.metric})" if search.metric else ""
    return f"{title}, filtered" if search.where else title


def _add(name: str, opposite: str, entries: list[Entry]) -> None:
    """Add entries to the examples in the parameter `name`, and remove them from `opposite`."""
    added = grid.tokens(entries)
    kept = [token for token in links.texts(opposite) if token not in added]
    links.change(**{name: list(dict.fromkeys(links.texts(name) + added)), opposite: kept})


def _export(matches: list[Match], side: str) -> None:
    """Show the export menu. Each file is made only when it is downloaded."""
    library = collection()
    files = {
        "Spreadsheet (CSV)": ("csv", lambda: matches_csv(matches)),
        "JSON": ("json", lambda: json.dumps(match_records(matches), indent=2).encode()),
        "Contact sheet": ("png", lambda: contact_sheet(library, matches)),
    }
    with st.popover("Export", icon=":material/download:", key=f"export{side}"):
        for title, (suffix, make) in files.items():
            st.download_button(
                title,
                make,
                f"matches.{suffix}",
                key=suffix + side,
                on_click="ignore",
                width="stretch",
            )
