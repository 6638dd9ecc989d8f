"""The Tidy up page: suggested labels, likely mislabels and duplicates."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import streamlit as st

from graindex import Collection, Entry, Suggestion
from graindex.ui.app import links
from graindex.ui.app.parts import grid, labelling, words
from graindex.ui.app.parts.grid import Action, Tile
from graindex.ui.app.parts.layout import gallery, row
from graindex.ui.app.parts.tab import kept
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import collection, label_counts, workspace
from graindex.ui.wording import counted

_VIEWS = {"suggested": "Suggested labels", "mislabels": "Likely mislabels", "copies": "Duplicates"}
_WORK: dict[str, tuple[Callable[[Collection], list[Any]], str]] = {
    "suggested": (Collection.suggest_labels, "Comparing with the labelled images"),
    "mislabels": (Collection.likely_mislabels, "Checking each label against the others"),
    "copies": (Collection.duplicates, "Looking for duplicates"),
}
_GROUPS_PER_PAGE = 12


def show() -> None:
    top = row()
    with top:
        view = links.views("view", _VIEWS)
    if view != "copies" and len(label_counts(collection())) < 2:
        words.notice(
            "Label a few images of two kinds or more, and Graindex can take it from there."
        )
        st.button("Start from automatic groups", on_click=lambda: links.go("browse", view="groups"))
        return
    task = Task(f"tidy-{view}", _listed, collection(), view)
    with top:
        # The list stays as it is while the user works through it, so that no tile moves.
        if not task.result:
            task.keep_current()
        found = task.show(_WORK[view][1])
        is_stale = found is not None and not (task.is_current or task.is_running)
        st.button("Look again", on_click=task.start, disabled=not is_stale)
    if found is None:
        return
    if view == "copies":
        _show_duplicates(found)
    elif found:
        _show_suggestions(found, is_doubted=view == "mislabels")
    else:
        words.notice("No label looks wrong." if view == "mislabels" else "Every image has a label.")


def _listed(collection: Collection, view: str, progress: object) -> list[Any]:
    return _listed_for_all_tabs(collection, collection.revision, view)


@lru_cache(len(_VIEWS))
def _listed_for_all_tabs(collection: Collection, revision: int, view: str) -> list[Any]:
    return _WORK[view][0](collection)


def _show_suggestions(suggestions: list[Suggestion], *, is_doubted: bool) -> None:
    confirmed = kept("confirmed", dict[tuple[int, str | None], bool]())

    def is_open(one: Suggestion) -> bool:
        return not confirmed.get((one.entry.image_id, one.entry.label))

    def of(entries: list[Entry]) -> list[Suggestion]:
        ids = {entry.id for entry in entries}
        return [one for one in suggestions if one.entry.id in ids and is_open(one)]

    def accept(entries: list[Entry]) -> None:
        labelling.accept({one.entry: new for one in of(entries) if (new := one.prediction.label)})

    def confirm(entries: list[Entry], is_right: bool = True) -> None:
        with words.reporting():
            workspace().confirm_labels(entries, confirmed=is_right)
            confirmed.update({(one.image_id, one.label): is_right for one in entries})
            if is_right:
                text = f"Kept {counted(len(entries), 'label')}, which will not be doubted again."
                words.tell(text, undo=partial(confirm, entries, False))

    actions = [Action("Accept suggestion", "tick", accept)]
    if is_doubted:
        actions.append(Action("Keep the label", "cross", confirm))
    actions = [] if workspace().read_only else actions
    noun = "doubtful label" if is_doubted else "unlabelled image"
    advice = " Point at one to decide, or tick several." if actions else ""
    words.aside(f"{counted(len(suggestions), noun)}, the surest first.{advice}")
    shown = suggestions[grid.page_of(len(suggestions))]
    present = collection().refreshed([one.entry for one in shown])
    grid.grid(
        "suggestions",
        [_tile(one, now, is_open(one)) for one, now in zip(shown, present, strict=True) if now],
        buttons=[*actions, grid.FIND_SIMILAR],
        on_selection=actions,
        labels=list(label_counts(collection())),
    )
    grid.pager(len(suggestions))


def _tile(suggestion: Suggestion, now: Entry, is_open: bool) -> Tile:
    """A suggestion, under the label that its entry has `now`."""
    prediction = suggestion.prediction
    detail = f"→ {prediction.label}" if prediction.label else "like none of the labels"
    if now.label != suggestion.entry.label or not is_open:
        return Tile(now, detail=detail, badge="labelled" if is_open else "kept", is_done=True)
    return Tile(now, detail=detail, badge=f"{prediction.confidence:.0%}" * bool(prediction.label))


def _show_duplicates(groups: list[list[Entry]]) -> None:
    if not groups:
        words.notice("No two files show the same picture.")
        return
    words.aside(
        f"{counted(len(groups), 'picture')} in more than one file, at any size, format, turn "
        "or flip. The largest comes first. Graindex never deletes a file."
    )
    for place, group, column in gallery(groups[grid.page_of(len(groups), _GROUPS_PER_PAGE)], 3):
        with column.container(border=True, gap="xsmall", height="stretch"):
            words.aside(counted(len(group), "file"))
            tiles = list(map(Tile.of_copy, group[: grid.PAGE_SIZE]))
            grid.grid(f"copies-{place}", tiles, layout="small")
    grid.pager(len(groups), _GROUPS_PER_PAGE)
