"""The switch that has a collection index the shots of its clips."""

import streamlit as st

from graindex.ui.app.workspace import collection, info, workspace


def switch() -> None:
    """Show it to the owner, if the indexed folders hold any clip."""
    owner, held = workspace(), info(collection())
    if not owner.read_only and (held.videos or held.unread_clips):
        if not owner.is_indexing:
            st.session_state["videos"] = held.videos
        st.toggle(
            "Index the shots of clips",
            key="videos",
            help="Each shot becomes a result of its own, shown by its sharpest typical frame.",
            disabled=owner.is_indexing,
            on_change=lambda: owner.index_videos(st.session_state["videos"]),
        )
