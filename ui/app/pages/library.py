"""The Collection page: its folders, labels, size and skipped files."""

import streamlit as st

from graindex import GraindexError, Info, LabelReport, printable
from graindex.ui.app.parts import progress, words
from graindex.ui.app.parts.charts import shares
from graindex.ui.app.parts.query import descriptor_title
from graindex.ui.app.workspace import READ_ONLY, Workspace, collection, info, workspace
from graindex.ui.wording import (
    FIRST_DOWNLOAD,
    counted,
    import_counts,
    import_warnings,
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
        if not workspace().read_only:
            _labels(workspace())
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
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.text(still_lacking(*one), width="stretch")
            if not owner.read_only:
                name = one.descriptor
                st.button(f"Add {name}", on_click=owner.add_descriptor, args=[name])


def _folders(held: Info) -> None:
    owner = None if workspace().read_only else workspace()
    st.subheader("Folders")
    for place, root in enumerate(held.roots):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            with st.container(gap=None):
                words.strong(root.path)
                words.aside(counted(root.entries, "image"))
            if not root.path.is_dir():
                st.badge("Offline", color="orange", help="Its images can still be found and seen.")
            elif root.online:
                st.badge("Online", color="green")
            else:
                st.badge("Offline when last indexed", color="orange")
            if owner:
                with st.popover("Remove", key=f"remove-{place}", disabled=owner.is_indexing):
                    st.markdown("Its images leave the collection. No file is touched.")
                    st.button(
                        "Remove it", key=f"forget-{place}", on_click=owner.forget, args=[root.path]
                    )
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


def _labels(owner: Workspace) -> None:
    st.subheader("Labels")
    words.aside("Folders label their images. A CSV with the columns path and label overrides them.")
    sheet = st.file_uploader(
        "Import labels",
        key="label-sheet",
        on_change=_import_labels,
        args=[owner],
        label_visibility="collapsed",
    )
    if sheet and (report := st.session_state.get("label-report")):
        _show_import(report)
    with st.container(horizontal=True, gap="xsmall"):
        st.download_button(
            "Export labels", owner.exported_labels, "labels.csv", icon=":material/download:"
        )
        if owner.collection.is_tuned:
            st.button("Undo the tuning", on_click=owner.untune, disabled=owner.is_indexing)
        elif st.button("Tune the search to them", disabled=owner.is_indexing):
            with st.spinner("Tuning"):
                words.tell(tuning_outcome(owner.tune()))
            st.rerun()
    _orphaned_labels()


def _show_import(report: LabelReport) -> None:
    """Show an import's counts, and every row that had no effect."""
    rows = [
        {"Line": line, "Path": printable(path), "Why nothing changed": printable(cause)}
        for line, path, cause in import_warnings(report)
    ]
    (words.problem if rows else words.notice)(f"{import_counts(report)}.")
    if rows:
        st.dataframe(rows, hide_index=True)


def _orphaned_labels() -> None:
    if orphaned := collection().orphaned_labels():
        with st.expander(f"Labels whose images are gone: {len(orphaned):,}"):
            words.aside("Each comes back when its image is indexed again.")
            rows = [
                {"Label": printable(label), "File": printable(path)} for path, label in orphaned
            ]
            st.dataframe(rows, hide_index=True)


def _import_labels(owner: Workspace) -> None:
    st.session_state["label-report"] = None
    if not (sheet := st.session_state["label-sheet"]):
        return
    try:
        st.session_state["label-report"] = owner.import_labels(sheet.name, sheet.getvalue())
    except GraindexError as error:
        words.tell(error, is_problem=True)
