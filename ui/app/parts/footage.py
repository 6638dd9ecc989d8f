"""Shows a shot's background, with nothing passing through it, or what moves in it."""

import math
from contextlib import closing
from typing import NamedTuple

import numpy as np
import streamlit as st
from PIL import Image

import graindex
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import files, words
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import data_url, encoded
from graindex.ui.app.workspace import Subject, workspace
from graindex.ui.wording import counted, mask_name

_FRAMES_SHOWN, _SIDE = 120, 640


class _Background(NamedTuple):
    png: bytes
    preview: bytes


class _Foreground(NamedTuple):
    """A shot's masks as PNG files by name, and an animated WebP in which all else is dimmed."""

    masks: dict[str, bytes]
    animation: bytes


def background(subject: Subject) -> None:
    """Show a shot's background, to save, to search with or to make a texture of."""
    task = Task("background", _background, subject).only_for(subject.token)
    task.keep_current()
    if not (found := task.show("Clearing the background")):
        return
    name = f"{subject.stem}-background.png"

    def use(page: str) -> None:
        links.go(page, image=workspace().upload(name, found.png).token)

    st.html(f'<img class="footage" src="{data_url(found.preview)}" alt="The background">')
    with st.container(horizontal=True, gap="xsmall"):
        st.button("Search with it", icon=":material/search:", on_click=use, args=["search"])
        st.button("Make a texture", icon=":material/texture:", on_click=use, args=["synthesize"])
        task.download("Download", lambda: found.png, name)


def foreground(subject: Subject) -> None:
    """Play what moves in a shot, and offer the masks that `graindex video foreground` saves."""
    task = Task("foreground", _foreground, subject).only_for(subject.token)
    task.keep_current()
    if found := task.show("Finding what moves"):
        st.html(f'<img class="footage" src="{data_url(found.animation)}" alt="What moves">')
        words.aside("What moves is bright, and all else is dimmed.")
        title, name = counted(len(found.masks), "mask"), f"{subject.stem}-masks.zip"
        task.download(title, lambda: files.zipped(found.masks.items()), name)


def _opened(subject: Subject, progress: Report) -> "tuple[graindex.Video, graindex.Shot]":
    """The clip of an entry that is a shot, and that shot."""
    video, time = graindex.Video(subject.path), (subject.entry and subject.entry.time) or 0
    return video, min(video.shots(progress=progress), key=lambda one: abs(one.key_time - time))


def _background(subject: Subject, progress: Report) -> _Background:
    video, shot = _opened(subject, progress)
    pixels = video.background(shot, progress=progress)
    return _Background(graindex.encode_image(pixels), encoded(pixels))


def _foreground(subject: Subject, progress: Report) -> _Foreground:
    assert subject.entry
    video, shot = _opened(subject, progress)
    step, masks, shown = math.ceil((shot.last + 1 - shot.first) / _FRAMES_SHOWN), {}, []
    with closing(subject.entry.frames(shot.start, math.inf)) as frames:
        pairs = zip(video.foreground(shot, progress=progress), frames, strict=False)
        for place, (mask, (_, pixels)) in enumerate(pairs):
            masks[mask_name(shot.first + place)] = graindex.encode_image(255 * mask.view(np.uint8))
            if place % step == 0:
                shown.append(Image.fromarray(np.where(mask[..., None], pixels, pixels // 4)))
                shown[-1].thumbnail((_SIDE, _SIDE))
    timing = {"save_all": True, "append_images": shown[1:], "duration": 1000 * step / video.rate}
    return _Foreground(masks, encoded(shown[0], "webp", **timing))
