"""The Details page: one image or shot, with its concepts, qualities, maps and duplicates."""

from contextlib import suppress

import streamlit as st

from graindex import Collection, Concept, Entry, GraindexError, printable
from graindex.ui.app import links
from graindex.ui.app.parts import footage, grid, labelling, words
from graindex.ui.app.parts.canvas import canvas
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.player import player
from graindex.ui.app.parts.query import images_of
from graindex.ui.app.previews import preview_url
from graindex.ui.app.workspace import Subject, collection, remembered, workspace

_VIEWS = {"tiled": "Tiled 3 × 3", "single": "Single"}
_MOTION = {"background": "Background", "foreground": "What moves"}


def show() -> None:
    subject = workspace().subject(links.text("image"))
    if not (entry := subject.entry):
        raise GraindexError("Only an image of the collection has details.")
    picture, facts = st.columns([5, 6], gap="large")
    with picture:
        views = _views(subject, entry)
        view = links.choice("view", views, next(iter(views)))
        if view == "clip":
            player("player", subject, height="66vh")
        elif view == "background":
            footage.background(subject)
        elif view == "foreground":
            footage.foreground(subject)
        elif view == "tiled":
            canvas("detail", subject, repeat=3, height="72vh")
        else:
            canvas("detail", subject, box=entry.region_box, height="72vh")
        links.views("view", views)
    with facts:
        _facts(subject, entry)
        _maps(subject, entry)
        if copies := _duplicates(collection(), subject):
            st.subheader("Duplicates")
            tiles = list(map(grid.Tile.of_copy, copies[: grid.PAGE_SIZE]))
            grid.grid("duplicates", tiles, layout="small")


def _views(subject: Subject, entry: Entry) -> dict[str, str]:
    """The ways to show an entry. The first suits it best."""
    if entry.shot and entry.path.exists():
        return {"clip": "Clip", **(_MOTION if workspace().may_download(subject) else {}), **_VIEWS}
    return dict(reversed(_VIEWS.items())) if entry.region_box or entry.shot else _VIEWS


def _facts(subject: Subject, entry: Entry) -> None:
    with st.container(gap=None):
        words.heading(subject.name)
        facts = f"{entry.label or 'No label'} · {entry.width:,} × {entry.height:,} pixels"
        words.aside(f"{facts} · the shot from {entry.shot}" if entry.shot else facts)
    if not entry.path.exists():
        words.notice(
            f"The file is offline, so this is its thumbnail. Connect {entry.root} for more."
        )
    with st.container(horizontal=True, gap="xsmall"):
        for place, page in enumerate(page for page in st.session_state["pages"] if page.action):
            st.button(
                page.action,
                icon=f":material/{page.icon}:",
                type="secondary" if place else "primary",
                on_click=links.go,
                args=[page.name],
                kwargs={"image": subject.token},
            )
        if not workspace().read_only:
            with st.popover("Label", icon=":material/sell:"), st.form("label", border=False):
                key = f"label-{entry.id}-{printable(entry.label)}"
                st.text_input("Label", entry.label or "", key=key, help="Empty removes your edit.")
                st.form_submit_button(
                    "Save", on_click=lambda: labelling.set_label([entry], st.session_state[key])
                )
    st.code(printable(entry.path), language=None, wrap_lines=True)
    _variants(entry)
    if concepts := _concepts(collection(), subject):
        st.caption("Looks like")
        shares("concepts", {f"{c.kind.capitalize()}: {c.word}": c.probability for c in concepts})
        st.caption("Measures")
    if qualities := collection().qualities([entry])[0]:
        shares("qualities", {k.capitalize(): v for k, v in qualities._asdict().items()}, "{:.2f}")


def _variants(entry: Entry) -> None:
    """Show the rows of product sheets that name the image, and the other images of its item."""
    if entry.variants:
        rows = [{name: str(v) for name, v in one.fields.items()} for one in entry.variants]
        st.dataframe(rows, hide_index=True)
    if item := entry.item:
        with row():
            words.strong(f"Item {item}")
            st.button("Find similar items", on_click=lambda: links.go("search", item=item))
        if others := [one for one in images_of(collection(), item) if one.id != entry.id]:
            grid.grid("item", list(map(grid.Tile, others[: grid.PAGE_SIZE])), layout="small")


def _maps(subject: Subject, entry: Entry) -> None:
    if not entry.maps:
        return
    st.subheader("Maps")
    with st.container(horizontal=True, gap="xsmall"):
        for number, (role, path) in enumerate(entry.maps):
            with st.container(width=132, gap=None, key=f"material-map-{number}"):
                if path.exists():
                    url = preview_url(subject, map_number=number)
                    st.html(f'<img class="map" src="{url}" alt="">')
                words.strong(role)
                words.aside(path.name)


@remembered(32)
def _concepts(collection: Collection, subject: Subject) -> list[Concept]:
    """An image's concepts: none if no indexed descriptor knows words, or the image lacks it."""
    with suppress(GraindexError):
        return collection.concepts(subject.source)
    return []


@remembered(32)
def _duplicates(collection: Collection, subject: Subject) -> list[Entry]:
    return collection.duplicates_of(subject.entry) if subject.entry else []
