"""The welcome page, which replaces every other page while the collection is empty."""

import streamlit as st

from graindex.ui.app.parts import clips, progress, words
from graindex.ui.app.workspace import collection, info, workspace
from graindex.ui.wording import FIRST_DOWNLOAD


def show() -> None:
    with st.container(key="narrow"):
        st.title("Find any texture by its look")
        if workspace().read_only:
            words.notice("This collection has no images yet. Its owner can add some.")
            return
        st.markdown(
            "Graindex runs on this machine. Your images are never changed or sent anywhere."
        )
        own, demo = st.columns([3, 2], border=True)
        with own:
            st.subheader("Index your images")
            st.caption(f"Subfolders become labels. You can search while it works. {FIRST_DOWNLOAD}")
            progress.folder_form()
            clips.switch()
        with demo:
            st.subheader("Look around first")
            st.caption("Wood, stone, brick and cloth, drawn on the spot and kept apart from yours.")
            st.button(
                "Open the demo", on_click=workspace().open_demo, disabled=workspace().is_indexing
            )
        words.aside(f"The index will be kept in {collection().folder}")
        for path, cause in info(collection()).skipped[:5]:
            words.aside(f"Skipped {path}: {cause}")
