"""The Collection page: its folders, labels, product sheets, size and skipped files."""

from functools import partial
from pathlib import Path

import streamlit as st

from graindex import Info, printable
from graindex.ui.app.parts import clips, files, labelling, progress, sheets, words
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.query import descriptor_title
from graindex.ui.app.parts.removal import removable
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.workspace import READ_ONLY, Workspace, collection, info, workspace
from graindex.ui.wording import (
    FIRST_DOWNLOAD,
    counted,
    indexed_by,
    passed_over,
    still_lacking,
    tuning_outcome,
)


def show() -> None:
    held = info(collection())
    with st.container(key="narrow"):
        with st.container(horizontal=True):
            st.metric("Images", f"{held.images:,}", border=True)
            st.metric("Labels", f"{len(held.labels):,}", border=True)
            st.metric("Skipped files", f"{len(held.skipped):,}", border=True)
            st.metric("Size of the index", f"{held.bytes_on_disk / 1e6:,.1f} MB", border=True)
        _lacking(held, workspace())
        _folders(held)
        for line in passed_over(held.other_files):
            words.aside(f"Found, but {line}")
        clips.switch()
        _region(held)
        if not workspace().read_only:
            _labels(workspace())
            st.subheader("Product sheets")
            words.aside(
                "A CSV file with a column of image names. Its other columns become fields to "
                "filter by, and one can join several images into an item."
            )
            sheets.product_form()
        if held.skipped:
            st.subheader("Skipped files")
            rows = [
                {"File": printable(path), "Cause": printable(why)} for path, why in held.skipped
            ]
            st.dataframe(rows, hide_index=True)
        with st.expander("What is stored"):
            most = max(held.descriptors.values(), default=1)
            done = {descriptor_title(k): n / most for k, n in held.descriptors.items()}
            shares("descriptors", done)
            words.aside(f"The index is in {held.folder}")


def _lacking(held: Info, owner: Workspace) -> None:
    """Offer each descriptor that a new collection would have, unless a run may be adding it."""
    for one in () if owner.is_indexing else held.lacking:
        with row(border=True):
            st.text(still_lacking(*one), width="stretch")
            if not owner.read_only:
                name = one.descriptor
                st.button(f"Add {name}", on_click=owner.add_descriptor, args=[name])


def _region(held: Info) -> None:
    if held.region:
        words.aside(indexed_by(held.region))
    if held.without_region:
        with st.expander(f"Files without the region: {len(held.without_region):,}"):
            words.aside("Each is described whole.")
            st.dataframe([{"File": printable(one)} for one in held.without_region], hide_index=True)


def _folders(held: Info) -> None:
    owner = None if workspace().read_only else workspace()
    st.subheader("Folders")
    for root in held.roots:
        question = (
            f"Remove {root.path} and its {counted(root.entries, 'image')} from the collection? "
            "No file is touched."
        )
        with removable(root.path, question, partial(_forget, root.path, root.entries)):
            with st.container(gap=None):
                words.strong(root.path)
                words.aside(counted(root.entries, "image"))
            if not root.path.is_dir():
                st.badge("Offline", color="orange", help="Its images can still be found and seen.")
            elif root.online:
                st.badge("Online", color="green")
            else:
                st.badge("Offline when last indexed", color="orange")
    if not owner:
        words.aside(READ_ONLY)
        return
    with st.container(horizontal=True, gap="xsmall"):
        st.button(
            "Re-index", icon=":material/sync:", on_click=owner.index, disabled=owner.is_indexing
        )
        if owner.is_demo:
            st.button("Leave the demo", on_click=owner.leave_demo, disabled=owner.is_indexing)
    st.subheader("Add a folder")
    if owner.is_demo:
        words.aside("It goes into a collection of your own, apart from the demo.")
        words.aside(FIRST_DOWNLOAD)
    progress.folder_form()


def _forget(root: Path, images: int) -> str:
    workspace().forget(root)
    return f"Removed {root} and its {counted(images, 'image')} from the collection."


def _labels(owner: Workspace) -> None:
    st.subheader("Labels")
    words.aside("Folders label their images. A CSV with the columns path and label overrides them.")
    sheets.label_form()
    tuning = Task("tune", owner.tune)
    with st.container(horizontal=True, gap="xsmall"):
        labels = partial(files.written, owner.collection.export_labels, "labels.csv")
        st.download_button("Export labels", labels, "labels.csv", icon=":material/download:")
        is_tuned, is_busy = owner.collection.is_tuned, owner.is_indexing or tuning.is_running
        if is_tuned:
            st.button("Undo the tuning", on_click=owner.untune, disabled=is_busy)
        else:
            st.button("Tune the search to them", on_click=tuning.start, disabled=is_busy)
    report = tuning.show("Tuning")
    if report and report.kept == is_tuned and not is_busy:
        words.notice(f"The last tuning: {tuning_outcome(report)}")
    _recent_edits(owner)
    _orphaned_labels()


def _recent_edits(owner: Workspace) -> None:
    if edits := list(reversed(owner.edits)):
        with st.expander("Recent label edits"):
            for edit in edits:
                with row():
                    st.text(printable(edit.summary), width="stretch")
                    st.button("Undo", f"undo-{id(edit)}", on_click=labelling.undo, args=[edit])


def _orphaned_labels() -> None:
    if orphaned := collection().orphaned_labels():
        with st.expander(f"Labels whose images are gone: {len(orphaned):,}"):
            words.aside("Each comes back when its image is indexed again.")
            rows = [
                {"Label": printable(label), "File": printable(path)} for path, label in orphaned
            ]
            st.dataframe(rows, hide_index=True)
