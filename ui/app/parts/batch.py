"""Lets the user gather several images for a page: uploads, or those of a label."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from graindex import Filter, GraindexError, ImageError, printable
from graindex.ui.app.parts import picker, tab, words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.workspace import Subject, collection, label_counts


def gathered(name: str, title: str, most: int) -> list[Subject]:
    """Show the controls that add images to this tab's batch `name`, and return up to `most`."""
    held: dict[str, Subject] = tab.kept(f"batch-{name}", {})
    unreadable = refused(name)
    label_key, removal_key = f"label-{name}", f"remove-{name}"

    def add(subjects: Sequence[Subject]) -> None:
        for subject in subjects:
            if len(held) == most and subject.token not in held:
                refusal = f"{title}: only the first {most} are taken. The command line takes more."
                words.tell(refusal, is_problem=True)
                break
            held[subject.token] = subject
            unreadable.pop(subject.name, None)

    def add_label() -> None:
        label, st.session_state[label_key] = st.session_state[label_key], None
        entries = collection().entries(Filter(labels=(label,)), limit=most + 1) if label else []
        add(list(map(Subject.of, entries)))

    def remove() -> None:
        for chosen_from in held, unreadable:
            chosen_from.pop(st.session_state[removal_key], None)
        st.session_state[removal_key] = None

    def clear() -> None:
        held.clear()
        unreadable.clear()

    def refuse(file: str, error: GraindexError) -> None:
        if len(unreadable) < most:
            unreadable[printable(file)] = ImageError(str(error))

    names = {token: one.name for token, one in held.items()} | {file: file for file in unreadable}

    with st.container(key=f"batch-{name}", gap="xsmall"):
        with row():
            words.strong(f"{title}: {len(held)}" if held else title)
            with st.popover("Remove", key=f"removing-{name}", disabled=not names):
                st.selectbox(
                    "One image",
                    list(names),
                    index=None,
                    format_func=names.__getitem__,
                    key=removal_key,
                    on_change=remove,
                )
                st.button("Remove all", f"clear-{name}", on_click=clear)
        picker.uploader(add, several=True, name=name, on_refusal=refuse)
        if unreadable:
            words.problem(" · ".join(map(str, unreadable.values())))
        if labels := list(label_counts(collection())):
            st.selectbox(
                f"{title}, by label",
                labels,
                index=None,
                placeholder="Or add a label's images",
                key=label_key,
                on_change=add_label,
                label_visibility="collapsed",
            )
    return list(held.values())


def refused(name: str) -> dict[str, ImageError]:
    """The uploads to this tab's batch `name` that could not be read: the errors, by file name."""
    return tab.kept(f"refused-{name}", {})


def as_source(subject: Subject) -> Path | NDArray[np.floating]:
    """An image's file, or its pixels if it is a later page, which a path alone cannot name."""
    if subject.entry and subject.entry.page:
        return subject.picture(max_pixels=math.prod(subject.size)).pixels
    return subject.path
