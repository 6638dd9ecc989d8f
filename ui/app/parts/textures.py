"""Makes a texture in the background, and shows it whole or at its actual size, with downloads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import streamlit as st
from PIL import Image

import graindex
from graindex.ui.app import links
from graindex.ui.app.parts import words
from graindex.ui.app.parts.layout import row
from graindex.ui.app.parts.tasks import Task
from graindex.ui.app.previews import as_image, data_url, encoded
from graindex.ui.app.workspace import Subject, workspace

_SHOWN_SIDE, _FRAME = 1024, 680


class _Made(NamedTuple):
    """A texture, ready to be shown.

    Attributes:
        stem: The name of its file, without the extension.
        content: That file.
        preview: A PNG file of all of it; of a tile, 2 × 2.
        detail: A PNG file of its middle, pixel for pixel; of a tile, of where four copies meet.
    """

    texture: "graindex.Texture"
    is_tile: bool
    stem: str
    content: bytes
    preview: bytes
    detail: bytes


def open_tile(subject: Subject, **sample: object) -> None:
    """From a callback, open Synthesize and make a tile of a sample, given as URL parameters."""
    st.session_state["make-at-once"] = subject.token
    links.go("synthesize", image=subject.token, tileable=True, **sample)


def offer(
    make: Callable[..., "graindex.Texture"],
    subject: Subject,
    kind: str,
    pressed: bool,
    **options: object,
) -> None:
    """Show the latest texture of `make(subject, **options)`, and start that if `pressed`.

    Args:
        kind: Ends the name of its file. A "tile" is shown repeated.
    """
    # Making a tile and enlarging share one view, and so one result.
    task = Task("enlarged" if kind == "tile" else kind, _made, make, subject, kind, **options)
    task.only_for(subject.token)
    if not workspace().may_download(subject):
        words.notice("This app is shared, so it makes textures only from images that you upload.")
        return
    if st.session_state.pop("make-at-once", None) == subject.token or pressed:
        task.start()
    if not (result := task.show("Making the texture")):
        words.aside("The result will appear here. Your file is never changed.")
        return
    texture, stem = result.texture, result.stem
    with row():
        task.download("Download", lambda: result.content, stem + texture.suffix)
        if texture.maps:
            title = f"All {len(texture.maps) + 1} maps"
            task.download(title, lambda: texture.archive(stem), f"{stem}.zip", type="primary")
        is_actual = links.views("zoom", {"fit": "Fit", "actual": "1:1"}) == "actual"
        if is_actual:
            remark = ", where four tiles meet" if result.is_tile else ", in the middle"
        else:
            remark = ", shown 2 × 2" if result.is_tile else ""
        words.aside(f"{texture.size[0]:,} × {texture.size[1]:,} pixels{remark}")
    if texture.remarks:
        words.aside(" ".join(f"{one[0].upper()}{one[1:]}." for one in texture.remarks))
    with st.container(width=_FRAME):
        if is_actual:
            _show_unscaled(result.detail, repeat=result.is_tile)
        else:
            width = max(1, _FRAME * texture.size[0] // max(texture.size))
            st.image(result.preview, width=width, output_format="PNG")
    if texture.errors:
        show_errors(texture.errors)


def show_errors(errors: Sequence[float]) -> None:
    words.aside("Histogram error after each sweep: " + ", ".join(f"{one:.3f}" for one in errors))


def _made(
    make: Callable[..., "graindex.Texture"], subject: Subject, kind: str, **options: object
) -> _Made:
    texture, is_tile = make(subject, **options), kind == "tile"
    content, repeats = texture.encode(), 2 if is_tile else 1
    whole = as_image(graindex.load(content, max_pixels=(_SHOWN_SIDE // repeats) ** 2))
    preview = np.tile(np.asarray(whole), (repeats, repeats, 1))
    detail = encoded(_detail(texture, is_tile), "png")
    return _Made(
        texture, is_tile, f"{subject.stem}-{kind}", content, encoded(preview, "png"), detail
    )


def _detail(texture: "graindex.Texture", is_tile: bool) -> Image.Image:
    pixels = texture.pixels
    for axis, length in enumerate(pixels.shape[:2]):
        side, centre = min(length, _FRAME), 0 if is_tile else length // 2
        pixels = pixels.take(np.arange(side) + centre - side // 2, axis, mode="wrap")
    return as_image(graindex.load(replace(texture, pixels=pixels).encode(), max_pixels=_FRAME**2))


def _show_unscaled(png: bytes, *, repeat: bool) -> None:
    """Show an image as a background, since `st.image` shrinks it to fit."""
    url = data_url(png, "png")
    style = f"aspect-ratio: 1; background: url({url}) center {'' if repeat else 'no-'}repeat"
    st.html(f'<div role="img" aria-label="At its actual size" style="{style}"></div>')
