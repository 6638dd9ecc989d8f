"""The Search page: search by example or by text, with its options and exports."""

import json
from collections.abc import Sequence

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
from graindex.ui.app.parts.query import (
    COLOUR_STEPS,
    MOST_RESULTS,
    STEP,
    Search,
    descriptor_title,
    knows_words,
)
from graindex.ui.app.workspace import Subject, collection

_METRIC_TITLES = {"l2": "Euclidean", "chi2": "Chi-squared", "emd": "Earth mover's distance"}


def show() -> None:
    if not (links.text("image") or links.text("text").strip()):
        _text_field("Find textures by describing them", "dark herringbone oak")
        picker.chosen_image("Find textures that look like an image", "Find similar")
        return
    search = Search.in_url()
    controls, results = st.columns([1, 3.4], gap="medium")
    with controls.container(key="query-and-options"):
        with st.container():
            _query(search)
        with st.container():
            _options(search)
    with results:
        if not (search.subject and links.text("compare")):
            _results(search, "")
            return
        for column, side in zip(st.columns(2, gap="medium"), ["", "2"], strict=True):
            with column:
                _results(Search.in_url(side), side)


def _text_field(label: str, example: str) -> None:
    """Show a field for the text. Where it cannot be used, it says why."""
    links.control(
        st.text_input,
        label,
        "text",
        links.text("text"),
        "",
        resets=["count"],
        placeholder=example
        if knows_words()
        else "Add the semantic descriptor on the Collection page",
        disabled=not knows_words(),
        icon=":material/search:",
    )


def _query(search: Search) -> None:
    if search.subject:
        with st.container(gap="xsmall"):
            canvas(
                "query",
                search.subject,
                box=search.box,
                on_box=lambda box: links.change(box=box),
                height="38vh",
            )
            words.strong(search.subject.name)
            st.caption(
                "Click to use it all again." if search.box else "Drag a box to search with a part."
            )
    if knows_words():
        _text_field("Like this, but" if search.subject else "Looks like", "blue, darker, mossy…")
    _examples("More like", "like", search.like)
    _examples("Less like", "unlike", search.unlike)
    with st.container(key="small-drop"):
        picker.uploader(lambda subjects: picker.choose(subjects[0].token))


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
    if search.subject:
        _example_options(search)
    with st.container(gap="xsmall"):
        with (narrowing := st.expander("Filters", key="filters", on_change="rerun")):
            if narrowing.open:
                filters.controls()
        if not search.subject:
            return
        with (expert := st.expander("Descriptor and metric", key="expert", on_change="rerun")):
            if expert.open:
                _ranking("")
                if links.control(st.toggle, "Compare", "compare", bool(links.text("compare"))):
                    _ranking("2")


def _example_options(search: Search) -> None:
    links.control(
        st.select_slider,
        "Match on",
        "colour",
        search.colour,
        DEFAULT_COLOUR,
        options=list(COLOUR_STEPS),
        format_func=COLOUR_STEPS.get,
        disabled=search.by is not None and not links.text("compare"),
    )
    with st.container(gap="xsmall"):
        links.control(st.toggle, "Same direction", "direction", search.direction)
        links.control(st.toggle, "Same size of grain", "size", search.size)
        links.control(st.toggle, "Flatten: seen at an angle", "flatten", search.flatten)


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
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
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
    picker.choose(grid.tokens(entries)[0])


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
