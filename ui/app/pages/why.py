"""Why this match: a query and one result, side by side as each descriptor sees them."""

import streamlit as st

from graindex import Box, Evidence, Explanation, GraindexError
from graindex.ui.app import links
from graindex.ui.app.parts import figures, grid, picker, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.query import DESCRIPTOR_TITLES, Search
from graindex.ui.app.workspace import Subject, remembered, workspace


def show() -> None:
    picker.back_button()
    search = Search.in_url(links.text("ranking"))
    result, matches = workspace().subject(links.text("result")), search.matches()
    ranks = [rank for rank, match in enumerate(matches, 1) if match.entry == result.entry]
    if not ranks:
        raise GraindexError("That image is no longer among the results of this search.")
    match = matches[ranks[0] - 1]
    box = grid.Tile.of(match).box

    left, right, verdict = st.container(key="pair").columns([1, 1, 4], gap="medium")
    for column, title, subject, part in (
        (left, "Query", search.subject, search.box),
        (right, "Result", result, box),
    ):
        with column, st.container(gap="xsmall"):
            canvas(title, subject, box=part, height="26vh")
            words.aside(f"{title}: {subject.name}")
    with verdict:
        words.heading(f"Number {ranks[0]}, at a distance of {words.distance(match.distance)}")
        if (total := sum(match.contributions.values())) > 0:
            st.caption("Each descriptor's share of that distance. Unrelated images lie near 1.")
            parts = match.contributions.items()
            shares("shares", {DESCRIPTOR_TITLES.get(k, k): part / total for k, part in parts})
        else:
            st.caption("The descriptors see no difference between them.")
        if match.missing:
            words.aside(f"It was ranked without {', '.join(match.missing)}, which it lacks.")

    views = {"texton": _textons, "spectral": _spectra, "spin": _spin_images, "colour": _palettes}
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        view = links.views("view", {name: DESCRIPTOR_TITLES[name] for name in views})
        st.button("Details of the result", on_click=lambda: links.go("detail", image=result.token))
    try:
        explanation = _explanation(search.subject, search.box, result, box)
    except GraindexError as error:
        words.notice(error)
    else:
        views[view](explanation)


def _sides(explanation: Explanation) -> dict[str, Evidence]:
    return {"Query": explanation.query, "Result": explanation.result}


def _textons(explanation: Explanation) -> None:
    st.caption(
        "Each spot is coloured by its texton, the nearest of a fixed set of tiny patterns. "
        "Like textures use the same textons about as often, wherever they lie."
    )
    *maps, chart = st.columns([1, 1, 2], gap="medium")
    for column, (title, side) in zip(maps, _sides(explanation).items(), strict=True):
        column.image(side.texton_map.clip(0, 1), title, width="stretch")
    chart.image(figures.texton_histograms(explanation), width="stretch")


def _spectra(explanation: Explanation) -> None:
    st.caption(
        "How strongly each kind of filter responds, from dark through nothing to light. "
        "A narrow peak means a smooth surface at that scale. Like textures have like curves."
    )
    sides = _sides(explanation)
    kinds = explanation.query.spectral_histograms
    for column, kind in zip(st.columns(len(kinds), gap="medium"), kinds, strict=True):
        curves = {title: side.spectral_histograms[kind] for title, side in sides.items()}
        column.image(figures.spectra(kind, curves), width="stretch")


def _spin_images(explanation: Explanation) -> None:
    st.caption(
        "Ellipses follow corners (Harris) and blobs (Laplacian) through slant and distance. Below "
        "are the strongest ones' spin images: brightness across, distance from the centre down. "
        "The flow is the cheapest way to turn one image's kinds of region into the other's."
    )
    for name, flow in explanation.spin_flows.items():
        *pictures, chart = st.columns([1, 1, 2], gap="medium")
        for column, (title, side) in zip(pictures, _sides(explanation).items(), strict=True):
            column.image(figures.ellipses(side, name), width="stretch")
            column.image(figures.spin_images(side, name), f"{title}, {name}", width="stretch")
        caption = f"{name} regions: an earth mover's distance of {flow.distance:.3f}"
        chart.image(figures.flow(flow), caption, width="stretch")


def _palettes(explanation: Explanation) -> None:
    flow = explanation.colour_flow
    st.caption(
        "The two palettes, and the cheapest way to repaint one as the other. "
        f"On average a colour moves by {flow.distance:.1f} units of CIE Lab; 2 is just visible."
    )
    colours = explanation.query.palette.colours, explanation.result.palette.colours
    st.image(figures.flow(flow, colours), width=640)


@remembered(8, waiting="Reading both images")
def _explanation(
    query: Subject, query_box: Box | None, result: Subject, result_box: Box | None
) -> Explanation:
    return Explanation.of(query.picture(query_box), result.picture(result_box))
