"""The Segment page: divides a photograph into regions, and searches with the one clicked."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from graindex import (
    MAX_REGIONS,
    Collection,
    GraindexError,
    Match,
    Segmentation,
    encode_image,
    segment,
)
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import grid, marks, picker, words
from graindex.ui.app.parts.canvas import Point, Stroke, canvas
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import data_url, encoded
from graindex.ui.app.workspace import Subject, collection, remembered
from graindex.ui.wording import counted

_METHOD_TITLES = {
    "merge": "Region merging",
    "ncut": "Normalised cuts",
    "kmeans": "k-means",
    "meanshift": "Mean shift",
}
_COUNT_TITLES = {0: "Automatic"} | {count: str(count) for count in range(2, MAX_REGIONS + 1)}
_TOOLS = {"search": "Click to search", "paint": "Paint marks"}
_PIXELS, _MATCHES = 1280 * 1280, 24
_BRUSH_SHARE = 0.02


def show() -> None:
    if not (subject := picker.chosen_image("Divide a photograph into its textures", "Segment")):
        return
    strokes = marks.strokes("segment", subject)
    is_marked = len({stroke.colour for stroke in strokes}) > 1
    photograph, results = st.columns([1.15, 1], gap="medium")
    with photograph:
        with row(gap="xsmall"):
            words.heading(subject.name)
            st.button("Another image", on_click=links.go, args=["segment"])
        is_painting = links.views("tool", _TOOLS) == "paint"
        picture = st.container()
        controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        paint = marks.chosen_paint("segment", "Region") if is_painting else None
        if is_painting:
            marks.undo_button(strokes)
        elif is_marked:
            st.button("Clear marks", on_click=strokes.clear)
        else:
            _options()
    given = {"strokes": tuple(strokes)} if is_marked else _chosen_options()
    task = Task("segments", _segmented, subject, **given).only_for(subject.token)
    task.keep_current()
    with results:
        found = task.show("Segmenting")

    label = _clicked_label(found) if found and not paint else 0
    overlay = None
    if found and (is_marked or not paint):
        overlay = data_url(encoded(found.overlay(only=label or None, max_pixels=_PIXELS)))
    draw = partial(canvas, "segments", subject, overlay=overlay, height="62vh")
    with picture:
        if paint:
            brush = Stroke([], max(1, _BRUSH_SHARE * max(subject.size)), paint)
            draw(strokes=strokes, brush=brush, on_stroke=strokes.append)
        else:
            draw(on_click=_choose)
    if found:
        with controls:
            _export(task, found)
    with results:
        if paint:
            words.notice("Paint a stroke or two in each region, with another number for each.")
        elif found and label:
            _results(subject, found, label)
        elif found:
            count = counted(len(found.regions), "region")
            words.notice(f"{count}. Click one to search the collection with it alone.")


def _options() -> None:
    links.menu(st.selectbox, "Regions", "regions", _COUNT_TITLES, width=140)
    links.menu(st.selectbox, "Method", "method", _METHOD_TITLES, width=190)


def _chosen_options() -> dict[str, object]:
    """What the menus of `_options` say, also while they are not shown."""
    regions = links.choice("regions", _COUNT_TITLES, 0) or None
    return {"regions": regions, "method": links.choice("method", _METHOD_TITLES, "merge")}


def _choose(point: Point) -> None:
    links.change(x=point[0], y=point[1])


def _clicked_label(found: Segmentation) -> int:
    """The label of the region that was clicked, or 0 for none.

    The URL holds the point and not the label, since labels change with the options.
    """
    x, y = links.number("x", -1), links.number("y", -1)
    height, width = found.labels.shape
    return int(found.labels[y, x]) if 0 <= x < width and 0 <= y < height else 0


def _results(subject: Subject, found: Segmentation, label: int) -> None:
    with row(gap="xsmall"):
        words.heading(f"Closest to region {label}")
        st.button("Show all regions", on_click=links.change, kwargs={"x": None, "y": None})
    try:
        matches = _matches(collection(), subject, repr(found.regions), found, label)
    except GraindexError as error:
        words.problem(error)
    else:
        grid.grid("region-results", list(map(grid.Tile.of, matches)), layout="small")


def _export(task: Task[Segmentation], found: Segmentation) -> None:
    with st.popover("Export", icon=":material/download:"):
        download = partial(task.download, icon=None, width="stretch")
        download("Label map", lambda: encode_image(found.labels), "labels.png")
        download("Overlay", lambda: encode_image(found.overlay(), ".jpg"), "overlay.jpg")


def _segmented(
    subject: Subject,
    progress: Report,
    regions: int | None = None,
    method: str | None = None,
    strokes: Sequence[Stroke] = (),
) -> Segmentation:
    painted = marks.label_map(strokes, subject.size) if strokes else None
    picture = subject.picture(max_pixels=_PIXELS)
    return segment(picture, regions=regions, method=method, marks=painted)


@remembered(16)
def _matches(
    collection: Collection, subject: Subject, regions: str, _found: Segmentation, label: int
) -> list[Match]:
    """Search with one region, and leave out the photograph itself.

    Streamlit does not hash `_found`, so `regions` stands for it in the cache key.
    """
    matches = collection.search(subject.source, _MATCHES + 1, mask=_found.mask(label))
    return subject.others_among(matches)[:_MATCHES]
