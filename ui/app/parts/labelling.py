"""Label edits from any page: each is reported, and can be undone."""

from collections.abc import Iterable, Mapping
from functools import partial

from graindex import Entry, LabelReport
from graindex.ui.app.parts import words
from graindex.ui.app.workspace import Edit, workspace
from graindex.ui.wording import counted


def set_label(entries: Iterable[Entry], label: str) -> None:
    """From a callback, give entries one label. An empty one removes their edits."""
    _report(dict.fromkeys(entries, label), if_unchanged=False)


def accept(suggested: Mapping[Entry, str]) -> None:
    """From a callback, give entries their suggested labels, unless they were relabelled since."""
    _report(suggested, if_unchanged=True)


def import_labels(name: str, content: bytes) -> LabelReport:
    """From a callback, import an uploaded CSV file of labels."""
    report, edit = workspace().import_labels(name, content)
    if edit.changes:
        words.tell(f"{edit.summary}.", undo=partial(undo, edit))
    return report


def undo(edit: Edit) -> None:
    """From a callback, take an edit back."""
    with words.reporting():
        undone = workspace().undo(edit)
        spared = len(edit.changes) - undone
        words.tell(f"Undone for {counted(undone, 'image')}.{_left_alone(spared)}")


def _report(changes: Mapping[Entry, str], *, if_unchanged: bool) -> None:
    with words.reporting():
        edit = workspace().relabel(changes, if_unchanged=if_unchanged)
        left = _left_alone(len(changes) - len(edit.changes))
        if edit.changes:
            words.tell(f"{edit.summary}.{left}", undo=partial(undo, edit))
        else:
            words.tell(f"Nothing was labelled.{left}", is_problem=True)


def _left_alone(images: int) -> str:
    return f" Left alone: {counted(images, 'image')} that changed meanwhile." if images else ""
