"""Why this match: a query and one result, side by side as each descriptor sees them."""

import streamlit as st

from graindex import Bars, Box, Collection, Drawing, Explanation, GraindexError, Ribbons
from graindex.ui.app import links
from graindex.ui.app.parts import figures, grid, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.query import Search, descriptor_title, descriptors, example
from graindex.ui.app.workspace import Subject, collection, remembered, workspace

_LONE_WIDTH = 320
"""In pixels, of a picture that is alone in its row."""


def show() -> None:
    """The pair, each descriptor's share of their distance, and a tab for each drawing."""
    search = Search.in_url(links.text("ranking"))
    result, matches = workspace().subject(links.text("result")), search.matches()
    entry_id = result.entry and result.entry.id
    ranks = [rank for rank, match in enumerate(matches, 1) if match.entry.id == entry_id]
    if not (ranks and search.subject):
        raise GraindexError("That image is no longer among the results of this search.")
    match = matches[ranks[0] - 1]
    box = grid.Tile.of(match).box
    query_box = search.box or example(collection(), search.subject).region_box

    left, right, verdict = st.container(key="pair").columns([1, 1, 4], gap="medium")
    for column, title, subject, part in (
        (left, "Query", search.subject, query_box),
        (right, "Result", result, box),
    ):
        with column, st.container(gap="xsmall"):
            canvas(title, subject, box=part, height="26vh")
            words.aside(f"{title}: {subject.name}")
    with verdict:
        words.heading(f"Number {ranks[0]}, with a score of {match.score:.2f}")
        st.caption("A score runs from 0 to 1 in every search. From about 0.5 a match is close.")
        if (total := sum(match.contributions.values())) > 0:
            st.caption("Each descriptor's share of the difference between them:")
            parts = sorted(match.contributions.items(), key=lambda part: -part[1])
            shares("shares", {descriptor_title(k): part / total for k, part in parts})
        else:
            st.caption("The descriptors see no difference between them.")
        if match.missing:
            words.aside(f"It was ranked without {', '.join(match.missing)}, which it lacks.")

    drawn = [name for name, one in descriptors(collection()).items() if one.explainer]
    drawn.sort(key=lambda name: -match.contributions.get(name, 0))  # The first is open at first.
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        view = drawn and links.views("view", {name: descriptor_title(name) for name in drawn})
        st.button("Details of the result", on_click=lambda: links.go("detail", image=result.token))
    if not view:
        words.aside("None of this collection's descriptors has a drawing.")
        return
    try:
        _show_drawing(_drawing(collection(), view, search.subject, search.box, result, box))
    except GraindexError as error:
        words.notice(error)


def _show_drawing(drawing: Drawing) -> None:
    """Lay each row of panels out in columns. Charts are twice as wide as pictures."""
    st.caption(drawing.text)
    for row in drawing.rows:
        widths = [2 if isinstance(panel, Bars | Ribbons) else 1 for panel in row]
        area = st.container(width=_LONE_WIDTH * widths[0] if len(row) == 1 else "stretch")
        for column, panel in zip(area.columns(widths, gap="medium"), row, strict=True):
            for image, caption in figures.render(panel):
                column.image(image, caption or None, width="stretch")


@remembered(32, waiting="Reading both images")
def _drawing(
    collection: Collection,
    name: str,
    query: Subject,
    query_box: Box | None,
    result: Subject,
    result_box: Box | None,
) -> Drawing:
    query.require_file()
    result.require_file()
    # The box of an indexed region stands for its outline.
    is_region = result.entry and result_box == result.entry.region_box
    pictures = (
        collection.picture(query.source, box=query_box),
        collection.picture(result.source, box=None if is_region else result_box),
    )
    return Explanation.of(*pictures, descriptors(collection).values()).drawing(name)
