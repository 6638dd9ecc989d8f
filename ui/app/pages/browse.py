"""The Browse page: the collection as a grid, a similarity map or automatic groups."""

from collections.abc import Sequence

import streamlit as st

from graindex import Collection, Entry, Filter, Selection, SimilarityMap
from graindex.ui.app import links
from graindex.ui.app.parts import filters, grid, labelling, picker, words
from graindex.ui.app.parts.grid import Action, Tile
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import collection, label_counts, remembered, workspace
from graindex.ui.wording import counted

_VIEWS = {"grid": "Grid", "map": "Map", "groups": "Groups"}
_ORDERS = {
    "name": "By name",
    "shuffled": "Shuffled",
    "coarseness": "Coarsest first",
    "-coarseness": "Finest first",
    "contrast": "Most contrast first",
    "-contrast": "Least contrast first",
    "directionality": "Most directional first",
    "-directionality": "Least directional first",
    "regularity": "Most regular first",
    "-regularity": "Least regular first",
    "seamlessness": "Most seamless first",
    "-seamlessness": "Worst seams first",
}
_GROUP_COUNTS = {0: "Automatic"} | {n: f"{n} groups" for n in (4, 8, 16, 32, 64, 128, 256)}
_GROUPS_PER_PAGE, _SHOWN_OF_GROUP = 6, 16


def show() -> None:
    where = filters.current()
    with row(gap="xsmall", key="toolbar"):
        view = links.views("view", _VIEWS, resets=["part"])
        filters.controls(labelled=False)
        if view == "grid":
            links.menu(st.selectbox, "Order", "order", _ORDERS, label_visibility="collapsed")
        elif view == "groups":
            options = {"label_visibility": "collapsed", "resets": ["part"]}
            links.menu(st.selectbox, "Groups", "groups", _GROUP_COUNTS, **options)
    if view != "grid" and links.text("part") and (parts := _held_parts(view, where)):
        _show_part(view, parts)
    elif not _count(collection(), where):
        words.notice("No image passes the filters.")
    elif view == "grid":
        _show_grid(where)
    elif view == "map":
        _show_map(where)
    else:
        _show_groups(where)


def _show_grid(where: Filter | None) -> None:
    order = links.choice("order", _ORDERS, "name")
    if order == "name":
        total = _count(collection(), where)
        tiles = list(map(Tile, _by_name(collection(), where, grid.page_of(total).start)))
    else:
        images = _in_order(collection(), where, order)
        total = len(images)
        tiles = _measured(images[grid.page_of(total)], order.lstrip("-"))
    _show_page(tiles, total)


def _show_page(tiles: Sequence[Tile], total: int) -> None:
    words.aside(f"{counted(total, 'image')}. Tick several to label or search with them.")
    labels = list(label_counts(collection()))
    grid.grid("browse", tiles, on_selection=[grid.FIND_SIMILAR], labels=labels)
    grid.pager(total)


def _measured(entries: list[Entry], quality: str) -> list[Tile]:
    """Tiles that show each entry's value of one quality."""
    values = (getattr(one, quality, None) for one in collection().qualities(entries))
    figures = ("" if value is None else f"{value:.2f}" for value in values)
    return [Tile(entry, figure=figure) for entry, figure in zip(entries, figures, strict=True)]


def _show_map(where: Filter | None) -> None:
    found = _map(collection(), where)
    _hold(found.cells)
    places = {int(image_id): place for place, image_id in enumerate(found.covers.image_ids)}

    def open_cell(entries: list[Entry]) -> None:
        place = places[entries[0].image_id]
        if len(found.cells[place]) > 1:
            links.change(part=place + 1)
        else:
            grid.DETAILS.run(entries)

    words.aside("Neighbours look alike. A number says how many images lie under a tile.")
    sizes = [(entry, len(found.cells[places[entry.image_id]])) for entry in found.covers]
    tiles = [Tile(entry, badge=f"{size:,}" if size > 1 else "") for entry, size in sizes]
    grid.grid("map", tiles, click=Action("Open", "info", open_cell), columns=found.columns)


