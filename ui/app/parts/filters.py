"""The controls that filter a page's images by label, folder, size, name and fields."""

from collections import Counter
from pathlib import Path

import streamlit as st

from graindex import Collection, Filter, GraindexError, printable
from graindex.ui.app import links
from graindex.ui.app.parts import fields
from graindex.ui.app.workspace import collection, label_counts, remembered

NO_LABEL = ""

_SIDES = {0: "Any size", 512: "512 pixels or more"} | {
    1024 * k: f"{k}K or more" for k in (1, 2, 4, 8)
}
_RESETS = ["part"]


def current() -> Filter | None:
    """The filter in the URL. Only a folder of the collection is accepted."""
    labels, folder = links.texts("label"), links.text("folder")
    if folder and folder not in _tree(collection()):
        raise GraindexError(f"{folder} is not a folder of this collection.")
    where = Filter(
        labels=tuple(label or None for label in labels) or None,
        folder=_tree(collection())[folder][0] if folder else None,
        min_side=links.choice("side", _SIDES, 0) or None,
        words=links.text("words").strip() or None,
        fields=fields.conditions(),
    )
    return None if where == Filter() else where


def controls(*, labelled: bool = True) -> None:
    """Show the controls, which write to the URL. Unless `labelled`, they fit in a toolbar."""
    if labelled and fields.known(collection()):
        fields.controls(resets=_RESETS)
    options = {"label_visibility": "visible" if labelled else "collapsed", "resets": _RESETS}
    counts, chosen = label_counts(collection()), links.texts("label")
    if unlabelled := len(collection()) - sum(counts.values()):
        counts = {NO_LABEL: unlabelled} | counts
    links.control(
        st.multiselect,
        "Labels",
        "label",
        chosen,
        options=list(dict.fromkeys([*counts, *chosen])),
        format_func=lambda label: label or "(no label)",
        placeholder="Any label",
        select_all=False,
        **options,
    )
    links.menu(st.selectbox, "Folder", "folder", _nearby_folders(), **options)
    links.menu(st.selectbox, "Shorter side", "side", _SIDES, **options)
    typed = links.text("words")
    links.control(
        st.text_input, "Name or label", "words", typed, "", placeholder="Any name", **options
    )
    if not labelled and fields.known(collection()):
        title = "Fields, filtered" if fields.conditions() else "Fields"
        with st.popover(title, key="field-filters", width="stretch"), st.container(width=340):
            fields.controls(resets=_RESETS)


def _nearby_folders() -> dict[str, str]:
    """The folder menu's titles: the roots, and the subfolders along the path to the chosen one.

    Leaving the other branches closed keeps the menu short in a large library.
    """
    tree = _tree(collection())
    here = tree.get(links.text("folder"), (None,))[0]
    titles = {"": "Any folder"}
    tops = [path for path, _, depth in tree.values() if not depth]
    opened = {here, *here.parents} if here else set(tops if len(tops) == 1 else ())
    for name, (path, images, depth) in tree.items():
        if not depth or path.parent in opened:
            shown = printable(path.name) if depth else name
            indent = "\N{EM SPACE}" * depth
            titles[name] = f"{indent}{shown} ({images:,})"
    return titles


@remembered(2)
def _tree(collection: Collection) -> dict[str, tuple[Path, int, int]]:
    """Each folder's (path, images in and below it, depth below its root), by its name in URLs."""
    roots = {root.path for root in collection.roots()}
    totals, depths = Counter[Path](), {}
    for folder, images in collection.folders().items():
        line = [folder]
        while line[-1] not in roots and line[-1].name:
            line.append(line[-1].parent)
        for depth, path in enumerate(reversed(line)):
            totals[path] += images
            depths[path] = depth
    return {printable(path): (path, totals[path], depths[path]) for path in sorted(totals)}
