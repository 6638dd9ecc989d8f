"""The Tidy up page: suggested labels, likely mislabels and duplicates."""

from collections import defaultdict

import streamlit as st

from graindex import Collection, Entry, Suggestion
from graindex.ui.app import links
from graindex.ui.app.parts import grid, words
from graindex.ui.app.parts.grid import Action, Tile
from graindex.ui.app.workspace import collection, info, remembered, workspace
from graindex.ui.wording import counted

_VIEWS = {"suggested": "Suggested labels", "mislabels": "Likely mislabels", "copies": "Duplicates"}
_GROUPS_PER_PAGE = 12


def show() -> None:
    view = links.views("view", _VIEWS)
    held = info(collection())
    if view == "copies":
        _show_duplicates()
    elif len(held.labels) < 2:
        words.notice(
            "Label a few images of two kinds or more, and Graindex can take it from there."
        )
        st.button("Start from automatic groups", on_click=lambda: links.go("browse", view="groups"))
    elif view == "suggested":
        _show_suggestions(_suggested(collection()), "unlabelled image", "Every image has a label.")
    else:
        nothing = "No label looks out of place."
        _show_suggestions(_mislabels(collection()), "doubtful label", nothing)


def _show_suggestions(suggestions: list[Suggestion], noun: str, nothing: str) -> None:
    if not suggestions:
        words.notice(nothing)
        return
    shown = suggestions[grid.page_of(len(suggestions))]
    proposed = {one.entry.id: one.prediction.label for one in shown}

    def accept(entries: list[Entry]) -> None:
        by_label = defaultdict(list)
        for entry in entries:
            if label := proposed[entry.id]:
                by_label[label].append(entry)
        for label, alike in by_label.items():
            workspace().set_label(alike, label)
        words.tell(f"Labelled {counted(sum(map(len, by_label.values())), 'image')}")

    accepting = [] if workspace().read_only else [Action("Accept suggestion", "tick", accept)]
    advice = " Tick those that you agree with, or give them another label." if accepting else ""
    words.aside(f"{counted(len(suggestions), noun)}, the surest first.{advice}")
    grid.grid(
        "suggestions",
        list(map(_tile, shown)),
        buttons=[*accepting, grid.FIND_SIMILAR],
        on_selection=accepting,
        labels=list(info(collection()).labels),
    )
    grid.pager(len(suggestions))


def _tile(suggestion: Suggestion) -> Tile:
    entry, prediction = suggestion.entry, suggestion.prediction
    if prediction.label is None:
        return Tile(entry, "like none of the labels")
    note = f"{entry.label or ''} → {prediction.label}".strip()
    return Tile(entry, note, badge=f"{prediction.confidence:.0%}")


def _show_duplicates() -> None:
    if not (groups := _duplicates(collection())):
        words.notice("No two files show the same picture.")
        return
    words.aside(
        f"{counted(len(groups), 'picture')} in more than one file, at any size, format, turn "
        "or flip. The largest comes first. Graindex never deletes a file."
    )
    places = range(len(groups))[grid.page_of(len(groups), _GROUPS_PER_PAGE)]
    for start in places[::3]:
        for column, place in zip(st.columns(3), range(start, places.stop), strict=False):
            group = groups[place]
            with column.container(border=True, gap="xsmall", height="stretch"):
                words.aside(counted(len(group), "file"))
                tiles = [
                    Tile(one, f"{one.width} × {one.height}") for one in group[: grid.PAGE_SIZE]
                ]
                grid.grid(f"copies-{place}", tiles, layout="small")
    grid.pager(len(groups), _GROUPS_PER_PAGE)


@remembered(1, waiting="Comparing with the labelled images")
def _suggested(collection: Collection) -> list[Suggestion]:
    return collection.suggest_labels()


@remembered(1, waiting="Checking each label against the others")
def _mislabels(collection: Collection) -> list[Suggestion]:
    return collection.likely_mislabels()


@remembered(1, waiting="Looking for duplicates")
def _duplicates(collection: Collection) -> list[list[Entry]]:
    return collection.duplicates()
