"""The Synthesize page: enlarges, tiles, fills or transfers a texture, or inverts a descriptor."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import streamlit as st
from PIL import Image, ImageDraw

import graindex
from graindex.ui.app import links
from graindex.ui.app.parts import picker, words
from graindex.ui.app.parts.canvas import Stroke, canvas
from graindex.ui.app.previews import as_image
from graindex.ui.app.workspace import Subject, workspace

_VIEWS = {
    "enlarge": "Enlarge or tile",
    "fill": "Fill or extend",
    "paint": "Paint a picture",
    "sees": "What the descriptor sees",
}
_METHODS = {"quilt": "Quilting", "pixels": "Pixel by pixel", "gibbs": "From histograms"}
_MAX_SIDE = 32768
_CANVAS = "38vh"
_SHOWN_PIXELS = 1024 * 1024

Result = TypeVar("Result")


class _Made(NamedTuple):
    """A synthesized texture, its encoded file, and a PNG preview."""

    texture: "graindex.Texture"
    content: bytes
    preview: bytes


def show() -> None:
    if not (subject := picker.chosen_image("Which texture will you use?", "Use")):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        view = links.views("view", _VIEWS)
        words.aside(f"{subject.name} · {subject.size[0]:,} × {subject.size[1]:,} pixels")
        st.button("Another image", on_click=picker.choose, args=[None], type="tertiary")
    subject.require_file()
    {"enlarge": _enlarge, "fill": _fill, "paint": _paint, "sees": _sees}[view](subject)


def _enlarge(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        box = _sample(subject)
        with st.container(horizontal=True):
            resets = ["width", "height"]
            method = links.menu(
                st.selectbox, "Method", "method", _METHODS, resets=resets, width=275
            )
            block = _side("Block") if method == "quilt" else None
        with st.container(horizontal=True):
            sides, seed = [side for side in map(_side, ("Width", "Height")) if side], _seed()
        with st.container(horizontal=True, vertical_alignment="center"):
            pressed = st.button("Make", type="primary")
            tileable = _switch("Tileable", "tileable")
            flatten = _switch("Flatten", "flatten", "Undo the perspective of a photograph.")
            keep_light = _switch("Keep light", "keep-light", "Leave shading and colour casts in.")
        if method == "quilt" and not sides:
            words.aside(
                "With no size, the sample is kept, cut to whole repeats, and its edges are joined."
                if tileable
                else "With no size, the result is twice as wide and high."
            )
        options: dict[str, Any] = {
            "size": sides or None,
            "method": method,
            "tileable": tileable,
            "flatten": flatten,
            "even_light": False if keep_light else None,
        }
    with result:
        work = partial(
            graindex.synthesize, subject.source, box=box, block=block, seed=seed, **options
        )
        _offer(subject, "tile" if tileable else "enlarged", work, pressed)


def _fill(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    strokes: list[Stroke] = st.session_state.setdefault(f"holes-{subject.token}", [])
    with controls:
        percent = st.slider("Brush", 1, 30, 8, format="%d%%")
        brush = Stroke([], max(subject.size) * percent / 100, "#ff2d78")
        canvas(
            "holes", subject, strokes=strokes, brush=brush, on_stroke=strokes.append, height=_CANVAS
        )
        words.aside("Paint over what should go. Every other pixel stays as it is.")
        with st.container(horizontal=True):
            extend, seed = _number("Extend", 4096, "Pixels on every side."), _seed()
        with st.container(horizontal=True):
            pressed = st.button("Make", type="primary", disabled=not (strokes or extend))
            st.button("Undo", on_click=_undo, args=[strokes], disabled=not strokes)
    with result:
        mask = _mask(strokes, subject.size) if strokes and pressed else None
        work = partial(graindex.fill, subject.source, mask, extend=extend, seed=seed)
        _offer(subject, "filled", work, pressed)


def _paint(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    with controls:
        words.aside("Add a picture to repaint with this texture.")
        picker.uploader(lambda subjects: links.change(picture=subjects[0].token))
        picture = workspace().subject(token) if (token := links.text("picture")) else None
        left, right = st.columns(2)
        with left:
            box = _sample(subject)
        if picture is None:
            return
        with right:
            canvas("picture", picture, height=_CANVAS)
        strength = min(links.number("strength", 60), 100)
        links.control(st.slider, "Strength", "strength", strength, 60, max_value=100, format="%d%%")
        seed, pressed = _seed(), st.button("Make", type="primary")
    with result:
        paint = partial(graindex.transfer, picture.source, subject.source, box=box)
        _offer(subject, "painted", partial(paint, strength=strength / 100, seed=seed), pressed)


def _sees(subject: Subject) -> None:
    """Show images that were synthesized to have the same descriptor as the subject."""
    words.aside(
        "A description stands for every image that fits it. Drawing one of those at random shows "
        "what the description keeps of a texture, and what it leaves open."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        seed, pressed = _seed(), st.button("Draw", type="primary")
    work = partial(graindex.descriptor_view, subject.source, box=links.box(), seed=seed)
    if not (view := _latest((subject.token, "sees"), work, pressed)):
        return
    panels = {
        "The sample": (view.sample, "Its middle, in grey, as it is described."),
        "Same spectral histograms": (
            view.spectral,
            "Noise, changed until its filters respond alike.",
        ),
        "Rebuilt from principal components": (
            view.reconstruction,
            "The smoothest image that fits.",
        ),
        "Same principal components": (view.lookalike, "A typical image that fits."),
    }
    for column, (title, (grey, remark)) in zip(st.columns(4), panels.items(), strict=True):
        with column, st.container(gap="xsmall"):
            enlarged = np.kron(np.rint(grey * 255), np.ones((4, 4))).astype(np.uint8)
            st.image(enlarged, width="stretch", output_format="PNG")
            words.strong(title)
            words.aside(remark)
    _errors(view.errors)


def _sample(subject: Subject) -> "graindex.Box | None":
    """Show the texture with a box to drag, and return the box."""
    box = links.box()
    canvas("sample", subject, box=box, on_box=lambda new: links.change(box=new), height=_CANVAS)
    words.aside("Drag a box to use only part of it.")
    return box


def _switch(label: str, parameter: str, hint: str | None = None) -> bool:
    """Show a toggle that is off by default, bound to a URL parameter."""
    return links.control(st.toggle, label, parameter, bool(links.text(parameter)), False, help=hint)


def _number(label: str, most: int, hint: str) -> int:
    """Show a number input from 0 to `most`, bound to the URL parameter named as its label."""
    value = min(links.number(label.lower()), most)
    options: dict[str, Any] = {"min_value": 0, "max_value": most, "help": hint, "width": 130}
    return links.control(st.number_input, label, label.lower(), value, 0, **options)


def _side(label: str) -> int | None:
    """Show an input for a length in pixels. Left empty it gives None, which means automatic."""
    options: dict[str, Any] = {
        "min_value": 1,
        "max_value": _MAX_SIDE,
        "placeholder": "Auto",
        "width": 130,
    }
    value = min(links.number(label.lower()), _MAX_SIDE) or None
    return links.control(st.number_input, label, label.lower(), value, **options)


def _seed() -> int:
    return _number("Seed", 10**9, "Another seed gives another result.")


def _undo(strokes: list[Stroke]) -> None:
    del strokes[-1:]


def _mask(strokes: Sequence[Stroke], size: tuple[int, int]) -> Image.Image:
    """Rasterise painted strokes into a 1-bit mask of (width, height) `size`."""
    mask = Image.new("1", size)
    pen = ImageDraw.Draw(mask)
    for points, width, _ in strokes:
        pen.line(list(points), fill=1, width=round(width))
        for point in points:
            pen.circle(point, width / 2, fill=1)
    return mask


def _latest(key: object, work: Callable[..., Result], pressed: bool) -> Result | None:
    """Run `work` with a progress bar if `pressed`, and return the last result made for `key`.

    A tab keeps only one result, since results can be large.
    """
    if pressed:
        st.session_state.pop("made", None)
        bar = st.progress(0.0, "Getting ready")
        shown = -1

        def progress(step: graindex.Progress) -> None:
            nonlocal shown
            if (percent := 100 * step.done // (step.total or 1)) != shown:
                shown = percent
                bar.progress(percent, step.stage.capitalize())

        try:
            st.session_state["made"] = key, work(progress=progress)
        except graindex.GraindexError as error:
            words.problem(error)
        bar.empty()
    kept_key, kept = st.session_state.get("made", (None, None))
    return kept if kept_key == key else None


def _offer(
    subject: Subject, kind: str, work: Callable[..., "graindex.Texture"], pressed: bool
) -> None:
    """Synthesize if `pressed`, and show the latest result with its download buttons.

    `kind` ends the file's name, and "tile" previews the result 2 × 2.
    """
    if not workspace().may_download(subject):
        words.notice("This app is shared, so it makes textures only from images that you upload.")
        return
    repeats = 2 if kind == "tile" else 1

    def finished(**options: object) -> _Made:
        texture = work(**options)
        content = texture.encode()
        shown = as_image(graindex.load(content, max_pixels=_SHOWN_PIXELS // repeats**2))
        preview = io.BytesIO()
        tiled = Image.fromarray(np.tile(np.asarray(shown), (repeats, repeats, 1)))
        tiled.save(preview, "PNG", compress_level=1)
        return _Made(texture, content, preview.getvalue())

    if not (made := _latest((subject.token, kind), finished, pressed)):
        if not pressed:
            words.aside("The result will appear here. Your file is never changed.")
        return
    name = (subject.entry and subject.entry.material) or Path(subject.name).stem
    texture, stem = made.texture, f"{name}-{kind}"
    with st.container(horizontal=True, vertical_alignment="center"):
        download = partial(st.download_button, icon=":material/download:", on_click="ignore")
        download("Download", lambda: made.content, stem + texture.suffix)
        if texture.maps:
            title = f"All {len(texture.maps) + 1} maps"
            download(title, lambda: texture.archive(stem), f"{stem}.zip", type="primary")
        remark = f", shown {repeats} × {repeats}" if repeats > 1 else ""
        words.aside(f"{texture.size[0]:,} × {texture.size[1]:,} pixels{remark}")
    if texture.remarks:
        words.aside(" ".join(f"{one[0].upper()}{one[1:]}." for one in texture.remarks))
    with st.container(width=680):
        st.image(made.preview, width="stretch", output_format="PNG")
    if texture.errors:
        _errors(texture.errors)


def _errors(errors: Sequence[float]) -> None:
    words.aside("Histogram error after each sweep: " + ", ".join(f"{one:.3f}" for one in errors))
