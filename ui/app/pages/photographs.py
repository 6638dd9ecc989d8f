"""The Photographs page: finds a swatch in images, names materials, or flattens a surface."""

import streamlit as st

from graindex import (
    Box,
    Collection,
    Find,
    Flattened,
    GraindexError,
    Match,
    MaterialMap,
    encode_image,
    flatten,
)
from graindex.ui.app import links
from graindex.ui.app.parts import grid, picker, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.workspace import Subject, collection, remembered, workspace

_VIEWS = {"find": "Find in photographs", "name-materials": "Name materials", "flatten": "Flatten"}
_METHODS = {"cells": "Cells", "regions": "Affine regions"}
_LENSES = {"": "Automatic"} | {
    f"{n}mm": f"{n} mm equivalent" for n in (14, 20, 24, 28, 35, 50, 100)
}
_FOUND, _COLUMNS, _MATCHES, _NAMED = 9, 3, 12, 8
_PIXELS = 1280 * 1280
_SWATCH_HEIGHT = 400


def show() -> None:
    subject = picker.chosen_image("Find a swatch in photographs, name materials or flatten a floor")
    if not subject:
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        words.heading(subject.name)
        view = links.views("view", _VIEWS)
        st.button("Another image", on_click=picker.choose, args=[None])
    image, results = st.columns([1, 2], gap="medium")
    box = None if view == "name-materials" else links.box()
    with image:
        if view == "name-materials":
            canvas("photograph", subject)
        else:
            canvas("photograph", subject, box=box, on_box=lambda box: links.change(box=box))
            words.aside("Drag a box to use only a part.")
    with results:
        try:
            draw = {"find": _find, "name-materials": _name_materials, "flatten": _flatten}[view]
            draw(subject, box)
        except GraindexError as error:
            words.problem(error)


def _find(subject: Subject, box: Box | None) -> None:
    found = _found(collection(), subject, box)
    if not found:
        words.notice("The collection has no other image.")
        return
    words.aside("The images likeliest to contain this swatch. Red marks where it is found.")
    for place, (one, overlay) in enumerate(found):
        if place % _COLUMNS == 0:
            columns = st.columns(_COLUMNS)
        other = Subject.of(one.entry)
        with columns[place % _COLUMNS], st.container(gap="xxsmall"):
            if overlay:
                st.image(overlay, width="stretch")
            else:
                canvas(f"found-{place}", other, box=one.box)
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                words.aside(f"{other.name} · score {one.score:.2f}")
                st.button(
                    "Details",
                    f"details-{place}",
                    on_click=lambda token=other.token: links.go("detail", image=token),
                    type="tertiary",
                )


def _name_materials(subject: Subject, _: Box | None) -> None:
    subject.require_file()
    picture, legend = st.columns([3, 2], gap="medium")
    with legend:
        method = links.menu(st.selectbox, "Method", "method", _METHODS)
    found = _named(collection(), subject, method)
    picture.image(found.overlay(), width="stretch")
    with legend:
        shares("materials", dict(list(found.shares.items())[:_NAMED]))
        if found.unknown:
            shares("unknown-material", {"(unknown)": found.unknown})
            words.aside("The hatched parts fit none of your labels.")
        elif method == "regions":
            words.aside("This method gives every part the nearest label, even where none fits.")
        st.download_button(
            "Label map",
            lambda: encode_image(found.labels),
            "labels.png",
            on_click="ignore",
            icon=":material/download:",
        )


def _flatten(subject: Subject, box: Box | None) -> None:
    subject.require_file()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        lens = links.menu(st.selectbox, "Focal length", "lens", _LENSES, width=190)
        focal_length = lens or None
        flat = _flattened(subject, box, focal_length)
        words.notice(f"{flat.remark.capitalize()}.")
        if flat.plane and workspace().may_download(subject):
            st.download_button(
                "Swatch",
                lambda: encode_image(
                    flatten(subject.source, focal_length=focal_length, box=box).samples()
                ),
                "swatch.png",
                on_click="ignore",
                icon=":material/download:",
            )
    if not flat.plane:
        words.aside("Drag a box that holds one flat surface and nothing else, or give its corners:")
        st.code("graindex flatten IMAGE --corners X,Y,X,Y,X,Y,X,Y -o swatch.png", language=None)
    needles, swatch = st.columns(2)
    caption = "The part that was kept, and its normals" if flat.plane else "Surface normals"
    needles.image(flat.overlay(), caption, width="stretch")
    if flat.plane:
        across, down = flat.picture.size
        width = max(1, round(_SWATCH_HEIGHT * across / down))  # Streamlit caps it at the column's.
        swatch.image(flat.picture.pixels.clip(0, 1), "Seen square on", width=width)
        matches = _matches(collection(), subject, box, focal_length)
        words.strong("Closest to both views")
        grid.grid("flattened", list(map(grid.Tile.of, matches)), layout="row")


@remembered(16, waiting="Looking inside the likeliest images")
def _found(
    collection: Collection, subject: Subject, box: Box | None
) -> list[tuple[Find, bytes | None]]:
    """The best finds, each with its heat map as a JPEG file, without the swatch's own image."""
    own = subject.entry and subject.entry.image_id
    found = collection.find(subject.source, _FOUND + 1, box=box)
    others = [(one, one.overlay()) for one in found if one.entry.image_id != own][:_FOUND]
    return [(one, None if seen is None else encode_image(seen, ".jpg")) for one, seen in others]


@remembered(4, waiting="Naming. The first time, your labels are learnt, which takes a while")
def _named(collection: Collection, subject: Subject, method: str) -> MaterialMap:
    return collection.name_materials(subject.source, method=method)


@remembered(4)
def _matches(
    collection: Collection, subject: Subject, box: Box | None, focal_length: str | None
) -> list[Match]:
    return collection.search(
        subject.source, _MATCHES, box=box, flatten=True, focal_length=focal_length
    )


@remembered(4, waiting="Measuring the slant")
def _flattened(subject: Subject, box: Box | None, focal_length: str | None) -> Flattened:
    return flatten(subject.source, focal_length=focal_length, box=box, max_pixels=_PIXELS)