def _show_groups(where: Filter | None) -> None:
    groups = _parts("groups", where)
    _hold(groups)
    words.aside("Grouped by look alone. Open a group to label it all at once.")
    for place in range(len(groups))[grid.page_of(len(groups), _GROUPS_PER_PAGE)]:
        with st.container(gap="xsmall"):
            st.button(
                f"**{_title(place, groups[place])}** · {counted(len(groups[place]), 'image')}",
                key=f"open-group-{place}",
                icon=":material/chevron_right:",
                icon_position="right",
                type="tertiary",
                on_click=links.change,
                kwargs={"part": place + 1},
            )
            tiles = list(map(Tile, groups[place][:_SHOWN_OF_GROUP]))
            grid.grid(f"group-{place}", tiles, layout="row")
    grid.pager(len(groups), _GROUPS_PER_PAGE)


def _title(place: int, group: Selection) -> str:
    return group.name.capitalize() or f"Group {place + 1}"


def _show_part(view: str, parts: list[Selection]) -> None:
    """Show the images of one group, or of one cell of the map."""
    images = parts[min(max(1, links.number("part")), len(parts)) - 1]
    with row(gap="xsmall"):
        back = {"part": None}
        st.button(_VIEWS[view], icon=":material/arrow_back:", on_click=links.change, kwargs=back)
        if images.name:
            words.strong(images.name.capitalize())
        if not workspace().read_only:
            st.space("stretch")
            st.text_input(
                "Label for all",
                key="all",
                placeholder="Label",
                label_visibility="collapsed",
                width=220,
            )
            st.button(f"Label all {len(images):,}", on_click=_label_all, args=[images])
    _show_page(list(map(Tile, images[grid.page_of(len(images))])), len(images))


def _label_all(images: Selection) -> None:
    if (label := st.session_state["all"]).strip():
        labelling.set_label(images, label)
    else:
        words.tell("Type a label first.", is_problem=True)


def _hold(parts: list[Selection]) -> None:
    """Keep the groups or cells on show, so a click opens the same one after any later change."""
    st.session_state["parts"] = _scope(), parts


def _held_parts(view: str, where: Filter | None) -> list[Selection]:
    held_for, parts = st.session_state.get("parts", (None, []))
    if held_for != _scope():
        _hold(parts := _parts(view, where) if _count(collection(), where) else [])
    return list(parts)


def _scope() -> object:
    """The collection and the URL parameters that determine the groups or cells."""
    kept = {k: v for k, v in links.parameters().items() if k not in ("page", "part")}
    return collection().folder, kept


def _parts(view: str, where: Filter | None) -> list[Selection]:
    if view == "map":
        return _map(collection(), where).cells
    return _groups(collection(), where, links.choice("groups", _GROUP_COUNTS, 0) or None)


@remembered(16)
def _count(collection: Collection, where: Filter | None) -> int:
    return collection.count(where)


@remembered(16)
def _by_name(collection: Collection, where: Filter | None, offset: int) -> list[Entry]:
    return collection.entries(where, offset=offset, limit=grid.PAGE_SIZE)


@remembered(4)
def _in_order(collection: Collection, where: Filter | None, order: str) -> Selection:
    if order == "shuffled":
        return picker.shuffled(collection, where).with_copies()
    images = collection.sorted_by(order.lstrip("-"), where, descending=not order.startswith("-"))
    return images.with_copies()


@remembered(4, waiting="Laying out the map")
def _map(collection: Collection, where: Filter | None) -> SimilarityMap:
    found = collection.similarity_map(where=where)
    return found._replace(cells=[cell.with_copies() for cell in found.cells])


@remembered(4, waiting="Finding groups")
def _groups(collection: Collection, where: Filter | None, count: int | None) -> list[Selection]:
    return [group.with_copies() for group in collection.groups(count, where)]
