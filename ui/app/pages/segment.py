"""The Segment page: divides a photograph into regions, and searches with the one clicked."""

import io
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import streamlit as st
from PIL import Image

from graindex import (
    MAX_REGIONS,
    Collection,
    GraindexError,
    Match,
    Segmentation,
    encode_image,
    region_colour,
    segment,
)
from graindex.ui.app import links
from graindex.ui.app.parts import grid, picker, words
from graindex.ui.app.parts.canvas import Stroke, canvas
from graindex.ui.app.previews import data_url
from graindex.ui.app.workspace import Subject, collection, remembered
from graindex.ui.wording import counted

_METHOD_TITLES = {
    "merge": "Region merging",
    "ncut": "Normalised cuts",
    "kmeans": "k-means",
    "meanshift": "Mean shift",
}
_COUNT_TITLES = {0: "Automatic"} | {count: str(count) for count in range(2, MAX_REGIONS + 1)}
_PAINTS = {region_colour(label): label for label in range(1, 9)}
_PIXELS, _MATCHES = 1280 * 1280, 24
_BRUSH_SHARE = 0.02


def show() -> None:
    if not (subject := picker.chosen_image("Divide a photograph into its textures", "Segment")):
        return
    photograph, results = st.columns([1.15, 1], gap="medium")
    strokes: list[Stroke] = st.session_state.setdefault(f"strokes-{subject.token}", [])
    with photograph:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            words.heading(subject.name)
            st.button("Another image", on_click=links.go, args=["segment"])
        tool = links.views("tool", {"search": "Click to search", "paint": "Paint marks"})
        picture, controls = (
            st.container(),
            st.container(horizontal=True, vertical_alignment="bottom"),
        )
    is_marked = len({stroke.colour for stroke in strokes}) > 1
    with controls:
        paint = _paints(strokes) if tool == "paint" else None
        if is_marked and not paint:
            st.button("Clear marks", on_click=strokes.clear)
        regions, method = (None, None) if paint or is_marked else _options()
    try:
        found = _segmented(subject, regions, method, strokes if is_marked else [])
    except GraindexError as error:
        with picture:
            words.problem(error)
        return
    with controls:
        _export(found)

    label = 0 if paint else _clicked_label(found)
    draw = partial(canvas, "segments", subject, height="62vh")
    with picture:
        if paint:
            brush = Stroke([], max(1, _BRUSH_SHARE * max(subject.size)), paint)
            overlay = _overlay_url(found, 0) if is_marked else None
            draw(overlay=overlay, strokes=strokes, brush=brush, on_stroke=strokes.append)
        else:
            draw(overlay=_overlay_url(found, label), brush=Stroke([], 0, "none"), on_stroke=_choose)
    with results:
        if paint:
            words.notice("Paint a stroke or two in each region, with another number for each.")
        elif label:
            _results(subject, found, label)
        else:
            count = counted(len(found.regions), "region")
            words.notice(f"{count}. Click one to search the collection with it alone.")


def _options() -> tuple[int | None, str]:
    """Show the menus, and return the number of regions (None for automatic) and the method."""
    regions = links.menu(st.selectbox, "Regions", "regions", _COUNT_TITLES, width=140)
    return regions or None, links.menu(st.selectbox, "Method", "method", _METHOD_TITLES, width=190)


def _paints(strokes: list[Stroke]) -> str:
    """Show the painting controls, and return the colour to paint with."""
    titles = {
        label: f':color[■]{{foreground="{colour}"}} {label}' for colour, label in _PAINTS.items()
    }
    label = links.menu(st.segmented_control, "Region", "region", titles, required=True)
    st.button("Undo", on_click=strokes.__delitem__, args=[slice(-1, None)], disabled=not strokes)
    return region_colour(label)


def _choose(click: Stroke) -> None:
    links.change(x=click.points[-1][0], y=click.points[-1][1])


def _clicked_label(found: Segmentation) -> int:
    """The label of the region that was clicked, or 0 for none.

    The URL holds the point and not the label, since labels change with the options.
    """
    x, y = links.number("x", -1), links.number("y", -1)
    height, width = found.labels.shape
    return int(found.labels[y, x]) if 0 <= x < width and 0 <= y < height else 0


def _results(subject: Subject, found: Segmentation, label: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        words.heading(f"Closest to region {label}")
        st.button("Show all regions", on_click=links.change, kwargs={"x": None, "y": None})
    matches = _matches(collection(), subject, repr(found.regions), found, label)
    grid.grid("region-results", list(map(grid.Tile.of, matches)), layout="small")


def _export(found: Segmentation) -> None:
    files = {
        "Label map": ("labels.png", lambda: encode_image(found.labels)),
        "Overlay": ("overlay.jpg", lambda: encode_image(found.overlay(), ".jpg")),
    }
    with st.popover("Export", icon=":material/download:"):
        for title, (name, make) in files.items():
            st.download_button(title, make, name, on_click="ignore", width="stretch")


@remembered(4, waiting="Segmenting")
def _segmented(
    subject: Subject, regions: int | None, method: str | None, strokes: Sequence[Stroke]
) -> Segmentation:
    marks = np.zeros(subject.size[::-1], np.uint8)
    for points, width, colour in strokes:
        line = np.array([points[0], *points], np.int32)  # A click is a line of no length.
        cv2.polylines(marks, [line], False, _PAINTS[colour], round(width))
    picture = subject.picture(max_pixels=_PIXELS)
    return segment(picture, regions=regions, method=method, marks=marks if strokes else None)


def _overlay_url(found: Segmentation, label: int) -> str:
    file = io.BytesIO()
    Image.fromarray(found.overlay(only=label or None, max_pixels=_PIXELS)).save(
        file, "WEBP", method=0
    )
    return data_url(file.getvalue())


@remembered(16)
def _matches(
    collection: Collection, subject: Subject, regions: str, _found: Segmentation, label: int
) -> list[Match]:
    """Search with one region, and leave out the photograph itself.

    Streamlit does not hash `_found`, so `regions` stands for it in the cache key.
    """
    matches = collection.search(subject.source, _MATCHES + 1, mask=_found.mask(label))
    own = subject.entry and subject.entry.image_id
    return [match for match in matches if match.entry.image_id != own][:_MATCHES]
