"""The Photographs page: flattens a surface, finds a swatch in images, or names materials."""

from functools import partial

import streamlit as st

from graindex import Box, Collection, Find, MaterialMap, encode_image, surface_at
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import picker, surface, words
from graindex.ui.app.parts.canvas import Point, canvas
from graindex.ui.app.parts.layout import gallery, row
from graindex.ui.app.parts.legend import legend
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import Subject, collection

_VIEWS = {
    "flatten": "Match or tile a surface",
    "find": "Find in photographs",
    "name-materials": "Name materials",
}
_METHODS = {"cells": "Cells", "regions": "Affine regions"}
_FOUND, _COLUMNS = 9, 3


def show() -> None:
    subject = picker.chosen_image("Pick a surface in a photograph, or name its materials")
    if not subject:
        return
    with row(gap="xsmall"):
        words.heading(subject.name)
        view = links.views("view", _VIEWS)
        st.button("Another image", on_click=picker.choose, args=[None])
    {"flatten": surface.show, "find": _find, "name-materials": _name_materials}[view](subject)


def _find(subject: Subject) -> None:
    image, results = st.columns([1, 2], gap="medium")
    box, point = links.box(), surface.clicked_point()
    task = Task("finds", _found, collection(), subject, point, box).only_for(subject.token)
    task.keep_current()
    with results:
        if result := task.show("Looking inside the likeliest images"):
            _show_finds(result[1])
    with image:
        canvas(
            "swatch",
            subject,
            box=result[0] if result and task.is_current else box,
            on_box=lambda box: surface.select(box=box),
            on_click=lambda point: surface.select(point=point),
        )
        words.aside("Click a surface, or drag a box, to use only a part.")
        st.button("Use the whole image", on_click=surface.select, disabled=not (box or point))


def _show_finds(found: list[tuple[Find, bytes | None]]) -> None:
    if not found:
        words.notice("The collection has no other image.")
        return
    marks = " Red marks where it is found." if any(overlay for _, overlay in found) else ""
    words.aside(f"The images likeliest to contain this swatch.{marks}")
    for place, (one, overlay), column in gallery(found, _COLUMNS):
        other = Subject.of(one.entry)
        with column, st.container(gap="xxsmall"):
            if overlay:
                st.image(overlay, width="stretch")
            else:
                canvas(f"found-{place}", other)
            with row(gap="xsmall"):
                unmarked = "" if overlay else " · its file cannot be read, so nothing is marked"
                words.aside(f"{other.name} · score {one.score:.2f}{unmarked}")
                details = partial(links.go, "detail", image=other.token)
                st.button("Details", f"details-{place}", on_click=details, type="tertiary")


def _name_materials(subject: Subject) -> None:
    image, results = st.columns([1, 2], gap="medium")
    with image:
        canvas("photograph", subject)
        method = links.menu(st.selectbox, "Method", "method", _METHODS)
    task = Task("materials", _named, collection(), subject, method).only_for(subject.token)
    task.keep_current()
    with results:
        found = task.show("Naming. The first time, your labels are learnt, which takes a while")
        if not found:
            return
        picture, key = st.columns([2, 1], gap="medium")
    picture.image(found.overlay(), width="stretch")
    with key:
        rows = [(label, *named) for label, named in enumerate(found.shares.items(), 1)]
        legend("materials", rows + [(0, "(unknown)", found.unknown)] * bool(found.unknown))
        if found.unknown:
            words.aside("The hatched parts fit none of your labels.")
        elif method == "regions":
            words.aside("This method gives every part the nearest label, even where none fits.")
        with st.container(horizontal=True, gap="xsmall"):
            keyed = partial(found.overlay, keyed=True)
            task.download("Picture", lambda: encode_image(keyed()), "materials.png")
            task.download("Label map", lambda: encode_image(found.labels), "labels.png")


def _found(
    collection: Collection, subject: Subject, point: Point | None, box: Box | None, progress: Report
) -> tuple[Box | None, list[tuple[Find, bytes | None]]]:
    """The swatch's box, and the best finds in other images, each with its heat map as JPEG."""
    if point:
        box = surface_at(subject.source, point, progress=progress)
    found = subject.others_among(collection.find(subject.source, _FOUND + 1, box=box))[:_FOUND]
    seen = ((one, one.overlay()) for one in found)
    return box, [(one, None if heat is None else encode_image(heat, ".jpg")) for one, heat in seen]


def _named(collection: Collection, subject: Subject, method: str, progress: Report) -> MaterialMap:
    subject.require_file()
    return collection.name_materials(subject.source, method=method)
