"""Selects a surface in a photograph, flattens it, and leads on to its matches or to a tile."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import streamlit as st

import graindex
from graindex import Box, Collection, Match
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import grid, textures, words
from graindex.ui.app.parts.canvas import Point, canvas
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import Subject, collection, workspace

_LENSES = {"": "Automatic"} | {
    f"{n}mm": f"{n} mm equivalent" for n in (14, 20, 24, 28, 35, 50, 100)
}
_MATCHES, _PIXELS, _SWATCH_HEIGHT = 24, 1280 * 1280, 240
_FILM_DIAGONAL = math.hypot(36, 24)


class _Surface(NamedTuple):
    """A flattened surface, the box or corners that it was flattened by, and its matches."""

    flat: "graindex.Flattened"
    box: Box | None
    corners: Sequence[Point] | None
    lens: str | None
    matches: list[Match]


def select(
    *, box: Box | None = None, point: Point | None = None, corners: Sequence[Point] = ()
) -> None:
    """Put one way of choosing a surface in the URL, in place of the others."""
    at = links.of_points([point]) if point else None
    links.change(box=box, at=at, corners=links.of_points(corners) or None)


def clicked_point() -> Point | None:
    return next(iter(links.points("at", 1) or ()), None)


def show(subject: Subject) -> None:
    photograph, results = st.columns([1.15, 1], gap="medium")
    corners, point = links.points("corners", 4), clicked_point()
    with photograph:
        picture = st.container(gap="xsmall")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            lens = links.menu(st.selectbox, "Focal length", "lens", _LENSES, width=190) or None
            is_selected = bool(corners or point or links.box())
            st.button("Use the whole image", on_click=select, disabled=not is_selected)
    task = Task("surface", _flattened, collection(), subject, point, links.box(), corners, lens)
    task.only_for(subject.token).keep_current()
    with results:
        found = task.show("Flattening the surface")
        if found and not (found.flat.plane or found.box):
            words.notice(
                "Click a floor, a wall or a worktop, to see it square on with its matches."
            )
        elif found:
            _show_swatch(task, subject, found)
            _show_matches(found)
    if not corners and found and task.is_current:
        corners = _handles(found.flat, subject.size)
    with picture:
        canvas(
            "surface",
            subject,
            box=None if corners else links.box(),
            on_box=lambda box: select(box=box),
            on_click=lambda point: select(point=point),
            corners=corners,
            on_corners=lambda corners: select(corners=corners),
            height="64vh",
        )
        words.aside(
            "Click a surface, or drag a box on it. To correct its plane, move the handles to the "
            "corners of something that is really a rectangle."
        )


def _handles(flat: "graindex.Flattened", size: tuple[int, int]) -> list[Point]:
    return [(x, y) for x, y in np.rint(flat.corners).clip(0, size).astype(int).tolist()]


def _show_swatch(task: Task[_Surface], subject: Subject, found: _Surface) -> None:
    flat = found.flat
    if flat.plane:
        lens = flat.focal_length * _FILM_DIAGONAL / math.hypot(*subject.size)
        words.aside(f"{flat.remark.capitalize()}. Focal length: {lens:.0f} mm equivalent.")
    else:
        words.aside(f"Not flattened: {flat.remark.partition(';')[0]}.")
    across, down = flat.picture.size
    width = max(1, round(_SWATCH_HEIGHT * across / down))  # Streamlit caps it at the column's.
    st.image(flat.picture.pixels.clip(0, 1), width=width)
    with row(gap="xsmall"):
        if workspace().may_download(subject):
            sample = {
                "box": found.box,
                "corners": links.of_points(found.corners or ()) or None,
                "flatten": bool(flat.plane),
                "lens": found.lens,
            }
            st.button(
                "Make a tile",
                on_click=lambda: textures.open_tile(subject, **sample),
                type="primary",
                disabled=not task.is_current,
            )
            task.download("Swatch", lambda: _full_swatch(subject, found), "swatch.png")
        needles = st.popover("Normals", key="normals", on_change="rerun")
        if needles.open:
            needles.image(flat.overlay(), "The part that was kept, and its normals")


def _show_matches(found: _Surface) -> None:
    words.strong("Closest in the collection")
    grid.grid("flattened", list(map(grid.Tile.of, found.matches)), layout="small")


def _full_swatch(subject: Subject, found: _Surface) -> bytes:
    flat = graindex.flatten(
        subject.source, focal_length=found.lens, box=found.box, corners=found.corners
    )
    return graindex.encode_image(flat.samples())


def _flattened(
    collection: Collection,
    subject: Subject,
    point: Point | None,
    box: Box | None,
    corners: Sequence[Point] | None,
    lens: str | None,
    progress: Report,
) -> _Surface:
    subject.require_file()
    image = subject.source
    if corners:
        box = None
    elif point:
        box = graindex.surface_at(image, point, progress=progress)
    flat = graindex.flatten(image, focal_length=lens, box=box, corners=corners, max_pixels=_PIXELS)
    progress(graindex.Progress("searching", 1, 2))
    matches: list[Match] = []
    if corners:  # The box around them holds other things too, so the swatch searches alone.
        matches = collection.search(flat.samples(), _MATCHES + 1)
    elif box or flat.plane:
        matches = collection.search(image, _MATCHES + 1, box=box, flatten=True, focal_length=lens)
    return _Surface(flat, box, corners, lens, subject.others_among(matches)[:_MATCHES])
