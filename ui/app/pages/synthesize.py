"""The Synthesize page: enlarges, tiles, fills or transfers a texture, or inverts a descriptor."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

import graindex
from graindex.ui.app import links
from graindex.ui.app.jobs import Report
from graindex.ui.app.parts import marks, picker, textures, words
from graindex.ui.app.parts.canvas import Point, Stroke, canvas
from graindex.ui.app.parts.tasks import Task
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
_HOLE = "#ff2d78"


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
        corners = links.points("corners", 4)
        box = _sample(subject, corners)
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
            flatten = bool(corners) or _switch(
                "Flatten", "flatten", "Undo the perspective of a photograph."
            )
            keep_light = _switch("Keep light", "keep-light", "Leave shading and colour casts in.")
        if len(sides) == 1:
            words.aside("With one side given, the result is square.")
        elif method == "quilt" and not sides:
            words.aside(
                "With no size, the sample is kept, cut to whole repeats, and its edges are joined."
                if tileable
                else "With no size, the result is twice as wide and high."
            )
    with result:
        task = Task(
            "enlarge",
            textures.made,
            _enlarged,
            subject,
            "tile" if tileable else "enlarged",
            size=sides or None,
            method=method,
            tileable=tileable,
            box=box,
            corners=corners,
            flatten=flatten,
            focal_length=(flatten and links.text("lens")) or None,
            even_light=False if keep_light else None,
            block=block,
            seed=seed,
        )
        textures.offer(task, subject, pressed)


def _fill(subject: Subject) -> None:
    controls, result = st.columns([2, 3], gap="large")
    strokes = marks.strokes("holes", subject)
    with controls:
        brush = Stroke([], marks.brush_width("holes", subject, 8), _HOLE)
        canvas(
            "holes", subject, strokes=strokes, brush=brush, on_stroke=strokes.append, height=_CANVAS
        )
        words.aside("Paint over what should go. Every other pixel stays as it is.")
        with st.container(horizontal=True):
            extend, seed = _number("Extend", 4096, "Pixels on every side."), _seed()
        with st.container(horizontal=True):
            pressed = st.button("Make", type="primary", disabled=not (strokes or extend))
            marks.undo_button(strokes)
    with result:
        options = {"strokes": tuple(strokes), "extend": extend, "seed": seed}
        task = Task("fill", textures.made, _filled, subject, "filled", **options)
        textures.offer(task, subject, pressed)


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
        options = {"picture": picture, "box": box, "strength": strength / 100, "seed": seed}
        task = Task("paint", textures.made, _painted, subject, "painted", **options)
        textures.offer(task, subject, pressed)


def _enlarged(subject: Subject, **options: Any) -> "graindex.Texture":
    return graindex.synthesize(subject.source, **options)


def _filled(subject: Subject, strokes: Sequence[Stroke], **options: Any) -> "graindex.Texture":
    mask = marks.label_map(strokes, subject.size, {_HOLE: 1}) > 0 if strokes else None
    return graindex.fill(subject.source, mask, **options)


def _painted(subject: Subject, picture: Subject, **options: Any) -> "graindex.Texture":
    return graindex.transfer(picture.source, subject.source, **options)


def _seen(
    subject: Subject, box: "graindex.Box | None", seed: int, progress: Report
) -> "graindex.DescriptorView":
    return graindex.descriptor_view(subject.source, box=box, seed=seed, progress=progress)


def _sees(subject: Subject) -> None:
    """Show images that were synthesized to have the same descriptor as the subject."""
    words.aside(
        "A description stands for every image that fits it. Drawing one of those at random shows "
        "what the description keeps of a texture, and what it leaves open."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        task = Task("sees", _seen, subject, links.box(), _seed())
        if st.button("Draw", type="primary"):
            task.start()
    if not (view := task.show("Drawing")):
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
    textures.show_errors(view.errors)


def _sample(subject: Subject, corners: Sequence[Point] | None = None) -> "graindex.Box | None":
    """Show the texture with a box to drag, and return the box. It has none if it has corners."""
    box = None if corners else links.box()
    canvas(
        "sample",
        subject,
        box=box,
        on_box=lambda new: links.change(box=new, corners=None),
        corners=corners,
        on_corners=lambda new: links.change(corners=links.of_points(new)),
        height=_CANVAS,
    )
    words.aside(
        "The surface between the handles is flattened first."
        if corners
        else "Drag a box to use only part of it."
    )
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
    # An input can be emptied only if it starts so. Otherwise it falls back to its least value.
    return links.control(
        partial(st.number_input, value=None), label, label.lower(), value, **options
    )


def _seed() -> int:
    return _number("Seed", 10**9, "Another seed gives another result.")
