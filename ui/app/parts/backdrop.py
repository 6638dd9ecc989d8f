"""Shows a shot with nothing passing through it, to save, to search with or to make a tile of."""

from typing import NamedTuple

import streamlit as st

import graindex
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import as_webp, data_url
from graindex.ui.app.workspace import Subject, workspace


class _Backdrop(NamedTuple):
    png: bytes
    preview: bytes


def backdrop(subject: Subject) -> None:
    """Estimate the background of an entry that is a shot, and show it with its actions."""
    task = Task("backdrop", _estimated, subject).only_for(subject.token)
    task.keep_current()
    if not (found := task.show("Clearing the background")):
        return
    name = f"{graindex.printable(subject.path.stem)}-background.png"

    def use(page: str) -> None:
        links.go(page, image=workspace().upload(name, found.png).token)

    st.html(f'<img class="backdrop" src="{data_url(found.preview)}" alt="The background">')
    with st.container(horizontal=True, gap="xsmall"):
        st.button("Search with it", icon=":material/search:", on_click=use, args=["search"])
        st.button("Make a texture", icon=":material/texture:", on_click=use, args=["synthesize"])
        task.download("Download", lambda: found.png, name)


def _estimated(subject: Subject, progress: Report) -> _Backdrop:
    entry = subject.entry
    assert entry
    assert entry.time is not None
    time, video = entry.time, graindex.Video(entry.path)
    shot = min(video.shots(progress=progress), key=lambda one: abs(one.key_time - time))
    pixels = video.background(shot, progress=progress)
    return _Backdrop(graindex.encode_image(pixels), as_webp(pixels))
