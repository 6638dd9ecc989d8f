"""Imports CSV files into the collection: labels, and product sheets with fields and items."""

from collections.abc import Callable, Iterable
from functools import partial

import streamlit as st

from graindex import FieldSheet, GraindexError, printable, sheet_columns
from graindex.ui.app.parts import labelling, words
from graindex.ui.app.parts.removal import removable
from graindex.ui.app.uploads import as_file
from graindex.ui.app.workspace import collection, workspace
from graindex.ui.wording import counted, field_counts, import_counts, import_warnings

_ROLES = ("item", "One result for each", "Image"), ("label", "Labels from", "No column")
_DECIMAL_MARKS = {"": "Automatic", ".": "Point: 1,234.5", ",": "Comma: 1.234,5"}


def label_form() -> None:
    """Show an uploader for a CSV file of labels, and below it what the import did."""
    sheet = st.file_uploader(
        "Import labels", key="label-sheet", on_change=_import_labels, label_visibility="collapsed"
    )
    report = st.session_state.get("label-report") if sheet else None
    if isinstance(report, GraindexError):
        words.problem(report)
    elif report and (not report.edits or any(e.changes is report.edits for e in workspace().edits)):
        _show_report(import_counts(report), import_warnings(report))


def product_form() -> None:
    """List the imported product sheets, and show a form for another."""
    for known in (sheets := collection().sheets()):
        question = f"Remove the fields, items and labels that came from {known.path.name}?"
        with removable(known.path, question, partial(_remove, known)), st.container(gap=None):
            words.strong(known.path.name)
            items = f"Items by {known.item}. " if known.item else ""
            words.aside(f"{items}Fields: {', '.join(known.fields)}")
    upload = st.file_uploader(
        "Import a product sheet",
        key="product-sheet",
        on_change=lambda: st.session_state.pop("field-report", None),
        label_visibility="collapsed",
    )
    if not upload:
        return
    try:
        with as_file(upload.name, upload.getvalue()) as path:
            columns = sheet_columns(path)
    except GraindexError as error:
        words.problem(error)
        return
    _choices(upload.file_id, columns, [one for one in sheets if one.path.name == path.name])
    report = st.session_state.get("field-report")
    if isinstance(report, GraindexError):
        words.problem(report)
    elif report:
        _show_report(field_counts(report), report.unmatched)
        for remark in report.remarks:
            words.aside(f"{words.plainly(remark)}.")


def _remove(sheet: FieldSheet) -> str:
    files = workspace().clear_fields(sheet.path)
    return f"Removed the values of {sheet.path.name} from {counted(files, 'image')}."


def _choices(upload_id: str, columns: list[str], earlier: list[FieldSheet]) -> None:
    """Ask for the columns of items and labels: by default those of the sheet's last version."""
    keys = {name: f"{name}-{upload_id}" for name in ("item", "label", "decimal")}

    def start() -> None:
        upload = st.session_state["product-sheet"]
        options = {name: st.session_state[key] or None for name, key in keys.items()}
        work = partial(workspace().import_fields, upload.name, upload.getvalue(), **options)
        _attempt("field-report", work)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name, title, none in _ROLES:
            titles = {"": none} | {column: column for column in columns}
            last = getattr(earlier[-1], name) if earlier else None
            index = list(titles).index(last) if last in titles else 0
            st.selectbox(title, titles, index, titles.__getitem__, key=keys[name])
        st.selectbox(
            "Decimal mark", _DECIMAL_MARKS, 0, _DECIMAL_MARKS.__getitem__, key=keys["decimal"]
        )
        st.button("Import", type="primary", on_click=start)


def _import_labels() -> None:
    st.session_state["label-report"] = None
    if sheet := st.session_state["label-sheet"]:
        _attempt("label-report", partial(labelling.import_labels, sheet.name, sheet.getvalue()))


def _attempt(key: str, work: Callable[[], object]) -> None:
    """Keep an import's report or error for its form. An error also floats in view."""
    try:
        st.session_state[key] = work()
    except GraindexError as error:
        st.session_state[key] = error
        words.tell(error, is_problem=True)


def _show_report(counts: str, unused: Iterable[tuple[int, str, str]]) -> None:
    """Show an import's counts, and the line, path and cause of every row that had no effect."""
    rows = [
        {"Line": line, "Path": printable(path), "Why nothing changed": printable(cause)}
        for line, path, cause in unused
    ]
    (words.problem if rows else words.notice)(f"{counts}.")
    if rows:
        st.dataframe(rows, hide_index=True)
